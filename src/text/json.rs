//! JSON as people write it.

use jsonc_parser::ParseOptions;
use jsonc_parser::errors::ParseError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Parses JSON that may have comments and trailing commas. An error has the line as written.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    jsonc_parser::parse_to_serde_value(text, &options)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn an_error_keeps_its_line() {
        assert_eq!(parse::<Value>("/* a\nb */ {\n\"a\" 1}").unwrap_err().line_display(), 3);
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(parse::<Value>(&"[".repeat(1_000_000)).is_err());
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn extras_are_dropped_and_strings_are_not_touched(text in r#"[/*,\]}"\\é]{0,12}"#) {
            let written = format!("// \"\n{{\"a\": [{}, /* ] */ ], }} //", json!(text));
            prop_assert_eq!(parse::<Value>(&written).unwrap(), json!({"a": [text]}));
        }
    }
}
