//! A conversation, in a form that every provider can be given.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Note, Shortfall, ToolCall, ToolResult, Usage, is_default};
use crate::host::image::Picture;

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
    pub(crate) fn images(&self) -> &[Image] {
        match self {
            Self::User(user) => &user.images,
            Self::Assistant(_) => &[],
            Self::Tool(result) => &result.images,
        }
    }

    /// The size of its images as they are sent.
    pub(crate) fn image_bytes(&self) -> usize {
        self.images().iter().map(|image| image.data.len()).sum()
    }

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
    /// What the words say, if they are the agent's own.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<Note>,
    /// Text that the model gets too, and the screen only names.
    #[serde(skip_serializing_if = "is_default")]
    pub attachments: Vec<Attachment>,
    /// Pictures for a model with vision.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// The mode, the date and the git branch, if they are news to the model. The screen does not
    /// show them.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<String>,
    /// The state of the project, which goes with the first prompt. The screen does not show it.
    #[serde(skip_serializing_if = "is_default")]
    pub briefing: Option<String>,
    /// The URLs in `text` that the user did not type, and so has not agreed to.
    #[serde(skip_serializing_if = "is_default")]
    pub untyped_links: Vec<String>,
}

impl UserMessage {
    pub(crate) fn new(source: Source, text: impl Into<String>) -> Self {
        Self { text: text.into(), source, ..Self::default() }
    }

    /// A message from the agent itself.
    pub(crate) fn of_notes(notes: Vec<Note>) -> Self {
        Self { text: Note::after("", &notes), notes, source: Source::Agent, ..Self::default() }
    }

    /// What a `!command` printed, if this is one.
    pub fn shell_output(&self) -> Option<&str> {
        if self.source == Source::Shell { Some(&self.attachments.first()?.text) } else { None }
    }

    /// The text and the attachments, as the model reads them.
    pub fn full_text(&self) -> String {
        let attached = self.attachments.iter().map(Attachment::as_sent);
        let mut text: String = std::iter::once(self.text.clone()).chain(attached).collect();
        let facts: Vec<_> = self.environment.iter().chain(&self.briefing).cloned().collect();
        if !facts.is_empty() {
            text += &format!("\n\n<environment>{}</environment>", facts.join("\n"));
        }
        text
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

impl Attachment {
    /// The name of a plan that the user has accepted.
    pub(crate) const PLAN: &str = "accepted plan";

    /// How the name of a skill starts.
    pub(crate) const SKILL: &str = "skill ";

    /// Whether it says how to do the task, and so is part of the task.
    pub(crate) fn is_instructions(&self) -> bool {
        self.name == Self::PLAN || self.name.starts_with(Self::SKILL)
    }

    /// What follows the message's own text.
    fn as_sent(&self) -> String {
        format!("\n\n<attachment name={:?}>\n{}\n</attachment>", self.name, self.text)
    }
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
    /// Why it is neither an answer nor a call. Such a reply is not sent back to the model.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Shortfall>,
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
    /// A digest of the request that it answered, for models that accept it after nothing else.
    #[serde(skip_serializing_if = "is_default")]
    pub after: String,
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
