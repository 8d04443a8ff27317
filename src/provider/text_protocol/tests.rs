use proptest::prelude::*;
use serde_json::json;

use super::scanner::Sorted;
use super::{Calling, Scanner};
use crate::protocol::ToolSpec;
use crate::provider::Delta;

const CALL: &str = r#"{"name": "read", "arguments": {"path": "a"}}"#;

/// What `text` comes to, and what was streamed as the answer.
fn sort_split(calling: Calling, text: &str, size: usize) -> (Sorted, String) {
    let schema = json!({"properties": {"path": {"type": "string"}}, "required": ["path"]});
    let tools = [ToolSpec::new("read", "", schema)];
    let mut scanner = Scanner::new(calling, &tools);
    let mut streamed = String::new();
    let mut sink = |delta| {
        if let Delta::Text(text) = delta {
            streamed.push_str(&text);
        }
    };
    for piece in text.chars().collect::<Vec<_>>().chunks(size) {
        scanner.push(&String::from_iter(piece), &mut sink);
    }
    (scanner.finish(false, &mut sink), streamed)
}

fn sort(calling: Calling, text: &str) -> Sorted {
    sort_split(calling, text, 1).0
}

#[test]
fn calls_are_rescued_in_each_style() {
    for text in [
        format!("Reading.\n<tool_call>\n{CALL}\n</tool_call>"),
        format!("<think>hm</think>\n<tool_call>[{CALL}]"),
        format!("<tool_call>```json\n{CALL}\n```</tool_call>"),
        "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>".into(),
        format!("Reading[TOOL_CALLS] [{CALL}]"),
        r#"[TOOL_CALLS]read[ARGS]{"path": "a"}"#.into(),
        r#"<tool_call name="read">{"path": "a"}</tool_call>"#.into(),
        format!("<tool_call name='read'>\n{CALL}\n</tool_call>"),
        format!("\n{CALL}\n"),
    ] {
        for calling in [Calling::Native, Calling::Text] {
            let calls = sort(calling, &text).calls;
            let calls: Vec<_> =
                calls.iter().map(|call| json!([call.name, call.arguments])).collect();
            assert_eq!(calls, [json!(["read", {"path": "a"}])], "{text}");
        }
    }
}

#[test]
fn examples_and_doubtful_calls_stay_text() {
    for text in [
        format!("Like so:\n```\n<tool_call>{CALL}</tool_call>\n```"),
        format!("Like so:\n~~~\n<tool_call>{CALL}</tool_call>"),
        format!("Write `<tool_call>{CALL}</tool_call>`"),
        format!("You would write <tool_call>{CALL}</tool_call>"),
        format!("> <tool_call>{CALL}</tool_call>"),
        format!("<tool_call>{CALL}</tool_call>\nis how a call looks."),
        format!("```json\n{CALL}\n```"),
        format!("{CALL} is a call"),
        r#"<tool_call>{"name": "launch", "arguments": {}}</tool_call>"#.into(),
        r#"<tool_call>{"name": "read", "arguments": {}}</tool_call>"#.into(),
        r#"<tool_call>{"name": "read", "arguments": {"path": "a"#.into(),
        "The <think> tag, [RESPONSE] and [EOT].".into(),
    ] {
        assert_eq!(sort(Calling::Native, &text), Sorted { text, ..Sorted::default() });
    }
}

#[test]
fn the_text_protocol_shows_only_the_response() {
    let answer = |text: &str| sort(Calling::Text, text).text;
    assert_eq!(
        answer("Hm. [RESPONSE]\nIt is \"4\"[/RESPONSE] so [EOT][RESPONSE]no"),
        "It is \"4\""
    );
    assert_eq!(answer("[RESPONSE]```\nx\n```[/RESPONSE][EOT]"), "```\nx\n```");
    assert_eq!(answer("It is 4. [EOT]"), "It is 4.");
    assert_eq!(answer("[response]It is 4.[/response][eot]"), "It is 4.");
    assert_eq!(answer(&format!("<tool_call>{CALL}</tool_call>[RESPONSE]Made up[/RESPONSE]")), "");
    assert_eq!(answer("{\"a\": 1}"), "{\"a\": 1}");
    let example = format!("Write `<tool_call>{CALL}</tool_call>`.");
    assert_eq!(answer(&format!("[RESPONSE]{example}[/RESPONSE]")), example);
}

#[test]
fn the_text_protocol_reports_a_broken_call_and_ignores_an_invented_result() {
    let broken = sort(Calling::Text, r#"<tool_call>{"name": "read", "arguments": {</tool_call>"#);
    assert!(broken.calls[0].name == "read" && broken.calls[0].malformed.is_some());
    let text = format!("<tool_call>{CALL}</tool_call>\n<tool_result>9</tool_result>[RESPONSE]9");
    let sorted = sort(Calling::Text, &text);
    assert_eq!((sorted.calls.len(), sorted.text.as_str(), sorted.raw), (1, "", text));
}

#[test]
fn the_prompts_examples_are_not_run_when_recited() {
    let text = format!("<tool_call>{CALL}</tool_call>\n{}", super::CALL_EXAMPLES);
    assert_eq!(sort(Calling::Text, &text).calls.len(), 1);
}

#[test]
fn a_model_that_talks_on_after_its_call_is_not_waited_for() {
    let tools = [ToolSpec::new("read", "", json!({}))];
    let rambles = |text: String| {
        let mut scanner = Scanner::new(Calling::Text, &tools);
        text.chars().any(|c| {
            scanner.push(&c.to_string(), &mut |_| {});
            scanner.is_rambling()
        })
    };
    let call = format!("<tool_call>{CALL}</tool_call>");
    let words = "so ".repeat(100);
    assert!(rambles(format!("{call}{words}")));
    assert!(!rambles(call.repeat(9)));
    assert!(!rambles(format!("<tool_call>{{\"name\": \"</tool_call>{words}")));
}

fn replies() -> impl Strategy<Value = String> {
    let pieces = vec![
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "[RESPONSE]",
        "[/RESPONSE]",
        "[EOT]",
        "[TOOL_CALLS]",
        "<function=read>",
        "<parameter=path>",
        "</parameter>",
        "</function>",
        CALL,
        "```",
        "`",
        "json",
        "\n",
        " ",
        "é.",
        "<",
        "[",
        "{",
        "\"",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..10).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::testing::seeded(1024))]

    #[test]
    fn splitting_changes_nothing_and_the_answer_is_what_streamed(text in replies(), size in 1..7usize) {
        for calling in [Calling::Native, Calling::Text] {
            let (sorted, streamed) = sort_split(calling, &text, size);
            prop_assert_eq!(&sorted, &sort_split(calling, &text, 999).0);
            prop_assert!(streamed.trim_end().ends_with(sorted.text.trim_end()));
        }
    }
}
