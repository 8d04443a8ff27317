//! JSON as models write it. Only slips with one possible meaning are repaired, and what is cut off
//! is never completed: half a command is another command.

use serde_json::{Map, Value};

pub type Object = Map<String, Value>;

pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
        .or_else(|error| serde_json::from_str(&repair(unfence(text))).or(Err(error)))
}

/// The arguments of a call. There is more than one object when a server ran calls together.
pub fn arguments(text: &str) -> Result<Vec<Object>, String> {
    let mut objects: Vec<Object> = Vec::new();
    let mut rest = unfence(text);
    while !rest.is_empty() {
        let (first, after) = split_value(rest).unwrap_or((rest, ""));
        let object = object(parse(first).map_err(|error| error.to_string())?)?;
        // `{}` as a placeholder before the real thing, or the whole sent again after its pieces.
        if !object.is_empty() && objects.last() != Some(&object) {
            objects.push(object);
        }
        rest = after.trim_start();
    }
    if objects.is_empty() {
        objects.push(Object::new());
    }
    Ok(objects)
}

/// Takes an object, also one that was encoded twice.
pub fn object(value: Value) -> Result<Object, String> {
    match value {
        Value::Object(object) => Ok(object),
        Value::Null => Ok(Object::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Object::new()),
        Value::String(text) => object(parse(&text).map_err(|error| error.to_string())?),
        _ => Err("expected an object with named arguments".into()),
    }
}

/// Splits `text` after the object or array that it starts with. `None` if that never closes.
pub fn split_value(text: &str) -> Option<(&str, &str)> {
    if !text.starts_with(['{', '[']) {
        return None;
    }
    let mut depth = 0usize;
    let mut in_string = false;
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return text.split_at_checked(at + 1),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// `text` without a code fence around it.
pub fn unfence(text: &str) -> &str {
    let text = text.trim();
    let inner = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.map_or(text, |inner| inner.trim_start_matches(char::is_alphabetic).trim())
}

/// Drops trailing commas. In strings, escapes raw control characters and stray backslashes.
fn repair(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars();
    let mut in_string = false;
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match c {
            '"' => {
                in_string = !in_string;
                out.push(c);
            }
            ',' if !in_string && rest.trim_start().starts_with(['}', ']']) => {}
            '\\' if in_string => {
                let (escape, length) = escape(rest);
                out.push('\\');
                out.push_str(escape);
                chars = rest.get(length..).unwrap_or_default().chars();
            }
            _ if in_string && c < ' ' => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out
}

/// What should follow a backslash that `rest` follows, and how much of `rest` that stands for.
fn escape(rest: &str) -> (&str, usize) {
    let unit = |text: &str| {
        let digits = text.strip_prefix('u')?.get(..4)?;
        if !digits.starts_with('+') { u16::from_str_radix(digits, 16).ok() } else { None }
    };
    let next = || unit(rest.get(5..)?.strip_prefix('\\')?);
    let length = match unit(rest) {
        Some(0xD800..0xDC00) if matches!(next(), Some(0xDC00..0xE000)) => 11,
        Some(0xD800..0xE000) => return ("ufffd", 5),
        Some(_) => 5,
        None if rest.starts_with(['"', '\\', '/', 'b', 'f', 'n', 'r', 't']) => 1,
        // `\d+` means a backslash and a d.
        None => return ("\\", 0),
    };
    (rest.get(..length).unwrap_or_default(), length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn slips_are_mended_without_changing_the_meaning() {
        for (text, value) in [
            ("```json\n{\"a\": [\"x,]\",],}\n```", json!({"a": ["x,]"]})),
            ("{\"a\": \"\\d+\n\\\\\\users\"}", json!({"a": "\\d+\n\\\\users"})),
            (r#"{"a": "\ud83e \ud83e\udd80"}"#, json!({"a": "\u{fffd} 🦀"})),
            (r#""{\"a\": 1}""#, json!({"a": 1})),
            (r#"{}{"a": 1} {"a": 1}"#, json!({"a": 1})),
            (" ", json!({})),
        ] {
            assert_eq!(json!(arguments(text).unwrap()), json!([value]), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn valid_json_is_untouched_and_a_cut_is_never_completed(value in r#"[\\"u{}\],d\né🦀]{0,12}"#) {
            let text = json!({"command": value}).to_string();
            prop_assert_eq!(&repair(&text), &text);
            for (at, _) in text.char_indices().skip(1) {
                prop_assert!(arguments(text.split_at(at).0).is_err());
            }
        }

        #[test]
        fn any_text_gives_objects_or_a_reason(text in r#"(\\u|d8|[\\"{}\[\],:é`\n1]){0,16}"#) {
            prop_assert!(arguments(&text).map_or_else(|why| !why.is_empty(), |all| !all.is_empty()));
        }
    }
}
