//! Changes to the tools' schemas that some servers need.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use crate::protocol::{AssistantMessage, Message};
use crate::provider::Request;
use crate::text::short_hash;

/// llama.cpp writes a bound out as that many repetitions, and refuses about twice this many.
const LARGE_BOUND: u64 = 1000;
const MAX_PROPERTY_NAME_BYTES: usize = 64;

type Object = Map<String, Value>;

pub fn drop_large_bounds(request: &mut Request) {
    let is_large_bound = |name: &str, value: &Value| {
        matches!(name, "minLength" | "maxLength" | "minItems" | "maxItems")
            && value.as_u64().is_some_and(|bound| bound >= LARGE_BOUND)
    };
    each_schema(request, |schema| schema.retain(|name, value| !is_large_bound(name, value)));
}

/// Gemini ignores `const`, and heeds an `enum` of one value.
pub fn const_to_enum(request: &mut Request) {
    each_schema(request, |schema| {
        if let Some(value) = schema.shift_remove("const") {
            schema.insert("enum".into(), vec![value].into());
        }
    });
}

/// Plain names that stand in for property names such as `$top`, by the real name.
#[derive(Debug, Default, PartialEq)]
pub struct Aliases(BTreeMap<String, String>);

impl Aliases {
    /// Renames the odd properties in the tools of `request`, and in its earlier calls.
    pub fn apply(request: &mut Request) -> Self {
        let mut aliases = BTreeMap::new();
        each_schema(request, |schema| {
            if let Some(Value::Object(properties)) = schema.get_mut("properties") {
                aliases.extend(properties.keys().filter_map(|n| Some((n.clone(), alias(n)?))));
                rename_keys(properties, &aliases);
            }
            let required = schema.get_mut("required").and_then(Value::as_array_mut);
            for name in required.into_iter().flatten() {
                if let Some(alias) = name.as_str().and_then(|name| aliases.get(name)) {
                    *name = alias.as_str().into();
                }
            }
        });
        if aliases.is_empty() {
            return Self(aliases);
        }
        for message in &mut request.messages {
            if matches!(&**message, Message::Assistant(reply) if !reply.calls.is_empty())
                && let Message::Assistant(reply) = Arc::make_mut(message)
            {
                rename_arguments(reply, &aliases);
            }
        }
        Self(aliases)
    }

    /// Gives the calls of `reply` the names that the tools know.
    pub fn restore(self, reply: &mut AssistantMessage) {
        rename_arguments(reply, &self.0.into_iter().map(|(real, alias)| (alias, real)).collect());
    }
}

/// Returns `None` for a name that is plain already. The hash keeps `$top` apart from `@top`.
fn alias(name: &str) -> Option<String> {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "_.-".contains(*c);
    if (1..=MAX_PROPERTY_NAME_BYTES).contains(&name.len()) && name.chars().all(|c| is_plain(&c)) {
        return None;
    }
    let stem: String = name.chars().filter(is_plain).take(MAX_PROPERTY_NAME_BYTES - 7).collect();
    Some(format!("{stem}_{}", short_hash(name, 6)))
}

fn rename_arguments(reply: &mut AssistantMessage, names: &BTreeMap<String, String>) {
    fn rename_within(value: &mut Value, names: &BTreeMap<String, String>) {
        match value {
            Value::Array(items) => {
                for item in items.iter_mut() {
                    rename_within(item, names);
                }
            }
            Value::Object(object) => {
                rename_keys(object, names);
                for inner in object.values_mut() {
                    rename_within(inner, names);
                }
            }
            _ => {}
        }
    }
    for call in &mut reply.calls {
        rename_keys(&mut call.arguments, names);
        for value in call.arguments.values_mut() {
            rename_within(value, names);
        }
    }
}

fn rename_keys(object: &mut Object, names: &BTreeMap<String, String>) {
    if object.keys().any(|name| names.contains_key(name)) {
        let rename = |(name, value)| (names.get(&name).cloned().unwrap_or(name), value);
        *object = std::mem::take(object).into_iter().map(rename).collect();
    }
}

/// Visits the schema of each tool, and every schema within it.
fn each_schema(request: &mut Request, mut change: impl FnMut(&mut Object)) {
    for tool in request.tools.iter_mut() {
        visit(&mut tool.parameters, &mut change);
    }
}

fn visit(schema: &mut Value, change: &mut dyn FnMut(&mut Object)) {
    match schema {
        Value::Array(schemas) => {
            for schema in schemas.iter_mut() {
                visit(schema, change);
            }
        }
        Value::Object(schema) => {
            change(schema);
            for (keyword, value) in schema {
                match (keyword.as_str(), value) {
                    // These hold data, and not schemas.
                    ("default" | "enum" | "const" | "examples", _) => {}
                    // The keys of these are names, and not keywords.
                    ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                        for schema in named.values_mut() {
                            visit(schema, change);
                        }
                    }
                    (_, value) => visit(value, change),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::protocol::{ToolCall, ToolSpec};

    fn offering(parameters: Value) -> Request {
        Request { tools: vec![ToolSpec::new("t", "", parameters)], ..Request::default() }
    }

    #[test]
    fn a_property_is_not_taken_for_a_keyword() {
        let schema = |inner| json!({"properties": {"const": {"items": inner}}});
        let mut request = offering(schema(json!({"const": 1, "maxLength": 9999, "maxItems": 9})));
        drop_large_bounds(&mut request);
        const_to_enum(&mut request);
        assert_eq!(request.tools[0].parameters, schema(json!({"maxItems": 9, "enum": [1]})));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn names_go_out_plain_and_come_back_whole(
            names in prop::collection::btree_set("[a$@ é_]{0,3}(x{70})?", 1..5),
        ) {
            let object = |names: &mut dyn Iterator<Item = &String>| -> Object {
                names.map(|name| (name.clone(), json!({}))).collect()
            };
            let real = object(&mut names.iter());
            let mut request = offering(json!({"properties": real, "required": names}));
            let aliases = Aliases::apply(&mut request);
            let schema = &request.tools[0].parameters;
            let offered = schema["properties"].as_object().unwrap();
            prop_assert!(offered.keys().all(|name| alias(name).is_none()));
            prop_assert_eq!(&schema["required"], &json!(offered.keys().collect::<Vec<_>>()));

            let calls = vec![ToolCall::new("t", object(&mut offered.keys()))];
            let mut reply = AssistantMessage { calls, ..AssistantMessage::default() };
            aliases.restore(&mut reply);
            prop_assert_eq!(&reply.calls[0].arguments, &real);
        }
    }
}
