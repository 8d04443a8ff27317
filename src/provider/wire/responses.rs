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
use crate::provider::text_protocol::json::Object;

const FUNCTION_CALL: &str = "function_call";
/// A call whose input is plain text.
const CUSTOM_CALL: &str = "custom_tool_call";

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
            let tools: Value = request.tools.iter().map(|spec| tool(ask, spec)).collect();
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
        let mut all: Vec<Value> = Vec::new();
        for message in messages {
            let items = input(ask, message, &all);
            all.extend(items);
        }
        all
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Events>::default()
    }
}

fn tool(ask: &WireRequest, spec: &ToolSpec) -> Value {
    let ToolSpec { name, description, parameters, is_freeform } = spec;
    if *is_freeform && !ask.quirks.has(&Quirk::NoFreeformTools) {
        return json!({"type": "custom", "name": name, "description": description});
    }
    // Strict mode, the default here, would make every optional parameter required.
    json!({
        "type": "function",
        "name": name,
        "description": description,
        "parameters": parameters,
        "strict": false,
    })
}

/// The items for `message`, which follow the `earlier` ones.
fn input(ask: &WireRequest, message: &Message, earlier: &[Value]) -> Vec<Value> {
    match message {
        Message::User(user) => {
            let content = content(&user.full_text(), &user.images);
            vec![json!({"type": "message", "role": "user", "content": content})]
        }
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().enumerate();
            let calls = calls.map(|(at, call)| call_item(ask, call, ask.call_fields(reply, at)));
            ask.weave(reply, said(&reply.text), calls.collect())
        }
        Message::Tool(result) => {
            let output = if result.images.is_empty() {
                result_text(result).into()
            } else {
                content(result_text(result), &result.images)
            };
            let id = ask.call_id(&result.call_id, false);
            let call = earlier.iter().rfind(|item| item["call_id"] == *id);
            let is_custom = call.is_some_and(|call| call["type"] == CUSTOM_CALL);
            let kind = if is_custom { "custom_tool_call_output" } else { "function_call_output" };
            vec![json!({"type": kind, "call_id": id, "output": output})]
        }
    }
}

/// A call as it came, by its sealed `fields`. OpenAI withholds any reasoning that follows an item
/// which differs from its own.
fn call_item(ask: &WireRequest, call: &ToolCall, fields: Object) -> Value {
    let mut item = Value::Object(fields);
    item["call_id"] = ask.call_id(&call.id, false).into();
    item["name"] = call.name.as_str().into();
    if item["type"] == CUSTOM_CALL {
        item["input"] = call.arguments.get("input").map_or("", text).into();
        return item;
    }
    item["type"] = FUNCTION_CALL.into();
    let original = serde_json::from_str::<Object>(text(&item["arguments"]));
    if !original.is_ok_and(|original| original == call.arguments) {
        item["arguments"] = json!(call.arguments).to_string().into();
    }
    item
}

/// The fields of a call that cannot be written again from a [`ToolCall`].
fn sealed_fields(item: &Value) -> Object {
    let mut fields = item.as_object().cloned().unwrap_or_default();
    let arguments = text(&item["arguments"]);
    let rewritten = serde_json::from_str::<Object>(arguments).map(|it| json!(it).to_string());
    fields.retain(|name, value| match name.as_str() {
        "call_id" | "name" | "input" => false,
        "type" => *value != FUNCTION_CALL,
        "arguments" => rewritten.as_ref().is_ok_and(|rewritten| rewritten != arguments),
        // Faulty arguments may be read as several calls, which cannot share an id.
        "id" => rewritten.is_ok() || item["type"] == CUSTOM_CALL,
        _ => true,
    });
    fields
}

fn is_call(item: &Value) -> bool {
    item["type"] == FUNCTION_CALL || item["type"] == CUSTOM_CALL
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
            "output_item.added" if is_call(&event["item"]) => {
                self.call_of(&event["item"], builder);
            }
            "function_call_arguments.delta" | "custom_tool_call_input.delta" => {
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
            FUNCTION_CALL | CUSTOM_CALL => {
                let position = self.call_of(item, builder);
                let streamed = &mut builder.calls[position].arguments;
                if item["type"] == CUSTOM_CALL {
                    let streamed = std::mem::take(streamed);
                    let input = item["input"].as_str().unwrap_or(&streamed);
                    builder.calls[position].arguments = json!({"input": input}).to_string();
                    builder.weigh(&item["input"]);
                } else if streamed.is_empty() {
                    builder.arguments(position, &item["arguments"]);
                }
                let fields = sealed_fields(item);
                builder.weigh(&json!(fields));
                builder.calls[position].sealed = fields;
                self.parts.push(Value::Null);
            }
            "message" => {
                if !self.has_text {
                    builder.text(&texts("content"));
                }
                let mut part = item.clone();
                part["role"] = "assistant".into();
                builder.weigh(&part);
                self.parts.push(part);
            }
            "reasoning" => {
                if !self.has_reasoning {
                    builder.reasoning(&(texts("summary") + &texts("content")));
                }
                builder.weigh(item);
                self.parts.push(item.clone());
            }
            _ => {}
        }
    }

    /// Gives the builder the items that go back. `output` is their list in the last event.
    fn seal(&mut self, output: &Value, builder: &mut ReplyBuilder) {
        // With nothing stored on the server, reasoning that is only an id cannot go back.
        let is_bare = |item: &Value| {
            item["type"] == "reasoning" && text(&item["encrypted_content"]).is_empty()
        };
        let mut parts = std::mem::take(&mut self.parts);
        for part in parts.iter_mut().filter(|part| is_bare(part)) {
            // Azure may encrypt it only at the end.
            let is_same = |item: &&Value| item["type"] == "reasoning" && item["id"] == part["id"];
            if let Some(whole) = items(output).find(is_same) {
                builder.weigh(&whole["encrypted_content"]);
                *part = whole.clone();
            }
        }
        if parts.iter().any(is_bare) {
            // An id would have the server ask for the reasoning that came before its item.
            parts.retain(|part| !is_bare(part));
            let messages = parts.iter_mut().filter(|part| part["type"] == "message");
            let calls = builder.calls.iter_mut().map(|call| &mut call.sealed);
            for fields in messages.filter_map(Value::as_object_mut).chain(calls) {
                fields.shift_remove("id");
            }
        }
        let says_more_than_text = |part: &Value| {
            part["type"] == "reasoning" || part["phase"].is_string() || part["id"].is_string()
        };
        if parts.iter().any(says_more_than_text) {
            builder.sealed = parts;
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
            let output = items(&response["output"]).filter(|item| !has_calls || !is_call(item));
            for item in output {
                self.finish_item(item, builder);
            }
        }
        self.seal(&response["output"], builder);
        for dropped in items(&response["input_transformations"]) {
            tracing::debug!(reason = text(&dropped["reason"]), "the server left reasoning out");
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
