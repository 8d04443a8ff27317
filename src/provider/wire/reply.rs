//! A reply while it is being put together. Each protocol's decoder writes into one.

use serde_json::Value;

use crate::protocol::{AssistantMessage, Sealed, StopReason, ToolCall, Usage};
use crate::provider::text_protocol::json::Object;
use crate::provider::text_protocol::{Scanner, json};
use crate::provider::{Delta, ProviderError, Sink};

const MAX_REPLY_BYTES: usize = 8_000_000;
const MAX_CALLS: usize = 256;
/// Stands in for a name that the model left out, since servers refuse a call without one.
const NAMELESS: &str = "unnamed";

/// Collects a reply as it streams, and passes its deltas on.
pub struct ReplyBuilder<'a, 'sink> {
    sink: &'a mut Sink<'sink>,
    scanner: Scanner<'a>,
    reasoning: String,
    size: usize,
    pub calls: Vec<PartialCall>,
    /// See [`Sealed::parts`].
    pub sealed: Vec<Value>,
    pub usage: Usage,
    /// Set once the server has said that the reply is complete.
    pub stop: Option<StopReason>,
    /// The event that is always a stream's last sets this.
    pub closed: bool,
}

#[derive(Debug, Default)]
pub struct PartialCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// Fields that must go back with the call.
    pub sealed: Object,
}

impl<'a, 'sink> ReplyBuilder<'a, 'sink> {
    pub fn new(scanner: Scanner<'a>, sink: &'a mut Sink<'sink>) -> Self {
        Self {
            sink,
            scanner,
            reasoning: String::new(),
            size: 0,
            calls: Default::default(),
            sealed: Default::default(),
            usage: Usage::default(),
            stop: Default::default(),
            closed: false,
        }
    }

    pub fn text(&mut self, text: &str) {
        if !text.is_empty() {
            self.size += text.len();
            self.scanner.push(text, self.sink);
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            self.size += text.len();
            self.reasoning.push_str(text);
            (self.sink)(Delta::Reasoning(text.into()));
        }
    }

    /// Passes on that the server has read `done` of the prompt's `total` tokens.
    pub fn progress(&mut self, done: u64, total: u64) {
        let percent = done.saturating_mul(100) / total.max(1);
        (self.sink)(Delta::Progress(format!("Reading the prompt, {percent}%")));
    }

    /// Returns the new call's position.
    pub fn open_call(&mut self, id: &str, name: &str) -> usize {
        self.calls.push(PartialCall { id: id.into(), name: name.into(), ..PartialCall::default() });
        self.calls.len() - 1
    }

    /// Adds to a call's arguments: a piece of their text, or all of them as an object.
    pub fn arguments(&mut self, position: usize, piece: &Value) {
        let Some(call) = self.calls.get_mut(position) else { return };
        let before = call.arguments.len();
        match piece {
            Value::Null => {}
            Value::String(text) => call.arguments.push_str(text),
            whole => call.arguments.push_str(&whole.to_string()),
        }
        let bytes = call.arguments.len() - before;
        self.size += bytes;
        (self.sink)(Delta::Call { tool: call.name.clone(), bytes });
    }

    /// Counts opaque data that a decoder keeps towards the limit on a reply.
    pub fn weigh(&mut self, kept: &Value) {
        self.size += kept.as_str().map_or_else(|| kept.to_string().len(), str::len);
    }

    pub fn end(&mut self, cut_off: bool) {
        self.stop = Some(if cut_off { StopReason::Length } else { self.stop.unwrap_or_default() });
    }

    pub fn is_rambling(&self) -> bool {
        self.scanner.is_rambling()
    }

    pub fn check_size(&self) -> Result<(), ProviderError> {
        if self.size <= MAX_REPLY_BYTES && self.calls.len() <= MAX_CALLS {
            return Ok(());
        }
        Err(ProviderError::fatal(format!(
            "the reply ran past {} MB or {MAX_CALLS} calls. The model is probably stuck in a loop.",
            MAX_REPLY_BYTES / 1_000_000
        )))
    }

    /// `author` identifies who may be sent the sealed parts again.
    pub fn finish(self, model: &str, author: &str) -> Result<AssistantMessage, ProviderError> {
        let cut = || ProviderError::transient("the stream ended before the reply did");
        let stop = self.stop.ok_or_else(cut)?;
        let mut sealed = Sealed { by: author.into(), parts: self.sealed, ..Sealed::default() };
        let mut calls = Vec::new();
        for PartialCall { id, name, arguments, sealed: fields } in self.calls {
            if name.is_empty() && arguments.trim().is_empty() {
                continue;
            }
            let call = ToolCall { id, name, ..ToolCall::default() };
            match json::arguments(&arguments) {
                Ok(all) => calls.extend(
                    all.into_iter().map(|arguments| ToolCall { arguments, ..call.clone() }),
                ),
                Err(problem) => calls.push(ToolCall { malformed: Some(problem), ..call }),
            }
            sealed.calls.resize(calls.len(), fields);
        }
        if sealed.calls.iter().all(Object::is_empty) {
            sealed.calls.clear();
        }
        let sorted = self.scanner.finish(!calls.is_empty(), self.sink);
        calls.extend(sorted.calls);
        for call in calls.iter_mut() {
            call.name = legal_name(&call.name);
        }
        let is_sealed = !sealed.parts.is_empty() || !sealed.calls.is_empty();
        Ok(AssistantMessage {
            text: sorted.text,
            reasoning: self.reasoning + &sorted.reasoning,
            raw: sorted.raw,
            fault: None,
            calls,
            sealed: if is_sealed { Some(sealed) } else { None },
            model: model.into(),
            stop,
            usage: self.usage,
        })
    }
}

/// The name goes back in every later request, where a server would refuse an illegal one for good.
fn legal_name(name: &str) -> String {
    let name = name.trim().trim_start_matches("functions.");
    // gpt-oss sometimes runs on into its own markup: `read<|channel|>commentary`.
    let name = name.split_once("<|").map_or(name, |(name, _)| name);
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { NAMELESS.into() } else { name.chars().take(64).map(legal).collect() }
}
