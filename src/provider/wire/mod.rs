//! The wire protocols. Each is a pure translation: a request into JSON, and events into a builder.

mod anthropic;
pub mod binding;
mod body;
mod chat;
mod fragments;
mod gemini;
mod ollama;
pub mod reply;
pub mod reshape;
mod responses;
pub mod schemas;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use body::{Body, Encoder};
use serde_json::Value;

use super::quirks::{Quirk, Quirks};
use super::text_protocol::json::Object;
use super::wire::reply::ReplyBuilder;
use super::{ProviderError, Request, ToolChoice};
use crate::config::{Adapter, Dialect, Sampling, Thinking};
use crate::protocol::{AssistantMessage, Image, Message, Sealed, ToolResult, Usage};
use crate::text::short_hash;

/// One wire protocol.
pub trait Wire: Sync {
    /// Where a request goes, under the base URL.
    fn path(&self, model: &str) -> String;
    /// The field that lists the conversation.
    fn list(&self) -> &'static str {
        "messages"
    }
    /// A request without its conversation. The list may hold what goes before that.
    fn fields(&self, ask: &WireRequest) -> Value;
    /// What stands in the list for `messages`.
    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value>;
    /// Adds to the last turns what only they carry.
    fn mark_end(&self, _: &WireRequest, _: &mut [Value]) {}
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Reads the events of one reply.
pub trait Decoder: Send {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError>;
}

pub fn of(adapter: Adapter) -> &'static dyn Wire {
    match adapter {
        Adapter::Chat => &chat::Chat,
        Adapter::Responses => &responses::Responses,
        Adapter::Anthropic => &anthropic::Anthropic,
        Adapter::Gemini => &gemini::Gemini,
        Adapter::Ollama => &ollama::Ollama,
    }
}

/// Hands `event` to `decoder`, unless it is an error, which every protocol writes much alike.
pub fn decode(
    decoder: &mut dyn Decoder,
    event: &Value,
    builder: &mut ReplyBuilder,
) -> Result<(), ProviderError> {
    let has_error =
        !matches!(&event["error"], Value::Null | Value::Bool(false)) && event["error"] != "";
    if has_error || event["type"] == "error" || event["object"] == "error" {
        return Err(ProviderError::from_event(event));
    }
    decoder.take(event, builder)?;
    builder.check_size()
}

/// A request, with all that decides how it is written.
pub struct WireRequest<'a> {
    pub request: &'a Request,
    pub model: &'a str,
    /// See [`Sealed::by`].
    pub author: &'a str,
    pub quirks: &'a Quirks,
    pub dialect: Option<Dialect>,
    /// Whether the model is known to reason.
    pub reasons: bool,
    /// Whether it does so even if no level is asked for.
    pub thinks_unasked: bool,
    pub context_window: u64,
    pub max_tokens: Option<u64>,
    pub parallel_calls: Option<bool>,
    pub sampling: &'a Sampling,
    /// Whether the server can say how far it has read the prompt.
    pub reports_progress: bool,
    /// A JSON schema that the reply must fit, where the protocol has a place for one.
    pub schema: Option<&'a Value>,
}

impl WireRequest<'_> {
    /// The opaque parts of `reply`, if this is the model that made them.
    fn sealed<'m>(&self, reply: &'m AssistantMessage) -> Option<&'m Sealed> {
        let is_own = |sealed: &&Sealed| sealed.by == self.author && !self.quirks.refuses(sealed);
        reply.sealed.as_ref().filter(is_own)
    }

    fn call_fields(&self, reply: &AssistantMessage, position: usize) -> Object {
        self.sealed(reply)
            .and_then(|sealed| sealed.calls.get(position))
            .cloned()
            .unwrap_or_default()
    }

    /// The parts of `reply` in the order that the model gave them, which signatures depend on.
    /// Without sealed parts, that is `text` and then `calls`.
    fn weave(&self, reply: &AssistantMessage, text: Value, calls: Vec<Value>) -> Vec<Value> {
        let mut calls = calls.into_iter();
        let sealed =
            self.sealed(reply).filter(|sealed| !sealed.parts.is_empty() && reply.raw.is_empty());
        let mut parts: Vec<_> = match sealed {
            Some(sealed) => {
                let fill =
                    |part: &Value| if part.is_null() { calls.next() } else { Some(part.clone()) };
                sealed.parts.iter().filter_map(fill).collect()
            }
            None if reply.text.trim().is_empty() => Vec::new(),
            None => vec![text],
        };
        parts.extend(calls);
        parts
    }

    /// The request's `tool_choice` in OpenAI's words, unless it is the default.
    fn tool_choice(&self) -> Option<&'static str> {
        match self.request.tool_choice {
            ToolChoice::Auto => None,
            ToolChoice::None => Some("none"),
            ToolChoice::Required { .. } => Some("required"),
        }
    }

    /// The level of thinking, if one was asked for.
    fn thinking(&self) -> Option<Thinking> {
        match self.request.thinking {
            Some(Thinking::Max) if self.quirks.has(&Quirk::NoMaxEffort) => Some(Thinking::High),
            Some(Thinking::Off) if self.quirks.has(&Quirk::AlwaysThinks) => Some(Thinking::Low),
            level => level,
        }
    }

    /// Writes the sampling settings into `object`, under the names that most protocols use.
    fn add_sampling(&self, object: &mut Value) {
        set(object, "temperature", self.sampling.temperature);
        set(object, "top_p", self.sampling.top_p);
        set(object, "top_k", self.sampling.top_k);
        set(object, "min_p", self.sampling.min_p);
    }

    fn add_cache_key(&self, body: &mut Value) {
        let key =
            if self.quirks.has(&Quirk::CacheKey) { conversation_key(self.request) } else { None };
        set(body, "prompt_cache_key", key);
    }

    /// The same in OpenAI's words.
    fn effort(&self) -> Option<String> {
        self.thinking()
            .map(|level| if level == Thinking::Off { "none".into() } else { level.to_string() })
    }

    /// Whether thinking is asked for as a number of tokens.
    fn thinks_by_budget(&self) -> bool {
        (self.dialect == Some(Dialect::Budget)) != self.quirks.has(&Quirk::OtherThinking)
    }

    /// An id that the server will take. The same `id` always gives the same one.
    fn call_id(&self, id: &str, any_characters: bool) -> String {
        let is_plain =
            id.len() <= 40 && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        let is_short = id.len() == 9 && id.bytes().all(|b| b.is_ascii_alphanumeric());
        let fits =
            if self.quirks.has(&Quirk::ShortIds) { is_short } else { is_plain || any_characters };
        if fits { id.into() } else { short_hash(id, 9) }
    }
}

/// Names the conversation to a server, which need not learn the session's id.
pub fn conversation_key(request: &Request) -> Option<String> {
    if request.conversation.is_empty() {
        return None;
    }
    Some(short_hash(&request.conversation, 32))
}

fn budget(level: Thinking) -> u64 {
    match level {
        Thinking::Off => 0,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 16_384,
        Thinking::Max => 24_576,
    }
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

/// Several servers refuse an empty result.
fn result_text(result: &ToolResult) -> &str {
    if result.text.is_empty() { "(no output)" } else { &result.text }
}

/// Sets a field of `object`, unless there is no value for it.
fn set(object: &mut Value, name: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[name] = value.into();
    }
}

/// Adds `parts` to the last turn if that is `role`'s, for protocols whose turns must alternate.
fn add_turn(turns: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    let same = turns.last_mut().filter(|turn| turn["role"] == role);
    match same.and_then(|turn| turn[field].as_array_mut()) {
        Some(earlier) => earlier.extend(parts),
        None if parts.is_empty() => {}
        None => turns.push(Value::from_iter([("role", Value::from(role)), (field, parts.into())])),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A count, also one sent as a string or a float.
pub fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| Some(value.as_f64()? as u64)).or_else(|| value.as_str()?.parse().ok())
}

/// Appends to the string in `slot`.
fn append(slot: &mut Value, piece: &str) {
    match slot {
        Value::String(text) => text.push_str(piece),
        _ => *slot = piece.into(),
    }
}

/// Usage from a server that counts cached tokens as part of the prompt.
fn usage_within(
    prompt: &Value,
    output: u64,
    cache_read: Option<u64>,
    cache_write: Option<u64>,
) -> Usage {
    let cache_read = cache_read.unwrap_or(0);
    let cache_write = cache_write.unwrap_or(0);
    let input = count(prompt).unwrap_or(0).saturating_sub(cache_read).saturating_sub(cache_write);
    Usage { input, output, cache_read, cache_write, cost: None }
}
