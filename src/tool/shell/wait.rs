//! `wait`: looks in on a background job, types into it, or kills it.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use serde::Deserialize;
use serde_json::json;

use super::{MAX_WAIT, job};
use crate::config::Seconds;
use crate::gate::JobInput;
use crate::host::{OrCancel, clock};
use crate::jobs::Job;
use crate::protocol::{Intent, Note, Refusal, Tier, ToolKind, ToolSpec};
use crate::text::truncate;
use crate::tool::{Access, Arguments, Context, Output, Prepared, Tool, arguments};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// A program may take input without printing anything.
const DEFAULT_WAIT_FOR_ANSWER: Duration = Duration::from_secs(5);
const MAX_INPUT_BYTES: usize = 64_000;
const MAX_PATTERN_BYTES: usize = 1000;

pub struct Wait;

#[derive(Deserialize)]
struct Call {
    job: Option<usize>,
    timeout: Option<f64>,
    #[serde(default)]
    kill: bool,
    #[serde(default)]
    input: String,
    #[serde(default)]
    until: String,
}

/// What the call waits for, besides the job's end.
enum Goal {
    End,
    Match(RegexMatcher),
    /// The program's answer to the input.
    Answer,
}

impl Tool for Wait {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "job": {"type": "integer"},
                "timeout": {"type": "number", "description": "Seconds; the job goes on"},
                "kill": {"type": "boolean"},
                "input": {"type": "string", "description": "Keys for a tty job: \\n is Enter, \\u0003 Ctrl+C"},
                "until": {"type": "string", "description": "Return at output that matches this regex"},
            },
        });
        let description = "Wait for a background job to end, or kill it. Returns its new output.";
        ToolSpec::new("wait", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Job
    }

    /// It touches nothing but a command that was already allowed, and has input judged itself.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn runs_alone(&self, arguments: &Arguments) -> bool {
        arguments.contains_key("input")
    }

    fn polls(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { job, timeout, kill, mut input, mut until } = arguments::parse(arguments)?;
        let timeout = timeout.map(Seconds::try_from).transpose();
        let mut timeout = timeout.map_err(|e| anyhow!("`timeout`: {e}."))?;
        if kill {
            (timeout, input, until) = Default::default();
        }
        let job = context.jobs.find(job)?;
        let mut subject = format!("job {}: {}", job.id(), job.title());
        let mut goal = Goal::End;
        let mut default_wait = DEFAULT_WAIT;
        if !input.is_empty() {
            ensure!(input.len() <= MAX_INPUT_BYTES, "`input` is over 64 KB. Put it in a file.");
            ensure!(context.access == Access::Full, Refusal::NotReadOnly);
            job.require_terminal()?;
            input = context.secrets.unmask(&input, String::new)?;
            subject =
                format!("job {} ({}) ← {input:?}", job.id(), truncate::one_line(job.title(), 40));
            (goal, default_wait) = (Goal::Answer, DEFAULT_WAIT_FOR_ANSWER);
        }
        if !until.is_empty() {
            (goal, default_wait) = (Goal::Match(matcher(&until)?), DEFAULT_WAIT);
        }
        let limit = timeout.map_or(default_wait, |seconds| seconds.0.min(MAX_WAIT));
        let intent = Intent { tool: "wait".into(), ..Intent::about(subject) };
        Ok(Prepared::new(intent.clone(), async move |context| {
            job.join_run();
            if kill {
                job.kill();
            }
            let waiting = async {
                if !input.is_empty() {
                    type_in(&job, &input, &intent, &context).await?;
                }
                tokio::select! {
                    _ = clock::timeout(limit, reach(goal, &job, &input)) => {}
                    () = context.jobs.sent_to_background() => {}
                }
                Ok(job::output_of(&job, job.take_report(), Note::JobRunning { job: job.id() }))
            };
            waiting.or_cancel(&context.cancel).await.unwrap_or_else(|_| Ok(Output::cancelled()))
        }))
    }
}

fn matcher(pattern: &str) -> Result<RegexMatcher> {
    ensure!(pattern.len() <= MAX_PATTERN_BYTES, "`until` is over 1,000 bytes. Give a shorter one.");
    let built = RegexMatcherBuilder::new().multi_line(true).build(pattern);
    built.map_err(|error| {
        anyhow!("`until` is not a regular expression. Escape `(` and the like.\n{error}")
    })
}

async fn type_in(job: &Job, keys: &str, intent: &Intent, context: &Context) -> Result<()> {
    let command = job.command();
    let typed = context.command(&keys.replace('\r', "\n"), &command.cwd);
    let input = JobInput { intent, typed, job: command, is_confined: job.is_confined() };
    context.gate.authorize_input(&context.call_id, input).await?;
    job.type_in(keys)
}

async fn reach(goal: Goal, job: &Job, input: &str) {
    match goal {
        Goal::End => job.ended().await,
        Goal::Match(pattern) => {
            let is_match = |text: &str| pattern.is_match(text.as_bytes()).unwrap_or(false);
            job.printed(|text| is_match(after_echo(text, input))).await;
        }
        Goal::Answer => job::answered(job).await,
    }
}

/// The echo of the input is no answer to it.
fn after_echo<'a>(text: &'a str, input: &str) -> &'a str {
    let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
    match input.lines().next() {
        Some(typed) if !typed.is_empty() && first.ends_with(typed) => rest,
        _ => text,
    }
}
