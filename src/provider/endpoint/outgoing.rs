//! Writes a request in the way that one server, with its quirks, will take it.

use reqwest::Url;

use super::remote::Remote;
use crate::config::{Adapter, Dialect, LocalServer};
use crate::host::lock;
use crate::protocol::{Message, Outcome};
use crate::provider::quirks::{Quirk, Quirks};
use crate::provider::text_protocol::Calling;
use crate::provider::wire::schemas::{self, Aliases};
use crate::provider::wire::{Body, WireRequest, reshape};
use crate::provider::{Request, ToolChoice, text_protocol, wire};

/// The share of the window that compaction keeps free, in percent.
const FREE_PERCENT: u64 = 15;

/// A request as it is sent, and what is needed to read its reply.
pub struct Outgoing {
    pub url: Url,
    pub body: Body,
    /// The request after the changes for this server.
    pub request: Request,
    pub adapter: Adapter,
    pub author: String,
    pub calling: Calling,
    pub max_tokens: Option<u64>,
    pub aliases: Aliases,
    /// See [`Sealed::after`](crate::Sealed::after).
    pub digest: String,
}

impl Outgoing {
    pub fn differs_from(&self, other: &Self) -> bool {
        self.url != other.url || self.body != other.body
    }
}

impl Remote {
    pub(super) fn outgoing(&self, original: &Request, quirks: &Quirks) -> Outgoing {
        let calling = self.calling(quirks);
        let adapter = self.adapter_with(quirks);
        let is_written = calling == Calling::Text;
        let mut request = original.clone();
        request.thinking =
            if self.facts.reasoning != Some(false) { request.thinking } else { None };
        reshape::drop_empty_replies(&mut request);
        let aliases = fit_tools(&mut request, adapter, calling, quirks);
        // Ollama has no `tool_choice`, but a schema has the same effect.
        let schema = match &request.tool_choice {
            _ if quirks.has(&Quirk::NoSchema) => None,
            ToolChoice::Required { among } if is_written || adapter == Adapter::Ollama => {
                let tools = request.tools.iter().filter(|tool| among.contains(&tool.name));
                Some(text_protocol::any_call_schema(tools))
            }
            ToolChoice::Auto if is_written => text_protocol::retry_schema(&request),
            _ => None,
        };
        // With no tools on offer, as for a summary, many servers refuse calls in the history.
        if is_written || request.tools.is_empty() {
            request = text_protocol::rewrite(&request);
        }
        self.fit_images(&mut request, adapter, quirks);
        if quirks.has(&Quirk::NoSystemRole) {
            reshape::fold_system(&mut request);
        }
        if is_written || quirks.has(&Quirk::AlternatingRoles) || quirks.has(&Quirk::NoSystemRole) {
            reshape::alternate(&mut request);
        }
        let digest = self.bind_thinking(&mut request, adapter, quirks);

        let wire = wire::of(adapter);
        let author = format!("{} at {} by {adapter}", self.facts.id, self.route.address.server());
        let max_tokens = self.max_tokens(original, quirks);
        let ask = WireRequest {
            request: &request,
            model: &self.facts.id,
            author: &author,
            quirks,
            dialect: self.facts.dialect,
            reasons: self.facts.reasoning == Some(true),
            thinks_unasked: self.facts.thinks_unasked == Some(true)
                && self.facts.reasoning != Some(false),
            context_window: self.context_window(),
            max_tokens,
            parallel_calls: self.parallel_calls,
            reports_progress: self.facts.server == Some(LocalServer::LlamaCpp),
            sampling: &self.route.sampling,
            schema: schema.as_ref(),
        };
        let body = lock(&self.encoder).encode(wire, &ask);
        let url = self.url(&wire.path(&self.facts.id), quirks);
        let calling = if original.tools.is_empty() { Calling::Native } else { calling };
        Outgoing { url, body, request, adapter, author, calling, max_tokens, aliases, digest }
    }

    /// Models before Gemini 3, and before Claude's adaptive thinking, are told a budget.
    fn is_older_model(&self) -> bool {
        self.facts.dialect == Some(Dialect::Budget)
    }

    fn fit_images(&self, request: &mut Request, adapter: Adapter, quirks: &Quirks) {
        if self.facts.vision == Some(false) || quirks.has(&Quirk::NoImages) {
            return reshape::drop_images(request);
        }
        let [room, slots] =
            [quirks.max_image_bytes(), quirks.max_images()].map(|it| it.unwrap_or(usize::MAX));
        reshape::limit_images(request, room, slots);
        reshape::lift_images(request, |result| match adapter {
            Adapter::Responses => true,
            // A result that is marked as an error may hold only text.
            Adapter::Anthropic => result.outcome == Outcome::Ok,
            Adapter::Gemini => !self.is_older_model(),
            Adapter::Chat | Adapter::Ollama => false,
        });
    }

    /// Returns the digest that the reply is to keep, which only the Messages protocol needs.
    fn bind_thinking(&self, request: &mut Request, adapter: Adapter, quirks: &Quirks) -> String {
        if adapter != Adapter::Anthropic {
            return String::new();
        }
        let mut bindings = lock(&self.bindings);
        let digest = bindings.follow(request);
        if quirks.has(&Quirk::BoundThinking) && !self.is_older_model() {
            bindings.drop_stale(request);
        }
        digest
    }

    /// Servers count the limit against the window, so a model's own limit shrinks as that fills.
    /// One that the user has set is sent as it is.
    fn max_tokens(&self, request: &Request, quirks: &Quirks) -> Option<u64> {
        let window = self.facts.context_window.map_or(self.context_window(), u64::from);
        let free = window / 100 * FREE_PERCENT;
        let used = request.messages.iter().rev().find_map(|message| match &**message {
            Message::Assistant(reply) => {
                Some(reply.usage.prompt().saturating_add(reply.usage.output))
            }
            _ => None,
        });
        let room = (window - free).saturating_sub(used.unwrap_or(0)).max(free);
        let own = self.facts.max_tokens.map(|limit| limit.get().min(room));
        let limit = self.route.stated.max_tokens.map(u64::from).or(own);
        [limit, request.max_tokens, quirks.max_tokens()].into_iter().flatten().min()
    }
}

fn fit_tools(
    request: &mut Request,
    adapter: Adapter,
    calling: Calling,
    quirks: &Quirks,
) -> Aliases {
    if quirks.has(&Quirk::NoLargeBounds) {
        schemas::drop_large_bounds(request);
    }
    if calling == Calling::Text {
        return Aliases::default();
    }
    request.tools.truncate(quirks.max_tools().unwrap_or(usize::MAX));
    if adapter == Adapter::Gemini {
        schemas::const_to_enum(request);
    }
    if adapter == Adapter::Anthropic || quirks.has(&Quirk::PlainPropertyNames) {
        Aliases::apply(request)
    } else {
        Aliases::default()
    }
}
