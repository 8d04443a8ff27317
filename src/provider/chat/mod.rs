//! OpenAI's Chat Completions.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::transport::Transport;
use super::{Delta, Provider, ProviderError, Request, Sink};
use crate::protocol::{AssistantMessage, Message, StopReason, ToolCall};

pub struct Chat {
    pub model: String,
    pub transport: Transport,
}

#[async_trait]
impl Provider for Chat {
    async fn reply(
        &self,
        request: &Request,
        sink: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        let mut lines = self.transport.post("chat/completions", &self.body(request)).await?;
        let mut reply = AssistantMessage { model: self.model.clone(), ..Default::default() };
        let mut calls: Vec<(ToolCall, String)> = Vec::new();
        let mut finished = false;
        while let Some(line) = lines.next().await? {
            let Some(data) = line.strip_prefix("data:").map(str::trim) else { continue };
            finished |= data == "[DONE]";
            let chunk: Value = serde_json::from_str(data).unwrap_or_default();
            if chunk["error"].is_object() {
                return Err(ProviderError::from_response(500, data, None));
            }
            if let Some(tokens) = chunk["usage"]["prompt_tokens"].as_u64() {
                reply.usage.input = tokens;
                reply.usage.output = chunk["usage"]["completion_tokens"].as_u64().unwrap_or(0);
            }
            let choice = &chunk["choices"][0];
            finished |= choice["finish_reason"].is_string();
            if choice["finish_reason"] == "length" {
                reply.stop = StopReason::Length;
            }
            if let Some(text) = choice["delta"]["reasoning_content"].as_str() {
                reply.reasoning.push_str(text);
                sink(Delta::Reasoning(text.into()));
            }
            if let Some(text) = choice["delta"]["content"].as_str() {
                reply.text.push_str(text);
                sink(Delta::Text(text.into()));
            }
            for fragment in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
                if let Some(name) = fragment["function"]["name"].as_str() {
                    let id = fragment["id"].as_str().unwrap_or_default().into();
                    calls.push((
                        ToolCall { id, name: name.into(), ..Default::default() },
                        "".into(),
                    ));
                }
                if let Some((call, arguments)) = calls.last_mut() {
                    let piece = fragment["function"]["arguments"].as_str().unwrap_or_default();
                    arguments.push_str(piece);
                    sink(Delta::Call { tool: call.name.clone(), bytes: piece.len() });
                }
            }
        }
        if !finished {
            return Err(ProviderError::transient("the stream ended before the reply did"));
        }
        for (mut call, arguments) in calls {
            match serde_json::from_str(&arguments) {
                Ok(arguments) => call.arguments = arguments,
                Err(error) => call.malformed = Some(error.to_string()),
            }
            reply.calls.push(call);
        }
        Ok(reply)
    }
}

impl Chat {
    fn body(&self, request: &Request) -> Value {
        let mut messages = vec![json!({"role": "system", "content": request.system})];
        messages.extend(request.messages.iter().map(|message| encode(message)));
        let mut body = json!({
            "model": self.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "messages": messages,
        });
        if !request.tools.is_empty() {
            let tool = |spec| json!({"type": "function", "function": spec});
            body["tools"] = request.tools.iter().map(tool).collect();
        }
        if let Some(effort) = request.thinking {
            body["reasoning_effort"] = json!(effort);
        }
        body
    }
}

fn encode(message: &Message) -> Value {
    match message {
        Message::User(user) => json!({"role": "user", "content": user.full_text()}),
        Message::Assistant(reply) => {
            let mut message = json!({"role": "assistant", "content": reply.text});
            let call = |call: &ToolCall| {
                let arguments = json!(call.arguments).to_string();
                let function = json!({"name": call.name, "arguments": arguments});
                json!({"id": call.id, "type": "function", "function": function})
            };
            if !reply.calls.is_empty() {
                message["tool_calls"] = reply.calls.iter().map(call).collect();
            }
            message
        }
        Message::Tool(result) => {
            json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text})
        }
    }
}
