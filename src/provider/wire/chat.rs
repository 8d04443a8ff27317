//! OpenAI's Chat Completions, and the many servers that imitate it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::fragments::Fragments;
use super::reply::ReplyBuilder;
use super::{
    Decoder, Wire, WireRequest, append, count, data_url, items, result_text, set, text,
    usage_within,
};
use crate::config::{Dialect, Thinking};
use crate::protocol::{AssistantMessage, Image, Message, ToolCall, ToolSpec, Usage};
use crate::provider::ProviderError;
use crate::provider::quirks::{Quirk, REASONING_FIELDS};

const DETAILS: &str = "reasoning_details";
/// Mistral sends reasoning as typed parts of this field.
const CONTENT: &str = "content";

pub struct Chat;

impl Wire for Chat {
    fn path(&self, _: &str) -> String {
        "chat/completions".into()
    }

    fn fields(&self, ask: &WireRequest) -> Value {
        let request = ask.request;
        let mut body =
            json!({"model": ask.model, "stream": true, "stream_options": {"include_usage": true}});
        body["messages"] = system(ask);
        if !request.tools.is_empty() {
            body["tools"] = tools(&request.tools);
            set(&mut body, "tool_choice", ask.tool_choice());
            set(&mut body, "parallel_tool_calls", ask.parallel_calls);
            // Otherwise Z.ai is silent until a call is whole.
            if ask.dialect == Some(Dialect::Zai) {
                body["tool_stream"] = true.into();
            }
        }
        let renamed = ask.quirks.has(&Quirk::MaxCompletionTokens);
        set(
            &mut body,
            if renamed { "max_completion_tokens" } else { "max_tokens" },
            ask.max_tokens,
        );
        if let Some(schema) = ask.schema {
            let named = json!({"name": "call", "schema": schema});
            body["response_format"] = json!({"type": "json_schema", "json_schema": named});
        }
        let is_claude = ask.model.trim_start_matches('~').starts_with("anthropic/");
        if ask.dialect == Some(Dialect::Openrouter) && is_claude {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        if ask.reports_progress {
            body["return_progress"] = true.into();
        }
        add_thinking(&mut body, ask);
        ask.add_sampling(&mut body);
        ask.add_cache_key(&mut body);
        body
    }

    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value> {
        let turn = |message: &Arc<Message>| match &**message {
            Message::User(user) => {
                json!({"role": "user", "content": content(user.full_text(), &user.images)})
            }
            Message::Assistant(reply) => assistant(ask, reply),
            Message::Tool(result) => {
                let id = ask.call_id(&result.call_id, true);
                json!({"role": "tool", "tool_call_id": id, "content": result_text(result)})
            }
        };
        messages.iter().map(turn).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Chunks>::default()
    }
}

/// A list that holds the system prompt, if there is one.
pub fn system(ask: &WireRequest) -> Value {
    let prompt = Some(&ask.request.system).filter(|prompt| !prompt.is_empty());
    prompt.into_iter().map(|prompt| json!({"role": "system", "content": prompt})).collect()
}

pub fn tools(specs: &[ToolSpec]) -> Value {
    specs.iter().map(|spec| json!({"type": "function", "function": spec})).collect()
}

fn add_thinking(body: &mut Value, ask: &WireRequest) {
    if ask.dialect == Some(Dialect::Zai)
        && ask.thinking().map_or(ask.reasons, |l| l != Thinking::Off)
    {
        // Unless it is told otherwise, Z.ai drops the reasoning of earlier turns.
        body["thinking"] = json!({"type": "enabled", "clear_thinking": false});
    }
    let Some(level) = ask.thinking() else { return };
    let is_on = level != Thinking::Off;
    let switch = json!({"type": if is_on { "enabled" } else { "disabled" }});
    match ask.dialect {
        Some(Dialect::Zai) => match level {
            Thinking::Off => body["thinking"] = switch,
            // It has no level between `low` and `high`.
            Thinking::Medium => body["reasoning_effort"] = json!(Thinking::High),
            level => body["reasoning_effort"] = json!(level),
        },
        Some(Dialect::Deepseek) => {
            body["thinking"] = switch;
            if is_on {
                set(body, "reasoning_effort", ask.effort());
            }
        }
        Some(Dialect::Template) => {
            body["chat_template_kwargs"] = json!({"enable_thinking": is_on});
            if is_on {
                set(body, "reasoning_effort", ask.effort());
            }
        }
        Some(Dialect::Openrouter) => body["reasoning"] = json!({"effort": ask.effort()}),
        Some(Dialect::Budget) | None => set(body, "reasoning_effort", ask.effort()),
    }
}

fn content(text: String, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let image = |image| json!({"type": "image_url", "image_url": {"url": data_url(image)}});
    std::iter::once(json!({"type": "text", "text": text})).chain(images.iter().map(image)).collect()
}

fn assistant(ask: &WireRequest, reply: &AssistantMessage) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    let call = |(position, call): (usize, &ToolCall)| {
        let mut fields = Value::Object(ask.call_fields(reply, position));
        fields["id"] = ask.call_id(&call.id, true).into();
        fields["type"] = "function".into();
        fields["function"] =
            json!({"name": call.name, "arguments": json!(call.arguments).to_string()});
        fields
    };
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().enumerate().map(call).collect();
    }
    // A sealed part is the name of the field that the reasoning came in, or one of its details.
    let parts = ask.sealed(reply).map_or(&[][..], |sealed| &sealed.parts);
    if !ask.quirks.has(&Quirk::ReasoningRefused) {
        let details: Vec<_> = parts.iter().filter(|part| part.is_object()).cloned().collect();
        if !details.is_empty() {
            message[DETAILS] = details.into();
        } else if parts.iter().any(|part| part == CONTENT) {
            let part = |text: &str| json!({"type": "text", "text": text});
            let thought = json!({"type": "thinking", "thinking": [part(&reply.reasoning)]});
            let said = if reply.text.is_empty() { None } else { Some(part(&reply.text)) };
            message[CONTENT] = std::iter::once(thought).chain(said).collect();
        } else if let Some(field) = parts.iter().find_map(Value::as_str) {
            message[field] = reply.reasoning.as_str().into();
        }
    }
    if ask.quirks.has(&Quirk::ReasoningRequired) && message.get("reasoning_content").is_none() {
        message["reasoning_content"] = if parts.is_empty() { "" } else { &reply.reasoning }.into();
    }
    message
}

#[derive(Default)]
struct Chunks {
    fragments: Fragments,
    has_reasoned: bool,
}

impl Decoder for Chunks {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        if let Some(counts) =
            [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|u| u.is_object())
        {
            builder.usage = usage(counts);
        }
        take_progress(&event["prompt_progress"], builder);
        let choice = &event["choices"][0];
        if choice["error"].is_object() {
            return Err(ProviderError::from_event(choice));
        }
        // A server that ignores `stream` sends a whole message.
        let is_whole = !choice["delta"].is_object() && choice["message"].is_object();
        let delta = &choice[if is_whole { "message" } else { "delta" }];
        self.take_reasoning(delta, builder);
        take_content(&delta["content"], builder);
        builder.text(text(&delta["refusal"]));
        for fragment in items(&delta["tool_calls"]) {
            self.fragments.take(fragment, builder);
        }
        if delta["function_call"].is_object() {
            self.fragments.take(&json!({"function": delta["function_call"]}), builder);
        }
        match text(&choice["finish_reason"]) {
            "" if !is_whole => {}
            reason @ ("content_filter" | "sensitive") => {
                return Err(ProviderError::filtered(reason));
            }
            reason @ ("error" | "abort" | "network_error" | "insufficient_system_resource") => {
                return Err(ProviderError::transient(format!(
                    "the server broke the reply off ({reason})"
                )));
            }
            reason => builder.end(matches!(
                reason,
                "length" | "max_tokens" | "model_length" | "model_context_window_exceeded"
            )),
        }
        Ok(())
    }
}

impl Chunks {
    fn take_reasoning(&mut self, delta: &Value, builder: &mut ReplyBuilder) {
        // Some servers send the same text under two names.
        let field = REASONING_FIELDS.into_iter().find(|field| !text(&delta[field]).is_empty());
        let has_chunks = items(&delta[CONTENT]).any(|part| part["type"] == "thinking");
        let place = if has_chunks { field.or(Some(CONTENT)) } else { field };
        if let Some(place) = place
            && !std::mem::replace(&mut self.has_reasoned, true)
        {
            builder.sealed.push(place.into());
        }
        if let Some(field) = field {
            builder.reasoning(text(&delta[field]));
        }
        for detail in items(&delta[DETAILS]).filter(|detail| detail.is_object()) {
            if field.is_none() {
                builder.reasoning(detail["text"].as_str().unwrap_or(text(&detail["summary"])));
            }
            builder.weigh(detail);
            add_detail(&mut builder.sealed, detail);
        }
    }
}

/// A signature covers a whole block of text, so the block's pieces are joined again.
fn add_detail(details: &mut Vec<Value>, piece: &Value) {
    let continues = |last: &&mut Value| {
        last.is_object()
            && piece.get("data").is_none()
            && ["type", "index"].iter().all(|key| last[key] == piece[key])
    };
    let Some(last) = details.last_mut().filter(continues) else {
        return details.push(piece.clone());
    };
    for (name, value) in piece.as_object().into_iter().flatten() {
        match name.as_str() {
            "text" | "summary" => append(&mut last[name], text(value)),
            _ if value.is_null() || value == "" => {}
            _ => last[name] = value.clone(),
        }
    }
}

/// llama.cpp reports on every prompt, but only one that is long and not cached is worth a word.
fn take_progress(progress: &Value, builder: &mut ReplyBuilder) {
    const MIN_UNCACHED_TOKENS: u64 = 256;
    let [total, cached, done] =
        ["total", "cache", "processed"].map(|name| count(&progress[name]).unwrap_or(0));
    if total.saturating_sub(cached) >= MIN_UNCACHED_TOKENS {
        builder.progress(done.min(total), total);
    }
}

/// Content is a string, or Mistral's list of typed parts.
fn take_content(content: &Value, builder: &mut ReplyBuilder) {
    builder.text(text(content));
    for part in items(content) {
        builder.reasoning(text(&part["thinking"]));
        for inner in items(&part["thinking"]) {
            builder.reasoning(text(&inner["text"]));
        }
        builder.text(part.as_str().unwrap_or(text(&part["text"])));
    }
}

fn usage(counts: &Value) -> Usage {
    let details = &counts["prompt_tokens_details"];
    let cached =
        [&details["cached_tokens"], &counts["prompt_cache_hit_tokens"], &counts["cached_tokens"]];
    let prompt = &counts["prompt_tokens"];
    // xAI and Google count reasoning in the total, but not in the completion.
    let beyond_prompt =
        count(&counts["total_tokens"]).zip(count(prompt)).map(|(all, p)| all.saturating_sub(p));
    let output = count(&counts["completion_tokens"]).max(beyond_prompt).unwrap_or(0);
    let usage = usage_within(
        prompt,
        output,
        cached.into_iter().find_map(count),
        count(&details["cache_write_tokens"]),
    );
    Usage { cost: cost(counts), ..usage }
}

/// With the user's own upstream key, OpenRouter's `cost` is only its fee.
fn cost(counts: &Value) -> Option<f64> {
    let dollars = |sum: &Value| sum.as_f64().filter(|sum| *sum >= 0.0);
    let fee = dollars(&counts["cost"]);
    if counts["is_byok"] != true {
        return fee;
    }
    Some(fee.unwrap_or(0.0) + dollars(&counts["cost_details"]["upstream_inference_cost"])?)
}
