//! What a run has done since some point, read from the log.

use std::sync::Arc;

use super::conversation::Conversation;
use crate::protocol::{
    Coverage, Entry, FileChange, Message, Note, Outcome, Record, RefusedCall, ToolKind, ToolResult,
};

/// The end of the log.
pub struct Activity(Vec<Arc<Record>>);

impl Activity {
    /// Takes the records from the id `since` on.
    pub fn since(conversation: &Conversation, since: u64) -> Self {
        let session = conversation.session();
        let records = session.records();
        let count = records.iter().rev().take_while(|record| record.id >= since).count();
        Self(records[records.len() - count..].to_vec())
    }

    fn results(&self) -> impl DoubleEndedIterator<Item = &ToolResult> {
        self.0.iter().filter_map(|record| match record.message()? {
            Message::Tool(result) => Some(result),
            _ => None,
        })
    }

    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.0.iter().flat_map(|record| record.entry.changes())
    }

    /// Whether something ran whose changes to files nobody saw.
    pub fn has_unwatched(&self) -> bool {
        let mut entries = self.0.iter().map(|record| &record.entry);
        entries.any(|entry| matches!(entry, Entry::Changes { coverage: Coverage::Unwatched, .. }))
    }

    pub fn may_have_changed_files(&self) -> bool {
        self.changes().next().is_some() || self.has_unwatched()
    }

    /// Whether a call succeeded that may have done the work without changing a watched file.
    pub fn has_run(&self, is_action: impl Fn(&ToolResult) -> bool) -> bool {
        self.results().any(|result| result.outcome == Outcome::Ok && is_action(result))
    }

    /// Whether a command ran that was not known to be read-only. Only those get a checkpoint.
    pub fn has_run_a_writing_command(&self) -> bool {
        self.0.iter().any(|record| matches!(record.entry, Entry::Changes { .. }))
    }

    /// The latest result, if it is a failure.
    pub fn last_failure(&self) -> Option<&ToolResult> {
        self.results().next_back().filter(|result| result.outcome == Outcome::Failed)
    }

    /// What has happened since a file last changed.
    pub fn after_last_change(&self) -> Self {
        let last = self.0.iter().rposition(|record| !record.entry.changes().is_empty());
        Self(self.0[last.map_or(0, |at| at + 1)..].to_vec())
    }

    /// Whether the latest call showed a file.
    pub fn ends_with_read(&self) -> bool {
        let latest = self.results().next_back();
        latest.is_some_and(|it| it.kind == ToolKind::Read && it.outcome == Outcome::Ok)
    }

    /// Whether the latest call worked, and the model was told that it keeps making it.
    pub fn ends_with_repeated_success(&self) -> bool {
        let latest = self.results().next_back();
        latest.is_some_and(|it| it.outcome == Outcome::Ok && it.notes.contains(&Note::Repeated))
    }

    /// Whether the model tried to read files, and did nothing else, and every time it failed.
    pub fn has_only_failed_reads(&self) -> bool {
        let is_failed_read =
            |it: &ToolResult| it.kind == ToolKind::Read && it.outcome == Outcome::Failed;
        self.results().next().is_some() && self.results().all(is_failed_read)
    }

    /// The calls that were not allowed to run, those of subagents included.
    pub fn refused(&self) -> Vec<RefusedCall> {
        let mut refused = Vec::new();
        for result in self.results() {
            refused.extend_from_slice(&result.detail.refused);
            if matches!(result.outcome, Outcome::Refused | Outcome::Blocked)
                && let Some(note) = result.notes.iter().rfind(|note| Note::is_refusal(note))
            {
                refused.push(RefusedCall {
                    tool: result.tool.clone(),
                    subject: result.detail.subject.clone(),
                    reason: note.to_string(),
                });
            }
        }
        refused
    }
}
