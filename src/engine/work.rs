//! Carries out one prompt or command.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::commands::{Handler, Response};
use crate::agent::{self, Agent, plan, shell};
use crate::frontend::{Report, plain};
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{Event, Level, Source, UserMessage};

/// An op that takes time and ends in a [`Report`].
pub enum Work {
    Prompt(UserMessage),
    Command(Handler, String),
    Shell(String),
    Clear,
}

impl Work {
    pub fn prompt(text: String) -> Self {
        Self::Prompt(UserMessage::new(Source::Prompt, text))
    }

    pub async fn perform(self, agent: Arc<Agent>, cancel: CancellationToken) -> Report {
        let agent = &*agent;
        let response = match self {
            Self::Prompt(prompt) => return run_and_follow_up(agent, prompt, &cancel).await,
            Self::Command(handler, arguments) => call(handler, agent, &arguments, &cancel).await,
            Self::Shell(script) => {
                shell::run_for_user(agent, &script, &cancel).await.map(|()| Response::Nothing)
            }
            Self::Clear => agent.clear().map(|()| Response::Nothing),
        };
        respond(agent, response)
    }
}

/// A run in `plan` may lead straight to another, which carries the plan out.
async fn run_and_follow_up(
    agent: &Agent,
    mut prompt: UserMessage,
    cancel: &CancellationToken,
) -> Report {
    loop {
        let report = agent::run(agent, prompt, cancel).await;
        prompt = match plan::offer(agent, &report).or_cancel(cancel).await {
            Ok(Ok(Some(next))) => next,
            Ok(Err(error)) => return respond(agent, Err(error)),
            Ok(Ok(None)) | Err(Cancelled) => return report,
        };
    }
}

async fn call(
    handler: Handler,
    agent: &Agent,
    arguments: &str,
    cancel: &CancellationToken,
) -> Result<Response> {
    match handler {
        Handler::Now(handler) => handler(agent, arguments),
        Handler::Look(handler) | Handler::Idle(handler) => {
            handler(agent, arguments).or_cancel(cancel).await?
        }
        Handler::Careful(handler) => handler(agent, arguments, cancel).await,
    }
}

/// Shows what a command came to, and reports it.
pub fn respond(agent: &Agent, response: Result<Response>) -> Report {
    match response {
        Ok(Response::Nothing) => Report::success(),
        Ok(Response::Reply(reply)) => {
            let text = plain::reply_text(&reply).unwrap_or_default();
            agent.frontend.emit(Event::Reply { reply });
            Report { text, ..Report::success() }
        }
        Err(error) if error.is::<Cancelled>() => {
            agent.frontend.notify(Level::Info, "Stopped.");
            Report::aborted()
        }
        Err(error) => {
            let message = format!("{error:#}");
            agent.frontend.notify(Level::Error, &message);
            Report::failure(message)
        }
    }
}
