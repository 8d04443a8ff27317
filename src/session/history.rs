//! The part of the log that the model is sent.
//!
//! Whatever the log holds, here every call is followed by exactly one result.

use std::collections::HashSet;
use std::sync::Arc;

use crate::protocol::{Entry, Message, Outcome, Record, ToolCall, ToolResult};

const DROPPED: &str = "[old output dropped to save room; run it again if needed]";
const INTERRUPTED: &str = "interrupted, effects unknown";
const BYTES_PER_TOKEN: u64 = 4;
/// Roles, ids and JSON punctuation.
const MESSAGE_OVERHEAD: usize = 48;
const IMAGE_TOKENS: u64 = 1500;

#[derive(Debug, Default)]
pub struct History {
    items: Vec<Item>,
    /// Calls of the last reply that have no result yet.
    open: Vec<ToolCall>,
    call_ids: HashSet<String>,
    tokens: u64,
}

#[derive(Debug)]
pub struct Item {
    /// The record that it comes from.
    pub id: u64,
    pub message: Arc<Message>,
    pub tokens: u64,
}

impl History {
    pub(super) fn apply(&mut self, record: &Record) {
        match &record.entry {
            Entry::Message(message) => self.add(record.id, message),
            Entry::Prune { before } => self.prune(*before),
            Entry::RunEnd(_) => {}
        }
    }

    fn add(&mut self, id: u64, message: &Arc<Message>) {
        if let Message::Tool(result) = &**message {
            // Its call may have been on a damaged line.
            let Some(at) = self.open.iter().position(|call| call.id == result.call_id) else {
                return;
            };
            self.open.remove(at);
        } else {
            for result in self.missing_results() {
                self.push(id, Arc::new(Message::Tool(result)));
            }
            self.open.clear();
        }
        if let Message::Assistant(reply) = &**message {
            self.open.clone_from(&reply.calls);
            self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        }
        self.push(id, message.clone());
    }

    fn push(&mut self, id: u64, message: Arc<Message>) {
        let tokens = estimate(&message);
        self.tokens += tokens;
        self.items.push(Item { id, message, tokens });
    }

    fn prune(&mut self, before: u64) {
        for item in std::mem::take(&mut self.items) {
            self.tokens -= item.tokens;
            let smaller = item.pruned().filter(|_| item.id < before);
            self.push(item.id, smaller.map_or(item.message, Arc::new));
        }
    }

    /// Results for calls that a crash left unanswered.
    pub fn missing_results(&self) -> Vec<ToolResult> {
        let result = |call: &ToolCall| ToolResult {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            text: INTERRUPTED.into(),
            outcome: Outcome::Cancelled,
            ..ToolResult::default()
        };
        self.open.iter().map(result).collect()
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.items.iter().map(|item| item.message.clone()).collect()
    }

    pub fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// A rough size, before any correction by what the server reports.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The same rough measure for `bytes` of other text.
    pub fn tokens_in(bytes: usize) -> u64 {
        (bytes as u64).div_ceil(BYTES_PER_TOKEN)
    }
}

impl Item {
    /// The message without its tool output, if that makes it smaller.
    fn pruned(&self) -> Option<Message> {
        let Message::Tool(result) = &*self.message else { return None };
        (result.text.len() > 2 * DROPPED.len() || !result.images.is_empty()).then(|| {
            Message::Tool(ToolResult {
                call_id: result.call_id.clone(),
                tool: result.tool.clone(),
                text: DROPPED.into(),
                outcome: result.outcome,
                ..ToolResult::default()
            })
        })
    }

    /// The tokens that pruning it would save.
    pub fn prunable(&self) -> u64 {
        self.pruned().map_or(0, |smaller| self.tokens.saturating_sub(estimate(&smaller)))
    }
}

fn estimate(message: &Message) -> u64 {
    let (bytes, images) = match message {
        Message::User(user) => {
            let attached = user.attachments.iter().map(|a| a.name.len() + a.text.len());
            (user.text.len() + attached.sum::<usize>(), user.images.len())
        }
        Message::Assistant(reply) => {
            let size = |call: &ToolCall| {
                2 * MESSAGE_OVERHEAD + serde_json::to_vec(&call.arguments).map_or(0, |v| v.len())
            };
            let calls: usize = reply.calls.iter().map(size).sum();
            (reply.text.len() + reply.reasoning.len() + calls, 0)
        }
        Message::Tool(result) => (result.text.len(), result.images.len()),
    };
    History::tokens_in(bytes + MESSAGE_OVERHEAD) + images as u64 * IMAGE_TOKENS
}
