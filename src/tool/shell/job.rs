//! Starting a background job, and reporting on one.

use std::time::Duration;

use anyhow::Result;

use super::bash;
use crate::protocol::{Outcome, ShellCommand};
use crate::tool::{Context, Output};
use crate::workspace::jobs::{Confined, Ending, Job};

/// A server that cannot start has usually died by then.
const START_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn start(shell: ShellCommand, context: Context) -> Result<Output> {
    context.jobs.require_room()?;
    let (running, confinement) = bash::start(&shell, &shell.script, &context)?;
    let confined = confinement.map(|confinement| Confined {
        enclosure: context.gate.enclosure().clone(),
        notes: Box::new(move |output, has_failed| confinement.take_notes(output, has_failed)),
    });
    let job = context.jobs.follow(running, &shell.script, confined, context.frontend.clone())?;
    context.cancel.run_until_cancelled(tokio::time::timeout(START_TIMEOUT, job.ended())).await;
    let started = format!("Started job {}. You will be told when it ends.", job.id());
    Ok(report(&job, &started))
}

/// The job's new output, and then how it ended, or else the line `running`.
pub fn report(job: &Job, running: &str) -> Output {
    let (unread, ending) = job.take_output();
    let status = ending.map_or(running.into(), |ending| format!("[job {}: {ending}]", job.id()));
    let mut output = Output::text(format!("{unread}\n{status}").trim_start_matches('\n'));
    if let Some(Ending::Exited(code @ 1..)) = ending {
        output.outcome = Outcome::Failed;
        output.detail.exit_code = Some(code);
    }
    output
}
