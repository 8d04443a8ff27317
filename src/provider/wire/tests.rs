use std::fs;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::reply::ReplyBuilder;
use crate::config::Adapter;
use crate::protocol::AssistantMessage;
use crate::provider::ProviderError;
use crate::provider::http::framing::{Frame, Frames};
use crate::provider::text_protocol::{Calling, Scanner};

/// Each adapter, with the word for it in a recording's name.
const ADAPTERS: [(&str, Adapter); 5] = [
    ("chat", Adapter::Chat),
    ("responses", Adapter::Responses),
    ("messages", Adapter::Anthropic),
    ("gemini", Adapter::Gemini),
    ("native", Adapter::Ollama),
];

fn assemble(adapter: Adapter, frames: Vec<Frame>) -> Result<AssistantMessage, ProviderError> {
    let mut sink = |_| {};
    let mut decoder = super::of(adapter).decoder();
    let mut builder = ReplyBuilder::new(Scanner::new(Calling::Native, &[]), &mut sink);
    for frame in frames {
        match frame {
            Frame::Event(event) => super::decode(&mut *decoder, &event, &mut builder)?,
            Frame::End => builder.end(false),
        }
    }
    builder.finish("m", "test")
}

fn replay(adapter: Adapter, recording: &str, size: usize) -> String {
    let (head, body) = recording.split_once("\n\n").unwrap();
    let status = head.split(' ').nth(1).unwrap().parse().unwrap();
    let outcome = if status == 200 {
        let mut frames = Frames::default();
        let mut all = Vec::new();
        for chunk in body.as_bytes().chunks(size) {
            frames.push(chunk, &mut all).unwrap();
        }
        frames.finish(&mut all).unwrap();
        assemble(adapter, all)
    } else {
        Err(ProviderError::from_response(status, body, None))
    };
    match outcome {
        Err(error) => format!("{:?}: {error}", error.kind),
        Ok(AssistantMessage { text, reasoning, calls, stop, usage, .. }) => {
            let calls = calls.iter().map(|call| {
                json!([
                    call.name,
                    call.malformed.as_ref().map_or(json!(call.arguments), |_| json!("malformed"))
                ])
            });
            let tokens = [usage.input, usage.cache_read, usage.output];
            format!("{stop:?} {reasoning:?} {text:?} {} {tokens:?}", calls.collect::<Value>())
        }
    }
}

/// Takes every `SERVER-PROTOCOL-CASE.txt` in `tests/recordings`.
#[test]
fn recordings_give_the_same_result_however_they_are_split() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings");
    let mut lines = Vec::new();
    for path in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_str().unwrap().strip_suffix(".txt").unwrap_or("");
        let protocol = ADAPTERS.iter().find(|(word, _)| name.split('-').nth(1) == Some(word));
        let Some((_, adapter)) = protocol else { continue };
        let recording = fs::read_to_string(&path).unwrap();
        let whole = replay(*adapter, &recording, usize::MAX);
        for size in [1, 2, 7, 64, 1000] {
            assert_eq!(replay(*adapter, &recording, size), whole, "{name} in pieces of {size}");
        }
        lines.push(format!("{name}: {whole}"));
    }
    lines.sort();
    insta::with_settings!({snapshot_path => folder, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("expected", lines.join("\n"));
    });
}

/// The ways in which servers number or name the fragments of a call.
#[derive(Debug, Clone, Copy)]
enum Label {
    Absent,
    OnFirst,
    OnEvery,
    AlwaysTheSame,
    AlwaysNew,
}

impl Label {
    fn any() -> impl Strategy<Value = Self> {
        prop::sample::select(vec![
            Self::Absent,
            Self::OnFirst,
            Self::OnEvery,
            Self::AlwaysTheSame,
            Self::AlwaysNew,
        ])
    }

    fn of(self, call: usize, part: usize) -> Option<usize> {
        match self {
            Self::Absent => None,
            Self::OnFirst => {
                if part == 0 {
                    Some(call)
                } else {
                    None
                }
            }
            Self::OnEvery => Some(call),
            Self::AlwaysTheSame => Some(0),
            Self::AlwaysNew => Some(call * 100 + part),
        }
    }
}

fn chat_calls(fragments: Vec<Value>) -> Vec<Value> {
    let event =
        |fragment| Frame::Event(json!({"choices": [{"delta": {"tool_calls": [fragment]}}]}));
    let frames = fragments.into_iter().map(event).chain([Frame::End]).collect();
    let reply = assemble(Adapter::Chat, frames).unwrap();
    reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect()
}

#[test]
fn interleaved_calls_are_kept_apart() {
    let piece = |index, name, arguments| json!({"index": index, "function": {"name": name, "arguments": arguments}});
    let fragments = vec![
        piece(0, "a", "{\"n\""),
        piece(1, "a", "{\"n\""),
        piece(0, "", ":0}"),
        piece(1, "", ":1}"),
    ];
    assert_eq!(chat_calls(fragments), [json!(["a", {"n": 0}]), json!(["a", {"n": 1}])]);
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = "type delta choices tool_calls function name index item content_block candidates content parts \
                 message text usage response output done functionCall thoughtSignature reasoning_details \
                 tool_use function_call content_block_start content_block_delta message_stop \
                 response.output_item.done response.completed response.function_call_arguments.delta";
    crate::testing::json_of(words)
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn calls_survive_any_numbering_of_their_fragments(
        calls in prop::collection::vec(("[ab]", r#"[x{}" ]{0,4}"#), 1..4),
        (index, id) in (Label::any(), Label::any()),
        repeats_name in any::<bool>(),
        size in 1..30usize,
    ) {
        // With a new index on every piece, only this tells a piece from the start of a second call.
        let repeats_name = repeats_name && !matches!(index, Label::AlwaysNew);
        let calls: Vec<_> = calls.iter().zip(0..).map(|((name, text), n)| json!([name, {"n": n, "o": {"t": text}}])).collect();
        let mut fragments = Vec::new();
        for (number, call) in calls.iter().enumerate() {
            for (part, piece) in call[1].to_string().as_bytes().chunks(size).enumerate() {
                let name = (part == 0 || repeats_name).then_some(&call[0]);
                fragments.push(json!({
                    "index": index.of(number, part),
                    "id": id.of(number, part).map(|id| format!("id{id}")),
                    "function": {"name": name, "arguments": str::from_utf8(piece).unwrap()},
                }));
            }
        }
        prop_assert_eq!(chat_calls(fragments), calls);
    }

    #[test]
    fn no_event_yields_a_call_without_a_name(events in prop::collection::vec(any_json(), 0..4)) {
        for (_, adapter) in ADAPTERS {
            let frames = events.iter().cloned().map(Frame::Event).chain([Frame::End]).collect();
            if let Ok(reply) = assemble(adapter, frames) {
                prop_assert!(reply.calls.iter().all(|call| !call.name.is_empty()));
            }
        }
    }
}
