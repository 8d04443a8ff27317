//! Other people's tools, described in a way that every provider accepts. One name or schema that a
//! provider dislikes would fail the whole request.

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use crate::protocol::ToolSpec;
use crate::text::{short_hash, truncate};

const MAX_NAME_LENGTH: usize = 64;
const MAX_DESCRIPTION_LENGTH: usize = 2000;
const MAX_SCHEMA_BYTES: usize = 50_000;
/// References can make a small schema huge.
const MAX_NODES: usize = 5000;
/// Keywords that mean the same everywhere. The tool itself still checks the others.
const PLAIN: [&str; 15] = [
    "type",
    "description",
    "enum",
    "const",
    "default",
    "required",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "nullable",
    "format",
    "uniqueItems",
];

pub fn spec(name: &str, description: &str, schema: &Value) -> Result<ToolSpec> {
    ensure!(!name.is_empty(), "it has no name");
    let description = truncate::head(description.trim(), MAX_DESCRIPTION_LENGTH);
    let description = if description.is_empty() { name } else { description };
    Ok(ToolSpec::new(portable_name(name), description, parameters(schema)?))
}

/// A name that had to change ends in a hash of the old one, so that two never become the same.
fn portable_name(name: &str) -> String {
    let mut plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if !plain.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        plain.insert(0, '_');
    }
    if plain == name && name.len() <= MAX_NAME_LENGTH {
        return plain;
    }
    format!("{}_{}", truncate::head(&plain, MAX_NAME_LENGTH - 7), short_hash(name, 6))
}

fn parameters(root: &Value) -> Result<Value> {
    ensure!(root.is_object() || root.is_null(), "its schema is not an object");
    let mut schema = Inliner { root, open: vec!["#"], nodes: 0 }.clean(root)?;
    let kind = schema.insert("type".into(), "object".into());
    let is_object = |kind: Value| {
        kind == "object" || kind.as_array().is_some_and(|all| all.contains(&json!("object")))
    };
    ensure!(kind.is_none_or(is_object), "its arguments are not an object");
    flatten_alternatives(&mut schema);
    schema.shift_remove("enum");
    schema.entry("properties").or_insert(json!({}));
    let schema = Value::Object(schema);
    ensure!(schema.to_string().len() <= MAX_SCHEMA_BYTES, "its schema is over 50 KB");
    Ok(schema)
}

/// Alternatives are refused at the top, so they become one object that has all their properties, and
/// says in words which go together.
fn flatten_alternatives(schema: &mut Map<String, Value>) {
    let Some(Value::Array(branches)) = schema.shift_remove("anyOf") else { return };
    let flatten = |branch| match branch {
        Value::Object(mut branch) => {
            flatten_alternatives(&mut branch);
            Value::Object(branch)
        }
        other => other,
    };
    let branches: Vec<_> = branches.into_iter().map(flatten).collect();
    let mut properties =
        schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let names =
        branches.iter().filter_map(|branch| branch["properties"].as_object()).flat_map(Map::keys);
    for name in names {
        let variants: Vec<_> = branches.iter().filter_map(|b| b["properties"].get(name)).collect();
        match properties.get_mut(name) {
            Some(Value::Object(own)) if variants.len() == branches.len() => {
                merge(own, union(&variants))
            }
            Some(_) => {}
            None => drop(properties.insert(name.clone(), union(&variants).into())),
        }
    }
    let needs = |branch: &Value| branch["required"].as_array().cloned().unwrap_or_default();
    let mut always = branches.first().map(needs).unwrap_or_default();
    always.retain(|name| branches.iter().all(|branch| needs(branch).contains(name)));
    schema.insert("properties".into(), properties.into());
    merge(schema, Map::from_iter([("required".into(), always.into())]));
    complete(schema);
    if branches.len() > 1 && branches.iter().all(|branch| branch["properties"].is_object()) {
        let forms: Vec<_> = branches.iter().map(describe_branch).collect();
        let own = schema.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{own} Give one of: {}", forms.join("; "));
        schema.insert("description".into(), description.trim().into());
    }
}

/// The values that a schema is limited to, if it lists them.
fn values(schema: &Value) -> Option<Vec<Value>> {
    schema.get("const").map(|value| vec![value.clone()]).or(schema["enum"].as_array().cloned())
}

/// A schema that takes whatever one of `variants` does.
fn union(variants: &[&Value]) -> Map<String, Value> {
    fn distinct(items: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut seen = std::collections::HashSet::new();
        items.into_iter().filter(|item| seen.insert(item.clone())).collect()
    }
    let variants = distinct(variants.iter().copied().cloned());
    let listed: Option<Vec<_>> = variants.iter().map(values).collect();
    let united = match (&variants[..], listed.map(|lists| distinct(lists.concat()))) {
        ([only], _) => only.clone(),
        (_, Some(all)) if all.iter().all(Value::is_string) => {
            json!({"type": "string", "enum": all})
        }
        _ => json!({"anyOf": variants}),
    };
    united.as_object().cloned().unwrap_or_default()
}

/// Such as `{action="create", name, tags?}`.
fn describe_branch(branch: &Value) -> String {
    let properties = branch["properties"].as_object().into_iter().flatten();
    let fields = properties.map(|(name, schema)| match values(schema).as_deref() {
        Some([value]) => format!("{name}={value}"),
        _ if branch["required"].as_array().is_some_and(|all| all.contains(&json!(name))) => {
            name.clone()
        }
        _ => format!("{name}?"),
    });
    let about = branch["description"].as_str().map(|about| format!(" {about}")).unwrap_or_default();
    format!("{{{}}}{about}", fields.collect::<Vec<_>>().join(", "))
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references being expanded.
    open: Vec<&'a str>,
    nodes: usize,
}

impl<'a> Inliner<'a> {
    fn clean(&mut self, schema: &'a Value) -> Result<Map<String, Value>> {
        self.nodes += 1;
        ensure!(self.nodes <= MAX_NODES && self.open.len() < 16, "its schema is too complex");
        let mut clean = Map::new();
        for (key, value) in schema.as_object().into_iter().flatten() {
            let (key, value) = match (key.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    let each = |(name, schema): (&String, _)| {
                        Ok((name.clone(), Value::Object(self.clean(schema)?)))
                    };
                    (
                        "properties",
                        properties.iter().map(each).collect::<Result<Map<_, _>>>()?.into(),
                    )
                }
                ("anyOf" | "oneOf", Value::Array(branches)) if !branches.is_empty() => {
                    let branches = branches.iter().map(|branch| self.clean(branch));
                    ("anyOf", branches.collect::<Result<_>>()?)
                }
                (key @ ("items" | "additionalProperties"), Value::Object(_)) => {
                    (key, self.clean(value)?.into())
                }
                ("required", value) if !value.is_array() => continue,
                ("type", Value::String(kind)) => ("type", json_type(kind)?.into()),
                (key, value) if PLAIN.contains(&key) => (key, value.clone()),
                _ => continue,
            };
            clean.insert(key.into(), value);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            merge(&mut clean, self.follow(reference)?);
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut clean, self.clean(part)?);
        }
        complete(&mut clean);
        Ok(clean)
    }

    /// A schema that contains itself, or one from elsewhere, takes anything at that point.
    fn follow(&mut self, reference: &'a str) -> Result<Map<String, Value>> {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let (Some(target), false) = (target, self.open.contains(&reference)) else {
            return Ok(Map::new());
        };
        self.open.push(reference);
        let clean = self.clean(target);
        self.open.pop();
        clean
    }
}

/// Takes Python's names too, which hand-written schemas often have.
fn json_type(kind: &str) -> Result<&str> {
    Ok(match kind {
        "string" | "number" | "integer" | "boolean" | "array" | "object" | "null" => kind,
        "str" => "string",
        "int" => "integer",
        "float" => "number",
        "bool" => "boolean",
        "list" => "array",
        "dict" => "object",
        _ => bail!("its schema has the unknown type `{kind}`"),
    })
}

fn merge(schema: &mut Map<String, Value>, other: Map<String, Value>) {
    for (key, value) in other.into_iter().filter(|(_, value)| !value.is_null()) {
        match (schema.get_mut(&key), value) {
            (Some(Value::Object(own)), Value::Object(more)) if key == "properties" => {
                own.extend(more)
            }
            (Some(Value::Array(own)), Value::Array(more)) if key == "required" => own.extend(more),
            (Some(_), _) => {}
            (None, value) => drop(schema.insert(key, value)),
        }
    }
}

/// An array must say what is in it, and only what is described may be required, once.
fn complete(schema: &mut Map<String, Value>) {
    let is_array = |kind: &Value| kind == "array";
    if schema
        .get("type")
        .is_some_and(|t| is_array(t) || t.as_array().is_some_and(|t| t.iter().any(is_array)))
    {
        schema.entry("items").or_insert(json!({}));
    }
    if let Some(Value::Array(wanted)) = schema.shift_remove("required") {
        let known = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
        let names = known.map(|(name, _)| json!(name)).filter(|name| wanted.contains(name));
        let required: Vec<_> = names.collect();
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn references_are_inlined_and_top_level_alternatives_merged() {
        let schema = json!({
            "$schema": "x", "title": "T", "required": ["tree", "ghost"],
            "$defs": {"node": {"type": "object", "properties": {"title": {"$ref": "#/$defs/node"}}}},
            "allOf": [{"properties": {"tree": {"$ref": "#/$defs/node", "description": "D"}}}],
            "oneOf": [{"properties": {"list": {"type": "array"}}, "required": ["list"]}],
        });
        let expected = json!({"type": "object", "required": ["tree", "list"], "properties": {
            "tree": {"description": "D", "type": "object", "properties": {"title": {}}},
            "list": {"type": "array", "items": {}},
        }});
        assert_eq!(parameters(&schema).unwrap(), expected);
    }

    #[test]
    fn every_action_and_every_type_of_a_union_is_kept() {
        let branch = |action, id| json!({"properties": {"do": {"const": action}, "id": {"type": id}}, "required": ["do"]});
        let schema =
            json!({"oneOf": [branch("get", "string"), {"anyOf": [branch("put", "integer")]}]});
        let expected = json!({
            "type": "object",
            "properties": {
                "do": {"type": "string", "enum": ["get", "put"]},
                "id": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
            },
            "required": ["do"],
            "description": r#"Give one of: {do="get", id?}; {do="put", id?}"#,
        });
        assert_eq!(parameters(&schema).unwrap(), expected);
    }

    #[test]
    fn a_schema_that_explodes_is_refused() {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/d/{}", n + 1)});
            json!({"properties": {"a": next, "b": next, "c": next}})
        };
        assert!(
            parameters(&json!({"$ref": "#/d/0", "d": (0..14).map(level).collect::<Value>()}))
                .is_err()
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn names_are_portable_and_stay_apart(start in "[a1._é -]{0,80}") {
            let one = portable_name(&format!("{start}."));
            let other = portable_name(&format!("{start}_"));
            prop_assert!(one != other && one.len() <= 64 && other.len() <= 64);
            prop_assert_eq!(portable_name(&one), one);
        }

        #[test]
        fn any_schema_becomes_one_object_without_references(root in crate::testing::schemas()) {
            if let Ok(schema) = parameters(&root) {
                prop_assert!(schema["type"] == "object" && schema["anyOf"].is_null());
                prop_assert!(!schema.to_string().contains("$ref"));
                for name in schema["required"].as_array().into_iter().flatten() {
                    prop_assert!(schema["properties"][name.as_str().unwrap()].is_object());
                }
            }
        }
    }
}
