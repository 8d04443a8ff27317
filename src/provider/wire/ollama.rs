//! Ollama's own `/api/chat`, the only one of its APIs that can set the window.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Ask, Decoder, Wire, chat, count, items, result_text, set, text};
use crate::config::Thinking;
use crate::protocol::{Message, ToolCall};
use crate::provider::ProviderError;
use crate::provider::draft::Draft;

/// The sealed part that says that a reply's reasoning came from this model.
const THINKING: &str = "thinking";

pub struct Ollama;

impl Wire for Ollama {
    fn path(&self, _: &str) -> String {
        "api/chat".into()
    }

    fn fields(&self, ask: &Ask) -> Value {
        let request = ask.request;
        // Left to itself, Ollama drops the start of a long prompt without a word.
        let mut body =
            json!({"model": ask.model, "stream": true, "truncate": false, "shift": false});
        body["options"] = json!({"num_ctx": ask.context_window});
        set(&mut body["options"], "num_predict", ask.max_tokens);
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

    fn turns(&self, ask: &Ask, messages: &[Arc<Message>]) -> Vec<Value> {
        messages.iter().map(|message| turn(ask, message)).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(Self)
    }
}

fn turn(ask: &Ask, message: &Message) -> Value {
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
            let (id, tool, text) = (&result.call_id, &result.tool, result_text(result));
            json!({"role": "tool", "tool_call_id": id, "tool_name": tool, "content": text})
        }
    }
}

impl Decoder for Ollama {
    fn take(&mut self, event: &Value, draft: &mut Draft) -> Result<(), ProviderError> {
        let message = &event["message"];
        if !text(&message[THINKING]).is_empty() && draft.sealed.is_empty() {
            draft.sealed.push(THINKING.into());
        }
        draft.reasoning(text(&message[THINKING]));
        draft.text(text(&message["content"]));
        for call in items(&message["tool_calls"]) {
            let position = draft.open_call(text(&call["id"]), text(&call["function"]["name"]));
            draft.arguments(position, &call["function"]["arguments"]);
        }
        if event["done"] == true {
            draft.usage.input = count(&event["prompt_eval_count"]).unwrap_or(0);
            draft.usage.output = count(&event["eval_count"]).unwrap_or(0);
            draft.end(event["done_reason"] == "length");
            draft.closed = true;
        }
        Ok(())
    }
}
