//! Asking again after a failure that may pass.

use std::time::Duration;

use crate::protocol::{AssistantMessage, Event, Level, StopReason, Usage};
use crate::provider::{Delta, ErrorKind, Provider, ProviderError, Request};

const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for more patience than this is not waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

/// Gets one reply in at most `retries` further attempts, reporting progress as events.
pub async fn reply(
    provider: &dyn Provider,
    request: &Request,
    retries: u32,
    mut report: impl FnMut(Event) + Send,
) -> Result<AssistantMessage, ProviderError> {
    let mut attempt = 0;
    let mut wasted = Usage::default();
    loop {
        let error = match provider.reply(request, &mut |delta| report(event(delta))).await {
            Ok(reply) if is_empty(&reply) => {
                wasted += reply.usage;
                ProviderError::transient("the reply was empty")
            }
            Ok(mut reply) => {
                // Empty replies are paid for too. Their tokens would falsify the prompt's size.
                reply.usage.cost = reply.usage.cost.map(|cost| cost + wasted.cost.unwrap_or(0.0));
                return Ok(reply);
            }
            Err(error) => error,
        };
        let ErrorKind::Retryable { after } = error.kind else { return Err(error) };
        if attempt == retries {
            return Err(error);
        }
        let backoff = FIRST_DELAY.saturating_mul(2u32.saturating_pow(attempt)).min(MAX_BACKOFF);
        let delay = after.unwrap_or(backoff);
        if delay > MAX_RETRY_AFTER {
            let minutes = delay.as_secs() / 60;
            let message = format!("{error} (it asks for a wait of {minutes} minutes)");
            return Err(ProviderError::new(ErrorKind::Quota, message));
        }
        attempt += 1;
        let delay_ms = delay.as_millis() as u64;
        report(Event::Retry { attempt, retries, delay_ms, reason: error.message });
        tokio::time::sleep(delay).await;
    }
}

fn is_empty(reply: &AssistantMessage) -> bool {
    reply.text.trim().is_empty() && reply.calls.is_empty() && reply.stop != StopReason::Length
}

fn event(delta: Delta) -> Event {
    match delta {
        Delta::Text(text) => Event::Text { text },
        Delta::Reasoning(text) => Event::Reasoning { text },
        Delta::Call { tool, bytes } => Event::Calling { tool, bytes },
        Delta::Notice(text) => Event::Notice { level: Level::Info, text },
    }
}
