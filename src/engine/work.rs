//! Carries out one prompt or command.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::commands::{Handler, Response};
use crate::agent::{Agent, RunSpec, View, plan, shell};
use crate::channel::Report;
use crate::host::{Cancelled, OrCancel};
use crate::present::plain;
use crate::protocol::{Event, Level, Source, UserMessage};

/// An op that takes time and ends in a [`Report`].
pub enum Work {
    Prompt(UserMessage),
    Command(Handler, String),
    Shell(String),
    Clear,
    /// A run that tells the model of the jobs that have ended.
    EndedJobs,
}

impl Work {
    pub fn prompt(text: String) -> Self {
        Self::Prompt(UserMessage::new(Source::Prompt, text))
    }

    pub async fn perform(self, agent: &mut Agent, cancel: &CancellationToken) -> Report {
        agent.services().secrets.refresh();
        agent.log_job_changes().await;
        if !matches!(self, Self::Prompt(_) | Self::EndedJobs) {
            agent.inspect_model_briefly().await;
        }
        let response = match self {
            Self::Prompt(prompt) => {
                return run_and_follow_up(agent, RunSpec::for_user(prompt), cancel).await;
            }
            Self::EndedJobs => {
                return run_and_follow_up(agent, RunSpec::for_ended_jobs(), cancel).await;
            }
            Self::Command(handler, arguments) => call(handler, agent, &arguments, cancel).await,
            Self::Shell(script) => shell::run_for_user(agent.context(cancel), &script)
                .await
                .map(|()| Response::Nothing),
            Self::Clear => agent.clear().map(|()| Response::Nothing),
        };
        respond(agent, response)
    }
}

/// A run in `plan` may lead straight to another, which carries the plan out.
async fn run_and_follow_up(
    agent: &mut Agent,
    mut spec: RunSpec,
    cancel: &CancellationToken,
) -> Report {
    let mut report = Report::default();
    loop {
        let latest = agent.run(spec, cancel).await;
        report = report.followed_by(latest.clone());
        spec = match plan::offer(agent, &latest).or_cancel(cancel).await {
            Ok(Ok(Some(next))) => RunSpec::for_user(next),
            Ok(Err(error)) => return respond(agent, Err(error)),
            Ok(Ok(None)) | Err(Cancelled) => return report,
        };
    }
}

async fn call(
    handler: Handler,
    agent: &mut Agent,
    arguments: &str,
    cancel: &CancellationToken,
) -> Result<Response> {
    match handler {
        Handler::Now(handler) => handler(agent, arguments),
        Handler::Look(handler) => handler(agent, arguments).or_cancel(cancel).await?,
        Handler::Idle(handler) => handler(agent, arguments).or_cancel(cancel).await?,
        Handler::Careful(handler) => handler(agent, arguments, cancel).await,
    }
}

/// Shows what a command came to, and reports it.
pub fn respond(view: &View, response: Result<Response>) -> Report {
    match response {
        Ok(Response::Nothing) => Report::success(),
        Ok(Response::Reply(reply)) => {
            let text = plain::reply_text(&reply).unwrap_or_default();
            view.frontend().emit(Event::Reply { reply });
            Report { text, ..Report::success() }
        }
        Err(error) if error.is::<Cancelled>() => {
            view.frontend().notify(Level::Info, "Stopped.");
            Report::aborted()
        }
        Err(error) => {
            let message = format!("{error:#}");
            view.frontend().notify(Level::Error, &message);
            Report::failure(message)
        }
    }
}
