//! Talking to models. A request goes in; deltas and exactly one outcome come out.

mod chat;
mod error;
pub mod retry;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;

pub use error::{ErrorKind, ProviderError};

use crate::config::{Config, Thinking, variable};
use crate::protocol::{AssistantMessage, Message, ToolSpec};

const DEFAULT_WINDOW: u64 = 128_000;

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
}

/// A model and the way to reach it.
#[derive(Clone)]
pub struct Model {
    pub id: String,
    pub provider: Arc<dyn Provider>,
    pub context_window: u64,
    /// Where it is, for people.
    pub endpoint: String,
    /// The variables that hold its key, which commands must not see.
    pub key_variables: Vec<String>,
}

/// Chooses the model that the settings name. Nothing is sent yet.
pub fn connect(config: &Config) -> Result<Model> {
    let settings = &config.settings;
    let advice = "set AGENT_BASE_URL and AGENT_MODEL, or use --base-url and --model";
    let id = settings.model.clone().with_context(|| format!("no model is chosen; {advice}"))?;
    let (base_url, key) = match &settings.base_url {
        Some(url) => (url.clone(), variable("AGENT_API_KEY")),
        None => {
            let key = variable("AGENT_API_KEY").or_else(|| variable("OPENAI_API_KEY"));
            let official = key.as_ref().map(|_| "https://api.openai.com/v1".to_owned());
            let url = variable("OPENAI_BASE_URL").or(official);
            (url.with_context(|| format!("no server is chosen; {advice}"))?, key)
        }
    };
    let silence = settings.request_timeout.map_or(Duration::from_secs(600), |seconds| seconds.0);
    let transport = transport::Transport::new(&base_url, key, silence)?;
    Ok(Model {
        provider: Arc::new(chat::Chat { model: id.clone(), transport }),
        id,
        context_window: settings.context_window.map_or(DEFAULT_WINDOW, u64::from),
        endpoint: base_url,
        key_variables: vec!["AGENT_API_KEY".into(), "OPENAI_API_KEY".into()],
    })
}
