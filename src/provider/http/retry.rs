//! Asking again after a failure that may pass.

use std::borrow::Cow;
use std::time::Duration;

use crate::protocol::{
    AssistantMessage, Event, Level, Message, Source, StopReason, Usage, UserMessage,
};
use crate::provider::error::Cause;
use crate::provider::{Delta, ErrorKind, Provider, ProviderError, Request};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait than this is not waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// How often a request is tried again.
#[derive(Debug, Clone, Copy)]
pub struct Retries {
    /// This is `None` unless the user has set a number.
    stated: Option<u32>,
    ordinary: u32,
}

impl Retries {
    const ORDINARY: u32 = 4;
    /// The waits before this many tries add up to just over a minute.
    const WHILE_BUSY: u32 = 7;

    pub fn new(stated: Option<u32>) -> Self {
        Self { stated, ordinary: stated.unwrap_or(Self::ORDINARY) }
    }

    /// Gives up sooner, except on a server that is only busy.
    pub fn at_most(self, retries: u32) -> Self {
        Self { ordinary: self.ordinary.min(retries), ..self }
    }

    fn waits_out(self, error: &ProviderError) -> bool {
        self.stated.is_none() && error.cause == Cause::Busy
    }
}

impl std::fmt::Display for Retries {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.stated {
            Some(retries) => retries.fmt(f),
            None => {
                write!(f, "{}, or {} while the server is busy", self.ordinary, Self::WHILE_BUSY)
            }
        }
    }
}

/// Gets one reply, and reports its progress as events. Empty replies are paid for too, and what
/// they took is added to `wasted`.
pub async fn reply(
    provider: &dyn Provider,
    original: &Request,
    allowed: Retries,
    wasted: &mut Usage,
    mut report: impl FnMut(Event) + Send,
) -> Result<AssistantMessage, ProviderError> {
    let mut request = Cow::Borrowed(original);
    // Waiting out a busy server does not use up the tries for other failures.
    let mut busy_attempts = 0;
    let mut other_attempts = 0;
    loop {
        let error = match provider.reply(&request, &mut |delta| report(event(delta))).await {
            Ok(reply) if is_empty(&reply) && !request.accepts_empty => {
                *wasted += reply.usage;
                ProviderError::transient("the reply was empty")
            }
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        let ErrorKind::Retryable { after } = error.kind else { return Err(error) };
        let waits_out = allowed.waits_out(&error);
        let retries = if waits_out { Retries::WHILE_BUSY } else { allowed.ordinary };
        let count = if waits_out { &mut busy_attempts } else { &mut other_attempts };
        let attempt = *count;
        if attempt >= retries {
            return Err(error);
        }
        let backoff = FIRST_DELAY.saturating_mul(2u32.saturating_pow(attempt)).min(MAX_BACKOFF);
        // Short waits that the server names must not use the tries up before the minute is over.
        let delay =
            after.map_or(backoff, |after| if waits_out { after.max(backoff) } else { after });
        if delay > MAX_RETRY_AFTER {
            let minutes = delay.as_secs() / 60;
            let message = format!("{error} (it asks for a wait of {minutes} minutes)");
            return Err(ProviderError { kind: ErrorKind::Quota, message, ..error });
        }
        if error.cause == Cause::RejectedCall {
            request = Cow::Owned(with_rejection(original, &error));
        }
        *count += 1;
        let delay_ms = delay.as_millis() as u64;
        report(Event::Retry { attempt: *count, retries, delay_ms, reason: error.message });
        tokio::time::sleep(delay).await;
    }
}

/// A model that is told of its slip is less likely to repeat it.
fn with_rejection(request: &Request, error: &ProviderError) -> Request {
    let text = format!("Your last tool call was not valid, and did not run: {error}\nCorrect it.");
    let mut request = request.clone();
    request.messages.push(Message::User(UserMessage::new(Source::Agent, text)).into());
    request
}

fn is_empty(reply: &AssistantMessage) -> bool {
    reply.text.trim().is_empty() && reply.calls.is_empty() && reply.stop != StopReason::Length
}

fn event(delta: Delta) -> Event {
    match delta {
        Delta::Text(text) => Event::Text { text },
        Delta::Reasoning(text) => Event::Reasoning { text },
        Delta::Call { tool, bytes } => Event::Calling { tool, bytes },
        Delta::Progress(what) => Event::Working { what },
        Delta::Notice(text) => Event::Notice { level: Level::Info, text },
    }
}
