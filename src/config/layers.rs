//! Reading each source of settings into a JSON tree, and laying the trees over each other.
//! A value is checked by deserialising it alone, so that an error can say where it came from.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::{Document, Item, TableLike};

use super::{Settings, providers, variable};
use crate::host::file;
use crate::text::json::merge;
use crate::text::{did_you_mean, line_at};

/// Names that other agents use for our settings.
const ALIASES: [(&str, &str); 2] =
    [("default_model", "model"), ("timeout_seconds", "request_timeout")];

/// Lists that a later layer adds to, so that it cannot take a rule away.
const JOINED: [&str; 4] = ["/hooks", "/tools/allow", "/tools/deny", "/bash/blocked_substrings"];

/// Serde's terms, and what they mean to someone who writes TOML.
const PLAIN_WORDS: [(&str, &str); 6] = [
    ("unknown variant", "unknown value"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected usize", "expected a whole number"),
    ("expected f64", "expected a number"),
    ("expected a sequence", "expected a list"),
];

/// Later layers win.
pub fn combine(layers: impl IntoIterator<Item = Value>) -> Result<Settings> {
    let mut all = json!({});
    for mut layer in layers {
        for path in JOINED {
            if let (Some(Value::Array(old)), Some(Value::Array(new))) =
                (all.pointer_mut(path), layer.pointer_mut(path))
            {
                new.splice(..0, old.drain(..));
            }
        }
        providers::supersede(&mut all, &layer);
        merge(&mut all, layer);
    }
    Settings::deserialize(all).context("invalid settings")
}

/// A tree that holds only `value`, if the settings accept it at `path`.
fn checked(path: &[&str], value: Value) -> serde_json::Result<Value> {
    let tree = path.iter().rev().fold(value, |inner, key| json!({ *key: inner }));
    Settings::deserialize(&tree).map(|_| tree)
}

/// A `config.toml`. An unknown name is a warning, so that a file from a newer version still loads.
pub fn file(path: &Path, warnings: &mut Vec<String>) -> Result<Value> {
    let (layer, error) = usable_part(path, warnings);
    error.map_or(Ok(layer), Err)
}

/// The values in a `config.toml` that are valid, and the first error if there is one.
pub fn usable_part(path: &Path, warnings: &mut Vec<String>) -> (Value, Option<anyhow::Error>) {
    let mut layer = json!({});
    let error = read_into(&mut layer, path, warnings).err();
    (layer, error)
}

fn read_into(layer: &mut Value, path: &Path, warnings: &mut Vec<String>) -> Result<()> {
    let Some(text) = file::read_text(path)? else { return Ok(()) };
    let mut outcome = Ok(());
    let place = |offset| format!("{}:{}", path.display(), line_at(text.as_bytes(), offset));
    let document = Document::parse(text.as_str()).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        anyhow!("{}: {}. Correct the TOML there.", place(offset), error.message().trim())
    })?;
    let values: Value = toml_edit::de::from_str(&text)?;
    for (mut keys, offset) in leaves(document.as_table()) {
        let mut value = keys.iter().fold(&values, |table, key| &table[*key]).clone();
        let item = keys.iter().fold(document.as_item(), |table, key| &table[*key]);
        let unknown = remove_unknown(item, &mut value, &|value| checked(&keys, value));
        warnings.extend(unknown.into_iter().map(|(at, what)| format!("{}: {what}", place(at))));
        if let Some((_, name)) = ALIASES.iter().find(|(alias, _)| keys == [*alias]) {
            keys = vec![name];
        }
        match checked(&keys, value.clone()) {
            Ok(tree) => merge(layer, tree),
            Err(_) if keys.first() == Some(&"extensions") => warnings.push(format!(
                "{}: `extensions` is ignored; use user tools, templates and hooks instead.",
                place(offset)
            )),
            Err(error) => match unknown_name(&error) {
                Some(problem) => warnings.push(format!("{}: {problem}", place(offset))),
                None => {
                    let (at, name) = invalid_field(item, &value, &|inner| checked(&keys, inner))
                        .unwrap_or((offset, keys.join(".")));
                    let error = anyhow!("{}: `{name}`: {}", place(at), explain(&error));
                    outcome = outcome.and(Err(error));
                }
            },
        }
    }
    outcome
}

/// Takes the unknown names out of the tables within `item`, whose content is `value`, so that one
/// of them does not cost a whole list. `check` tries a value in the place of `item`. Returns the
/// byte offset of each name, and what to say of it.
fn remove_unknown(
    item: &Item,
    value: &mut Value,
    check: &dyn Fn(Value) -> serde_json::Result<Value>,
) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    // A list that is itself unknown gets one warning, from the caller.
    if value.is_array() && check(json!([])).is_err() {
        return found;
    }
    for (position, element) in value.as_array_mut().into_iter().flatten().enumerate() {
        found.extend(remove_unknown(&item[position], element, &|inner| check(json!([inner]))));
    }
    let Some((table, fields)) = item.as_table_like().zip(value.as_object_mut()) else {
        return found;
    };
    fields.retain(|name, field| {
        let check = |inner: Value| check(json!({name: inner}));
        // A name is judged before its value, so any value will do.
        let Some(problem) = check(Value::Null).err().as_ref().and_then(unknown_name) else {
            found.extend(remove_unknown(&item[name.as_str()], field, &check));
            return true;
        };
        found.push((offset_of(table, name), problem));
        false
    });
    found
}

/// If `item` is a list of tables, returns the byte offset and the name of the first field in them
/// that `check` refuses.
fn invalid_field(
    item: &Item,
    value: &Value,
    check: &dyn Fn(Value) -> serde_json::Result<Value>,
) -> Option<(usize, String)> {
    value.as_array()?.iter().enumerate().find_map(|(position, element)| {
        let is_invalid = |(name, field): &(&String, &Value)| {
            check(json!([{*name: field}])).is_err_and(|it| !it.to_string().starts_with("missing"))
        };
        let (name, _) = element.as_object()?.iter().find(is_invalid)?;
        Some((offset_of(item[position].as_table_like()?, name), name.clone()))
    })
}

fn offset_of(table: &dyn TableLike, name: &str) -> usize {
    table.key(name).and_then(|key| key.span()).map_or(0, |span| span.start)
}

/// The path and byte offset of every value that is not itself a table.
fn leaves(table: &dyn TableLike) -> Vec<(Vec<&str>, usize)> {
    let mut found = Vec::new();
    for (name, item) in table.iter() {
        let offset = offset_of(table, name);
        let inner = item.as_table_like().map_or_else(|| vec![(Vec::new(), offset)], leaves);
        found.extend(inner.into_iter().map(|(path, at)| ([vec![name], path].concat(), at)));
    }
    found
}

/// Serde quotes the offending word and then the valid ones in backticks.
fn suggestion(message: &str) -> Option<(&str, String)> {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let word = quoted.next()?;
    Some((word, did_you_mean(word, quoted)))
}

fn unknown_name(error: &serde_json::Error) -> Option<String> {
    let message = error.to_string();
    let (word, mut hint) = suggestion(message.strip_prefix("unknown field")?)?;
    if word == "api_key" {
        hint = " Keys stay out of this file: set AGENT_API_KEY, or use /key.".into();
    }
    Some(format!("unknown setting `{word}` is ignored.{hint}"))
}

fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let hint = message.strip_prefix("unknown variant").and_then(suggestion).map(|(_, hint)| hint);
    let message = PLAIN_WORDS.iter().fold(message, |text, (term, plain)| text.replace(term, plain));
    format!("{message}.{}", hint.unwrap_or_default())
}

/// The path and default of every setting.
pub fn defaults() -> Vec<(String, Value)> {
    flatten(String::new(), json!(Settings::default()))
}

/// Every value in a tree that is not itself a table, with its dotted path.
pub fn flatten(path: String, value: Value) -> Vec<(String, Value)> {
    let Value::Object(table) = value else { return vec![(path, value)] };
    let dot = if path.is_empty() { "" } else { "." };
    table.into_iter().flat_map(|(key, v)| flatten(format!("{path}{dot}{key}"), v)).collect()
}

/// The `AGENT_*` variables.
pub fn environment() -> Result<Value> {
    let mut layer = json!({});
    let aliases = ALIASES.map(|(alias, name)| (alias.to_owned(), name.to_owned(), Value::Null));
    let own = defaults().into_iter().map(|(path, default)| (path.replace('.', "_"), path, default));
    for (name, path, default) in aliases.into_iter().chain(own) {
        let name = format!("AGENT_{}", name.to_uppercase());
        let Some(text) = variable(&name) else { continue };
        let path: Vec<_> = path.split('.').collect();
        let tree = if default.is_array() {
            checked(&path, text.split(',').map(str::trim).filter(|s| !s.is_empty()).collect())
        } else {
            scalar(&path, &text)
        };
        merge(&mut layer, tree.map_err(|error| anyhow!("{name}: {}", explain(&error)))?);
    }
    Ok(layer)
}

/// A variable has no type, so the setting decides whether `1` is text, a number or true.
fn scalar(path: &[&str], text: &str) -> serde_json::Result<Value> {
    let switch = match text.to_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    };
    if let Some(tree) = switch.and_then(|on| checked(path, on.into()).ok()) {
        return Ok(tree);
    }
    checked(path, text.into()).or_else(|error| match serde_json::from_str(text) {
        Ok(Value::Number(number)) => checked(path, number.into()),
        _ => Err(error),
    })
}
