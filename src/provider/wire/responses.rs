//! OpenAI's Responses API, without server-side state.

use std::sync::Arc;

use serde_json::{Value, json};

use super::reply::ReplyBuilder;
use super::{
    Decoder, Wire, WireRequest, count, data_url, items, result_text, set, text, usage_within,
};
use crate::config::Thinking;
use crate::protocol::{Image, Message, ToolCall, ToolSpec};
use crate::provider::ProviderError;
use crate::provider::quirks::Quirk;

pub struct Responses;

impl Wire for Responses {
    fn path(&self, _: &str) -> String {
        "responses".into()
    }

    fn list(&self) -> &'static str {
        "input"
    }

    fn fields(&self, ask: &WireRequest) -> Value {
        let request = ask.request;
        let mut body = json!({"model": ask.model, "stream": true, "store": false});
        set(
            &mut body,
            "instructions",
            Some(request.system.as_str()).filter(|text| !text.is_empty()),
        );
        if !request.tools.is_empty() {
            let tools: Value = request.tools.iter().map(tool).collect();
            if ask.quirks.has(&Quirk::AdditionalTools) {
                body["input"] =
                    json!([{"type": "additional_tools", "role": "developer", "tools": tools}]);
            } else {
                body["tools"] = tools;
            }
            set(&mut body, "tool_choice", ask.tool_choice());
            set(&mut body, "parallel_tool_calls", ask.parallel_calls);
        }
        set(&mut body, "max_output_tokens", ask.max_tokens);
        ask.add_sampling(&mut body);
        ask.add_cache_key(&mut body);
        if let Some(schema) = ask.schema {
            body["text"]["format"] =
                json!({"type": "json_schema", "name": "call", "schema": schema, "strict": false});
        }
        if ask.thinking().map_or(ask.reasons, |level| level != Thinking::Off) {
            body["reasoning"] = json!({"summary": "auto"});
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = ask.effort() {
            body["reasoning"]["effort"] = effort.into();
        }
        body
    }

    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value> {
        messages.iter().flat_map(|message| input(ask, message)).collect()
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Events>::default()
    }
}

/// Strict mode, the default here, would make every optional parameter required.
fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Value {
    json!({
        "type": "function",
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": false,
    })
}

fn input(ask: &WireRequest, message: &Message) -> Vec<Value> {
    match message {
        Message::User(user) => {
            let content = content(&user.full_text(), &user.images);
            vec![json!({"type": "message", "role": "user", "content": content})]
        }
        Message::Assistant(reply) => {
            let call = |call: &ToolCall| {
                json!({
                    "type": "function_call",
                    "call_id": ask.call_id(&call.id, false),
                    "name": call.name,
                    "arguments": json!(call.arguments).to_string(),
                })
            };
            ask.weave(reply, said(&reply.text), reply.calls.iter().map(call).collect())
        }
        Message::Tool(result) => {
            let output = if result.images.is_empty() {
                result_text(result).into()
            } else {
                content(result_text(result), &result.images)
            };
            let id = ask.call_id(&result.call_id, false);
            vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
        }
    }
}

fn said(text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text}]);
    json!({"type": "message", "role": "assistant", "content": content})
}

fn content(text: &str, images: &[Image]) -> Value {
    let image =
        |image| json!({"type": "input_image", "detail": "auto", "image_url": data_url(image)});
    std::iter::once(json!({"type": "input_text", "text": text}))
        .chain(images.iter().map(image))
        .collect()
}

#[derive(Default)]
struct Events {
    /// The item id of each call.
    item_ids: Vec<String>,
    has_text: bool,
    has_reasoning: bool,
    /// The finished items, as they would go back.
    parts: Vec<Value>,
}

impl Decoder for Events {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        let delta = &event["delta"];
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                self.has_text = true;
                builder.text(text(delta));
            }
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                self.has_reasoning = true;
                builder.reasoning(text(delta));
            }
            "reasoning_summary_part.added" if self.has_reasoning => builder.reasoning("\n\n"),
            "output_item.added" if event["item"]["type"] == "function_call" => {
                self.call_of(&event["item"], builder);
            }
            "function_call_arguments.delta" => {
                let known = self.item_ids.iter().rposition(|id| event["item_id"] == **id);
                builder.arguments(known.unwrap_or(self.item_ids.len().saturating_sub(1)), delta);
            }
            "output_item.done" => self.finish_item(&event["item"], builder),
            "completed" | "incomplete" | "failed" => {
                return self.close(&event["response"], builder);
            }
            "" if event["output"].is_array() => return self.close(event, builder),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    /// The position of the call that `item` is, which is opened if it is new.
    fn call_of(&mut self, item: &Value, builder: &mut ReplyBuilder) -> usize {
        let call_id = text(&item["call_id"]);
        let item_id = item["id"].as_str().unwrap_or(call_id);
        self.item_ids.iter().position(|known| known == item_id).unwrap_or_else(|| {
            self.item_ids.push(item_id.into());
            builder.open_call(call_id, text(&item["name"]))
        })
    }

    fn finish_item(&mut self, item: &Value, builder: &mut ReplyBuilder) {
        let texts =
            |field: &str| items(&item[field]).map(|part| text(&part["text"])).collect::<String>();
        match text(&item["type"]) {
            "function_call" => {
                let position = self.call_of(item, builder);
                if builder.calls[position].arguments.is_empty() {
                    builder.arguments(position, &item["arguments"]);
                }
                self.parts.push(Value::Null);
            }
            "message" => {
                if !self.has_text {
                    builder.text(&texts("content"));
                }
                let mut part = said(&texts("content"));
                set(&mut part, "phase", item["phase"].as_str());
                builder.weigh(&part);
                self.parts.push(part);
            }
            "reasoning" => {
                if !self.has_reasoning {
                    builder.reasoning(&(texts("summary") + &texts("content")));
                }
                // With nothing stored on the server, an item that is only an id cannot go back.
                if !text(&item["encrypted_content"]).is_empty() {
                    builder.weigh(item);
                    self.parts.push(item.clone());
                }
            }
            _ => {}
        }
    }

    fn close(&mut self, response: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        let reason = text(&response["incomplete_details"]["reason"]);
        if response["status"] == "failed" || response["error"].is_object() {
            return Err(ProviderError::from_event(&json!({"error": response["error"]})));
        }
        if reason == "content_filter" {
            return Err(ProviderError::filtered(reason));
        }
        if self.parts.is_empty() {
            // Item ids here need not be those of the stream, so calls that streamed are not redone.
            let has_calls = !builder.calls.is_empty();
            let output = items(&response["output"])
                .filter(|item| !has_calls || item["type"] != "function_call");
            for item in output {
                self.finish_item(item, builder);
            }
        }
        if self.parts.iter().any(|part| part["type"] == "reasoning" || part["phase"].is_string()) {
            builder.sealed = std::mem::take(&mut self.parts);
        }
        let cache = &response["usage"]["input_tokens_details"];
        let usage = &response["usage"];
        let read = count(&cache["cached_tokens"]);
        let written = count(&cache["cache_write_tokens"]);
        let output = count(&usage["output_tokens"]).unwrap_or(0);
        builder.usage = usage_within(&usage["input_tokens"], output, read, written);
        builder.end(response["status"] == "incomplete");
        builder.closed = true;
        Ok(())
    }
}
