//! Reading each source of settings into a JSON tree, and laying the trees over each other.
//! A value is checked by deserialising it alone, so that an error can say where it came from.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use serde_path_to_error::{Error as PathError, Segment};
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
    // The files' unknown names are gone by now, so one that is left comes from a program.
    let (settings, unknown) =
        settings_in(&all).map_err(PathError::into_inner).context("invalid settings")?;
    if let Some(path) = unknown.last() {
        bail!("there is no setting `{}`", path.join("."));
    }
    Ok(settings)
}

/// Also returns the paths in `tree` that name no setting.
fn settings_in(tree: &Value) -> Result<(Settings, Vec<Vec<String>>), PathError<serde_json::Error>> {
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path| unknown.push(names_in(&path));
    let settings =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(tree, &mut note))?;
    Ok((settings, unknown))
}

/// A tree that holds only `value`, if the settings accept it at `path`.
fn checked(path: &[&str], value: Value) -> serde_json::Result<Value> {
    let tree = nest(path, &value);
    settings_in(&tree).map_err(PathError::into_inner)?;
    Ok(tree)
}

fn nest(path: &[&str], value: &Value) -> Value {
    path.iter().rev().fold(value.clone(), |inner, key| json!({ *key: inner }))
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
    for (written, offset) in leaves(document.as_table()) {
        let value = written.iter().fold(&values, |table, key| &table[*key]).clone();
        let alias = ALIASES.iter().find(|(alias, _)| written == [*alias]);
        let mut tree =
            alias.map_or_else(|| nest(&written, &value), |(_, name)| json!({*name: value}));
        let locate = |path: &[String]| place(offset_in(document.as_item(), path).unwrap_or(offset));
        match settings_in(&tree) {
            Ok((known, unknown)) => {
                for path in unknown {
                    if written.iter().any(|name| is_meant_to_deny(name)) {
                        let error = anyhow!(
                            "{}: `{}` would deny nothing. Write it as `deny = [...]` under [tools].",
                            locate(&path),
                            written.join(".")
                        );
                        outcome = outcome.and(Err(error));
                    }
                    let warning = format!("{}: {}", locate(&path), describe_unknown(&path, &known));
                    if !warnings.contains(&warning) {
                        warnings.push(warning);
                    }
                    remove(&mut tree, &path);
                }
                merge(layer, tree);
            }
            Err(error) => {
                let path: Vec<_> = error.path().iter().map(segment_name).collect();
                let name = match path.last() {
                    Some(last) if path.len() > written.len() && last.parse::<usize>().is_err() => {
                        last.clone()
                    }
                    _ => written.join("."),
                };
                let error = anyhow!("{}: `{name}`: {}", locate(&path), explain(error.inner()));
                outcome = outcome.and(Err(error));
            }
        }
    }
    outcome
}

/// A guard that is misplaced or misspelt must not be passed over with a warning.
fn is_meant_to_deny(name: &str) -> bool {
    let name = name.to_lowercase();
    ["deny", "denied", "disallow"].iter().any(|word| name.contains(word))
        || strsim::damerau_levenshtein(&name, "deny") <= 1
}

fn names_in(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => Vec::new(),
        Seq { parent, index } => [names_in(parent), vec![index.to_string()]].concat(),
        Map { parent, key } => [names_in(parent), vec![key.clone()]].concat(),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => names_in(parent),
    }
}

fn segment_name(segment: &Segment) -> String {
    match segment {
        Segment::Seq { index } => index.to_string(),
        other => other.to_string(),
    }
}

fn pointer(path: &[String]) -> String {
    path.iter().map(|name| format!("/{}", name.replace('~', "~0").replace('/', "~1"))).collect()
}

fn remove(tree: &mut Value, path: &[String]) {
    if let Some((name, parents)) = path.split_last()
        && let Some(Value::Object(table)) = tree.pointer_mut(&pointer(parents))
    {
        table.shift_remove(name);
    }
}

/// The names that would have been valid are those beside it in the `known` settings.
fn describe_unknown(path: &[String], known: &Settings) -> String {
    let Some((name, parents)) = path.split_last() else { return String::new() };
    let hint = match name.as_str() {
        "extensions" if parents.is_empty() => {
            " Use user tools, templates and hooks instead.".into()
        }
        "api_key" => " Keys stay out of this file: set AGENT_API_KEY, or use /key.".into(),
        _ => {
            let known = json!(known);
            let table = known.pointer(&pointer(parents)).and_then(Value::as_object);
            did_you_mean(name, table.into_iter().flat_map(|table| table.keys()).map(String::as_str))
        }
    };
    format!("unknown setting `{name}` is ignored.{hint}")
}

/// The byte offset of the name at the end of `path`.
fn offset_in(root: &Item, path: &[String]) -> Option<usize> {
    let (name, parents) = path.split_last()?;
    let mut item = root;
    for parent in parents {
        item = item.get(parent).or_else(|| item.get(parent.parse::<usize>().ok()?))?;
    }
    Some(item.as_table_like()?.key(name)?.span()?.start)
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
