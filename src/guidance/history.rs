//! Trims what a small model sees of its own past, which it tends to copy.

use std::sync::Arc;

use crate::protocol::{AssistantMessage, Message, Outcome, ToolKind};

/// Leaves out a call that failed twice in a row, except for its last error. A command stays,
/// because it may have changed something before it failed.
pub fn drop_repeated_failures(messages: &[Arc<Message>]) -> impl Iterator<Item = &Arc<Message>> {
    let failure = |at: usize| match (&**messages.get(at)?, &**messages.get(at + 1)?) {
        (Message::Assistant(AssistantMessage { calls, .. }), Message::Tool(result)) => {
            let [call] = calls.as_slice() else { return None };
            let did_nothing = result.outcome == Outcome::Failed && call.kind != ToolKind::Shell;
            if did_nothing { Some((&call.name, &call.arguments)) } else { None }
        }
        _ => None,
    };
    let is_repeated = move |at: usize| failure(at).is_some() && failure(at) == failure(at + 2);
    // A message goes if it is the first call, the first error or the second call of such a pair.
    let stays = move |at: usize| !(at.saturating_sub(2)..=at).any(is_repeated);
    messages.iter().enumerate().filter(move |(at, _)| stays(*at)).map(|(_, message)| message)
}
