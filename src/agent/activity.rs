//! What a run has done since some point, read from the log.

use std::sync::Arc;

use super::conversation::Conversation;
use crate::protocol::{
    Coverage, Entry, FileChange, Message, Note, Outcome, Record, RefusedCall, ToolKind, ToolResult,
};

/// The shell's statuses for a program that it could not start.
const NOT_EXECUTABLE: i32 = 126;
const NOT_FOUND: i32 = 127;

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

    /// Whether the latest command ran, failed and said why. A search that finds nothing fails too,
    /// but prints nothing.
    pub fn has_failing_command(&self) -> bool {
        let latest = self.results().rfind(|result| result.detail.exit_code.is_some());
        latest.is_some_and(|result| {
            result.outcome == Outcome::Failed
                && !matches!(result.detail.exit_code, Some(NOT_EXECUTABLE | NOT_FOUND))
                && !result.output().is_empty()
        })
    }

    /// Whether a file has changed since the latest command ended.
    pub fn has_changes_since_command(&self) -> bool {
        let is_command = |record: &Record| matches!(record.message(), Some(Message::Tool(result)) if result.detail.exit_code.is_some());
        let mut later = self.0.iter().rev().take_while(|record| !is_command(record));
        later.any(|record| !record.entry.changes().is_empty())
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
