//! Messages as servers really write them. The client library drops one that it cannot read, which
//! would leave a call waiting, so each is repaired first, or else made into an error.

use rmcp::model::{ContentBlock, Prompt, ServerCapabilities, Tool};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::provider::text_protocol::json as loose;
use crate::text::json::as_text;
use crate::text::truncate;

pub const MAX_MESSAGE_BYTES: usize = 16 * 1024 * 1024;
const INTERNAL_ERROR: i32 = -32603;

/// The messages in one line, event or body. Whatever is no message, such as a banner, gives none.
pub fn messages(text: &str) -> Vec<Value> {
    let text = text.trim_start_matches('\u{feff}').trim();
    // A log line that lacks its line break runs into the message.
    let after_noise = || parse(text.get(text.find('{')?..)?).ok();
    match parse(text).or_else(|error| after_noise().ok_or(error)) {
        Ok(Value::Array(batch)) => batch.into_iter().filter_map(repair).collect(),
        Ok(message) => Vec::from_iter(repair(message)),
        Err(error) => Vec::from_iter(id_in_broken(text).map(|id| {
            let start = truncate::one_line(text, 200);
            failure(id.into(), format!("its reply is not valid JSON ({error}): {start}"))
        })),
    }
}

fn failure(id: Value, message: String) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INTERNAL_ERROR, "message": message}})
}

fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| loose::parse(&quote_non_numbers(text)))
}

/// Python writes these bare.
fn quote_non_numbers(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    let mut chars = text.chars();
    let mut is_in_string = false;
    loop {
        let mut words = ["NaN", "Infinity", "-Infinity"].into_iter();
        if !is_in_string
            && let Some((word, rest)) =
                words.find_map(|w| Some((w, chars.as_str().strip_prefix(w)?)))
        {
            quoted.extend(["\"", word, "\""]);
            chars = rest.chars();
        }
        let Some(next) = chars.next() else { return quoted };
        quoted.push(next);
        match next {
            '\\' => quoted.extend(chars.next()),
            '"' => is_in_string = !is_in_string,
            _ => {}
        }
    }
}

/// The id of a reply that cannot be parsed. Its content may have ids too, but further from `jsonrpc`.
fn id_in_broken(text: &str) -> Option<u64> {
    if text.contains("\"method\"") {
        return None;
    }
    let envelope = text.find("\"jsonrpc\"")?;
    let (at, key) = text.match_indices("\"id\"").min_by_key(|(at, _)| at.abs_diff(envelope))?;
    let value = text.get(at + key.len()..)?.trim_start_matches([':', ' ', '"']);
    value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn repair(mut message: Value) -> Option<Value> {
    let fields = message.as_object_mut()?;
    let has_version = fields.insert("jsonrpc".into(), "2.0".into()).is_some();
    if fields.contains_key("method") {
        return if has_version { Some(message) } else { None };
    }
    // Our ids are numbers, which some servers return as strings.
    let id = fields.remove("id").unwrap_or_default();
    let id = id.as_str().and_then(|id| id.parse::<u64>().ok()).map_or(id, Value::from);
    let error = fields.remove("error").filter(|error| !error.is_null() && *error != false);
    match (error, fields.remove("result")) {
        _ if !has_version && !id.is_number() => None,
        (Some(error), _) => Some(json!({"jsonrpc": "2.0", "id": id, "error": repair_error(error)})),
        (None, Some(result)) => {
            Some(json!({"jsonrpc": "2.0", "id": id, "result": repair_result(result)}))
        }
        (None, None) => {
            if has_version {
                Some(failure(id, "its reply has no result".into()))
            } else {
                None
            }
        }
    }
}

fn repair_error(error: Value) -> Value {
    let code = error["code"].as_i64().and_then(|code| i32::try_from(code).ok());
    let message = as_text(error.get("message").unwrap_or(&error));
    json!({"code": code.unwrap_or(INTERNAL_ERROR), "message": message, "data": error["data"]})
}

fn fits<T: DeserializeOwned>(value: &Value) -> bool {
    T::deserialize(value).is_ok()
}

fn repair_result(result: Value) -> Value {
    let mut fields = match result {
        Value::Object(fields) => fields,
        Value::Null => return json!({}),
        bare => return json!({"content": [repair_block(bare)]}),
    };
    fields.retain(|_, value| !value.is_null());
    if fields.contains_key("protocolVersion") {
        let about = fields.get("serverInfo").cloned().unwrap_or_default();
        let about = json!({"name": as_text(&about["name"]), "version": as_text(&about["version"])});
        fields.insert("serverInfo".into(), about);
        if !fields.get("capabilities").is_some_and(fits::<ServerCapabilities>) {
            fields.insert("capabilities".into(), json!({"tools": {}}));
        }
    }
    for (name, value) in &mut fields {
        match (name.as_str(), value) {
            ("tools", Value::Array(tools)) => {
                for tool in tools.iter_mut() {
                    repair_tool(tool);
                }
            }
            ("prompts", Value::Array(prompts)) => prompts.retain(fits::<Prompt>),
            ("content", Value::Array(blocks)) => {
                for block in blocks.iter_mut() {
                    *block = repair_block(block.take());
                }
            }
            ("content", lone) => *lone = json!([repair_block(lone.take())]),
            ("nextCursor", cursor) => *cursor = as_text(cursor).into(),
            ("isError", flag) => *flag = (*flag == true || *flag == "true" || *flag == 1).into(),
            _ => {}
        }
    }
    fields.into()
}

/// A block of an unknown sort is passed on as text.
fn repair_block(block: Value) -> Value {
    if fits::<ContentBlock>(&block) {
        return block;
    }
    json!({"type": "text", "text": as_text(block.get("text").unwrap_or(&block))})
}

/// Keeps what a call needs. What is wrong with that is found when the schema is adapted.
fn repair_tool(tool: &mut Value) {
    if fits::<Tool>(tool) {
        return;
    }
    let schema = match &tool["inputSchema"] {
        Value::Null => json!({}),
        schema @ Value::Object(_) => schema.clone(),
        _ => json!({"type": "string"}),
    };
    *tool = json!({
        "name": tool["name"].as_str().unwrap_or_default(),
        "description": tool["description"].as_str(),
        "inputSchema": schema,
        "annotations": {"readOnlyHint": tool["annotations"]["readOnlyHint"] == true},
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rmcp::model::ServerJsonRpcMessage;

    use super::*;

    #[test]
    fn a_flawed_reply_is_repaired_or_becomes_an_error_with_its_id() {
        for (fields, pointer, expected) in [
            (
                r#""result":{"content":"a\ud83d"},"error":null"#,
                "/result/content/0/text",
                "a\u{fffd}",
            ),
            (r#""result":{"a":"\"NaN","b":-Infinity}"#, "/result/b", "-Infinity"),
            (r#""result":{"a":"\"NaN","b":NaN}"#, "/result/a", "\"NaN"),
            (r#""result":{"content":[{"type":"x"}]}"#, "/result/content/0/text", r#"{"type":"x"}"#),
            (r#""error":"no""#, "/error/message", "no"),
            (r#""error":null"#, "/error/message", "its reply has no result"),
            (r#""result":{"id":9,"#, "/jsonrpc", "2.0"),
        ] {
            let reply = format!(r#"{{"jsonrpc":"2.0","id":"7",{fields}}}"#);
            for text in [format!("[{reply}]"), format!("starting{reply}"), reply] {
                let [message] = &messages(&text)[..] else { panic!("{text}") };
                assert_eq!(
                    (&message["id"], message.pointer(pointer)),
                    (&json!(7), Some(&json!(expected)))
                );
                assert!(fits::<ServerJsonRpcMessage>(message));
            }
        }
        for noise in ["ready", "{\"id\": 1}", "{\"error\": \"slow\"}", "[1]"] {
            assert!(messages(noise).is_empty(), "{noise}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn every_reply_gets_through_in_some_form(result in r#"(\{|\}|\[|\]|"|\\|é|:|,|NaN|1|"content"|"tools"){0,10}"#) {
            let repaired = messages(&format!(r#"{{"jsonrpc":"2.0","id":7,"result":{result}}}"#));
            prop_assert!(repaired.len() == 1 && repaired[0]["id"] == 7);
            prop_assert!(fits::<ServerJsonRpcMessage>(&repaired[0]));
        }

        #[test]
        fn any_content_and_any_tools_can_be_read(
            items in prop::collection::vec(crate::testing::json_of(
                "type text image data mimeType resource uri name inputSchema annotations _meta",
            ), 1..4),
        ) {
            let result = |result| repair(json!({"id": 7, "result": result})).unwrap()["result"].take();
            for content in [json!(items), json!(items[0].to_string())] {
                let called = result(json!({"content": content, "isError": items[0]}));
                prop_assert!(fits::<rmcp::model::CallToolResult>(&called), "{called}");
            }
            let listed = result(json!({"tools": items, "nextCursor": items[0]}));
            prop_assert!(fits::<rmcp::model::ListToolsResult>(&listed), "{listed}");
        }
    }
}
