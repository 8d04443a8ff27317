//! Choosing a model from a program.

use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::config::Config;
use crate::config::keys::Key;
use crate::provider::{self, Choice, Provider, Remote};

/// A model, and the way to reach it.
#[derive(Clone)]
pub struct Model(Source);

#[derive(Clone)]
enum Source {
    Server { choice: Box<Choice>, key: Option<String> },
    Own(provider::Model),
}

impl Model {
    /// A model of a built-in provider, as `PROVIDER/ID`. The key comes from that provider's usual
    /// variable.
    pub fn named(name: &str) -> Self {
        let mut choice = Box::<Choice>::default();
        (choice.profile.provider, choice.profile.model) =
            name.split_once('/').map(|(provider, id)| (provider.into(), id.into())).unzip();
        Self(Source::Server { choice, key: None })
    }

    /// The model `id` on the server at `base_url`.
    pub fn at(base_url: &str, id: &str) -> Self {
        let mut choice = Box::new(Choice::at(base_url));
        choice.profile.model = Some(id.into());
        Self(Source::Server { choice, key: None })
    }

    /// A model that your own code answers for, which takes `context_window` tokens.
    pub fn custom(id: &str, context_window: u64, provider: impl Provider + 'static) -> Self {
        Self(Source::Own(provider::Model::custom(id, Arc::new(provider), context_window)))
    }

    /// Sends `api_key` to the server. A custom model ignores it.
    pub fn with_key(mut self, api_key: impl Into<String>) -> Self {
        if let Source::Server { key, .. } = &mut self.0 {
            *key = Some(api_key.into());
        }
        self
    }

    pub(super) fn connect(self, config: &Config) -> Result<provider::Model> {
        let (mut choice, key) = match self.0 {
            Source::Server { choice, key } => (*choice, key),
            Source::Own(model) => return Ok(model),
        };
        let profile = &mut choice.profile;
        ensure!(
            profile.provider.is_some() || profile.base_url.is_some(),
            "the model names no provider; write PROVIDER/ID, or use Model::at"
        );
        profile.context_window = config.settings.context_window;
        choice.entered_key = key.map(Key::from);
        Ok(Remote::new(config, choice)?.into())
    }
}
