//! One request to a [`Remote`]: adjusted until the server takes it, then read to its end.

use async_trait::async_trait;

use super::outgoing::Outgoing;
use crate::config::Price;
use crate::host::lock;
use crate::protocol::{AssistantMessage, StopReason, Usage};
use crate::provider::http::framing::Frame;
use crate::provider::http::transport::Stream;
use crate::provider::quirks::Quirk;
use crate::provider::text_protocol::Scanner;
use crate::provider::wire::Body;
use crate::provider::wire::reply::ReplyBuilder;
use crate::provider::{Delta, Provider, ProviderError, Remote, Request, Sink, quirks, wire};

const MAX_ADJUSTMENTS: usize = 8;

impl Remote {
    /// Sends `request`. When it is refused for a quirk of the server's, sends it again to suit.
    async fn negotiate(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<(Stream, Outgoing), ProviderError> {
        let mut quirks = self.quirks();
        let mut outgoing = self.outgoing(request, &quirks);
        let mut lessons = Vec::new();
        let mut first_error = None;
        // The number of lessons at the time of the latest server error.
        let mut server_error = None;
        let transport = self.transport.in_conversation(wire::conversation_key(request));
        loop {
            let Body { fields, json } = &outgoing.body;
            let error = match transport.open(outgoing.url.clone(), Some(json)).await {
                Ok(stream) => {
                    // A server error may have been chance after all, so it binds only this session.
                    self.learn(lessons, server_error.is_none(), sink);
                    return Ok((stream, outgoing));
                }
                Err(error) => error,
            };
            let suspects = error
                .refusal
                .iter()
                .flat_map(|refusal| quirks::suspects(refusal, &outgoing.request, fields));
            let mut remedies = suspects.filter(|quirk| !lessons.contains(quirk)).map(|quirk| {
                let next = self.outgoing(request, &quirks.with(quirk.clone()));
                (quirk, next)
            });
            let remedy = remedies.find(|(_, next)| next.differs_from(&outgoing));
            let (quirk, next) = match remedy {
                Some(remedy) if lessons.len() < MAX_ADJUSTMENTS => remedy,
                // A guess at the path that also misses says less than the first answer did.
                _ if error.is_not_found() => return Err(first_error.unwrap_or(error)),
                _ => return Err(error),
            };
            // A server error may pass by itself. Only one that repeats is a refusal.
            if error.refusal.as_ref().is_some_and(|refusal| refusal.status >= 500)
                && server_error.replace(lessons.len()) != Some(lessons.len())
            {
                tracing::debug!(error = error.message, "sending the same request again");
                continue;
            }
            tracing::debug!(?quirk, refusal = error.message, "adjusting the request");
            first_error.get_or_insert(error);
            quirks = quirks.with(quirk.clone());
            outgoing = next;
            lessons.push(quirk);
        }
    }

    /// Only what led to success is learned.
    fn learn(&self, lessons: Vec<Quirk>, may_last: bool, sink: &mut Sink<'_>) {
        let mut notices: Vec<_> = lessons.iter().map(Quirk::notice).collect();
        notices.dedup();
        for notice in notices {
            sink(Delta::Notice(notice));
        }
        for quirk in lessons {
            if may_last && quirk.lasts() {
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
        let (mut stream, outgoing) = self.negotiate(request, sink).await?;
        let mut builder = ReplyBuilder::new(Scanner::new(outgoing.calling, &request.tools), sink);
        let mut decoder = wire::of(outgoing.adapter).decoder();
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
        let mut reply = builder.finish(&self.facts.id, &outgoing.author)?;
        outgoing.aliases.restore(&mut reply);
        if let Some(sealed) = &mut reply.sealed {
            sealed.after = outgoing.digest;
        }
        // Some servers call a reply complete when the limit cut it off.
        if outgoing.max_tokens == Some(reply.usage.output) {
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
    if !is_known {
        return None;
    }
    Some(items.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum())
}
