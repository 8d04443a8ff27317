//! What a run has done since some point, read from the log.

use std::sync::Arc;

use super::Agent;
use crate::context::project::is_code;
use crate::frontend::RefusedCall;
use crate::protocol::{Coverage, Detail, Entry, FileChange, Message, Outcome, Record, ToolResult};

/// The end of the log.
pub struct Activity(Vec<Arc<Record>>);

impl Activity {
    /// Takes the records from the id `since` on.
    pub fn since(agent: &Agent, since: u64) -> Self {
        let session = agent.conversation.session();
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

    pub fn last_call_failed(&self) -> bool {
        self.results().next_back().is_some_and(|result| result.outcome == Outcome::Failed)
    }

    /// Whether the latest edit was a `write` that took far more out of a file than it put in.
    pub fn ends_with_erasure(&self) -> bool {
        let done = self.results().rev().filter(|result| result.outcome == Outcome::Ok);
        let mut edits = done.filter_map(|result| Some((result, result.detail.diff.as_ref()?)));
        edits.next().is_some_and(|(result, diff)| {
            result.tool == "write" && diff.removed > 2 * diff.added.max(1)
        })
    }

    /// Whether code was edited, and no command has run since.
    pub fn ends_untested(&self) -> bool {
        for Detail { diff, exit_code, subject, changed, .. } in
            self.results().rev().map(|result| &result.detail)
        {
            if exit_code.is_some() {
                // A lone command that changed code was an edit. A list of them may include a test.
                let is_lone = !subject.contains(['&', ';', '\n']);
                return is_lone && changed.iter().any(|path| is_code(path));
            }
            if diff.as_ref().is_some_and(|diff| is_code(&diff.path)) {
                return true;
            }
        }
        false
    }

    pub fn refused(&self) -> Vec<RefusedCall> {
        let results = self.results();
        let refused =
            results.filter(|result| matches!(result.outcome, Outcome::Refused | Outcome::Blocked));
        let describe = |result: &ToolResult| RefusedCall {
            tool: result.tool.clone(),
            subject: result.detail.subject.clone(),
            reason: refusal_in(&result.text).into(),
        };
        refused.map(describe).collect()
    }
}

/// A command that the sandbox stopped has its own output first, and its exit code last.
fn refusal_in(result: &str) -> &str {
    let stopped = result.lines().rfind(|line| line.starts_with("[The sandbox stopped"));
    stopped.or(result.lines().last()).unwrap_or_default()
}
