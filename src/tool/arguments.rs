//! Taking arguments as models write them.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Arguments;

/// Parameter names that models learned elsewhere.
const ALIASES: [(&str, &str); 6] = [
    ("file_path", "path"),
    ("old_string", "old_text"),
    ("new_string", "new_text"),
    ("cmd", "command"),
    ("timeout_s", "timeout"),
    ("async", "background"),
];

pub fn parse<T: DeserializeOwned>(arguments: Arguments) -> Result<T> {
    serde_json::from_value(Value::Object(arguments))
        .map_err(|error| anyhow!("invalid arguments: {error}. Call again with them corrected."))
}

/// Mends what has only one meaning under `schema`: other names, nulls, and values sent as strings.
pub fn conform(arguments: &mut Arguments, schema: &Value) {
    let properties = &schema["properties"];
    for (alias, name) in ALIASES {
        let applies = properties.get(name).is_some() && properties.get(alias).is_none();
        if applies && let Some(value) = arguments.remove(alias) {
            arguments.entry(name).or_insert(value);
        }
    }
    let has_one_type = |name: &str| properties[name]["type"].is_string();
    arguments.retain(|name, value| !(value.is_null() && has_one_type(name)));
    for (name, value) in arguments {
        conform_value(value, &properties[name]);
    }
}

fn conform_value(value: &mut Value, schema: &Value) {
    let Some(kind) = schema["type"].as_str() else { return };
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
            items.iter_mut().for_each(|item| conform_value(item, &schema["items"]));
        }
        ("object", Value::Object(fields)) => conform(fields, schema),
        _ => {}
    }
}
