//! Starting a background job, and reporting on one.

use std::time::Duration;

use anyhow::Result;

use super::bash;
use crate::host::clock;
use crate::jobs::{Confined, Ending, Job};
use crate::protocol::{Note, Outcome, ShellCommand};
use crate::tool::{Context, Output};

/// A server that cannot start has usually died by then.
const START_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn start(shell: ShellCommand, context: Context) -> Result<Output> {
    context.jobs.require_room()?;
    let (running, confinement) = bash::start(&shell, &shell.script, &context)?;
    let confined = confinement.map(|confinement| Confined {
        enclosure: context.gate.enclosure().clone(),
        notes: Box::new(move |output, has_failed| confinement.take_notes(output, has_failed)),
    });
    let job = context.jobs.follow(running, &shell.script, confined)?;
    context.cancel.run_until_cancelled(clock::timeout(START_TIMEOUT, job.ended())).await;
    Ok(report(&job, Note::JobStarted { job: job.id() }))
}

/// The job's new output, and then how it ended, or else the note `running`.
pub fn report(job: &Job, running: Note) -> Output {
    let (text, mut notes, ending) = job.take_output();
    notes.push(match ending {
        Some(ending) => Note::JobEnded { job: job.id(), exit_code: ending.exit_code() },
        None => running,
    });
    let mut output = Output { notes, ..Output::text(text) };
    if let Some(Ending::Exited(code @ 1..)) = ending {
        output.outcome = Outcome::Failed;
        output.detail.exit_code = Some(code);
    }
    output
}
