//! A tool as it is offered, a call of it, and what came of that.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Image, Note, TodoItem, Usage, WorkItem, is_default};
use crate::text::diff::Diff;
use crate::text::truncate;

/// A tool as the model is told about it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// What it is for. Every request pays for these words.
    pub description: String,
    /// A JSON schema of its arguments.
    pub parameters: Value,
    /// Whether its one parameter, `input`, is written as plain text where the protocol allows that.
    #[serde(skip)]
    pub(crate) is_freeform: bool,
}

impl ToolSpec {
    /// Describes a tool whose arguments fit the JSON schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters, is_freeform: false }
    }
}

/// What a tool is for. Whatever treats tools differently goes by this, and never by a name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// It shows a file.
    Read,
    /// It finds files or lines by a pattern.
    Search,
    /// It lists a folder.
    List,
    /// It writes a whole file.
    Write,
    /// It changes a part of a file.
    Edit,
    /// It runs a command.
    Shell,
    /// It looks in on a job.
    Job,
    /// It gets a web page.
    Fetch,
    /// It searches the web.
    WebSearch,
    /// It keeps the checklist.
    Todo,
    /// It asks the user.
    Ask,
    /// It starts a subagent.
    Subagent,
    /// It loads tools that were left out for room.
    ToolSearch,
    /// Anything else, such as a user's script or a tool of an MCP server.
    #[default]
    #[serde(other)]
    Other,
}

/// A request from the model to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolCall {
    /// Unique within the session.
    pub id: String,
    /// The tool, as the model named it.
    pub name: String,
    /// The kind of the tool that the name turned out to mean.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: ToolKind,
    /// Empty when the call is malformed.
    pub arguments: Map<String, Value>,
    /// Why the arguments could not be read. Such a call is never run.
    #[serde(skip_serializing_if = "is_default")]
    pub malformed: Option<String>,
}

impl ToolCall {
    /// A call of the tool `name`. The agent gives it an id.
    pub fn new(name: impl Into<String>, arguments: Map<String, Value>) -> Self {
        Self { name: name.into(), arguments, ..Self::default() }
    }

    /// Stands in for the intent's subject when a call never gets as far as having one.
    pub(crate) fn subject(&self) -> String {
        let named = ["path", "command"].iter().find_map(|name| self.arguments.get(*name)?.as_str());
        let first = || self.arguments.values().find_map(|value| value.as_str());
        truncate::one_line(named.or_else(first).unwrap_or_default(), 200)
    }
}

/// What came of a [`ToolCall`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolResult {
    /// The call that this answers.
    pub call_id: String,
    /// The tool's own name.
    pub tool: String,
    /// The tool's kind.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: ToolKind,
    /// What the model reads: the tool's own output, and then the notes.
    pub text: String,
    /// What the agent has added to the output.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<Note>,
    /// The bytes of `text` that are the tool's own output, if there are notes.
    #[serde(skip_serializing_if = "is_default")]
    pub output_bytes: Option<usize>,
    /// Pictures for a model with vision.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// How it went.
    pub outcome: Outcome,
    /// What the screen shows, and the model never sees.
    pub detail: Detail,
}

impl ToolResult {
    /// What the tool itself had to say, without the agent's notes.
    pub fn output(&self) -> &str {
        self.output_bytes.and_then(|end| self.text.get(..end)).unwrap_or(&self.text)
    }

    /// Sets the text that the model reads, and what it is made of.
    pub(crate) fn set_text(&mut self, output: &str, notes: Vec<Note>) {
        self.text = Note::after(output, &notes);
        self.output_bytes = if notes.is_empty() { None } else { Some(output.len()) };
        self.notes = notes;
    }
}

/// A call that the user, a rule or a hook refused, or that nobody was there to approve.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RefusedCall {
    /// The tool's own name.
    pub tool: String,
    /// What the call was about: a path, a command, a pattern.
    pub subject: String,
    /// Why it did not run, as the model was told.
    pub reason: String,
}

/// How a call went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// It ran and succeeded.
    #[default]
    Ok,
    /// It could not run, or ran and failed.
    Failed,
    /// The user, a rule or a hook said no.
    Refused,
    /// It needed approval, but the run is not interactive.
    Blocked,
    /// The run was stopped first.
    Cancelled,
}

/// The part of a result that is for people.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Detail {
    /// What the call was about: a path, a command, a pattern.
    pub subject: String,
    /// What the model said that the call is for.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// Why it was allowed to run.
    #[serde(skip_serializing_if = "is_default")]
    pub permit: String,
    /// How long it ran.
    pub duration_ms: u64,
    /// The outcome in a few words, shown in place of the text: `120 lines`.
    #[serde(skip_serializing_if = "is_default")]
    pub gist: Option<String>,
    /// Why the tool failed, in a sentence. The text then goes on to tell the model what to do.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// How to show the text.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Format,
    /// A command's exit status.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The exit status of each command in the last pipeline, if one failed and the last did not.
    #[serde(skip_serializing_if = "is_default")]
    pub pipeline: Vec<i32>,
    /// The change to a file.
    #[serde(skip_serializing_if = "is_default")]
    pub diff: Option<Diff>,
    /// The changes to further files, if the call was a patch.
    #[serde(skip_serializing_if = "is_default")]
    pub more_diffs: Vec<Diff>,
    /// Files that a command changed.
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<String>,
    /// The version of a file that the model now knows.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: Option<FileVersion>,
    /// The same for further files, if the call was a patch.
    #[serde(skip_serializing_if = "is_default")]
    pub more_seen: Vec<FileVersion>,
    /// The checklist from here on.
    #[serde(skip_serializing_if = "is_default")]
    pub todo: Option<Vec<TodoItem>>,
    /// The subagent that did the work.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<WorkItem>,
    /// What the subagent took.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// The subagent's model.
    #[serde(skip_serializing_if = "is_default")]
    pub model: String,
    /// The subagent's calls that were refused.
    #[serde(skip_serializing_if = "is_default")]
    pub refused: Vec<RefusedCall>,
    /// The tools that a search has loaded, the best match first.
    #[serde(skip_serializing_if = "is_default")]
    pub loaded_tools: Vec<String>,
}

impl Detail {
    /// The change to each file.
    pub fn diffs(&self) -> Vec<&Diff> {
        self.diff.iter().chain(&self.more_diffs).collect()
    }

    /// The label and the subject, for a headline.
    pub(crate) fn title(&self) -> String {
        title(self.label.as_deref(), &self.subject)
    }
}

/// A label is only the model's claim, so it never takes the place of the subject.
pub(super) fn title(label: Option<&str>, subject: &str) -> String {
    label.map_or_else(|| subject.into(), |label| format!("{label} · {subject}"))
}

/// How text is meant to be shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// As it is.
    #[default]
    Plain,
    /// Rendered.
    Markdown,
}

/// A file's content at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileVersion {
    /// The path is absolute and free of symlinks.
    #[serde(with = "super::path")]
    pub path: PathBuf,
    /// The start of the content's BLAKE3 hash.
    pub hash: String,
}
