//! A model behind an HTTP endpoint, and what is known about the two.

use std::sync::{Arc, Mutex};

use reqwest::Url;

use super::Launcher;
use super::cache::EndpointCache;
use crate::config::{Adapter, Config, ModelFacts, Strategy};
use crate::host::{lock, unix};
use crate::provider::http::transport::Transport;
use crate::provider::quirks::{Quirk, Quirks};
use crate::provider::select::route::Route;
use crate::provider::text_protocol::Calling;
use crate::provider::wire::Encoder;
use crate::provider::wire::binding::Bindings;
use crate::provider::{Choice, ErrorKind, ProviderError};

const DEFAULT_WINDOW: u64 = 128_000;
/// A model on a server. It is the [`Provider`](crate::Provider) behind every built-in protocol.
#[derive(Debug, Clone)]
pub struct Remote {
    pub route: Route,
    /// All that is known of the model: from the settings, else the server, else the catalog.
    pub facts: ModelFacts,
    /// Whether the server has been asked about it, or need not be.
    pub inspected: bool,
    /// Whether the server had no list of models last time, so that asking is not worth a wait.
    pub is_unlisted: bool,
    pub probed: Option<bool>,
    pub strategy: Strategy,
    pub(super) parallel_calls: Option<bool>,
    pub(in crate::provider) transport: Transport,
    pub(super) cache: EndpointCache,
    pub(super) quirks: Arc<Mutex<Quirks>>,
    pub(super) encoder: Arc<Mutex<Encoder>>,
    pub(super) bindings: Arc<Mutex<Bindings>>,
    pub(super) launcher: Option<Launcher>,
}

impl Remote {
    /// Nothing is sent yet.
    pub fn new(config: &Config, choice: Choice) -> anyhow::Result<Self> {
        let settings = &config.settings;
        let mut route = Route::new(config, choice)?;
        route.stated.tools = settings.native_tools.0.or(route.stated.tools);
        route.stated.reasoning = settings.reasoning_channel.0.or(route.stated.reasoning);
        let cache = EndpointCache::of(&route, &config.folders);
        let learned = cache.recall();
        let known = route.provider.iter().flat_map(|entry| entry.quirks.clone());
        let quirks = learned
            .quirks
            .0
            .into_iter()
            .fold(Quirks(known.collect()), |all, quirk| all.with(quirk));
        let facts = route.stated.clone().or(route.packaged.clone());
        let is_described = facts.context_window.is_some() && facts.tools.is_some();
        if let Some(key) = route.credential.key() {
            key.hide_from_log();
        }
        tracing::debug!(
            provider = route.provider_name(),
            model = route.model(),
            endpoint = %route.address,
            credential = %route.credential,
            ?quirks,
            "chose the endpoint"
        );
        let remote = Self {
            inspected: is_described,
            is_unlisted: learned.is_unlisted,
            facts,
            probed: learned.probed,
            strategy: settings.execution_strategy,
            parallel_calls: settings.parallel_tool_calls.0,
            transport: Transport::new(&route, settings),
            launcher: if route.choice.profile.autostart {
                Some(Launcher::new(&config.folders))
            } else {
                None
            },
            cache,
            quirks: Arc::new(Mutex::new(quirks)),
            encoder: Arc::default(),
            bindings: Arc::default(),
            route,
        };
        Ok(match learned.reported {
            Some(reported) if !is_described => remote.knowing(reported),
            _ => remote,
        })
    }

    /// The same model, with what its server `reported`.
    pub(super) fn knowing(self, reported: ModelFacts) -> Self {
        let facts = self.route.stated.clone().or(reported).or(self.route.packaged.clone());
        Self { facts, inspected: true, ..self }
    }

    /// Drops what was learned on earlier runs.
    pub fn afresh(self) -> Self {
        self.cache.update(|learned| *learned = Default::default());
        let inspected = self.route.packaged.context_window.is_some();
        Self { inspected, is_unlisted: false, probed: None, ..self }
    }

    pub fn adapter(&self) -> Adapter {
        self.adapter_with(&self.quirks())
    }

    pub(super) fn adapter_with(&self, quirks: &Quirks) -> Adapter {
        match self.facts.adapter.unwrap_or(Adapter::Chat) {
            Adapter::Chat if quirks.has(&Quirk::NeedsResponses) => Adapter::Responses,
            adapter => adapter,
        }
    }

    /// The tokens that a request may take. Unless the user has asked for more, that stops where
    /// the model's price goes up.
    pub fn context_window(&self) -> u64 {
        let window = self.facts.context_window.map(u64::from).unwrap_or_else(|| {
            if self.adapter() == Adapter::Ollama { ollama_window() } else { DEFAULT_WINDOW }
        });
        let is_chosen = self.route.choice.profile.context_window.is_some();
        let long = self.facts.price.as_ref().and_then(|price| price.long.as_ref());
        let price_step = long.map(|long| long.above).filter(|above| *above > 0 && !is_chosen);
        price_step.map_or(window, |step| step.min(window))
    }

    /// Whether the model takes native tools, if anything says so.
    pub fn native_tools(&self) -> Option<bool> {
        self.facts.tools.or(self.probed)
    }

    pub fn quirks(&self) -> Quirks {
        lock(&self.quirks).clone()
    }

    /// The limit on pictures is only a guess from one refused request.
    pub fn forget_image_limit(&self) {
        lock(&self.quirks).remove_image_limit();
    }

    pub fn calling(&self, quirks: &Quirks) -> Calling {
        match self.strategy {
            Strategy::Universal => Calling::Text,
            Strategy::Auto if self.native_tools() == Some(false) => Calling::Text,
            Strategy::Auto if quirks.has(&Quirk::NoTools) && self.route.stated.tools.is_none() => {
                Calling::Text
            }
            _ => Calling::Native,
        }
    }

    pub(in crate::provider) fn url(&self, path: &str, quirks: &Quirks) -> Url {
        let address = &self.route.address;
        let adapter = self.adapter_with(quirks);
        let other =
            if quirks.has(&Quirk::OtherPrefix) { address.other_url(adapter, path) } else { None };
        other.unwrap_or_else(|| address.url(adapter, path))
    }

    /// The protocol, and the way in which tools are offered.
    pub fn describe_route(&self) -> String {
        let tools = match (self.calling(&self.quirks()), self.native_tools()) {
            (Calling::Text, _) => "tools through the text protocol",
            (Calling::Native, Some(true)) => "native tools",
            (Calling::Native, _) => "native tools unless they are refused",
        };
        format!("{}, with {tools}", self.adapter())
    }

    /// Does what no request's time limit should cover: gets the key, and starts the server if the
    /// profile says to and it is not running.
    pub(in crate::provider) async fn wake(&self) -> Result<(), ProviderError> {
        self.transport.key().await?;
        let Some(launcher) = &self.launcher else { return Ok(()) };
        launcher
            .ensure_running(&self.route.address)
            .await
            .map_err(|why| ProviderError::fatal(format!("{why:#}")))
    }

    /// Adds the next step to the server's words.
    pub(in crate::provider) fn advise(&self, error: ProviderError) -> ProviderError {
        let provider = self.route.provider.as_ref();
        let words = error.refusal.as_ref().map_or("", |refusal| &refusal.words);
        let mut headers = provider.iter().flat_map(|entry| &entry.header_variables);
        if let Some((name, variable)) = headers.find(|(name, _)| words.contains(*name)) {
            let advice = format!("Give `{name}` in {variable}, or in the provider's `headers`.");
            return self.with_advice(error, &advice);
        }
        let advice = match error.kind {
            ErrorKind::Auth => self.route.credential.advice(),
            ErrorKind::Quota => provider.and_then(|entry| entry.quota_advice.clone()).unwrap_or_else(|| {
                "Check the account's plan and balance, or switch with /profile.".into()
            }),
            ErrorKind::TooLarge => {
                "The server, or a proxy before it, limits the bytes of a request. Raise that limit, \
                 or make room with /compact."
                    .into()
            }
            _ if error.is_not_found() => {
                "Check the base URL and the model; `agent models` lists what is offered.".into()
            }
            _ => String::new(),
        };
        self.with_advice(error, &advice)
    }

    pub(super) fn with_advice(&self, mut error: ProviderError, advice: &str) -> ProviderError {
        error.message = self.transport.mask(&error.message);
        if !advice.is_empty() {
            let stop = if error.message.ends_with(['.', '?', '!']) { "" } else { "." };
            error.message = format!("{}{stop} {advice}", error.message);
        }
        error
    }
}

/// Ollama recommends 64K for coding, and sets memory aside for the whole window. So a computer
/// with little memory gets half of that.
pub(super) fn ollama_window() -> u64 {
    const MEMORY_FOR_64K: u64 = 15_000_000_000;
    if unix::memory() >= MEMORY_FOR_64K { 65_536 } else { 32_768 }
}
