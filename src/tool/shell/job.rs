//! Starting a background job, and reporting on one.

use std::time::Duration;

use anyhow::Result;

use super::launch::{Typist, launch};
use crate::host::clock;
use crate::jobs::{Ending, Job, Origin, Report};
use crate::protocol::{Note, Outcome, ShellCommand};
use crate::tool::{Context, Output};

/// A server that cannot start has usually died by then.
const START_TIMEOUT: Duration = Duration::from_secs(1);
/// A program on a terminal has this long to come up with its first prompt.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(5);
/// A program that has printed nothing for this long is taken to wait for input.
const PAUSE: Duration = Duration::from_millis(500);

pub async fn start(shell: ShellCommand, typist: Typist, context: Context) -> Result<Output> {
    context.jobs.require_room()?;
    let origin = if typist == Typist::Model { Origin::Foreground } else { Origin::Background };
    let started = launch(shell, typist, &context)?.into_job(origin, String::new(), None, &context);
    let job = context.jobs.follow(started)?;
    let first_output = async {
        match typist {
            Typist::Model => clock::timeout(PROMPT_TIMEOUT, answered(&job)).await,
            _ => clock::timeout(START_TIMEOUT, job.ended()).await,
        }
    };
    context.cancel.run_until_cancelled(first_output).await;
    Ok(output_of(&job, job.take_first_report(), Note::JobStarted { job: job.id() }))
}

/// Waits until the job has printed something and then paused.
pub async fn answered(job: &Job) {
    job.printed(|text| !text.is_empty()).await;
    job.paused(PAUSE).await;
}

/// The job's new output, and then how it ended, or else the note `running`.
pub fn output_of(job: &Job, report: Report, running: Note) -> Output {
    let Report { text, mut notes, ending } = report;
    let mut output = Output::text(text);
    for note in &notes {
        if let Note::PipelineFailed { codes } = note {
            output.detail.pipeline.clone_from(codes);
        }
    }
    notes.push(match ending {
        Some(ending) => Note::JobEnded { job: job.id(), exit_code: ending.exit_code() },
        None => running,
    });
    if let Some(ending @ (Ending::Exited(1..) | Ending::TimedOut)) = ending {
        output.outcome = Outcome::Failed;
        output.detail.exit_code = ending.exit_code();
    }
    Output { notes, ..output }
}
