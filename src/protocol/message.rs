//! A conversation, in a form that every provider can be given.

use std::ops::AddAssign;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{TodoItem, WorkItem, is_default};
use crate::host::image::Picture;
use crate::text::diff::Diff;
use crate::text::truncate;

/// One step of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "it is always held in an `Arc`")]
pub enum Message {
    /// Input for the model.
    User(UserMessage),
    /// The model's reply.
    Assistant(AssistantMessage),
    /// The answer to one of the model's calls.
    Tool(ToolResult),
}

impl Message {
    /// The tokens and money that it took, a subagent's included.
    pub fn usage(&self) -> Usage {
        match self {
            Self::User(_) => Usage::default(),
            Self::Assistant(reply) => reply.usage,
            Self::Tool(result) => result.detail.usage,
        }
    }
}

/// Input for the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct UserMessage {
    /// The words themselves.
    pub text: String,
    /// Who they come from.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Source,
    /// Text that the model gets too, and the screen only names.
    #[serde(skip_serializing_if = "is_default")]
    pub attachments: Vec<Attachment>,
    /// Pictures for a model with vision.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
}

impl UserMessage {
    pub(crate) fn new(source: Source, text: impl Into<String>) -> Self {
        Self { text: text.into(), source, ..Self::default() }
    }

    /// What a `!command` printed, if this is one.
    pub fn shell_output(&self) -> Option<&str> {
        let output = self.attachments.first().filter(|_| self.source == Source::Shell)?;
        Some(&output.text)
    }

    /// The text and the attachments, as the model reads them.
    pub fn full_text(&self) -> String {
        let attached = self.attachments.iter().map(|Attachment { name, text }| {
            format!("\n\n<attachment name={name:?}>\n{text}\n</attachment>")
        });
        std::iter::once(self.text.clone()).chain(attached).collect()
    }
}

/// Who wrote a [`UserMessage`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The user, starting a run.
    #[default]
    Prompt,
    /// The user, during a run.
    Steering,
    /// The user's `!command`, with its output attached.
    Shell,
    /// The agent itself, passing on news such as the end of a job.
    Agent,
}

/// Named text that goes with a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Usually a path.
    pub name: String,
    /// The content.
    pub text: String,
}

/// A picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file, in base64.
    pub data: String,
}

impl From<Picture> for Image {
    fn from(picture: Picture) -> Self {
        Self { media_type: picture.media_type.into(), data: picture.base64 }
    }
}

/// A reply from the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AssistantMessage {
    /// What it says to the user.
    pub text: String,
    /// What it thought first.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: String,
    /// The reply as written, where `text` and `calls` had to be picked out of it.
    #[serde(skip_serializing_if = "is_default")]
    pub raw: String,
    /// The tools it wants run.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<ToolCall>,
    /// What its provider wants back unchanged, such as signed reasoning.
    #[serde(skip_serializing_if = "is_default")]
    pub sealed: Option<Sealed>,
    /// The model that wrote it.
    pub model: String,
    /// Why it ended.
    pub stop: StopReason,
    /// What it took.
    pub usage: Usage,
}

/// The opaque part of a reply. It goes back to the model that made it, and to no other.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sealed {
    /// The model, its server and the protocol.
    pub by: String,
    /// Parts of the reply in that protocol's own form. A null holds the place of the next call.
    #[serde(skip_serializing_if = "is_default")]
    pub parts: Vec<Value>,
    /// Further fields of each call.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Vec<Map<String, Value>>,
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The model had finished.
    #[default]
    Done,
    /// The output limit cut it off.
    Length,
    /// The user stopped it.
    Aborted,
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
    /// What the model reads.
    pub text: String,
    /// Pictures for a model with vision.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// How it went.
    pub outcome: Outcome,
    /// What the screen shows, and the model never sees.
    pub detail: Detail,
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
    /// It needed an approval that nobody could give.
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
    /// Why it was allowed to run.
    #[serde(skip_serializing_if = "is_default")]
    pub permit: String,
    /// How long it ran.
    pub duration_ms: u64,
    /// The outcome in a few words, shown in place of the text: `120 lines`.
    #[serde(skip_serializing_if = "is_default")]
    pub gist: Option<String>,
    /// How to show the text.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Format,
    /// A command's exit status.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    /// The change to a file.
    #[serde(skip_serializing_if = "is_default")]
    pub diff: Option<Diff>,
    /// Files that a command changed.
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<String>,
    /// The version of a file that the model now knows.
    #[serde(skip_serializing_if = "is_default")]
    pub seen: Option<FileVersion>,
    /// The checklist from here on.
    #[serde(skip_serializing_if = "is_default")]
    pub todo: Option<Vec<TodoItem>>,
    /// The subagent that did the work.
    #[serde(skip_serializing_if = "is_default")]
    pub task: Option<WorkItem>,
    /// What the subagent took.
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Usage,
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
    /// Absolute, and free of symlinks.
    pub path: PathBuf,
    /// The start of the content's BLAKE3 hash.
    pub hash: String,
}

/// Tokens and money. The four counts do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens that no cache took part in.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// Prompt tokens served from the cache.
    pub cache_read: u64,
    /// Prompt tokens stored in the cache.
    pub cache_write: u64,
    /// US dollars, if the price is known.
    pub cost: Option<f64>,
}

impl Usage {
    /// The whole prompt, cached or not.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.cache_write)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // One unknown price makes the sum unknown; an empty count has no price to know.
        self.cost = match (*self == Self::default(), other == Self::default()) {
            (true, _) => other.cost,
            (_, true) => self.cost,
            _ => self.cost.zip(other.cost).map(|(a, b)| a + b),
        };
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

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
}

impl ToolSpec {
    /// Describes a tool whose arguments fit the JSON schema `parameters`.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}
