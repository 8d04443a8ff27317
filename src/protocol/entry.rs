//! The lines of a session's log.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Message, Usage};

/// An [`Entry`] in its place in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Rises through the session. Entries refer to each other by it, so a lost line shifts nothing.
    pub id: u64,
    /// When it was appended.
    pub time: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub entry: Entry,
}

impl Record {
    /// The message, if this is one.
    pub fn message(&self) -> Option<&Message> {
        match &self.entry {
            Entry::Message(message) => Some(message),
            _ => None,
        }
    }
}

/// Something that happened in a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// A step of the conversation.
    Message(Arc<Message>),
    /// Old tool output was dropped from what the model is sent.
    Prune {
        /// Results with a lower id are left out.
        before: u64,
    },
    /// A run ended.
    RunEnd(RunSummary),
}

impl From<Message> for Entry {
    fn from(message: Message) -> Self {
        Self::Message(Arc::new(message))
    }
}

/// What a run came to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RunSummary {
    /// Why it ended.
    pub termination: Termination,
    /// What went wrong, and what to do about it.
    pub error: Option<String>,
    /// Replies from the model.
    pub turns: u32,
    /// Files that it changed.
    pub changed_files: Vec<String>,
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
    /// How long it took.
    pub duration_ms: u64,
    /// Tokens and money.
    pub usage: Usage,
}

/// Why a run ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Termination {
    /// The model finished.
    #[default]
    Stop,
    /// The output limit cut the answer off.
    Length,
    /// The provider failed, or the model was stuck.
    Error,
    /// The user stopped it.
    Aborted,
    /// It ended on a call that needed an approval nobody could give.
    Blocked,
    /// It reached the limit on turns.
    MaxTurns,
    /// It reached the limit on cost.
    MaxCost,
}
