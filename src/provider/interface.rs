//! The trait that every model is reached through, and the data that crosses it.

use std::sync::Arc;

use async_trait::async_trait;

use super::error::ProviderError;
use crate::config::Thinking;
use crate::protocol::{AssistantMessage, Message, ToolSpec};

/// Something that answers as a model does.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Streams one reply into `sink` and returns it whole. Dropping the future cancels it.
    async fn reply(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError>;
}

/// Receives the pieces of a reply as they arrive.
pub type Sink<'a> = dyn FnMut(Delta) + Send + 'a;

/// What a model is asked.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// The instructions.
    pub system: String,
    /// The conversation so far.
    pub messages: Vec<Arc<Message>>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// How long to reason, unless the model's own default will do.
    pub thinking: Option<Thinking>,
    /// This is the same for every request of a conversation, and empty for a request on the side.
    pub conversation: String,
    pub(crate) tool_choice: ToolChoice,
    /// A limit on this reply, below the usual one.
    pub(crate) max_tokens: Option<u64>,
    /// An empty reply is then returned, since asking a small model the same again gets the same.
    pub(crate) accepts_empty: bool,
}

/// Whether the reply is to be a call. Not every protocol can say so, and not every server obeys.
/// The Messages protocol is never told, since a change of `tool_choice` spoils its cache.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    /// Where a schema holds the model to a call, it admits only the tools of these names.
    Required {
        among: Vec<String>,
    },
}

/// A piece of a reply.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer.
    Text(String),
    /// More of the reasoning.
    Reasoning(String),
    /// More of a tool call.
    Call {
        /// The tool's name, as far as it is known.
        tool: String,
        /// The size of this piece.
        bytes: usize,
    },
    /// Something for the user to know.
    Notice(String),
    /// What the server is busy with before the reply starts.
    Progress(String),
}
