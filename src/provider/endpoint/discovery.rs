//! Finding a model when the settings name none.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use tokio::net::TcpStream;

use crate::config::{Config, ModelFacts};
use crate::host::clock;
use crate::provider::select::address::Address;
use crate::provider::{Choice, Inspector, Remote};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);

/// What the settings choose, else a server at one of the `discover` addresses.
/// Only a choice that leaves the server or the model open causes a request.
pub async fn find(config: &Config) -> Result<Option<Remote>> {
    if let Some(choice) = Choice::from_settings(config)? {
        let remote = Remote::new(config, choice)?;
        refuse_to_replace_local_server(config, &remote)?;
        return remote.with_some_model(config).await.map(Some);
    }
    let try_at = async |url: &String| {
        let mut choice = Choice { is_guess: true, ..Choice::at(url) };
        choice.profile.model.clone_from(&config.settings.model);
        choice.profile.context_window = config.settings.context_window;
        let remote = Remote::new(config, choice)?;
        let models = clock::timeout(DISCOVERY_TIMEOUT, Inspector::new(&remote).list()).await;
        anyhow::Ok(models.ok().and_then(Result::ok).map(|models| (remote, models)))
    };
    for answer in join_all(config.settings.discover.iter().map(try_at)).await {
        let Some((remote, models)) = answer? else { continue };
        match &config.settings.model {
            Some(id) if models.iter().any(|model| model.is_called(id)) => return Ok(Some(remote)),
            Some(_) => {}
            None => {
                if let Some(model) = likeliest(&models) {
                    return remote.with_model(config, &model.id).map(Some);
                }
            }
        }
    }
    Ok(None)
}

/// A project that names a local server is meant to stay off hosted ones, trusted or not.
fn refuse_to_replace_local_server(config: &Config, remote: &Remote) -> Result<()> {
    let ignored = config.ignored_base_url.as_deref().and_then(|url| Address::parse(url).ok());
    let route = &remote.route;
    if let Some(local) = ignored.filter(Address::is_nearby)
        && route.choice.is_guess
    {
        bail!(
            "this project's settings name the server {local}, but are not trusted, and nothing \
             else names one. Use `agent trust` to work there, or `--model {}/{}` to send the \
             project to that provider.",
            route.provider_name(),
            route.model()
        );
    }
    Ok(())
}

impl Remote {
    /// Another model at the same endpoint, with the same key.
    pub fn with_model(&self, config: &Config, id: &str) -> Result<Self> {
        let mut choice = self.route.choice.clone();
        choice.profile.model = Some(id.into());
        Self::new(config, choice)
    }

    /// Asks the server for a model, if none was chosen.
    pub async fn with_some_model(self, config: &Config) -> Result<Self> {
        let remote = self.at_newer_port(config).await?;
        if remote.route.lacks_model() { remote.with_listed_model(config).await } else { Ok(remote) }
    }

    /// llama.cpp has changed its usual port, and both old and new versions are in use.
    async fn at_newer_port(self, config: &Config) -> Result<Self> {
        let mut choice = self.route.choice.clone();
        let newer = self.route.provider.as_ref().and_then(|entry| entry.newer_base_url.clone());
        let (Some(url), None) = (newer, &choice.profile.base_url) else {
            return Ok(self);
        };
        choice.profile.base_url = Some(url);
        let moved = Self::new(config, choice)?;
        let is_listening = TcpStream::connect(moved.route.address.server()).await.is_ok();
        Ok(if is_listening { moved } else { self })
    }

    async fn with_listed_model(self, config: &Config) -> Result<Self> {
        let advice = "Name one with --model or AGENT_MODEL.";
        let is_default = |model: &ModelFacts| model.is_called(&self.facts.id) && !model.is_cloud;
        match Inspector::new(&self).list().await {
            Ok(models) if models.iter().any(is_default) => Ok(self),
            Ok(models) => match likeliest(&models) {
                Some(model) => self.with_model(config, &model.id),
                None if models.iter().any(|model| model.is_cloud) => bail!(
                    "{} lists only models that run in Ollama's cloud. To send your code there, \
                     name one with --model; or run `agent local`.",
                    self.route.address
                ),
                None => bail!(
                    "{} lists no model. Load one there, or run `agent local`.",
                    self.route.address
                ),
            },
            Err(_) if !self.facts.id.is_empty() => Ok(self),
            Err(error) => bail!("no model is chosen. {advice} Asking the server failed: {error}"),
        }
    }
}

/// The model in a listing that is most likely meant for coding. One that runs in Ollama's cloud is
/// never chosen for the user.
pub fn likeliest(models: &[ModelFacts]) -> Option<&ModelFacts> {
    let has = |model: &ModelFacts, words: &[&str]| {
        words.iter().any(|word| model.id.to_lowercase().contains(word))
    };
    let mut chat = models
        .iter()
        .filter(|model| !model.is_cloud)
        .filter(|model| !has(model, &["embed", "rerank", "whisper", "minilm", "bge-"]));
    chat.clone()
        .find(|model| has(model, &["coder", "devstral", "qwen3.5", "gemma4"]))
        .or_else(|| chat.next())
}
