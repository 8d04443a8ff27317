//! Carries out one prompt or command.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::commands::{Handler, Response};
use crate::agent::{self, Agent, shell};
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
            Self::Prompt(prompt) => return agent::run(agent, prompt, &cancel).await,
            Self::Command(handler, arguments) => call(handler, agent, &arguments, &cancel).await,
            Self::Shell(script) => {
                shell::run_for_user(agent, &script, &cancel).await.map(|()| Response::Nothing)
            }
            Self::Clear => agent.new_session().map(|()| Response::Nothing),
        };
        respond(agent, response)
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
