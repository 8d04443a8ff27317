//! Google's Gemini API.

use std::sync::Arc;

use serde_json::{Value, json};

use super::reply::ReplyBuilder;
use super::{
    Decoder, Wire, WireRequest, add_turn, append, budget, count, items, result_text, set, text,
    usage_within,
};
use crate::config::Thinking;
use crate::protocol::{AssistantMessage, Image, Message, Outcome, ToolCall, ToolResult, ToolSpec};
use crate::provider::ProviderError;

const SIGNATURE: &str = "thoughtSignature";
/// Google's stand-in for a call that another model made: `skip_thought_signature_validator`.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub struct Gemini;

impl Wire for Gemini {
    fn path(&self, model: &str) -> String {
        format!("models/{}:streamGenerateContent?alt=sse", model.trim_start_matches("models/"))
    }

    fn list(&self) -> &'static str {
        "contents"
    }

    fn fields(&self, ask: &WireRequest) -> Value {
        let request = ask.request;
        let mut body = json!({"generationConfig": {}});
        if !request.system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": request.system}]});
        }
        if !request.tools.is_empty() {
            let tools: Value = request.tools.iter().map(tool).collect();
            body["tools"] = json!([{"functionDeclarations": tools}]);
        }
        let config = &mut body["generationConfig"];
        set(config, "maxOutputTokens", ask.max_tokens);
        set(config, "thinkingConfig", thinking(ask));
        set(config, "temperature", ask.sampling.temperature);
        set(config, "topP", ask.sampling.top_p);
        set(config, "topK", ask.sampling.top_k);
        set(config, "minP", ask.sampling.min_p);
        body
    }

    fn turns(&self, ask: &WireRequest, messages: &[Arc<Message>]) -> Vec<Value> {
        let mut turns = Vec::new();
        let mut asked = None;
        for message in messages {
            let (role, parts) = match &**message {
                Message::User(user) => ("user", content(user.full_text(), &user.images)),
                Message::Assistant(reply) => ("model", model_parts(ask, asked.insert(reply))),
                Message::Tool(result) => ("user", vec![response(ask, result, asked)]),
            };
            // Function responses need a turn of their own.
            let is_response = |part: &Value| part.get("functionResponse").is_some();
            let follows_responses =
                turns.last().is_some_and(|turn: &Value| is_response(&turn["parts"][0]));
            if parts.first().is_some_and(|part| is_response(part) != follows_responses) {
                turns.push(json!({"role": role, "parts": parts}));
            } else {
                add_turn(&mut turns, role, "parts", parts);
            }
        }
        turns
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Chunks>::default()
    }
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "parametersJsonSchema": parameters})
}

/// `asked` is the reply that made the call.
fn response(ask: &WireRequest, result: &ToolResult, asked: Option<&AssistantMessage>) -> Value {
    let mut calls = asked.into_iter().flat_map(|reply| reply.calls.iter().enumerate());
    let call = calls.find(|(_, call)| call.id == result.call_id);
    let name = call.map_or(&result.tool, |(_, call)| &call.name);
    let field = if result.outcome == Outcome::Ok { "output" } else { "error" };
    let mut response = json!({"name": name, "response": {field: result_text(result)}});
    let fields = asked.zip(call).map(|(reply, (position, _))| ask.call_fields(reply, position));
    set(&mut response, "id", fields.and_then(|mut fields| fields.remove("id")));
    if !result.images.is_empty() {
        response["parts"] = content(String::new(), &result.images).into();
    }
    json!({"functionResponse": response})
}

fn thinking(ask: &WireRequest) -> Option<Value> {
    let Some(level) = ask.thinking() else {
        return if ask.reasons { Some(json!({"includeThoughts": true})) } else { None };
    };
    let (field, value) = match level {
        _ if ask.thinks_by_budget() => ("thinkingBudget", json!(budget(level))),
        Thinking::Off => ("thinkingLevel", json!("MINIMAL")),
        Thinking::Max => ("thinkingLevel", json!("XHIGH")),
        _ => ("thinkingLevel", json!(level.to_string().to_uppercase())),
    };
    Some(json!({"includeThoughts": level != Thinking::Off, field: value}))
}

fn content(text: String, images: &[Image]) -> Vec<Value> {
    let image =
        |image: &Image| json!({"inlineData": {"mimeType": image.media_type, "data": image.data}});
    let mut parts: Vec<_> = images.iter().map(image).collect();
    if !text.is_empty() {
        parts.push(json!({"text": text}));
    }
    parts
}

fn model_parts(ask: &WireRequest, reply: &AssistantMessage) -> Vec<Value> {
    let call = |(position, call): (usize, &ToolCall)| {
        let mut fields = ask.call_fields(reply, position);
        let mut part = json!({"functionCall": {"name": call.name, "args": call.arguments}});
        set(&mut part["functionCall"], "id", fields.remove("id"));
        let stand_in = if position == 0 { Some(NO_SIGNATURE.into()) } else { None };
        set(&mut part, SIGNATURE, fields.remove(SIGNATURE).or(stand_in));
        part
    };
    ask.weave(
        reply,
        json!({"text": reply.text}),
        reply.calls.iter().enumerate().map(call).collect(),
    )
}

#[derive(Default)]
struct Chunks {
    /// The parts so far, as they would go back.
    parts: Vec<Value>,
}

impl Decoder for Chunks {
    fn take(&mut self, event: &Value, builder: &mut ReplyBuilder) -> Result<(), ProviderError> {
        if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(ProviderError::filtered(reason));
        }
        if let Some(counts) = event.get("usageMetadata") {
            let written = ["candidatesTokenCount", "thoughtsTokenCount"]
                .map(|name| count(&counts[name]).unwrap_or(0));
            let output = written[0].saturating_add(written[1]);
            let cached = count(&counts["cachedContentTokenCount"]);
            builder.usage = usage_within(&counts["promptTokenCount"], output, cached, None);
        }
        let candidate = &event["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            self.take_part(part, builder);
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
            reason @ ("STOP" | "MAX_TOKENS" | "CONTINUATION") => builder.end(reason != "STOP"),
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "OTHER") => {
                return Err(ProviderError::transient(format!(
                    "the server broke the reply off ({reason})"
                )));
            }
            reason => return Err(ProviderError::filtered(reason)),
        }
        if self.parts.iter().any(|part| part[SIGNATURE].is_string()) {
            builder.sealed = std::mem::take(&mut self.parts);
        }
        Ok(())
    }
}

impl Chunks {
    fn take_part(&mut self, part: &Value, builder: &mut ReplyBuilder) {
        let said = text(&part["text"]);
        let is_thought = part["thought"] == true;
        let signature = part.get(SIGNATURE).inspect(|signature| builder.weigh(signature));
        if let Some(call) = part.get("functionCall") {
            let position = builder.open_call(text(&call["id"]), text(&call["name"]));
            builder.arguments(position, &call["args"]);
            let fields = [("id", call.get("id")), (SIGNATURE, signature)];
            let present =
                fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone())));
            builder.calls[position].sealed = present.collect();
            return self.parts.push(Value::Null);
        }
        if is_thought {
            builder.reasoning(said)
        } else {
            builder.text(said)
        }
        // A signed part must stay as it is, neither split nor joined to another.
        match self.parts.last_mut().filter(|last| last.is_object() && last.get(SIGNATURE).is_none())
        {
            _ if signature.is_some() => self.parts.push(part.clone()),
            _ if is_thought || said.is_empty() => {}
            Some(last) => append(&mut last["text"], said),
            None => self.parts.push(json!({"text": said})),
        }
    }
}
