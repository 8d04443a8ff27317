//! Talking to models. A request goes in; deltas and exactly one outcome come out.
//!
//! A [`Choice`] becomes a [`Route`], and that a [`Remote`], which speaks one of the protocols in
//! `wire/`. What a server does differently is data: see `quirks.rs` and `error.rs`.

mod address;
pub mod catalog;
mod choice;
mod credential;
pub mod discover;
mod draft;
mod error;
mod exchange;
mod frames;
mod inspect;
pub mod local;
mod memory;
mod model;
mod preflight;
mod probe;
mod quirks;
mod record;
mod remote;
mod reshape;
pub mod retry;
mod route;
mod transport;
mod wire;
mod written;

use std::sync::Arc;

use async_trait::async_trait;

pub use choice::Choice;
pub use credential::Source;
pub use error::{ErrorKind, ProviderError};
pub use model::Model;
pub use remote::Remote;
pub use route::Route;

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
}
