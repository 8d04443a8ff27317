//! The model in use, as the rest of the program sees it.

use std::sync::Arc;

use super::endpoint::remote::Remote;
use super::select::lineage;
use super::text_protocol::Calling;
use super::{Provider, Request, text_protocol};
use crate::config::Settings;
use crate::guidance;

/// A model and the way to reach it.
#[derive(Clone)]
pub struct Model {
    pub id: String,
    pub provider: Arc<dyn Provider>,
    pub context_window: u64,
    /// False only if it is known not to see images.
    pub vision: bool,
    /// Where it is, for people.
    pub endpoint: String,
    /// The variables that hold its key, which commands must not see.
    pub key_variables: Vec<String>,
    /// The provider again, unless it is one that a program supplied.
    pub remote: Option<Arc<Remote>>,
}

impl From<Remote> for Model {
    fn from(remote: Remote) -> Self {
        let remote = Arc::new(remote);
        Self {
            id: remote.facts.id.clone(),
            context_window: remote.context_window(),
            vision: remote.facts.vision != Some(false),
            endpoint: remote.route.address.to_string(),
            key_variables: remote.route.credential.variables.clone(),
            provider: remote.clone(),
            remote: Some(remote),
        }
    }
}

impl Model {
    /// A model that `provider` answers for.
    pub fn custom(id: impl Into<String>, provider: Arc<dyn Provider>, context_window: u64) -> Self {
        let id = id.into();
        let endpoint = "this program".into();
        let key_variables = Vec::new();
        Self { id, provider, context_window, vision: true, endpoint, key_variables, remote: None }
    }

    /// The system prompt of `request` as it goes out, with the text protocol's part if that is used.
    pub fn system_prompt(&self, request: &Request) -> String {
        if self.uses_text_protocol() {
            text_protocol::system_prompt(request)
        } else {
            request.system.clone()
        }
    }

    /// Whether the model gets the help in `guidance/`.
    pub fn needs_guidance(&self, settings: &Settings) -> bool {
        let parameters = self.remote.as_ref().and_then(|remote| remote.facts.parameters);
        let by_model = || self.uses_text_protocol() || guidance::is_small(&self.id, parameters);
        settings.guidance.0.unwrap_or_else(by_model)
    }

    /// Whether it was trained to change files with `apply_patch`.
    pub fn knows_patches(&self) -> bool {
        lineage::is_recent_gpt(&self.id)
    }

    /// The most tools that a request may describe.
    pub fn max_tools(&self) -> usize {
        // This is OpenAI's limit, which many servers share.
        const USUAL: usize = 128;
        self.remote.as_ref().and_then(|remote| remote.quirks().max_tools()).unwrap_or(USUAL)
    }

    pub fn uses_text_protocol(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.calling(&remote.quirks()) == Calling::Text)
    }
}
