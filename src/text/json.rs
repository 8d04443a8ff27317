//! JSON as people write it.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Parses JSON that may have comments and trailing commas. An error has the line as written.
pub fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_slice(&blank_extras(text.as_bytes()))
}

/// Lays `layer` over `base`. Objects are joined, nulls change nothing, and other values replace.
pub fn merge(base: &mut Value, layer: Value) {
    match (base, layer) {
        (_, Value::Null) => {}
        (base @ Value::Null, layer @ Value::Object(_)) => {
            *base = json!({});
            merge(base, layer);
        }
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer,
    }
}

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Overwrites what JSON does not allow with spaces, so that nothing else moves.
fn blank_extras(text: &[u8]) -> Vec<u8> {
    let mut clean = text.to_vec();
    let mut at = 0;
    let mut comma = None;
    while let Some(rest @ [first, ..]) = text.get(at..) {
        let until = |end: &[u8]| memchr::memmem::find(&rest[2..], end).map(|n| n + 2 + end.len());
        let comment = match rest {
            [b'/', b'/', ..] => until(b"\n").or(Some(rest.len())),
            [b'/', b'*', ..] => match until(b"*/") {
                // The text is invalid, and searching on from each later `/*` would take very long.
                None => break,
                length => length,
            },
            _ => None,
        };
        if let Some(length) = comment {
            clean[at..at + length].iter_mut().filter(|b| **b != b'\n').for_each(|b| *b = b' ');
            at += length;
            continue;
        }
        if let (b'}' | b']', Some(trailing)) = (first, comma) {
            clean[trailing] = b' ';
        }
        if !first.is_ascii_whitespace() {
            comma = (*first == b',').then_some(at);
        }
        at += if *first == b'"' { string_length(rest) } else { 1 };
    }
    clean
}

/// Measures a JSON string, including both quotes.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = text.get(at).filter(|byte| **byte != b'"') {
        at += if *byte == b'\\' { 2 } else { 1 };
    }
    at + 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn an_error_keeps_its_line() {
        assert_eq!(parse::<Value>("/* a\nb */ {\n\"a\" 1}").unwrap_err().line(), 3);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn extras_are_dropped_and_strings_are_not_touched(text in r#"[/*,\]}"\\é]{0,12}"#) {
            let written = format!("// \"\n{{\"a\": [{}, /* ] */ ], }} //", json!(text));
            prop_assert_eq!(parse::<Value>(&written).unwrap(), json!({"a": [text]}));
            prop_assert_eq!(blank_extras(text.as_bytes()).len(), text.len());
        }
    }
}
