//! `bash`: run a command to its end, in bounded memory.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio::time::{Instant, sleep, sleep_until};

use crate::config::{Config, Seconds};
use crate::host::process::{self, Progress, Running};
use crate::host::{capture, file};
use crate::protocol::{Event, Intent, Outcome, ShellCommand, ToolSpec};
use crate::provider::Model;
use crate::text::sanitise;
use crate::text::truncate::HeadTail;
use crate::tool::{Arguments, Context, Output, Prepared, Tool, arguments, budget};

const MAX_OUTPUT_BYTES: usize = 30_000;
/// The screen gets at most this much output this often, however much there is.
const LIVE_BYTES: usize = 8192;
const LIVE_INTERVAL: Duration = Duration::from_millis(50);

pub struct Bash;

#[derive(Deserialize)]
struct Call {
    command: String,
    timeout: Option<f64>,
    cwd: Option<String>,
    #[serde(default)]
    background: bool,
}

impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout": {"type": "number", "description": "Seconds"},
                "cwd": {"type": "string"},
                "background": {"type": "boolean", "description": "For servers and long jobs"},
            },
            "required": ["command"],
        });
        let description = "Run a shell command, without input. To view a file, use read.";
        ToolSpec::new("bash", description, parameters)
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: Call = arguments::parse(arguments)?;
        ensure!(!call.command.trim().is_empty(), "`command` is empty. Give one to run.");
        let timeout = match call.timeout.filter(|seconds| *seconds != 0.0) {
            Some(seconds) => Seconds::try_from(seconds).map_err(|e| anyhow!("`timeout`: {e}."))?,
            None => context.config.settings.bash.timeout_default,
        };
        let cwd = file::real_path(&context.config.folders.resolve(call.cwd.unwrap_or_default()));
        ensure!(cwd.is_dir(), "{} is not a folder. Correct `cwd`, or leave it out.", cwd.display());
        let command = ShellCommand { script: call.command.clone(), cwd };
        let intent =
            Intent { subject: call.command, command: Some(command.clone()), ..Intent::default() };
        if call.background {
            return Ok(Prepared::new(intent, async move |context| start_job(&command, &context)));
        }
        Ok(Prepared::new(intent, move |context| run_script(command, timeout.0, context)))
    }
}

fn start_job(shell: &ShellCommand, context: &Context) -> Result<Output> {
    let frontend = context.frontend.clone();
    let id = context.jobs.start(command(shell, context)?, &shell.script, frontend)?;
    Ok(Output::text(format!("Started job {id}. You will be told when it ends.")))
}

fn command(shell: &ShellCommand, context: &Context) -> Result<Command> {
    let command = match &context.sandbox {
        Some(sandbox) => process::confined_shell(&shell.script, &shell.cwd, sandbox)
            .context("cannot set the sandbox up")?,
        None => process::shell(&shell.script, &shell.cwd),
    };
    Ok(capture::without(command, &hidden_variables(&context.model, &context.config)))
}

/// The variables that hold the model's key, which nothing that we start may see.
pub fn hidden_variables(model: &Model, config: &Config) -> Vec<String> {
    let kept = &config.settings.bash.keep_env;
    model.key_variables.iter().filter(|name| !kept.contains(name)).cloned().collect()
}

enum Ending {
    Exited(i32),
    TimedOut(Duration),
    Cancelled,
}

pub async fn run_script(shell: ShellCommand, limit: Duration, context: Context) -> Result<Output> {
    let mut output = run_uncut(shell, limit, &context).await?;
    budget::fit(&mut output, context.budget.min(MAX_OUTPUT_BYTES), &context.spill);
    Ok(output)
}

/// Runs a script, and leaves it to the caller to choose what a model sees of the output.
pub async fn run_uncut(shell: ShellCommand, limit: Duration, context: &Context) -> Result<Output> {
    let mut running =
        Running::start(command(&shell, context)?).context("cannot start the shell")?;
    let mut output = HeadTail::new(budget::MAX_KEPT_BYTES);
    let mut live = Live { unsent: Vec::new(), due: Instant::now() + LIVE_INTERVAL };
    let mut timeout = std::pin::pin!(sleep(limit));
    let (ending, rest) = loop {
        tokio::select! {
            progress = running.next() => match progress? {
                Progress::Output(bytes) => {
                    output.push(&bytes);
                    live.push(&bytes);
                }
                Progress::Exited { code, rest } => break (Ending::Exited(code), rest),
            },
            () = sleep_until(live.due), if !live.unsent.is_empty() => live.send(context),
            () = &mut timeout => break (Ending::TimedOut(limit), running.end().await),
            () = context.cancel.cancelled() => break (Ending::Cancelled, running.end().await),
        }
    };
    output.push(&rest);
    Ok(report(&output.text(), ending))
}

fn report(output: &str, ending: Ending) -> Output {
    let (outcome, last_line) = match ending {
        Ending::Exited(0) => (Outcome::Ok, "exit code 0".into()),
        Ending::Exited(code) => (Outcome::Failed, format!("exit code {code}")),
        Ending::TimedOut(limit) => {
            (Outcome::Failed, format!("killed after {limit:?}; pass a larger `timeout` if needed"))
        }
        Ending::Cancelled => (Outcome::Cancelled, "stopped by the user".into()),
    };
    let text = format!("{}\n[{last_line}]", sanitise::terminal_output(output).trim_end());
    let mut output = Output::with_outcome(outcome, text.trim_start_matches('\n'));
    if let Ending::Exited(code) = ending {
        output.detail.exit_code = Some(code);
    }
    output
}

/// Output on its way to the screen.
struct Live {
    unsent: Vec<u8>,
    due: Instant,
}

impl Live {
    fn push(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
        self.unsent.drain(..self.unsent.len().saturating_sub(LIVE_BYTES));
    }

    fn send(&mut self, context: &Context) {
        let text = String::from_utf8_lossy(&std::mem::take(&mut self.unsent)).into_owned();
        let text = context.mask_keys(text);
        context.frontend.emit(Event::ToolOutput { call_id: context.call_id.clone(), text });
        self.due = Instant::now() + LIVE_INTERVAL;
    }
}
