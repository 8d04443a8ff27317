//! Taking arguments as models write them.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Arguments;
use crate::protocol::tool_name::is_alike;
use crate::protocol::{Note, ToolSpec};
use crate::text::truncate;

/// Our parameters, and the names that models learned for them elsewhere.
const ALIASES: [(&str, &[&str]); 18] = [
    ("path", &["file_path", "file", "filename", "target_file", "absolute_path", "notebook_path"]),
    ("path", &["directory", "dir", "dir_path"]),
    ("old_text", &["old_string", "old_str", "old", "search"]),
    ("new_text", &["new_string", "new_str", "new", "replace"]),
    ("content", &["contents", "file_text", "text"]),
    ("command", &["cmd"]),
    ("cwd", &["workdir"]),
    ("timeout", &["timeout_s"]),
    ("background", &["async", "run_in_background"]),
    ("offset", &["start_line"]),
    ("limit", &["head_limit", "max_results"]),
    ("pattern", &["query", "regex"]),
    ("glob", &["include"]),
    ("ignore_case", &["-i", "case_insensitive"]),
    ("context", &["-C"]),
    ("source", &["new_source"]),
    ("prompt", &["task"]),
    ("agent", &["subagent_type"]),
];

/// Parameters that a built-in tool takes and is not offered with, which keeps requests small. Each
/// row has the tool, the name and the type.
const UNLISTED: [(&str, &str, &str); 5] = [
    ("grep", "-A", "integer"),
    ("grep", "-B", "integer"),
    ("grep", "-n", "boolean"),
    ("grep", "type", "string"),
    ("grep", "output_mode", "string"),
];
const MAX_LABEL_BYTES: usize = 80;

/// The schema of all that a built-in tool takes.
pub fn accepted(spec: &ToolSpec) -> Value {
    let mut schema = spec.parameters.clone();
    for (_, name, kind) in UNLISTED.iter().filter(|(tool, ..)| *tool == spec.name) {
        schema["properties"][name] = json!({"type": kind});
    }
    schema
}

/// Takes out the `description` that models add to a call for the user's sake.
pub fn take_label(arguments: &mut Arguments) -> Option<String> {
    let label =
        truncate::one_line(arguments.shift_remove("description")?.as_str()?, MAX_LABEL_BYTES);
    if label.is_empty() { None } else { Some(label) }
}

pub fn parse<T: DeserializeOwned>(arguments: Arguments) -> Result<T> {
    serde_json::from_value(Value::Object(arguments))
        .map_err(|error| anyhow!("invalid arguments: {error}. Call again with them corrected."))
}

/// Repairs what has only one meaning under `schema`: other names, nulls, and values sent as strings.
pub fn conform(arguments: &mut Arguments, schema: &Value) {
    let properties = &schema["properties"];
    // Some models wrap the arguments in a second call.
    for wrapper in ["arguments", "parameters"] {
        let is_ours = |inner: &&Arguments| inner.keys().any(|name| properties.get(name).is_some());
        let inner = arguments.get(wrapper).and_then(Value::as_object).filter(is_ours).cloned();
        let is_alone = arguments.keys().all(|name| properties.get(name).is_none());
        if let Some(inner) = inner
            && is_alone
        {
            *arguments = inner;
        }
    }
    let unknown = arguments.keys().filter(|given| properties.get(given).is_none());
    let renamed = unknown.filter_map(|given| Some((given.clone(), our_name(given, properties)?)));
    for (given, name) in renamed.collect::<Vec<_>>() {
        if arguments.get(name).is_none_or(Value::is_null)
            && let Some(value) = arguments.remove(&given)
        {
            arguments.insert(name.into(), value);
        }
    }
    convert_positions(arguments, properties);
    let has_one_type = |name: &str| properties[name]["type"].is_string();
    arguments.retain(|name, value| !(value.is_null() && has_one_type(name)));
    for (name, value) in arguments {
        conform_value(value, &properties[name]);
    }
}

fn our_name<'a>(given: &str, properties: &'a Value) -> Option<&'a str> {
    let is_for = |name: &str| {
        let aliases = ALIASES.iter().filter(|(ours, _)| *ours == name);
        let mut aliases = aliases.flat_map(|(_, aliases)| *aliases);
        is_alike(name, given) || aliases.any(|alias| is_alike(alias, given))
    };
    properties.as_object()?.keys().map(String::as_str).find(|name| is_for(name))
}

/// `cell_index` counts from 0 where `cell` counts from 1, and `end_line` is a line where `limit`
/// is a count.
fn convert_positions(arguments: &mut Arguments, properties: &Value) {
    let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
    let first_line = arguments.get("offset").and_then(number).unwrap_or(1);
    let conversions =
        [("cell_index", "cell", 1), ("end_line", "limit", 1_i64.saturating_sub(first_line))];
    for (theirs, ours, shift) in conversions {
        let applies = properties.get(ours).is_some() && properties.get(theirs).is_none();
        let given = arguments.iter().find(|(name, _)| applies && is_alike(name, theirs));
        if let Some((name, value)) = given.map(|(name, value)| (name.clone(), number(value)))
            && let Some(value) = value.filter(|value| *value >= 0 && !arguments.contains_key(ours))
        {
            arguments.remove(&name);
            arguments.insert(ours.into(), value.saturating_add(shift).into());
        }
    }
}

/// A note that names the arguments which the tool ignores, so that the model does not rely on them.
pub fn note_unknown(arguments: &Arguments, schema: &Value) -> Option<Note> {
    let known = schema["properties"].as_object()?;
    let unknown =
        arguments.iter().filter(|(name, value)| !value.is_null() && !known.contains_key(*name));
    let unknown: Vec<_> = unknown.map(|(name, _)| format!("`{name}`")).collect();
    if unknown.is_empty() {
        return None;
    }
    Some(Note::IgnoredArguments {
        ignored: truncate::one_line(&unknown.join(", "), 200),
        parameters: known.keys().map(String::as_str).collect::<Vec<_>>().join(", "),
    })
}

/// The one type besides null that `schema` takes, and the part of it that describes that.
fn sole_type(schema: &Value) -> Option<(&str, &Value)> {
    fn only<'a>(mut items: impl Iterator<Item = &'a Value>) -> Option<&'a Value> {
        let first = items.next();
        if items.next().is_none() { first } else { None }
    }
    match (&schema["type"], &schema["anyOf"]) {
        (Value::String(kind), _) => Some((kind, schema)),
        (Value::Array(kinds), _) => {
            Some((only(kinds.iter().filter(|k| *k != "null"))?.as_str()?, schema))
        }
        (_, Value::Array(branches)) => {
            sole_type(only(branches.iter().filter(|b| b["type"] != "null"))?)
        }
        _ => None,
    }
}

fn conform_value(value: &mut Value, schema: &Value) {
    let Some((kind, schema)) = sole_type(schema) else { return };
    if let Value::String(text) = value
        && kind != "string"
    {
        let text = if kind == "boolean" { text.to_lowercase() } else { text.clone() };
        *value = serde_json::from_str(&text).unwrap_or_else(|_| value.take());
    }
    match (kind, &mut *value) {
        ("string", Value::Number(_) | Value::Bool(_)) => *value = value.to_string().into(),
        ("integer", Value::Number(number)) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|number| number.fract() == 0.0) {
                *number = (whole as i64).into();
            }
        }
        ("array", Value::Array(items)) => {
            for item in items.iter_mut() {
                conform_value(item, &schema["items"]);
            }
        }
        ("object", Value::Object(fields)) => conform(fields, schema),
        _ => {}
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_value_arrives_under_any_alias_and_as_a_string(
        (ours, aliases) in proptest::sample::select(&ALIASES[..]),
        pick: proptest::sample::Index,
        value in crate::testing::json_of("a é"),
        (is_shouted, is_quoted) in proptest::arbitrary::any::<(bool, bool)>(),
    ) {
        let alias = pick.get(aliases);
        let alias = if is_shouted { alias.to_uppercase() } else { alias.to_string() };
        let list = serde_json::json!([value]);
        let sent = if is_quoted { list.to_string().into() } else { list.clone() };
        let mut arguments = Arguments::from_iter([(alias, sent)]);
        conform(&mut arguments, &serde_json::json!({"properties": {ours: {"type": "array"}}}));
        assert_eq!(arguments, Arguments::from_iter([(ours.into(), list)]));
    }

    #[test]
    fn a_valid_argument_is_never_displaced(
        others in crate::testing::json_of("file filePath arguments end_line start_line limit 7"),
    ) {
        let integer = serde_json::json!({"type": "integer"});
        let properties = serde_json::json!({"path": {}, "offset": integer, "limit": integer});
        let mut arguments = others.as_object().cloned().unwrap_or_default();
        arguments.insert("path".into(), "a".into());
        conform(&mut arguments, &serde_json::json!({"properties": properties}));
        assert_eq!(arguments["path"], "a");
    }
}
