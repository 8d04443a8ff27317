//! Finds the calls in a small model's finished answer. The scanner takes a call from text only if
//! there is no doubt about it, but a small model that writes one anywhere means it to be run.

use super::calls::{self, STARTS};
use crate::protocol::{ToolCall, ToolSpec};

/// Each start may be read to the end of the text, so their number is bounded.
const MAX_STARTS: usize = 200;
/// What stands around a call and is no part of the answer.
const WRAPPERS: [&str; 6] = ["```json", "```", "<|tool_call|>", "<tool_call>", "[TOOL_CALLS]", "["];

/// Calls that were written as text.
#[derive(Debug, PartialEq)]
pub enum Written<'a> {
    Calls {
        /// The words before the calls. What follows them is made up, since they have not run yet.
        before: &'a str,
        source: &'a str,
        calls: Vec<ToolCall>,
    },
    /// Something is meant as a call, but cannot be read as one.
    Broken,
}

pub fn find<'a>(text: &'a str, tools: &[ToolSpec]) -> Option<Written<'a>> {
    let starts = text.match_indices(['{', '[', '<']).take(MAX_STARTS);
    for (before, from) in starts.map(|(at, _)| text.split_at(at)) {
        let line = before.rsplit('\n').next().unwrap_or_default();
        let is_inline_code = line.replace("```", "").matches('`').count() % 2 == 1;
        if is_inline_code {
            continue;
        }
        let (calls, rest) = calls::take(from);
        let is_offered = |call: &ToolCall| calls::spec_of(call, tools).is_some();
        if !calls.iter().any(is_offered) {
            continue;
        }
        // A model that recites a tool's description writes its schema where the arguments go.
        let is_faulty =
            |call: &ToolCall| call.malformed.is_some() || call.arguments.contains_key("properties");
        if calls.iter().any(is_faulty) {
            return Some(Written::Broken);
        }
        let source = from.strip_suffix(rest).unwrap_or(from).trim_end();
        return Some(Written::Calls { before: without_wrappers(before), source, calls });
    }
    if !text.lines().any(|line| looks_like_call(line, tools)) {
        return None;
    }
    Some(Written::Broken)
}

/// Where a call may be starting in a reply that is still arriving.
pub fn possible_start(text: &str) -> Option<usize> {
    const OPENINGS: [&str; 6] =
        ["{\"name\"", "{\"tool", "{\"function\"", "[{\"name\"", "<|tool_call|>", "{'name'"];
    let may_open = |from: &str, opening: &str| {
        let is_solid = |c: &char| !c.is_whitespace();
        from.chars().filter(is_solid).zip(opening.chars().filter(is_solid)).all(|(a, b)| a == b)
    };
    let mut starts = text.match_indices(['{', '[', '<']).map(|(at, _)| at);
    starts.find(|at| {
        OPENINGS.iter().chain(&STARTS).any(|opening| may_open(text.split_at(*at).1, opening))
    })
}

fn without_wrappers(text: &str) -> &str {
    let mut text = text.trim_end();
    while let Some(shorter) = WRAPPERS.iter().find_map(|wrapper| text.strip_suffix(wrapper)) {
        text = shorter.trim_end();
    }
    text
}

/// Whether `line` opens a call's tag, names a tool as JSON does, or calls one as Python would.
fn looks_like_call(line: &str, tools: &[ToolSpec]) -> bool {
    let line: String = line.replace('\'', "\"").split_whitespace().collect();
    let is_tagged = STARTS.iter().chain(&["<|tool_call|>"]).any(|tag| line.starts_with(tag));
    let names = |ToolSpec { name, parameters, .. }: &ToolSpec| {
        let mut parameters = parameters["properties"].as_object().into_iter().flatten();
        let is_json = !line.contains('`') && line.contains(&format!("\"name\":\"{name}\","));
        let code = line.trim_start_matches('[');
        is_json || parameters.any(|(key, _)| code.starts_with(&format!("{name}({key}=")))
    };
    is_tagged || tools.iter().any(names)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const CALL: &str = r#"{"name": "read", "arguments": {"path": "a"}}"#;

    fn tools() -> [ToolSpec; 1] {
        [ToolSpec::new("read", "", json!({"properties": {"path": {"type": "string"}}}))]
    }

    #[test]
    fn calls_are_taken_wherever_they_stand() {
        for (text, words, count) in [
            (format!("First:\n```json\n{CALL}\n```\nIt says 4."), "First:", 1),
            (format!("<|tool_call|>[{CALL}, {CALL}]"), "", 2),
            (format!("<tool_call>{CALL}</tool_call>\n<tool_response>4\n{CALL}"), "", 1),
            (format!("[{CALL}"), "", 1),
            (format!("Now {}", CALL.replace("read", "ReadFile")), "Now", 1),
        ] {
            let Some(Written::Calls { before, calls, .. }) = find(&text, &tools()) else {
                panic!("no call in {text}");
            };
            assert_eq!((before, calls.len()), (words, count), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_broken() {
        for text in [
            r#"{"name": "read", "arguments": {"path": "a"#,
            "{'name': 'read', 'arguments': {'path': 'a'}}",
            "<tool_call>\nread a",
            "read(path=\"a\")",
            r#"{"name": "read", "parameters": {"type": "object", "properties": {}}}"#,
        ] {
            assert_eq!(find(text, &tools()), Some(Written::Broken), "{text}");
        }
    }

    #[test]
    fn other_json_and_quoted_calls_are_words() {
        for text in [r#"{"name": "kiln", "retries": 5}"#, &format!("It looks like `{CALL}`.")] {
            assert_eq!(find(text, &tools()), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_call_is_found_whatever_follows(rest in r#"\n\.[{}\[\]"<>é`,\n]{0,12}"#) {
            let text = format!("é {CALL}{rest}");
            let found = find(&text, &tools());
            prop_assert!(matches!(found, Some(Written::Calls { source: CALL, .. })), "{found:?}");
        }

        #[test]
        fn the_words_before_a_call_are_the_start_of_the_reply(
            pieces in prop::collection::vec(prop::sample::select(vec![
                CALL, "<tool_call>", "</tool_call>", "<tool_call name=read>", "[TOOL_CALLS]", "read",
                "<function=read>", "<parameter=path>", "</parameter>", "</function>", "{}", "```json",
                "`", "[", "]", ",", "\n", "é ",
            ]), 0..10),
        ) {
            let text = pieces.concat();
            if let Some(Written::Calls { before, source, calls }) = find(&text, &tools()) {
                prop_assert!(text.strip_prefix(before).is_some_and(|rest| rest.contains(source)));
                prop_assert!(!calls.is_empty() && calls.iter().all(|call| call.malformed.is_none()));
            }
        }
    }
}
