//! Decides how to make room, by the gentlest means that will do. These functions are pure.

use crate::agent::budget::Budget;
use crate::session::{History, Item};

/// Past this share of the window, a plain digest is better than waiting for a summary to work.
const URGENT: f64 = 0.95;
/// Dropping output must get down to this share of the room. Making much room at once keeps the
/// server's cache valid for many steps.
const TARGET: f64 = 0.7;
/// The recent steps, which stay as they are, may take this share of the room.
const RECENT: f64 = 0.25;
/// The last step stays even beyond that, if it takes no more than this share without its output.
const LAST_STEP: f64 = 0.4;
/// A summary is made only if what it replaces takes more than this share.
const WORTH_A_SUMMARY: f64 = 0.3;
const MIN_OUTPUT_BYTES: usize = 200;

/// What to do about the messages before the recent steps.
#[derive(Debug, PartialEq)]
pub struct Plan {
    /// The index of the first recent item.
    pub end: usize,
    /// Whether dropping the old tool output would leave too much.
    pub needs_summary: bool,
    /// Whether there is old tool output to drop.
    pub can_prune: bool,
    /// Whether room must be made now, even if the summary fails.
    pub is_urgent: bool,
}

fn total(items: &[Item], size: impl Fn(&Item) -> u64) -> u64 {
    items.iter().map(size).sum()
}

pub fn plan(history: &History, budget: &Budget) -> Plan {
    let end = recent_start(history, budget);
    let (old, recent) = history.items().split_at(end);
    let old_pruned = total(old, |item| item.tokens_keeping(0));
    let task = total(history.requests().1, |item| item.tokens_keeping(MIN_OUTPUT_BYTES));
    let pruning_is_enough =
        old_pruned + total(recent, |item| item.tokens) <= budget.room_share(TARGET);
    let is_worth_it = old_pruned > task + budget.room_share(WORTH_A_SUMMARY);
    let has_too_many = budget.has_too_many_messages(history);
    Plan {
        end,
        needs_summary: if has_too_many { end > 1 } else { !pruning_is_enough && is_worth_it },
        can_prune: old_pruned < total(old, |item| item.tokens),
        is_urgent: has_too_many || budget.exceeds(URGENT),
    }
}

/// The last resort, for a step that is too large by itself: the bytes to cut every output to.
pub fn output_limit(history: &History, budget: &Budget) -> Option<usize> {
    if history.tokens() <= budget.room_share(1.0) {
        return None;
    }
    let size = |keep| total(history.items(), |item| item.tokens_keeping(keep));
    let mut keep = budget.room_bytes(TARGET);
    while keep > MIN_OUTPUT_BYTES && size(keep) > budget.room_share(TARGET) {
        keep = keep * 3 / 4;
    }
    Some(keep.max(MIN_OUTPUT_BYTES)).filter(|keep| size(*keep) < history.tokens())
}

/// The index from which steps count as recent. It is never that of a tool result.
pub fn recent_start(history: &History, budget: &Budget) -> usize {
    let items = history.items();
    let max_items = budget.max_messages.map_or(usize::MAX, |max| max / 2);
    let mut start = items.len();
    let mut tokens = 0;
    for (index, item) in items.iter().enumerate().rev() {
        tokens += item.tokens;
        if item.is_result() {
            continue;
        }
        let stays = if start == items.len() {
            let pruned = total(&items[index..], |item| item.tokens_keeping(MIN_OUTPUT_BYTES));
            item.user().is_some() || pruned <= budget.room_share(LAST_STEP)
        } else {
            tokens <= budget.room_share(RECENT) && items.len() - index <= max_items
        };
        if !stays {
            break;
        }
        start = index;
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{AssistantMessage, Message, Source, ToolCall, ToolResult, UserMessage};
    use crate::session::Session;
    use crate::testing::TestProject;

    /// Makes a session of steps with these bytes of words and of output, for a window of 8K.
    fn filled(steps: usize, words: usize, output: usize) -> (Session, Budget) {
        let mut session = Session::unsaved(&TestProject::new().config.folders);
        session.append(Message::User(UserMessage::new(Source::Prompt, "Go")).into());
        for id in (0..steps).map(|step| step.to_string()) {
            let calls = vec![ToolCall { id: id.clone(), ..ToolCall::default() }];
            let reply = AssistantMessage { text: "w".repeat(words), calls, ..Default::default() };
            session.append(Message::Assistant(reply).into());
            let result = ToolResult { call_id: id, text: "o".repeat(output), ..Default::default() };
            session.append(Message::Tool(result).into());
        }
        let history = session.history().tokens();
        (session, Budget { window: 8000, fixed: 1000, history, ratio: 1.0, max_messages: None })
    }

    #[test]
    fn old_output_is_dropped_where_that_is_enough() {
        let (session, budget) = filled(12, 10, 2000);
        let plan = plan(session.history(), &budget);
        assert!(plan.can_prune && !plan.needs_summary);
        assert!(!session.history().items()[plan.end].is_result());
    }

    #[test]
    fn a_conversation_of_words_needs_a_summary() {
        let (session, budget) = filled(12, 2000, 10);
        assert!(plan(session.history(), &budget).needs_summary);
    }

    #[test]
    fn one_huge_result_is_shortened_and_a_small_one_is_not() {
        let (session, budget) = filled(1, 10, 100_000);
        assert!(output_limit(session.history(), &budget).unwrap() <= budget.room_bytes(TARGET));
        let (session, budget) = filled(1, 10, 1000);
        assert_eq!(output_limit(session.history(), &budget), None);
    }
}
