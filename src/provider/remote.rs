//! A model behind an HTTP endpoint: one request, adjusted until the server takes it.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use reqwest::Url;
use serde_json::Value;

use super::draft::Draft;
use super::frames::Frame;
use super::local::Launcher;
use super::memory::Memory;
use super::quirks::{self, Quirk, Quirks};
use super::route::Route;
use super::transport::{Stream, Transport};
use super::wire::{self, Ask};
use super::written::{self, Calling, Scanner};
use super::{Choice, Delta, ErrorKind, Provider, ProviderError, Request, Sink, reshape};
use crate::config::{Adapter, Config, ModelFacts, Price, Strategy};
use crate::host::lock;
use crate::protocol::{AssistantMessage, StopReason, Usage};

const DEFAULT_WINDOW: u64 = 128_000;
/// Ollama sets memory aside for the whole window, so it gets no more than this unasked.
pub const OLLAMA_WINDOW: u64 = 32_768;
const MOST_ADJUSTMENTS: usize = 8;

#[derive(Debug, Clone)]
pub struct Remote {
    pub route: Route,
    /// All that is known of the model: from the settings, else the server, else the catalog.
    pub facts: ModelFacts,
    /// Whether the server has been asked about it, or need not be.
    pub inspected: bool,
    pub probed: Option<bool>,
    pub strategy: Strategy,
    parallel_calls: Option<bool>,
    pub(super) transport: Transport,
    pub(super) memory: Memory,
    quirks: Arc<Mutex<Quirks>>,
    launcher: Option<Launcher>,
}

/// A request as it is sent.
#[derive(PartialEq)]
struct Attempt {
    url: Url,
    body: Value,
    calling: Calling,
}

impl Remote {
    /// Nothing is sent yet.
    pub fn new(config: &Config, choice: Choice) -> anyhow::Result<Self> {
        let (settings, mut route) = (&config.settings, Route::new(config, choice)?);
        route.stated.tools = settings.native_tools.0.or(route.stated.tools);
        route.stated.reasoning = settings.reasoning_channel.0.or(route.stated.reasoning);
        let memory = Memory::of(&route, &config.folders);
        let learned = memory.recall();
        let known = route.provider.iter().flat_map(|entry| entry.quirks.clone());
        let quirks = learned
            .quirks
            .0
            .into_iter()
            .fold(Quirks(known.collect()), |all, quirk| all.with(quirk));
        let facts = route.stated.clone().or(route.packaged.clone());
        let is_described = facts.context_window.is_some() && facts.tools.is_some();
        let remote = Self {
            inspected: is_described,
            facts,
            probed: learned.probed,
            strategy: settings.execution_strategy,
            parallel_calls: settings.parallel_tool_calls.0,
            transport: Transport::new(&route, settings),
            launcher: route.choice.profile.autostart.then(|| Launcher::new(&config.folders)),
            memory,
            quirks: Arc::new(Mutex::new(quirks)),
            route,
        };
        Ok(match learned.reported.filter(|_| !is_described) {
            Some(reported) => remote.knowing(reported),
            None => remote,
        })
    }

    /// The same model, with what its server `reported`.
    pub(super) fn knowing(self, reported: ModelFacts) -> Self {
        let facts = self.route.stated.clone().or(reported).or(self.route.packaged.clone());
        Self { facts, inspected: true, ..self }
    }

    pub fn adapter(&self) -> Adapter {
        self.facts.adapter.unwrap_or(Adapter::Chat)
    }

    pub fn context_window(&self) -> u64 {
        let usual = if self.adapter() == Adapter::Ollama { OLLAMA_WINDOW } else { DEFAULT_WINDOW };
        self.facts.context_window.map_or(usual, u64::from)
    }

    /// Whether the model takes native tools, if anything says so.
    pub fn native_tools(&self) -> Option<bool> {
        self.facts.tools.or(self.probed)
    }

    pub fn quirks(&self) -> Quirks {
        lock(&self.quirks).clone()
    }

    pub fn calling(&self, quirks: &Quirks) -> Calling {
        match self.strategy {
            Strategy::Universal => Calling::Written,
            Strategy::Auto if self.native_tools() == Some(false) => Calling::Written,
            Strategy::Auto if quirks.has(&Quirk::NoTools) && self.route.stated.tools.is_none() => {
                Calling::Written
            }
            _ => Calling::Native,
        }
    }

    pub(super) fn url(&self, path: &str, quirks: &Quirks) -> Url {
        let (address, adapter) = (&self.route.address, self.adapter());
        let other = address.other_url(adapter, path).filter(|_| quirks.has(&Quirk::OtherPrefix));
        other.unwrap_or_else(|| address.url(adapter, path))
    }

    /// The protocol, and the way in which tools are offered.
    pub fn describe_route(&self) -> String {
        let tools = match (self.calling(&self.quirks()), self.native_tools()) {
            (Calling::Written, _) => "tools through the text protocol",
            (Calling::Native, Some(true)) => "native tools",
            (Calling::Native, _) => "native tools unless they are refused",
        };
        format!("{}, with {tools}", self.adapter())
    }

    /// Starts the server, if the profile says to and it is not running.
    pub(super) async fn wake(&self) -> Result<(), ProviderError> {
        let Some(launcher) = &self.launcher else { return Ok(()) };
        launcher
            .ensure_running(&self.route.address)
            .await
            .map_err(|why| ProviderError::fatal(format!("{why:#}")))
    }

    fn author(&self) -> String {
        format!("{} at {} by {}", self.facts.id, self.route.address.server(), self.adapter())
    }

    fn max_tokens(&self, quirks: &Quirks) -> Option<u64> {
        [self.facts.max_tokens.map(u64::from), quirks.max_tokens()].into_iter().flatten().min()
    }

    fn attempt(&self, original: &Request, quirks: &Quirks) -> Attempt {
        let (calling, adapter) = (self.calling(quirks), self.adapter());
        let is_written = calling == Calling::Written;
        // With no tools on offer, as for a summary, many servers refuse calls in the history.
        let mut request = if is_written || original.tools.is_empty() {
            written::rewrite(original)
        } else {
            original.clone()
        };
        if self.facts.vision == Some(false) || quirks.has(&Quirk::NoImages) {
            reshape::drop_images(&mut request);
        } else if !matches!(adapter, Adapter::Anthropic | Adapter::Responses) {
            reshape::lift_images(&mut request);
        }
        if quirks.has(&Quirk::NoSystemRole) {
            reshape::fold_system(&mut request);
        }
        if is_written || quirks.has(&Quirk::AlternatingRoles) || quirks.has(&Quirk::NoSystemRole) {
            reshape::alternate(&mut request);
        }
        request.thinking = request.thinking.filter(|_| self.facts.reasoning != Some(false));
        let constrains = is_written && !quirks.has(&Quirk::NoSchema);
        let schema = constrains.then(|| written::retry_schema(original)).flatten();
        let wire = wire::of(adapter);
        let mut body = wire.encode(&Ask {
            request: &request,
            model: &self.facts.id,
            author: &self.author(),
            quirks,
            dialect: self.facts.dialect,
            reasons: self.facts.reasoning == Some(true),
            context_window: self.context_window(),
            max_tokens: self.max_tokens(quirks),
            parallel_calls: self.parallel_calls,
            schema: schema.as_ref(),
        });
        quirks.trim(&mut body);
        let calling = if original.tools.is_empty() { Calling::Native } else { calling };
        Attempt { url: self.url(&wire.path(&self.facts.id), quirks), body, calling }
    }

    /// Sends `request`. When it is refused for a quirk of the server's, sends it again to suit.
    async fn negotiate(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<(Stream, Calling), ProviderError> {
        let mut quirks = self.quirks();
        let mut attempt = self.attempt(request, &quirks);
        let mut lessons = Vec::new();
        let mut first_error = None;
        loop {
            let error = match self.transport.open(attempt.url.clone(), Some(&attempt.body)).await {
                Ok(stream) => {
                    self.learn(lessons, sink);
                    return Ok((stream, attempt.calling));
                }
                Err(error) => error,
            };
            let suspects =
                error.refusal.iter().flat_map(|refusal| quirks::suspects(refusal, &attempt.body));
            let mut remedies = suspects.filter(|quirk| !lessons.contains(quirk)).map(|quirk| {
                let next = self.attempt(request, &quirks.with(quirk.clone()));
                (quirk, next)
            });
            let remedy = remedies.find(|(_, next)| *next != attempt);
            let Some((quirk, next)) = remedy.filter(|_| lessons.len() < MOST_ADJUSTMENTS) else {
                // A guess at the path that also misses says less than the first answer did.
                return Err(first_error.filter(|_| error.is_not_found()).unwrap_or(error));
            };
            first_error.get_or_insert(error);
            (quirks, attempt) = (quirks.with(quirk.clone()), next);
            lessons.push(quirk);
        }
    }

    /// Only what led to success is learned.
    fn learn(&self, lessons: Vec<Quirk>, sink: &mut Sink<'_>) {
        for quirk in lessons {
            if let Some(notice) = quirk.notice() {
                sink(Delta::Notice(notice.into()));
            }
            if quirk.lasts() {
                self.memory.update(|learned| learned.quirks = learned.quirks.with(quirk.clone()));
            }
            let mut quirks = lock(&self.quirks);
            *quirks = quirks.with(quirk);
        }
    }

    async fn exchange(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        self.wake().await?;
        let (mut stream, calling) = self.negotiate(request, sink).await?;
        let mut draft = Draft::new(Scanner::new(calling, &request.tools), sink);
        let mut decoder = wire::of(self.adapter()).decoder();
        while !draft.closed && !draft.is_rambling() {
            match stream.next().await {
                Ok(Some(Frame::Event(event))) => wire::decode(&mut *decoder, &event, &mut draft)?,
                Ok(Some(Frame::End)) => {
                    draft.end(false);
                    break;
                }
                Err(error) if draft.stop.is_none() => return Err(error),
                Ok(None) | Err(_) => break,
            }
            if draft.stop.is_some() {
                stream.expect_end();
            }
        }
        if draft.is_rambling() {
            draft.end(false)
        } else {
            stream.release()
        }
        let mut reply = draft.finish(&self.facts.id, &self.author())?;
        // Some servers call a reply complete when the limit cut it off.
        if self.max_tokens(&self.quirks()) == Some(reply.usage.output) {
            reply.stop = StopReason::Length;
        }
        if self.parallel_calls == Some(false) {
            reply.calls.truncate(1);
        }
        reply.usage.cost = reply.usage.cost.or(self
            .facts
            .price
            .as_ref()
            .and_then(|price| cost(price, reply.usage)));
        Ok(reply)
    }

    /// Adds the next step to the server's words.
    pub(super) fn advise(&self, mut error: ProviderError) -> ProviderError {
        let advice = match error.kind {
            ErrorKind::Auth => match &self.route.credential.found {
                Some((_, source)) => {
                    format!("The key is from {source}; replace it there, or with /key.")
                }
                None => {
                    "No key is set for this server. Give one with /key, or in AGENT_API_KEY.".into()
                }
            },
            ErrorKind::Quota => {
                "Check the account's plan and balance, or switch with /profile.".into()
            }
            _ if error.is_not_found() => {
                "Check the base URL and the model; `agent models` lists what is offered.".into()
            }
            _ => String::new(),
        };
        error.message = self.transport.mask(&error.message);
        if !advice.is_empty() {
            let stop = if error.message.ends_with(['.', '?', '!']) { "" } else { "." };
            error.message = format!("{}{stop} {advice}", error.message);
        }
        error
    }
}

#[async_trait]
impl Provider for Remote {
    async fn reply(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        self.exchange(request, sink).await.map_err(|error| self.advise(error))
    }
}

/// `None` if a server that charges did not count.
fn cost(price: &Price, usage: Usage) -> Option<f64> {
    let price = price.long.as_deref().filter(|long| usage.prompt() > long.above).unwrap_or(price);
    let items = [
        (usage.input, price.input),
        (usage.output, price.output),
        (usage.cache_read, price.cache_read.unwrap_or(price.input)),
        (usage.cache_write, price.cache_write.unwrap_or(price.input)),
    ];
    let is_known = usage != Usage::default() || *price == Price::default();
    is_known.then(|| items.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum())
}
