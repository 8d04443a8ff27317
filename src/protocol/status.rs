//! The state of the engine at a glance.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Usage;
use crate::config::Mode;

/// What a status line or a work panel shows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// The model in use.
    pub model: String,
    /// The permission mode.
    pub mode: Mode,
    /// What confines commands in this mode, in a word or two.
    pub sandbox: Option<String>,
    /// The command that must pass before a run is done.
    pub check: Option<String>,
    /// The working folder.
    #[serde(with = "super::path")]
    pub cwd: PathBuf,
    /// The estimated size of the next request.
    pub context_tokens: u64,
    /// The most that the model can take.
    pub context_window: u64,
    /// The session's total.
    pub usage: Usage,
    /// The session's id.
    pub session_id: String,
    /// The session's log, once there is one on disk.
    #[serde(default, with = "super::path")]
    pub session_path: Option<PathBuf>,
    /// The model's checklist.
    pub todo: Vec<TodoItem>,
    /// Background jobs and subagents.
    pub work: Vec<WorkItem>,
}

impl Status {
    pub(crate) fn running_jobs(&self) -> usize {
        self.work.iter().filter(|item| item.kind == WorkKind::Job && item.ended.is_none()).count()
    }
}

/// What the agent is working with, for the first screen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overview {
    /// Where the model is.
    pub endpoint: String,
    /// The files of instructions that were loaded.
    pub instructions: Vec<String>,
    /// The names of the skills.
    pub skills: Vec<String>,
    /// The names of the MCP servers.
    pub servers: Vec<String>,
}

/// A line of the model's checklist.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TodoItem {
    /// What is to be done.
    pub text: String,
    /// How far it is.
    #[serde(default)]
    pub status: TodoStatus,
}

/// How far a [`TodoItem`] is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum TodoStatus {
    #[default]
    Pending,
    InProgress,
    #[serde(alias = "completed")]
    Done,
    #[serde(alias = "cancelled")]
    Dropped,
}

/// Something that runs, or ran, beside the conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkItem {
    /// What sort of thing it is.
    pub kind: WorkKind,
    /// A job's number, or a subagent's session id.
    pub id: String,
    /// The command or the task.
    pub title: String,
    /// How it ended, or `None` while it runs.
    pub ended: Option<String>,
    /// A subagent's transcript, as plain text.
    #[serde(default, with = "super::path")]
    pub transcript: Option<PathBuf>,
    /// Where the user reaches the ports on which a sandboxed job listens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
}

/// The sorts of [`WorkItem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WorkKind {
    /// A background command.
    Job,
    /// A subagent.
    Task,
}

/// What a job shows the user.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JobScreen {
    /// The job's number.
    pub job: usize,
    /// Its command.
    pub title: String,
    /// Its latest output.
    pub text: String,
    /// The cursor's column, and the number of lines below it.
    pub cursor: Option<(u16, u16)>,
    /// Where the user reaches it, if it listens on a port.
    pub url: Option<String>,
    /// What it does with keys.
    pub input: JobInput,
    /// How it ended, or `None` while it runs.
    pub ended: Option<String>,
}

/// How a job reads the keyboard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JobInput {
    /// It has no terminal, or it has ended.
    #[default]
    None,
    /// It gets whole lines, so keys such as Esc mean nothing to it.
    Lines,
    /// It gets each key.
    Keys,
    /// It gets each key, and does its own scrolling.
    FullScreen,
}
