//! Anthropic's Messages API.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::reply::ReplyBuilder;
use super::{
    Decoder, Wire, WireRequest, add_turn, append, budget, count, items, result_text, text,
};
use crate::config::Thinking;
use crate::protocol::{Image, Message, Outcome, ToolCall, ToolSpec};
use crate::provider::ProviderError;
use crate::provider::quirks::Quirk;

/// The protocol demands a limit, even for a model of which nothing is known.
const DEFAULT_MAX_TOKENS: u64 = 32_000;
const MIN_THINKING_TOKENS: u64 = 1024;

pub struct Anthropic;

impl Wire for Anthropic {
    fn path(&self, _: &str) -> String {
        "messages".into()
    }

    fn fields(&self, ask: &WireRequest) -> Value {
        let request = ask.request;
        let max_tokens = ask.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS.min(ask.context_window / 4));
        let mut body = json!({"model": ask.model, "stream": true, "max_tokens": max_tokens});
        if !request.system.is_empty() {
            body["system"] = json!([{"type": "text", "text": request.system}]);
            mark_for_cache(ask, &mut body["system"]);
        }
        if !request.tools.is_empty() {
            body["tools"] = request.tools.iter().map(tool).collect();
            if ask.parallel_calls == Some(false) {
                body["tool_choice"] = json!({"type": "auto", "disable_parallel_tool_use": true});
            }
        }
        ask.add_sampling(&mut body);
        match ask.thinking() {
            // Its thinking is blank unless a summary is asked for.
            None if ask.thinks_unasked => {
                body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            }
            None => {}
            Some(Thinking::Off) if ask.quirks.has(&Quirk::ThinksBetweenTools) => {
                body["thinking"] = json!({"type": "between_tools"});
            }
            Some(Thinking::Off) => body["thinking"] = json!({"type": "disabled"}),
            Some(level) if ask.thinks_by_budget() => {
                let tokens = budget(level).min(max_tokens / 5 * 4).max(MIN_THINKING_TOKENS);
                body["thinking"] = json!({"type": "enabled", "budget_tokens": tokens});
            }
            Some(level) => {
                body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
                body["output_config"] = json!({"effort": level});
            }
        }
        body
    }

    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value> {
        let mut turns = Vec::new();
        for message in messages {
            let role =
                if matches!(**message, Message::Assistant(_)) { "assistant" } else { "user" };
            add_turn(&mut turns, role, "content", blocks(ask, message));
        }
        turns
    }

    /// Where the last request ended, and where this one does.
    fn mark_end(&self, ask: &WireRequest, turns: &mut [Value]) {
        let asked = turns.iter_mut().rev().filter(|turn| turn["role"] == "user").take(2);
        for turn in asked {
            mark_for_cache(ask, &mut turn["content"]);
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Events>::default()
    }
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "input_schema": parameters})
}

fn mark_for_cache(ask: &WireRequest, blocks: &mut Value) {
    let last = blocks.as_array_mut().and_then(|blocks| blocks.last_mut());
    if let Some(last) = last
        && !ask.quirks.has(&Quirk::NoCacheMarks)
    {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn blocks(ask: &WireRequest, message: &Message) -> Vec<Value> {
    match message {
        Message::User(user) => content(&user.full_text(), &user.images),
        Message::Assistant(reply) => {
            let call = |call: &ToolCall| {
                let id = ask.call_id(&call.id, false);
                json!({"type": "tool_use", "id": id, "name": call.name, "input": call.arguments})
            };
            let said = json!({"type": "text", "text": reply.text});
            ask.weave(reply, said, reply.calls.iter().map(call).collect())
        }
        Message::Tool(result) => {
            let id = ask.call_id(&result.call_id, false);
            let mut block = json!({"type": "tool_result", "tool_use_id": id});
            block["content"] = if result.images.is_empty() {
                result_text(result).into()
            } else {
                content(&result.text, &result.images).into()
            };
            if result.outcome != Outcome::Ok {
                block["is_error"] = true.into();
            }
            vec![block]
        }
    }
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let image = |Image { media_type, data }: &Image| {
        let source = json!({"type": "base64", "media_type": media_type, "data": data});
        json!({"type": "image", "source": source})
    };
    let text =
        if !text.trim().is_empty() { Some(json!({"type": "text", "text": text})) } else { None };
    images.iter().map(image).chain(text).collect()
}

#[derive(Default)]
struct Events {
    /// By index, as some servers open a block before they close the last.
    blocks: BTreeMap<u64, Block>,
}

enum Block {
    Call(usize),
    /// Text or thinking, as it would go back.
    Kept(Value),
}

impl Decoder for Events {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        let index = count(&event["index"]).unwrap_or(0);
        match text(&event["type"]) {
            "message_start" => take_usage(&event["message"]["usage"], builder),
            "content_block_start" => self.open(index, &event["content_block"], builder),
            "content_block_delta" => self.extend(index, &event["delta"], builder),
            "message_delta" => {
                take_usage(&event["usage"], builder);
                return self.stop(&event["delta"]["stop_reason"], builder);
            }
            "message_stop" => {
                builder.closed = true;
                return self.stop(&json!("end_turn"), builder);
            }
            "message" => {
                take_usage(&event["usage"], builder);
                for (index, block) in (0..).zip(items(&event["content"])) {
                    self.open(index, block, builder);
                }
                return self.stop(&event["stop_reason"], builder);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn open(&mut self, index: u64, block: &Value, builder: &mut ReplyBuilder) {
        builder.weigh(block);
        let block = match text(&block["type"]) {
            "tool_use" => {
                let position = builder.open_call(text(&block["id"]), text(&block["name"]));
                if block["input"] != json!({}) {
                    builder.arguments(position, &block["input"]);
                }
                Block::Call(position)
            }
            "text" => {
                builder.text(text(&block["text"]));
                Block::Kept(json!({"type": "text", "text": text(&block["text"])}))
            }
            "thinking" | "redacted_thinking" => {
                builder.reasoning(text(&block["thinking"]));
                Block::Kept(block.clone())
            }
            _ => return,
        };
        self.blocks.insert(index, block);
    }

    fn extend(&mut self, index: u64, delta: &Value, builder: &mut ReplyBuilder) {
        builder.text(text(&delta["text"]));
        builder.reasoning(text(&delta["thinking"]));
        builder.weigh(&delta["signature"].as_str().unwrap_or_default().into());
        match self.blocks.get_mut(&index) {
            Some(Block::Call(position)) => builder.arguments(*position, &delta["partial_json"]),
            Some(Block::Kept(block)) => {
                for field in
                    ["text", "thinking", "signature"].into_iter().filter(|f| delta[f].is_string())
                {
                    append(&mut block[field], text(&delta[field]));
                }
            }
            None => {}
        }
    }

    fn stop(&mut self, reason: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        match text(reason) {
            "" => return Ok(()),
            "refusal" => return Err(ProviderError::filtered("refusal")),
            reason => builder.end(matches!(reason, "max_tokens" | "model_context_window_exceeded")),
        }
        let part = |block| match block {
            Block::Call(_) => Some(Value::Null),
            Block::Kept(block)
                if block["type"] == "text" && text(&block["text"]).trim().is_empty() =>
            {
                None
            }
            Block::Kept(block) => Some(block),
        };
        let parts: Vec<_> =
            std::mem::take(&mut self.blocks).into_values().filter_map(part).collect();
        let is_signed =
            |part: &Value| !text(&part["signature"]).is_empty() || part["data"].is_string();
        if parts.iter().any(is_signed) {
            builder.sealed = parts;
        }
        Ok(())
    }
}

/// Later counts are totals, and replace earlier ones.
fn take_usage(counts: &Value, builder: &mut ReplyBuilder) {
    let usage = &mut builder.usage;
    for (name, slot) in [
        ("input_tokens", &mut usage.input),
        ("output_tokens", &mut usage.output),
        ("cache_read_input_tokens", &mut usage.cache_read),
        ("cache_creation_input_tokens", &mut usage.cache_write),
    ] {
        *slot = count(&counts[name]).filter(|tokens| *tokens > 0).unwrap_or(*slot);
    }
}
