//! The lines of a session's log.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Coverage, FileChange, GitChange, GitHead, Message, TodoItem, Usage, is_default};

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

    /// The tokens and money that it took.
    pub fn usage(&self) -> Usage {
        match &self.entry {
            Entry::Message(message) => message.usage(),
            Entry::Compact(compaction) => compaction.usage,
            Entry::Usage { usage, .. } => *usage,
            _ => Usage::default(),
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
        /// If above 0, they are only cut to this many bytes, and so are attachments.
        #[serde(default, skip_serializing_if = "is_default")]
        keep: usize,
    },
    /// A summary took the place of old messages in what the model is sent.
    Compact(Box<Compaction>),
    /// A call changed files, or may have. Its result follows.
    Changes {
        /// What is known to have changed.
        changes: Vec<FileChange>,
        /// How much could be known.
        coverage: Coverage,
    },
    /// A turn was taken back, with all later ones.
    Undo {
        /// The id of its prompt.
        turn: u64,
        /// Its messages, and all after them, left the conversation.
        conversation: bool,
        /// Its files were put back.
        files: bool,
        /// What that did to files.
        changes: Vec<FileChange>,
    },
    /// The last undo that still stood was reversed.
    Redo {
        /// What that did to files.
        changes: Vec<FileChange>,
    },
    /// The session was renamed.
    Name {
        /// Its name from here on.
        name: String,
    },
    /// An attempt failed its check and its files were put back. The next one starts here.
    Attempt {
        /// The number of the new attempt, from 2.
        number: u32,
        /// Entries from this id up to here are left out of what the model is sent.
        since: u64,
    },
    /// A run ended.
    RunEnd(RunSummary),
    /// The user reverted a hunk or a file, or recovered one. It can be undone like a turn.
    Revert {
        /// What the model is told. The first line is for people too.
        text: String,
        /// What that did to files.
        changes: Vec<FileChange>,
    },
    /// An undo, a redo or a revert is logged before it is made, and part of the last one failed.
    Unrestored {
        /// The reverse of each change that was not made.
        changes: Vec<FileChange>,
        /// The cause may pass, as a full disk may, so the next undo tries the same turns again.
        #[serde(default, skip_serializing_if = "is_default")]
        can_retry: bool,
    },
    /// A call changed branches, tags, the stash or the index.
    GitChanged {
        /// What changed.
        changes: Vec<GitChange>,
    },
    /// The last undo brought back what its turns had discarded in git.
    GitRestored {
        /// What that changed.
        changes: Vec<GitChange>,
    },
    /// `/commit` made a commit.
    Commit {
        /// Its id.
        commit: String,
        /// The files whose changes it took, from the top of the project.
        #[serde(with = "super::path")]
        files: Vec<PathBuf>,
    },
    /// Git's `HEAD` moved during a turn.
    HeadMoved {
        /// Where it was.
        from: GitHead,
    },
    /// A request was paid for whose reply is no message, such as one for a summary.
    Usage {
        /// The model that answered.
        model: String,
        /// What it took.
        usage: Usage,
    },
    /// The session goes on in a copy of its project, or the project moved.
    ProjectMoved {
        /// The root under which earlier entries name their files.
        #[serde(with = "super::path")]
        from: PathBuf,
        /// The root under which those files are from here on.
        #[serde(with = "super::path")]
        to: PathBuf,
    },
}

impl Entry {
    /// What it says was done to files.
    pub fn changes(&self) -> &[FileChange] {
        match self {
            Self::Changes { changes, .. }
            | Self::Undo { changes, .. }
            | Self::Redo { changes }
            | Self::Revert { changes, .. }
            | Self::Unrestored { changes, .. } => changes,
            _ => &[],
        }
    }

    pub(crate) fn git_changes(&self) -> &[GitChange] {
        match self {
            Self::GitChanged { changes } | Self::GitRestored { changes } => changes,
            _ => &[],
        }
    }

    /// The files and repositories that it says were changed.
    pub(crate) fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Changes { changes, .. }
            | Self::Undo { changes, .. }
            | Self::Redo { changes }
            | Self::Revert { changes, .. }
            | Self::Unrestored { changes, .. } => {
                changes.iter_mut().map(|it| &mut it.path).collect()
            }
            Self::GitChanged { changes } | Self::GitRestored { changes } => {
                changes.iter_mut().map(|it| &mut it.repository).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A summary of the start of a conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Compaction {
    /// Messages with a lower id are left out.
    pub before: u64,
    /// What happened in them.
    pub summary: String,
    /// What the model reads in their place: the summary, the task, the checklist and more.
    pub text: String,
    /// The model that wrote the summary, if one did.
    #[serde(skip_serializing_if = "is_default")]
    pub model: String,
    /// What that took, in sessions from before [`Entry::Usage`].
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The checklist that came with a handoff.
    #[serde(skip_serializing_if = "is_default")]
    pub todo: Option<Vec<TodoItem>>,
    /// The changed files that came with a handoff.
    #[serde(skip_serializing_if = "is_default", with = "super::path")]
    pub changed_files: Vec<PathBuf>,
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
    /// How the user's check went, if there is one.
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<CheckSummary>,
    /// Whether it edited code and ran no command or check afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub untested: bool,
    /// The model of each attempt, if they were not all made by the same one.
    #[serde(skip_serializing_if = "is_default")]
    pub models: Vec<ModelUsage>,
}

/// What one model took.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelUsage {
    /// The model's id.
    pub model: String,
    /// Tokens and money.
    pub usage: Usage,
}

/// What came of the command that must pass before a run is done.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckSummary {
    /// The command.
    pub command: String,
    /// Its latest result.
    pub status: CheckStatus,
    /// The number of attempts that were made.
    pub attempts: u32,
    /// Files in which the run changed or removed a test, or what runs the tests.
    pub changed_tests: Vec<String>,
    /// Its result on the files from before the run, if that was found out.
    pub before: Option<CheckStatus>,
    /// Its result with the new tests on the old code, if that was found out.
    pub without_the_change: Option<CheckStatus>,
}

/// The result of a check.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum CheckStatus {
    /// It exited with 0, and no file has changed since.
    Passed,
    /// It exited with another status, or ran out of time.
    Failed,
    /// It was skipped, or the run ended first.
    #[default]
    #[strum(to_string = "not run")]
    NotRun,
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
    /// It ended on a call that needed approval, or without a change that was refused, in a run that
    /// is not interactive.
    Blocked,
    /// It reached the limit on turns.
    MaxTurns,
    /// It reached the limit on cost.
    MaxCost,
    /// The model finished, but the user's check still fails.
    CheckFailed,
    /// The user's check passes only because the run changed what judges the work.
    CheckWeakened,
}
