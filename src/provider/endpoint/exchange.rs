//! One request to a [`Remote`]: adjusted until the server takes it, then read to its end.

use async_trait::async_trait;
use reqwest::Url;

use crate::config::{Adapter, Price};
use crate::host::lock;
use crate::protocol::{AssistantMessage, StopReason, Usage};
use crate::provider::http::framing::Frame;
use crate::provider::http::transport::Stream;
use crate::provider::quirks::{Quirk, Quirks};
use crate::provider::text_protocol::{Calling, Scanner};
use crate::provider::wire::reply::ReplyBuilder;
use crate::provider::wire::{Body, WireRequest, reshape};
use crate::provider::{
    Delta, Provider, ProviderError, Remote, Request, Sink, quirks, text_protocol, wire,
};

const MAX_ADJUSTMENTS: usize = 8;

/// A request as it is sent.
#[derive(PartialEq)]
struct Attempt {
    url: Url,
    body: Body,
    calling: Calling,
}

impl Remote {
    fn author(&self) -> String {
        format!("{} at {} by {}", self.facts.id, self.route.address.server(), self.adapter())
    }

    fn max_tokens(&self, quirks: &Quirks) -> Option<u64> {
        [self.facts.max_tokens.map(u64::from), quirks.max_tokens()].into_iter().flatten().min()
    }

    fn attempt(&self, original: &Request, quirks: &Quirks) -> Attempt {
        let calling = self.calling(quirks);
        let adapter = self.adapter();
        let is_written = calling == Calling::Text;
        // With no tools on offer, as for a summary, many servers refuse calls in the history.
        let mut request = if is_written || original.tools.is_empty() {
            text_protocol::rewrite(original)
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
        let schema = constrains.then(|| text_protocol::retry_schema(original)).flatten();
        let wire = wire::of(adapter);
        let ask = WireRequest {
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
        };
        let body = lock(&self.encoder).encode(wire, &ask);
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
            let Body { fields, json } = &attempt.body;
            let error = match self.transport.open(attempt.url.clone(), Some(json)).await {
                Ok(stream) => {
                    self.learn(lessons, sink);
                    return Ok((stream, attempt.calling));
                }
                Err(error) => error,
            };
            let suspects =
                error.refusal.iter().flat_map(|refusal| quirks::suspects(refusal, fields));
            let mut remedies = suspects.filter(|quirk| !lessons.contains(quirk)).map(|quirk| {
                let next = self.attempt(request, &quirks.with(quirk.clone()));
                (quirk, next)
            });
            let remedy = remedies.find(|(_, next)| *next != attempt);
            let Some((quirk, next)) = remedy.filter(|_| lessons.len() < MAX_ADJUSTMENTS) else {
                // A guess at the path that also misses says less than the first answer did.
                return Err(first_error.filter(|_| error.is_not_found()).unwrap_or(error));
            };
            tracing::debug!(?quirk, refusal = error.message, "adjusting the request");
            first_error.get_or_insert(error);
            quirks = quirks.with(quirk.clone());
            attempt = next;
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
                self.cache.update(|learned| learned.quirks = learned.quirks.with(quirk.clone()));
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
        let mut builder = ReplyBuilder::new(Scanner::new(calling, &request.tools), sink);
        let mut decoder = wire::of(self.adapter()).decoder();
        while !builder.closed && !builder.is_rambling() {
            match stream.next().await {
                Ok(Some(Frame::Event(event))) => wire::decode(&mut *decoder, &event, &mut builder)?,
                Ok(Some(Frame::End)) => {
                    builder.end(false);
                    break;
                }
                Err(error) if builder.stop.is_none() => return Err(error),
                Ok(None) | Err(_) => break,
            }
            if builder.stop.is_some() {
                stream.expect_end();
            }
        }
        if builder.is_rambling() {
            builder.end(false)
        } else {
            stream.release()
        }
        let mut reply = builder.finish(&self.facts.id, &self.author())?;
        // Some servers call a reply complete when the limit cut it off.
        if self.max_tokens(&self.quirks()) == Some(reply.usage.output) {
            reply.stop = StopReason::Length;
        }
        if self.parallel_calls == Some(false) {
            reply.calls.truncate(1);
        }
        let priced = self.facts.price.as_ref().and_then(|price| cost(price, reply.usage));
        reply.usage.cost = reply.usage.cost.or(priced);
        Ok(reply)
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

/// Returns `None` if a server that charges did not count.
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
