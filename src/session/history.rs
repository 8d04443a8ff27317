//! The part of the log that the model is sent.
//!
//! Whatever the log holds, here every call is followed by exactly one result.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::protocol::{
    AssistantMessage, Attachment, Compaction, Detail, Entry, FileChange, Message, Note, Outcome,
    Record, Source, StopReason, ToolCall, ToolResult, UserMessage,
};
use crate::text::truncate;

const DROPPED: &str = "[old output dropped to save room; run it again if needed]";
const BYTES_PER_TOKEN: u64 = 4;
/// Roles, ids and JSON punctuation.
const MESSAGE_OVERHEAD: usize = 48;
const IMAGE_TOKENS: u64 = 1500;

/// The messages that the model is sent, after pruning and compaction.
#[derive(Debug, Default)]
pub struct History {
    items: Vec<Item>,
    /// Calls of the last reply that have no result yet.
    open: Vec<ToolCall>,
    call_ids: HashSet<String>,
    tokens: u64,
    /// What the user has asked, which outlasts every summary.
    requests: Vec<Item>,
    changed_files: BTreeSet<PathBuf>,
    /// The ids of the reverts that the model was told of.
    reverts: HashSet<u64>,
    /// The summary in force. If there is one, the first item stands for it.
    summary: Option<String>,
    /// The latest word on the mode, and the latest accepted plan. Both outlast every summary.
    environment: Option<String>,
    plan: Option<Attachment>,
}

/// One message of the history, with its rough size.
#[derive(Debug, Clone)]
pub struct Item {
    /// The record that it comes from.
    pub id: u64,
    pub message: Arc<Message>,
    pub tokens: u64,
}

impl History {
    pub(super) fn of(records: &[Arc<Record>]) -> Self {
        let mut history = Self::default();
        let span = |record: &Arc<Record>| match record.entry {
            Entry::Attempt { since, .. } => Some(since..record.id),
            _ => None,
        };
        let failed_attempts: Vec<_> = records.iter().filter_map(span).collect();
        for record in records {
            let has_failed = failed_attempts.iter().any(|ids| ids.contains(&record.id));
            match (has_failed, record.message()) {
                // What the user said during a failed attempt holds for the next one too.
                (false, _)
                | (_, Some(Message::User(UserMessage { source: Source::Steering, .. }))) => {
                    history.apply(record);
                }
                (_, Some(Message::Assistant(reply))) => {
                    history.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
                }
                _ => {}
            }
        }
        history
    }

    pub(super) fn apply(&mut self, record: &Record) {
        match &record.entry {
            Entry::Message(message) => self.add(record.id, message),
            Entry::Prune { before, keep } => self.prune(*before, *keep),
            Entry::Compact(compaction) => self.compact(compaction),
            Entry::Changes { changes, .. } => {
                let files = changes.iter().filter(|change| !change.is_of_folder());
                self.changed_files.extend(files.map(|change| change.path.clone()));
            }
            Entry::Revert { text, .. } => {
                self.reverts.insert(record.id);
                self.add(
                    record.id,
                    &Arc::new(Message::User(UserMessage::new(Source::Agent, text))),
                );
            }
            Entry::Undo { turn, changes, .. } if !changes.is_empty() => {
                let what =
                    if self.reverts.contains(turn) { "their revert of" } else { "your changes to" };
                self.add(record.id, &Arc::new(restored(what, changes)));
            }
            _ => {}
        }
    }

    fn add(&mut self, id: u64, message: &Arc<Message>) {
        // A small model copies its own past, so a reply that was no use stays out of it.
        if matches!(&**message, Message::Assistant(reply) if reply.fault.is_some()) {
            return;
        }
        if let Message::Tool(result) = &**message {
            // Its call may have been on a damaged line.
            let Some(at) = self.open.iter().position(|call| call.id == result.call_id) else {
                return;
            };
            self.open.remove(at);
        } else {
            for result in self.missing_results() {
                self.push(id.saturating_sub(1), Arc::new(Message::Tool(result)));
            }
            self.open.clear();
        }
        if let Message::Assistant(reply) = &**message {
            let bare = |call: &ToolCall| ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                kind: call.kind,
                ..ToolCall::default()
            };
            self.open.extend(reply.calls.iter().map(bare));
            self.call_ids.extend(reply.calls.iter().map(|call| call.id.clone()));
        }
        if let Message::User(user) = &**message {
            self.environment = user.environment.clone().or(self.environment.take());
            let plan = user.attachments.iter().find(|attached| attached.name == Attachment::PLAN);
            self.plan = plan.cloned().or(self.plan.take());
        }
        self.push(id, marked_if_interrupted(message));
        if let Message::User(UserMessage { source: Source::Prompt | Source::Steering, .. }) =
            **message
        {
            self.requests.extend(self.items.last().cloned());
        }
    }

    fn push(&mut self, id: u64, message: Arc<Message>) {
        let tokens = estimate(&message);
        self.tokens += tokens;
        self.items.push(Item { id, message, tokens });
    }

    fn prune(&mut self, before: u64, keep: usize) {
        for item in self.items.iter_mut().take_while(|item| item.id < before) {
            if let Some(smaller) = item.pruned(keep) {
                self.tokens -= item.tokens;
                item.tokens = estimate(&smaller);
                item.message = Arc::new(smaller);
                self.tokens += item.tokens;
            }
        }
    }

    fn compact(&mut self, compaction: &Compaction) {
        // Starting at a result would part it from its call.
        let is_old = |item: &Item| item.id < compaction.before || item.is_result();
        let kept: Vec<_> = self.items.drain(..).skip_while(is_old).collect();
        if kept.is_empty() {
            self.open.clear();
        }
        self.tokens = kept.iter().map(|item| item.tokens).sum();
        let users = || kept.iter().filter_map(Item::user);
        let is_kept = |plan: &Attachment| users().any(|user| user.attachments.contains(plan));
        let is_told = users().any(|user| user.environment.is_some());
        let text = UserMessage {
            attachments: self.plan.iter().filter(|plan| !is_kept(plan)).cloned().collect(),
            environment: if !is_told { self.environment.clone() } else { None },
            ..UserMessage::new(Source::Agent, &compaction.text)
        };
        self.push(0, Arc::new(Message::User(text)));
        self.items.extend(kept);
        self.summary = Some(compaction.summary.clone());
        self.changed_files.extend(compaction.changed_files.iter().cloned());
    }

    pub fn environment(&self) -> Option<&str> {
        self.environment.as_deref()
    }

    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// The user's earlier words, and those of the current task: the last prompt and its steering.
    pub fn requests(&self) -> (&[Item], &[Item]) {
        let is_prompt = |item: &Item| item.user().is_some_and(|user| user.source == Source::Prompt);
        self.requests.split_at(self.requests.iter().rposition(is_prompt).unwrap_or(0))
    }

    pub fn changed_files(&self) -> &BTreeSet<PathBuf> {
        &self.changed_files
    }

    /// Results for calls that a crash left unanswered.
    pub fn missing_results(&self) -> Vec<ToolResult> {
        // `open` has no arguments, since copying them would slow resuming.
        let subject = |id: &str| {
            let reply = self.items.iter().rev().find_map(|item| match &*item.message {
                Message::Assistant(reply) => Some(reply),
                _ => None,
            });
            reply?.calls.iter().find(|call| call.id == id).map(ToolCall::subject)
        };
        let result = |call: &ToolCall| ToolResult {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            kind: call.kind,
            text: Note::Interrupted.to_string(),
            outcome: Outcome::Cancelled,
            detail: Detail { subject: subject(&call.id).unwrap_or_default(), ..Detail::default() },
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

    pub fn bytes_in(tokens: u64) -> usize {
        tokens.saturating_mul(BYTES_PER_TOKEN) as usize
    }
}

impl Item {
    pub fn is_result(&self) -> bool {
        matches!(*self.message, Message::Tool(_))
    }

    pub fn user(&self) -> Option<&UserMessage> {
        match &*self.message {
            Message::User(user) => Some(user),
            _ => None,
        }
    }

    /// The message with at most `keep` bytes of each output, if that makes it smaller. What the
    /// user attached is cut when nothing else helps, and never dropped.
    fn pruned(&self, keep: usize) -> Option<Message> {
        let is_long = |text: &str| text.len() > keep.max(2 * DROPPED.len());
        let cut = |text: &str| match keep {
            _ if !is_long(text) => text.to_owned(),
            0 => DROPPED.into(),
            _ => truncate::middle(text, keep).into(),
        };
        match &*self.message {
            Message::Tool(result) if is_long(&result.text) || !result.images.is_empty() => {
                Some(Message::Tool(ToolResult {
                    call_id: result.call_id.clone(),
                    tool: result.tool.clone(),
                    text: cut(&result.text),
                    outcome: result.outcome,
                    ..ToolResult::default()
                }))
            }
            Message::User(user)
                if (keep > 0 || user.source == Source::Shell)
                    && user.attachments.iter().any(|attached| is_long(&attached.text)) =>
            {
                let mut user = user.clone();
                for attached in user.attachments.iter_mut() {
                    attached.text = cut(&attached.text);
                }
                Some(Message::User(user))
            }
            _ => None,
        }
    }

    /// Its tokens after pruning.
    pub fn tokens_keeping(&self, keep: usize) -> u64 {
        self.pruned(keep).map_or(self.tokens, |smaller| estimate(&smaller))
    }
}

/// Without a mark, a model takes half a reply for something that it has finished saying.
fn marked_if_interrupted(message: &Arc<Message>) -> Arc<Message> {
    match &**message {
        Message::Assistant(reply) if reply.stop == StopReason::Aborted => {
            let text = format!("{}\n[interrupted by the user]", reply.text);
            Arc::new(Message::Assistant(AssistantMessage { text, ..reply.clone() }))
        }
        _ => message.clone(),
    }
}

/// Tells the model that files it changed were put back.
fn restored(what: &str, changes: &[FileChange]) -> Message {
    let files = changes.iter().filter(|change| !change.is_of_folder());
    let files: Vec<_> = files.map(|change| change.path.to_string_lossy()).collect();
    let files = truncate::one_line(&files.join(", "), 1000);
    Message::User(UserMessage::new(Source::Agent, format!("The user undid {what}: {files}")))
}

fn estimate(message: &Message) -> u64 {
    let (bytes, images) = match message {
        Message::User(user) => {
            let attached = user.attachments.iter().map(|a| a.name.len() + a.text.len());
            let environment: usize =
                user.environment.iter().chain(&user.briefing).map(String::len).sum();
            (user.text.len() + attached.sum::<usize>() + environment, user.images.len())
        }
        Message::Assistant(reply) => {
            let size = |call: &ToolCall| 2 * MESSAGE_OVERHEAD + json_size(&call.arguments);
            let calls: usize = reply.calls.iter().map(size).sum();
            (reply.text.len() + reply.reasoning.len() + calls, 0)
        }
        Message::Tool(result) => (result.text.len(), result.images.len()),
    };
    History::tokens_in(bytes + MESSAGE_OVERHEAD) + images as u64 * IMAGE_TOKENS
}

/// About the bytes that `object` takes as JSON.
fn json_size(object: &serde_json::Map<String, serde_json::Value>) -> usize {
    let size = |value: &serde_json::Value| match value.as_str() {
        // Escapes add about this much to code.
        Some(text) => text.len() + text.len() / 16,
        None => value.to_string().len(),
    };
    object.iter().map(|(name, value)| name.len() + size(value) + 6).sum()
}
