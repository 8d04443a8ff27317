//! Stays with a command, in bounded memory, until it ends or goes on as a job.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::launch::{Launched, Typist, launch};
use super::{MAX_WAIT, job};
use crate::host::process::{NOT_EXECUTABLE, Progress};
use crate::host::{OrCancel, clock};
use crate::jobs::Origin;
use crate::protocol::{Event, Note, Outcome, ShellCommand};
use crate::shell::pipeline;
use crate::text::sanitise;
use crate::text::truncate::HeadTail;
use crate::tool::{Context, Output, budget};

pub const MAX_OUTPUT_BYTES: usize = 30_000;
/// A model that cannot wait for a job, or end one, has its command killed after this long.
const TIMEOUT_WITHOUT_JOBS: Duration = Duration::from_secs(120);
/// The screen gets at most this much output this often, however much there is.
const LIVE_BYTES: usize = 8192;
const LIVE_INTERVAL: Duration = Duration::from_millis(50);

/// What becomes of a command that does not end.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Limits {
    timeout: Option<Duration>,
    /// When it goes on as a job, unless its timeout comes first. With `None` it never does.
    job_after: Option<Duration>,
}

impl Limits {
    fn of_call(timeout: Option<Duration>, background_after: Duration, can_wait: bool) -> Self {
        let timeout = if can_wait { timeout } else { timeout.or(Some(TIMEOUT_WITHOUT_JOBS)) };
        let job_after = match timeout {
            Some(_) => background_after.max(MAX_WAIT),
            None => background_after,
        };
        Self { timeout, job_after: Some(job_after) }
    }

    /// How long to stay with the command, and why to stop then.
    fn first(self) -> (Duration, Ending) {
        match (self.timeout, self.job_after) {
            (Some(timeout), wait) if wait.is_none_or(|wait| timeout <= wait) => {
                (timeout, Ending::TimedOut(timeout))
            }
            (_, wait) => (wait.unwrap_or(MAX_WAIT), Ending::BecameJob),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Ending {
    Exited(i32),
    TimedOut(Duration),
    Cancelled,
    BecameJob,
}

/// What a command has printed so far.
struct Printed {
    kept: HeadTail,
    failed_pipeline: Option<Vec<i32>>,
    live: Live,
}

/// Runs the model's command.
pub async fn run(
    shell: ShellCommand,
    timeout: Option<Duration>,
    context: Context,
) -> Result<Output> {
    let background_after = context.config.settings.bash.background_after.0;
    let limits = Limits::of_call(timeout, background_after, context.can_wait);
    let mut output = run_within(shell, limits, &context).await?;
    budget::fit(&mut output, context.budget.min(MAX_OUTPUT_BYTES), &context);
    Ok(output)
}

/// Runs a command that must not become a job, and leaves it to the caller to cut the output.
pub async fn run_to_end(
    shell: ShellCommand,
    timeout: Duration,
    context: &Context,
) -> Result<Output> {
    run_within(shell, Limits { timeout: Some(timeout), job_after: None }, context).await
}

async fn run_within(shell: ShellCommand, limits: Limits, context: &Context) -> Result<Output> {
    let began = Instant::now();
    let mut launched = launch(shell, Typist::Nobody, context)?;
    let mut printed = Printed {
        kept: HeadTail::new(budget::MAX_KEPT_BYTES),
        failed_pipeline: None,
        live: Live { unsent: Vec::new(), due: began + LIVE_INTERVAL },
    };
    let ending = follow(&mut launched, &mut printed, limits, context).await?;
    let mut output = if ending == Ending::BecameJob {
        let time_left = limits.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
        let started =
            launched.into_job(Origin::Foreground, printed.kept.text(), time_left, context);
        let job = context.jobs.follow(started)?;
        job::output_of(&job, job.take_first_report(), Note::BecameJob { job: job.id() })
    } else {
        conclude(&launched, &printed, ending, context).await
    };
    if let Some(codes) = printed.failed_pipeline {
        output.detail.pipeline.clone_from(&codes);
        output.notes.insert(0, Note::PipelineFailed { codes });
    }
    Ok(output)
}

async fn follow(
    launched: &mut Launched,
    printed: &mut Printed,
    limits: Limits,
    context: &Context,
) -> Result<Ending> {
    let Launched { running, confinement, .. } = launched;
    let (wait, at_limit) = limits.first();
    let mut time_up = pin!(async {
        match confinement {
            Some(confinement) => confinement.run_out(wait).await,
            None => clock::run_out(wait).await,
        }
    });
    let mut background_key = pin!(context.jobs.sent_to_background());
    let ending = loop {
        tokio::select! {
            progress = running.next() => match progress? {
                Progress::Output(bytes) => printed.push(bytes),
                Progress::Exited { code, rest } => {
                    printed.push(rest);
                    return Ok(Ending::Exited(code));
                }
            },
            () = sleep_until(printed.live.due), if !printed.live.unsent.is_empty() => {
                printed.live.send(context);
            }
            () = &mut time_up => break at_limit,
            () = &mut background_key, if limits.job_after.is_some() => break Ending::BecameJob,
            () = context.cancel.cancelled() => break Ending::Cancelled,
        }
    };
    if ending != Ending::BecameJob {
        printed.push(running.end().await);
    }
    Ok(ending)
}

async fn conclude(
    launched: &Launched,
    printed: &Printed,
    ending: Ending,
    context: &Context,
) -> Output {
    let mut output = Output::text(sanitise::terminal_output(&printed.kept.text()).trim_end());
    if let Some(confinement) = &launched.confinement {
        // A program may give up on a connection before the user has answered.
        _ = confinement.settle().or_cancel(&context.cancel).await;
        // A script that lacks its execute bit is "Permission denied" too, with or without a sandbox.
        let evidence = if ending == Ending::Exited(NOT_EXECUTABLE) { "" } else { &output.text };
        output.notes = confinement.take_notes(evidence, ending != Ending::Exited(0));
    }
    let lacked_approval =
        output.notes.iter().any(|note| matches!(note, Note::ConnectionUnapproved { .. }));
    output.outcome = match ending {
        Ending::Exited(0) => Outcome::Ok,
        Ending::Cancelled => Outcome::Cancelled,
        _ if lacked_approval => Outcome::Blocked,
        _ => Outcome::Failed,
    };
    output.notes.push(match ending {
        Ending::Exited(code) => {
            output.detail.exit_code = Some(code);
            Note::ExitCode { code }
        }
        Ending::TimedOut(limit) => Note::TimedOut { after_ms: limit.as_millis() as u64 },
        Ending::Cancelled | Ending::BecameJob => Note::Cancelled,
    });
    output
}

impl Printed {
    fn push(&mut self, mut bytes: Vec<u8>) {
        if let Some(codes) = pipeline::take_failure(&mut bytes) {
            self.failed_pipeline.get_or_insert(codes);
        }
        self.kept.push(&bytes);
        self.live.push(&bytes);
    }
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
        let text = context.secrets.mask(text);
        context.frontend.emit(Event::ToolOutput { call_id: context.call_id.clone(), text });
        self.due = Instant::now() + LIVE_INTERVAL;
    }
}

#[test]
fn a_timeout_lengthens_the_wait_to_ten_minutes_at_most() {
    let seconds = Duration::from_secs;
    let first = |timeout: Option<u64>, can_wait| {
        Limits::of_call(timeout.map(seconds), seconds(60), can_wait).first()
    };
    assert_eq!(first(None, true), (seconds(60), Ending::BecameJob));
    assert_eq!(first(Some(300), true), (seconds(300), Ending::TimedOut(seconds(300))));
    assert_eq!(first(Some(120_000), true), (seconds(600), Ending::BecameJob));
    assert_eq!(first(None, false), (seconds(120), Ending::TimedOut(seconds(120))));
}
