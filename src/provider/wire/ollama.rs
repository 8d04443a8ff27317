//! Ollama's own `/api/chat`, the only one of its APIs that can set the window.

use std::sync::Arc;

use serde_json::{Value, json};

use super::reply::ReplyBuilder;
use super::{Decoder, Wire, WireRequest, chat, count, items, result_text, set, text, usage_within};
use crate::config::Thinking;
use crate::protocol::{Message, ToolCall};
use crate::provider::ProviderError;

/// The sealed part that says that a reply's reasoning came from this model.
const THINKING: &str = "thinking";

pub struct Ollama;

impl Wire for Ollama {
    fn path(&self, _: &str) -> String {
        "api/chat".into()
    }

    fn fields(&self, ask: &WireRequest) -> Value {
        let request = ask.request;
        // Left to itself, Ollama drops the start of a long prompt without a word.
        let mut body =
            json!({"model": ask.model, "stream": true, "truncate": false, "shift": false});
        body["options"] = json!({"num_ctx": ask.context_window});
        set(&mut body["options"], "num_predict", ask.max_tokens);
        ask.add_sampling(&mut body["options"]);
        body["messages"] = chat::system(ask);
        if !request.tools.is_empty() {
            body["tools"] = chat::tools(&request.tools);
        }
        set(&mut body, "format", ask.schema.cloned());
        let think = |level| match level {
            Thinking::Off => json!(false),
            _ if ask.thinks_by_budget() => json!(true),
            level => json!(level),
        };
        set(&mut body, "think", ask.thinking().map(think));
        body
    }

    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value> {
        messages.iter().map(|message| turn(ask, message)).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Self)
    }
}

fn turn(ask: &WireRequest, message: &Message) -> Value {
    match message {
        Message::User(user) => {
            let mut message = json!({"role": "user", "content": user.full_text()});
            if !user.images.is_empty() {
                message["images"] = user.images.iter().map(|image| image.data.as_str()).collect();
            }
            message
        }
        Message::Assistant(reply) => {
            let mut message = json!({"role": "assistant", "content": reply.text});
            let call = |ToolCall { id, name, arguments, .. }: &ToolCall| json!({"id": id, "function": {"name": name, "arguments": arguments}});
            if !reply.calls.is_empty() {
                message["tool_calls"] = reply.calls.iter().map(call).collect();
            }
            set(&mut message, THINKING, ask.sealed(reply).map(|_| reply.reasoning.as_str()));
            message
        }
        Message::Tool(result) => {
            let id = &result.call_id;
            let tool = &result.tool;
            let text = result_text(result);
            json!({"role": "tool", "tool_call_id": id, "tool_name": tool, "content": text})
        }
    }
}

impl Decoder for Ollama {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        let message = &event["message"];
        if !text(&message[THINKING]).is_empty() && builder.sealed.is_empty() {
            builder.sealed.push(THINKING.into());
        }
        builder.reasoning(text(&message[THINKING]));
        builder.text(text(&message["content"]));
        for call in items(&message["tool_calls"]) {
            let position = builder.open_call(text(&call["id"]), text(&call["function"]["name"]));
            builder.arguments(position, &call["function"]["arguments"]);
        }
        if event["done"] == true {
            let output = count(&event["eval_count"]).unwrap_or(0);
            let cached = count(&event["prompt_eval_cached_count"]);
            builder.usage = usage_within(&event["prompt_eval_count"], output, cached, None);
            builder.end(event["done_reason"] == "length");
            builder.closed = true;
        }
        Ok(())
    }
}
