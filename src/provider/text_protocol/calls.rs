//! Reading calls that a model wrote as text: Hermes JSON, Qwen XML, Mistral, or bare JSON.

use serde_json::Value;

use super::json::{self, Object};
use crate::protocol::{ToolCall, ToolSpec, tool_name};

pub const OPEN: &str = "<tool_call>";
pub const CLOSE: &str = "</tool_call>";
const NAMED: &str = "<tool_call name";
const FUNCTION: &str = "<function=";
pub const MISTRAL: &str = "[TOOL_CALLS]";
/// What a call can start with.
pub const STARTS: [&str; 4] = [OPEN, NAMED, FUNCTION, MISTRAL];

const UNCLOSED_TAG: &str = "a tag is not closed";
const UNCLOSED_JSON: &str = "the JSON is missing or not closed";

/// Reads the calls at the start of `text`, and returns them with the text that follows.
/// This is the one reader of calls in text. Its callers decide how sure they must be that one is meant.
pub fn take(text: &str) -> (Vec<ToolCall>, &str) {
    if is_tagged(text) { take_tagged(text) } else { take_bare(text) }
}

pub fn is_tagged(text: &str) -> bool {
    STARTS.iter().any(|start| text.starts_with(start))
}

fn take_tagged(mut text: &str) -> (Vec<ToolCall>, &str) {
    let mut calls = Vec::new();
    while is_tagged(text) {
        let body = [OPEN, MISTRAL].iter().find_map(|start| text.strip_prefix(start));
        let body = body.unwrap_or(text).trim_start();
        let read = match (body.strip_prefix(FUNCTION), body.strip_prefix(NAMED)) {
            (Some(body), _) => from_xml(body),
            (_, Some(body)) => from_named(body),
            _ => from_json(body),
        };
        let (found, rest) = read.unwrap_or_else(|problem| {
            let (broken, rest) = body.split_once(CLOSE).unwrap_or((body, ""));
            (vec![malformed(broken, problem)], rest)
        });
        calls.extend(found);
        let rest = rest.trim_start();
        text = rest.strip_prefix(CLOSE).unwrap_or(rest).trim_start();
    }
    (calls, text)
}

/// Without a tag, only JSON that is wholly a call counts as one.
fn take_bare(mut text: &str) -> (Vec<ToolCall>, &str) {
    let mut calls = Vec::new();
    while let Some((value, rest)) = json::split_value(text)
        && let Ok(value) = json::parse(value)
        && let Ok(found) = from_value(value)
    {
        calls.extend(found);
        text = rest.trim_start().trim_start_matches(',').trim_start();
    }
    (calls, text)
}

type Read<'a> = Result<(Vec<ToolCall>, &'a str), String>;

fn from_json(body: &str) -> Read<'_> {
    let fenced = body.strip_prefix("```").map(|rest| rest.trim_start_matches(char::is_alphabetic));
    let body = fenced.unwrap_or(body).trim_start();
    // Newer Mistral models put the name first: `read[ARGS]{...}`.
    let (name, body) = body.split_at(body.find(|c| !is_name(c)).unwrap_or(body.len()));
    let body = body.strip_prefix("[ARGS]").unwrap_or(body).trim_start();
    let (value, rest) = json::split_value(body).ok_or(UNCLOSED_JSON)?;
    let value = json::parse(value).map_err(|error| error.to_string())?;
    let calls =
        if name.is_empty() { from_value(value)? } else { vec![call(name, json::object(value)?)] };
    let unfenced = fenced.and_then(|_| rest.trim_start().strip_prefix("```"));
    Ok((calls, unfenced.unwrap_or(rest)))
}

/// The name is in the tag, as it is in our results, and the JSON holds the arguments.
fn from_named(body: &str) -> Read<'_> {
    let (name, body) = body.split_once('>').ok_or(UNCLOSED_TAG)?;
    let name = name.trim_matches(['=', '"', '\'', ' ']);
    if name.is_empty() || !name.chars().all(is_name) {
        return Err("the arguments belong between the tags".into());
    }
    let (value, rest) = json::split_value(body.trim_start()).ok_or(UNCLOSED_JSON)?;
    let mut fields = json::object(json::parse(value).map_err(|error| error.to_string())?)?;
    let arguments = fields.remove("arguments").map_or(Ok(fields), json::object)?;
    Ok((vec![call(name, arguments)], rest))
}

fn from_value(value: Value) -> Result<Vec<ToolCall>, String> {
    let one = |value: Value| {
        let mut fields = json::object(value)?;
        if fields.get("function").is_some_and(Value::is_object) {
            fields = json::object(fields.remove("function").unwrap_or_default())?;
        }
        let mut take = |names: &[&str]| names.iter().find_map(|name| fields.shift_remove(*name));
        let name = take(&["name", "tool", "tool_name", "function"]);
        let name = name.as_ref().and_then(Value::as_str).filter(|name| !name.is_empty());
        let name = name.ok_or("the call has no \"name\"")?;
        let arguments = take(&["arguments", "parameters", "args"]);
        Ok(call(name, arguments.map_or(Ok(fields), json::object)?))
    };
    match value {
        Value::Array(values) => values.into_iter().map(one).collect(),
        value => Ok(vec![one(value)?]),
    }
}

/// Values stay text. Tools turn them into what their schema asks for.
fn from_xml(body: &str) -> Read<'_> {
    let (name, mut rest) = body.split_once('>').ok_or(UNCLOSED_TAG)?;
    let mut arguments = Object::new();
    while let Some(parameter) = rest.trim_start().strip_prefix("<parameter=") {
        let (key, parameter) = parameter.split_once('>').ok_or(UNCLOSED_TAG)?;
        let (value, after) = parameter.split_once("</parameter>").ok_or(UNCLOSED_TAG)?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(key.trim().into(), value.strip_suffix('\n').unwrap_or(value).into());
        rest = after;
    }
    // Llama puts JSON between the tags.
    if let Some((value, after)) = json::split_value(rest.trim_start()) {
        arguments.extend(json::object(json::parse(value).map_err(|error| error.to_string())?)?);
        rest = after;
    }
    let rest = rest.trim_start().strip_prefix("</function>").ok_or(UNCLOSED_TAG)?;
    Ok((vec![call(name.trim(), arguments)], rest))
}

fn call(name: &str, arguments: Object) -> ToolCall {
    ToolCall { name: name.into(), arguments, ..ToolCall::default() }
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.".contains(c)
}

fn malformed(text: &str, problem: String) -> ToolCall {
    let after = [FUNCTION, "name"].iter().find_map(|cue| Some(text.split_once(cue)?.1));
    let name = after.and_then(|after| after.split(|c| !is_name(c)).find(|word| !word.is_empty()));
    ToolCall { malformed: Some(problem), ..call(name.unwrap_or_default(), Object::new()) }
}

pub fn spec_of<'a>(call: &ToolCall, tools: &'a [ToolSpec]) -> Option<&'a ToolSpec> {
    let name = tool_name::meant(&call.name, tools.iter().map(|tool| tool.name.as_str()))?;
    tools.iter().find(|tool| tool.name == name)
}

/// Whether `call` is of an offered tool, and has the arguments that it needs.
pub fn is_valid(call: &ToolCall, tools: &[ToolSpec]) -> bool {
    let Some(ToolSpec { parameters, .. }) = spec_of(call, tools) else { return false };
    let mut required =
        parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let fits = |(name, value): (&String, &Value)| {
        let is_scalar = matches!(
            parameters["properties"][name]["type"].as_str(),
            Some("string" | "integer" | "number" | "boolean")
        );
        !(is_scalar && (value.is_object() || value.is_array()))
    };
    call.malformed.is_none()
        && required.all(|name| call.arguments.get(name).is_some_and(|value| !value.is_null()))
        && call.arguments.iter().all(fits)
}
