//! The user's `!command`. It is a job from the start, so that they can watch it and type into it.

use std::time::Duration;

use anyhow::Result;

use super::foreground::MAX_OUTPUT_BYTES;
use super::launch::{Typist, launch};
use crate::channel::Attendance;
use crate::host::clock;
use crate::jobs::{Ending, Origin, Report};
use crate::protocol::{Event, Note, Reply, ShellCommand};
use crate::tool::{Context, Output, budget};

/// A command that ends sooner than this never takes the keyboard.
const OPENING_DELAY: Duration = Duration::from_millis(150);

pub async fn run_for_user(shell: ShellCommand, context: Context) -> Result<Output> {
    let Context { jobs, frontend, cancel, .. } = &context;
    let is_at_keyboard = frontend.attendance() == Attendance::AtKeyboard;
    let typist = if is_at_keyboard { Typist::User } else { Typist::Nobody };
    let launched = launch(shell, typist, &context)?;
    let job = jobs.follow(launched.into_job(Origin::User, String::new(), None, &context))?;
    let shown = async {
        let mut ended = std::pin::pin!(job.ended());
        if clock::timeout(OPENING_DELAY, &mut ended).await.is_err() {
            if is_at_keyboard {
                let reply = Reply::Job { job: job.id(), text: String::new(), is_foreground: true };
                frontend.emit(Event::Reply { reply });
            }
            ended.await;
        }
    };
    tokio::select! {
        () = shown => {}
        () = jobs.sent_to_background() => {}
        () = cancel.cancelled() => {
            job.kill();
            job.ended().await;
        }
    }
    let Report { text, mut notes, ending } = job.take_report();
    notes.push(match ending {
        Some(Ending::Exited(code)) => Note::ExitCode { code },
        Some(Ending::Killed | Ending::TimedOut) => Note::Cancelled,
        None => Note::JobRunning { job: job.id() },
    });
    if ending.is_some() {
        jobs.forget(&job);
    }
    let mut output = Output { notes, ..Output::text(text) };
    budget::fit(&mut output, context.budget.min(MAX_OUTPUT_BYTES), &context);
    Ok(output)
}
