//! Tool calls as text: the protocol for models that have no other, and the rescue of calls that a
//! server failed to recognise.

pub mod calls;
pub mod json;
pub mod rescue;
mod scanner;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use scanner::{Calling, Scanner};
use serde_json::{Value, json};

use self::calls::{CLOSE, OPEN};
use self::scanner::{END_OF_TURN, RESPONSE, RESPONSE_END, RESULT};
use super::Request;
use crate::guidance::{AFTER_FAILURE, CALL_EXAMPLES, drop_repeated_failures};
use crate::protocol::{
    AssistantMessage, Message, Outcome, Source, ToolCall, ToolSpec, UserMessage,
};

const INSTRUCTIONS: &str = include_str!("instructions.txt");
/// The same request for a model that knows nothing of tools.
pub fn rewrite(request: &Request) -> Request {
    let has_tools = !request.tools.is_empty();
    let messages = drop_repeated_failures(&request.messages).map(|message| match &**message {
        Message::User(_) => message.clone(),
        Message::Assistant(reply) => {
            let text = write_reply(reply, has_tools);
            Arc::new(Message::Assistant(AssistantMessage { text, ..AssistantMessage::default() }))
        }
        Message::Tool(result) => {
            let next =
                if has_tools && result.outcome == Outcome::Failed { AFTER_FAILURE } else { "" };
            let tool = &result.tool;
            let output = &result.text;
            let images = result.images.clone();
            let text = format!("{RESULT} name=\"{tool}\">\n{output}\n</tool_result>{next}");
            Arc::new(Message::User(UserMessage { images, ..UserMessage::new(Source::Agent, text) }))
        }
    });
    let system = system_prompt(request);
    let messages = messages.collect();
    Request { system, messages, tools: Vec::new(), ..request.clone() }
}

pub fn system_prompt(request: &Request) -> String {
    if request.tools.is_empty() {
        return request.system.clone();
    }
    let tools: String = request.tools.iter().map(describe).collect();
    let is_offered = |example: &&str| {
        request.tools.iter().any(|tool| example.contains(&format!("\"name\": \"{}\"", tool.name)))
    };
    let examples: String = CALL_EXAMPLES.split_inclusive('\n').filter(is_offered).collect();
    let instructions = INSTRUCTIONS.trim_end().replace("{{examples}}", &examples);
    format!("{}\n\n{}", request.system, instructions.replace("{{tools}}", &tools))
}

/// A signature costs a third of the tokens of its JSON schema, and small models read it better.
fn describe(tool: &ToolSpec) -> String {
    format!("- {} {}: {}\n", tool.name, signature(&tool.parameters), tool.description)
}

fn signature(schema: &Value) -> String {
    if let Some(properties) = schema["properties"].as_object() {
        let field = |(name, inner): (&String, &Value)| {
            let optional = if required(schema).any(|needed| needed == name) { "" } else { "?" };
            let note = inner["description"].as_str().map(|note| format!(" ({note})"));
            format!("{name}{optional}: {}{}", signature(inner), note.unwrap_or_default())
        };
        return format!("{{{}}}", properties.iter().map(field).collect::<Vec<_>>().join(", "));
    }
    match (schema["enum"].as_array(), schema["type"].as_str()) {
        (Some(values), _) => values.iter().map(Value::to_string).collect::<Vec<_>>().join("|"),
        (_, Some("array")) => format!("[{}]", signature(&schema["items"])),
        (_, Some(kind)) => kind.into(),
        _ if schema.is_null() => "any".into(),
        _ => schema.to_string(),
    }
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn write_call(call: &ToolCall) -> String {
    format!(
        "{OPEN}{{\"name\": {}, \"arguments\": {}}}{CLOSE}",
        json!(call.name),
        json!(call.arguments)
    )
}

/// A reply as it should have been written, since a model copies its own past.
fn write_reply(reply: &AssistantMessage, wrapped: bool) -> String {
    if !reply.raw.is_empty() && reply.calls.iter().any(|call| call.malformed.is_some()) {
        return reply.raw.clone();
    }
    let text = match reply.text.trim() {
        "" => None,
        text if wrapped => Some(format!("{RESPONSE}{text}{RESPONSE_END}")),
        text => Some(text.into()),
    };
    let lines: Vec<_> = text.into_iter().chain(reply.calls.iter().map(write_call)).collect();
    lines.join("\n") + if wrapped && reply.calls.is_empty() { END_OF_TURN } else { "" }
}

/// If the model's last call failed for its form, a schema that only a well-formed call fits.
pub fn retry_schema(request: &Request) -> Option<Value> {
    let mut failed = Vec::new();
    let reply = request.messages.iter().rev().find_map(|message| match &**message {
        Message::Tool(result) => {
            if result.outcome == Outcome::Failed {
                failed.push(&result.call_id);
            }
            None
        }
        Message::Assistant(reply) => Some(Some(reply)),
        Message::User(_) => Some(None),
    })??;
    let is_faulty =
        |call: &&ToolCall| failed.contains(&&call.id) && !calls::is_valid(call, &request.tools);
    if request.tools.is_empty() {
        return None;
    }
    let faulty = reply.calls.iter().find(is_faulty)?;
    let any = || any_call_schema(&request.tools);
    Some(calls::spec_of(faulty, &request.tools).map_or_else(any, call_schema))
}

/// A schema that only a well-formed call of one of `tools` fits.
pub fn any_call_schema<'a>(tools: impl IntoIterator<Item = &'a ToolSpec>) -> Value {
    json!({"anyOf": tools.into_iter().map(call_schema).collect::<Vec<_>>()})
}

fn call_schema(tool: &ToolSpec) -> Value {
    json!({
        "type": "object",
        "properties": {"name": {"enum": [tool.name]}, "arguments": tool.parameters},
        "required": ["name", "arguments"],
        "additionalProperties": false,
    })
}
