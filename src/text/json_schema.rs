//! Validates a value against a JSON Schema. A schema with a rule that is not implemented here is
//! refused, so that no value passes by a rule being ignored.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::{fmt, ptr};

use anyhow::{Context, Result, bail, ensure};
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use serde_json::{Map, Value};

use super::{json, truncate};

/// This bounds the recursion, which follows both the value and the references.
const MAX_DEPTH: usize = 64;
const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];
const UNSUPPORTED: [&str; 4] =
    ["$dynamicRef", "$recursiveRef", "unevaluatedItems", "unevaluatedProperties"];

/// A schema whose rules are all understood.
#[derive(Debug, Clone)]
pub struct Schema(Value);

/// The error says where a value breaks which rule.
type Fit = Result<(), String>;

/// How each part of a value fits each schema that is referred to, by their addresses. Without it,
/// the alternatives of a recursive schema would take exponential time.
type Known = RefCell<HashMap<[*const Value; 2], Fit>>;

impl fmt::Display for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        let schema = Self(json::parse(text).context("it is not JSON")?);
        let mut pending = vec![&schema.0];
        let mut checked = HashSet::new();
        while let Some(next) = pending.pop() {
            if !next.is_boolean() && checked.insert(ptr::from_ref(next)) {
                schema.check_rules(next, &mut pending)?;
            }
        }
        Ok(schema)
    }

    /// Adds the schemas that `schema` holds or refers to to `pending`.
    fn check_rules<'a>(&'a self, schema: &'a Value, pending: &mut Vec<&'a Value>) -> Result<()> {
        for (keyword, rule) in schema.as_object().context("a schema must be an object")? {
            let invalid =
                || format!("`{keyword}` cannot be {}", truncate::one_line(&rule.to_string(), 80));
            match keyword.as_str() {
                "properties" | "$defs" | "definitions" => {
                    pending.extend(rule.as_object().with_context(invalid)?.values())
                }
                "patternProperties" => {
                    for (source, schema) in rule.as_object().with_context(invalid)? {
                        ensure!(RegexMatcher::new(source).is_ok(), invalid());
                        pending.push(schema);
                    }
                }
                "dependencies" | "dependentRequired" | "dependentSchemas" => {
                    let needs = rule.as_object().with_context(invalid)?.values();
                    pending.extend(needs.filter(|need| !need.is_array()));
                }
                "items" if rule.is_array() => pending.extend(list(rule)),
                "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
                    pending.extend(rule.as_array().with_context(invalid)?)
                }
                "items"
                | "additionalItems"
                | "additionalProperties"
                | "propertyNames"
                | "contains"
                | "not"
                | "if"
                | "then"
                | "else" => {
                    ensure!(rule.is_object() || rule.is_boolean(), invalid());
                    pending.push(rule);
                }
                "$ref" => {
                    let missing = || format!("`$ref` {rule} is not in this file");
                    pending.push(self.target(rule).with_context(missing)?);
                }
                "type" => ensure!(type_names(rule).all(|name| TYPES.contains(&name)), invalid()),
                "pattern" => ensure!(pattern(rule).is_some(), invalid()),
                "enum" | "required" => ensure!(rule.is_array(), invalid()),
                "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
                | "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
                | "maxProperties" | "minContains" | "maxContains" => {
                    ensure!(rule.is_number(), invalid())
                }
                keyword if UNSUPPORTED.contains(&keyword) => bail!("`{keyword}` is not supported"),
                _ => {}
            }
        }
        Ok(())
    }

    fn target(&self, reference: &Value) -> Option<&Value> {
        self.0.pointer(reference.as_str()?.strip_prefix('#')?)
    }

    pub fn validate(&self, value: &Value) -> Fit {
        self.fit(&self.0, value, "$", 0, &Known::default())
    }

    fn fit(&self, schema: &Value, value: &Value, at: &str, depth: usize, known: &Known) -> Fit {
        if schema == false {
            return Err(format!("{at} is not allowed"));
        }
        if depth > MAX_DEPTH {
            return Err(format!("{at} is nested too deeply"));
        }
        let here = |schema: &Value| self.fit(schema, value, at, depth + 1, known);
        let follow = |target: &Value| {
            let key = [target, value].map(ptr::from_ref);
            if let Some(fit) = known.borrow().get(&key) {
                return fit.clone();
            }
            known.borrow_mut().insert(key, Err(format!("the schema of {at} refers to itself")));
            let fit = here(target);
            known.borrow_mut().insert(key, fit.clone());
            fit
        };
        for (keyword, rule) in schema.as_object().into_iter().flatten() {
            let fitting = || list(rule).iter().filter(|branch| here(branch).is_ok()).count();
            let holds = match keyword.as_str() {
                "$ref" => self.target(rule).map_or(Ok(()), follow).map(|()| true)?,
                "allOf" => list(rule).iter().try_for_each(here).map(|()| true)?,
                "if" => here(&schema[if here(rule).is_ok() { "then" } else { "else" }])
                    .map(|()| true)?,
                "anyOf" => fitting() > 0,
                "oneOf" => fitting() == 1,
                "not" => here(rule).is_err(),
                "contains" => value.as_array().is_none_or(|items| {
                    let fits = |item: &&Value| self.fit(rule, item, at, depth + 1, known).is_ok();
                    let least = schema["minContains"].as_u64().unwrap_or(1);
                    let most = schema["maxContains"].as_u64().unwrap_or(u64::MAX);
                    (least..=most).contains(&(items.iter().filter(fits).count() as u64))
                }),
                "dependencies" | "dependentRequired" | "dependentSchemas" => {
                    let mut needs = rule.as_object().into_iter().flatten();
                    needs.all(|(name, need)| match need {
                        _ if value.get(name).is_none() => true,
                        Value::Array(_) => holds("required", need, value),
                        _ => here(need).is_ok(),
                    })
                }
                keyword => holds(keyword, rule, value),
            };
            if !holds {
                let rule = truncate::one_line(&rule.to_string(), 200);
                return Err(format!("{at} breaks the rule \"{keyword}\": {rule}"));
            }
        }
        // Older drafts give the first items' schemas under `items`.
        let (first, rest) = match &schema["items"] {
            first @ Value::Array(_) => (first, &schema["additionalItems"]),
            rest => (&schema["prefixItems"], rest),
        };
        for (index, item) in list(value).iter().enumerate() {
            let rule = first.get(index).unwrap_or(rest);
            self.fit(rule, item, &format!("{at}[{index}]"), depth + 1, known)?;
        }
        let by_pattern = schema["patternProperties"].as_object().into_iter().flatten();
        let by_pattern: Vec<_> =
            by_pattern.map(|(source, rule)| (RegexMatcher::new(source), rule)).collect();
        for (name, field) in value.as_object().into_iter().flatten() {
            let at = format!("{at}.{name}");
            let mut rules = Vec::from_iter(schema["properties"].get(name));
            for (pattern, rule) in &by_pattern {
                if pattern.as_ref().is_ok_and(|it| it.is_match(name.as_bytes()).unwrap_or(false)) {
                    rules.push(rule);
                }
            }
            if rules.is_empty() {
                rules.push(&schema["additionalProperties"]);
            }
            // The next name may have the same address, so nothing is kept of this one.
            self.fit(
                &schema["propertyNames"],
                &name.as_str().into(),
                &at,
                depth + 1,
                &Known::default(),
            )?;
            for rule in rules {
                self.fit(rule, field, &at, depth + 1, known)?;
            }
        }
        Ok(())
    }
}

/// Judges a rule that has no schema inside. A rule for another type of value always holds.
fn holds(keyword: &str, rule: &Value, value: &Value) -> bool {
    let number = value.as_f64();
    let length = value.as_str().map(|text| text.chars().count() as f64);
    let items = value.as_array().map(|items| items.len() as f64);
    let fields = value.as_object().map(Map::len).map(|count| count as f64);
    let within = |measure: Option<f64>, fits: fn(&f64, &f64) -> bool| {
        measure.zip(rule.as_f64()).is_none_or(|(measure, bound)| fits(&measure, &bound))
    };
    let is_value = |other: &Value| other == value || (number.is_some() && other.as_f64() == number);
    match keyword {
        "type" => type_names(rule).any(|name| has_type(value, name)),
        "const" => is_value(rule),
        "enum" => list(rule).iter().any(is_value),
        "required" => value.as_object().is_none_or(|fields| {
            list(rule).iter().filter_map(Value::as_str).all(|name| fields.contains_key(name))
        }),
        "pattern" => (value.as_str().zip(pattern(rule)))
            .is_none_or(|(text, pattern)| pattern.is_match(text.as_bytes()).unwrap_or(false)),
        "uniqueItems" => {
            let items = list(value);
            rule != true || items.iter().collect::<HashSet<_>>().len() == items.len()
        }
        "minimum" => within(number, f64::ge),
        "maximum" => within(number, f64::le),
        "exclusiveMinimum" => within(number, f64::gt),
        "exclusiveMaximum" => within(number, f64::lt),
        "multipleOf" => within(number, |n, step| (n / step - (n / step).round()).abs() < 1e-9),
        "minLength" => within(length, f64::ge),
        "maxLength" => within(length, f64::le),
        "minItems" => within(items, f64::ge),
        "maxItems" => within(items, f64::le),
        "minProperties" => within(fields, f64::ge),
        "maxProperties" => within(fields, f64::le),
        _ => true,
    }
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || (name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn type_names(rule: &Value) -> impl Iterator<Item = &str> {
    let names = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
    names.iter().map(|name| name.as_str().unwrap_or_default())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn pattern(rule: &Value) -> Option<RegexMatcher> {
    RegexMatcher::new(rule.as_str()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_passes_one_value_and_fails_another() {
        let tree = json!({"properties": {"next": {"$ref": "#"}}, "additionalProperties": false});
        for (schema, good, bad) in [
            (json!({"type": ["integer", "null"]}), json!(2.0), json!(2.5)),
            (json!({"enum": [1, "a"]}), json!(1.0), json!("b")),
            (json!({"required": ["a"]}), json!({"a": null}), json!({})),
            (json!({"items": {"maxLength": 1}}), json!(["é"]), json!(["a", "bc"])),
            (json!({"prefixItems": [true], "items": false}), json!([1]), json!([1, 2])),
            (json!({"pattern": "^a+$"}), json!("aa"), json!("a\nb")),
            (json!({"oneOf": [{"minimum": 1}, {"maximum": 2}]}), json!(3), json!(2)),
            (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35)),
            (
                json!({"uniqueItems": true}),
                json!([1, 2]),
                json!([{"a": 1, "b": 2}, {"b": 2, "a": 1}]),
            ),
            (json!({"items": [true], "additionalItems": false}), json!([1]), json!([1, 2])),
            (json!({"contains": {"const": 1}, "maxContains": 1}), json!([1, 2]), json!([1, 1])),
            (json!({"dependentRequired": {"a": ["b"]}}), json!({"b": 1}), json!({"a": 1})),
            (
                json!({"dependencies": {"a": {"maxProperties": 1}}}),
                json!({"a": 1}),
                json!({"a": 1, "b": 1}),
            ),
            (
                json!({"patternProperties": {"^x": true}, "additionalProperties": false}),
                json!({"x1": 1}),
                json!({"y": 1}),
            ),
            (json!({"if": {"const": 1}, "else": {"type": "string"}}), json!(1), json!(2)),
            (tree, json!({"next": {"next": {}}}), json!({"next": {"other": 1}})),
        ] {
            let schema = Schema::parse(&schema.to_string()).unwrap();
            assert_eq!(schema.validate(&good), Ok(()), "{schema}");
            assert!(schema.validate(&bad).is_err(), "{schema}");
        }
    }

    #[test]
    fn a_rule_that_cannot_be_applied_is_refused() {
        for schema in [
            "[]",
            r#"{"type": "int"}"#,
            r#"{"$ref": "a.json"}"#,
            r#"{"items": {"unevaluatedItems": {}}}"#,
            r##"{"$ref": "#/other", "other": {"unevaluatedItems": {}}}"##,
        ] {
            assert!(Schema::parse(schema).is_err(), "{schema}");
        }
        assert!(Schema::parse(r##"{"$ref": "#"}"##).unwrap().validate(&json!(1)).is_err());
    }

    #[test]
    fn a_deep_value_fits_a_schema_with_recursive_alternatives() {
        let kind = |name| json!({"properties": {"next": {"$ref": "#"}, "kind": {"const": name}}});
        let schema =
            Schema::parse(&json!({"oneOf": (0..9).map(kind).collect::<Value>()}).to_string());
        let value = (0..15).fold(json!({"kind": 0}), |next, _| json!({"next": next, "kind": 8}));
        assert_eq!(schema.unwrap().validate(&value), Ok(()));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_value_fits_either_a_schema_or_its_opposite(
            schema in crate::testing::schemas(),
            value in crate::testing::json_of("a b"),
        ) {
            let moved = schema.to_string().replace("\"#", "\"#/not");
            let opposite = Schema::parse(&format!("{{\"not\": {moved}}}")).unwrap();
            let schema = Schema::parse(&schema.to_string()).unwrap();
            assert_ne!(schema.validate(&value).is_ok(), opposite.validate(&value).is_ok());
        }
    }
}
