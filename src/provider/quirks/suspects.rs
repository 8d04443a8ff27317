//! Tells from a refusal which quirks could be behind it.

use std::path::Path;

use serde_json::Value;

use super::{Quirk, seal_id};
use crate::config::Thinking;
use crate::protocol::Message;
use crate::provider::Request;
use crate::provider::error::{Refusal, has_any, number_after, numbers, window_in};

/// Where the protocols put the user's sampling settings.
pub(super) const SAMPLING: [&str; 8] = [
    "/temperature",
    "/top_p",
    "/top_k",
    "/min_p",
    "/generationConfig/temperature",
    "/generationConfig/topP",
    "/generationConfig/topK",
    "/generationConfig/minP",
];
const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const CACHE_KEY: &str = "/prompt_cache_key";
/// A lower limit than this would cut most replies off.
const MIN_REPLY_TOKENS: u64 = 1000;
/// How a server says that the model cannot stop thinking.
const ALWAYS_THINKS: [&str; 9] = [
    "none",
    "minimal",
    "disabl",
    "turned off",
    "mandatory",
    "always",
    "only works in",
    "supported values",
    "one of",
];
/// Fields that a request can do without, and other words by which a refusal may mean them. `store`
/// is not one, since without it the provider would keep the user's conversations.
const OPTIONAL: [(&str, &[&str]); 20] = [
    (CACHE_KEY, &[]),
    ("/tool_stream", &[]),
    ("/thinking/clear_thinking", &[]),
    ("/stream_options", &["include_usage"]),
    ("/parallel_tool_calls", &[]),
    ("/tool_choice", &["disable_parallel_tool_use"]),
    ("/max_tokens", &[]),
    ("/max_completion_tokens", &[]),
    ("/max_output_tokens", &[]),
    ("/generationConfig/maxOutputTokens", &["max_output_tokens"]),
    ("/chat_template_kwargs", &["enable_thinking"]),
    ("/reasoning_effort", &["reasoningeffort", "effort", "think"]),
    ("/reasoning/summary", &[]),
    ("/reasoning", &["think"]),
    ("/output_config", &["effort"]),
    ("/thinking", &[]),
    ("/think", &[]),
    ("/generationConfig/thinkingConfig", &["thinking"]),
    ("/include", &["encrypted"]),
    ("/cache_control", &[]),
];
const UNSUPPORTED: [&str; 13] = [
    "unsupported",
    "not support",
    "n't support",
    "unknown",
    "unrecognized",
    "unexpected",
    "not allowed",
    "not permitted",
    "extra_forbidden",
    "extra input",
    "additional properties",
    "cannot find field",
    "not enabled",
];
const TOO_MANY: [&str; 8] = [
    "too many",
    "number of image",
    "image count",
    "images exceed",
    "images per",
    "at most",
    "up to",
    "more than",
];
const NO_TOOLS: [&str; 11] = [
    "not support tool",
    "n't support tool",
    "not support function",
    "support tool use",
    "tools param requires",
    "enable-auto-tool-choice",
    "tools is not supported",
    "tools are not supported",
    "tool use is not supported",
    "calling is not supported",
    "calling is not enabled",
];

/// The quirks that could explain why `request` was refused, the likeliest first. `body` has the
/// fields that it was sent with.
pub fn suspects(refusal: &Refusal, request: &Request, body: &Value) -> Vec<Quirk> {
    let words = refusal.words.as_str();
    let says = |phrases: &[&str]| has_any(words, phrases);
    if refusal.status == 404 && !says(&["model", "tool", "image"]) {
        return vec![Quirk::OtherPrefix];
    }
    if refusal.is_too_large {
        let bytes: usize = request.messages.iter().map(|message| message.image_bytes()).sum();
        return vec![Quirk::ImageBytesAtMost(bytes / 2)];
    }
    if refusal.status == 402 {
        let affordable = number_after(words, "can only afford").filter(|n| *n >= MIN_REPLY_TOKENS);
        // The next prompt is longer, and leaves less for the reply.
        return affordable.map(|n| Quirk::MaxTokensAtMost(n / 10 * 9)).into_iter().collect();
    }
    if !matches!(refusal.status, 400 | 404 | 422 | 500 | 501) {
        return Vec::new();
    }
    let images: usize = request.messages.iter().map(|message| message.images().len()).sum();
    if images > 0 && says(&["image"]) && says(&TOO_MANY) {
        // Without a figure, the limit is found by halving.
        let stated = numbers(words).filter(|number| (1..images as u64).contains(number)).max();
        return vec![Quirk::ImagesAtMost(stated.map_or(images / 2, |number| number as usize))];
    }
    let unsupported = says(&UNSUPPORTED);
    let about_history = says(&[
        "reasoning_content",
        "reasoning_details",
        "reasoning_text",
        "reasoning input",
        "thinkchunk",
    ]) || (says(&["reasoning"]) && says(&["assistant", "messages"]));
    let names_tools = says(&["'tools'", "`tools`", "\"tools\\\"", "\"tools\"]", ": tools"]);
    let refuses_off = request.thinking == Some(Thinking::Off)
        && !about_history
        && says(&["think", "effort", "reasoning"]);
    let refuses_seal =
        says(&["signature", "encrypted content", "encrypted_content", "extra_content"]);
    // Of the items of a Responses request, only the sealed ones have fields that are not ours.
    let refuses_item = says(&["without its required"])
        || (says(&["input["]) && !says(&["call_id", "image", ".output"]));
    let cues = [
        (
            says(&["custom", "freeform"]) || (says(&["tools["]) && says(&["type"])),
            Quirk::NoFreeformTools,
        ),
        (refuses_item, Quirk::RefusedSeals(seals(request))),
        (says(&["/responses", "responses api"]), Quirk::NeedsResponses),
        (says(&["property key"]), Quirk::PlainPropertyNames),
        (says(&["grammar", "repetitions"]), Quirk::NoLargeBounds),
        (refuses_off && says(&["between_tools"]), Quirk::ThinksBetweenTools),
        (refuses_off && says(&ALWAYS_THINKS), Quirk::AlwaysThinks),
        (refuses_seal && says(&["bound to"]), Quirk::BoundThinking),
        (says(&NO_TOOLS) || (unsupported && names_tools), Quirk::NoTools),
        (
            says(&["image", "vision", "multimodal"])
                && (unsupported || says(&["support", "not a multimodal"])),
            Quirk::NoImages,
        ),
        (
            says(&["response_format", "json_schema", "grammar", "text.format", "in format"]),
            Quirk::NoSchema,
        ),
        (says(&["call id", "call_id", "tool_use.id", "tool_use_id", "].id"]), Quirk::ShortIds),
        (
            says(&[
                "alternate",
                "after role",
                "role 'user' after",
                "successive user",
                "consecutive",
            ]),
            Quirk::AlternatingRoles,
        ),
        (
            says(&["system role", "system message", "developer instruction"]) && unsupported,
            Quirk::NoSystemRole,
        ),
        (says(&["cache_control"]), Quirk::NoCacheMarks),
        (about_history && !unsupported, Quirk::ReasoningRequired),
        (about_history, Quirk::ReasoningRefused),
        (refuses_seal, Quirk::RefusedSeals(seals(request))),
        (says(&["max_completion_tokens"]) && unsupported, Quirk::MaxCompletionTokens),
        (says(&["effort", "level", "think value"]) && !says(&["adaptive"]), Quirk::NoMaxEffort),
        (
            says(&[
                "adaptive",
                "budget",
                "thinking level",
                "thinking_level",
                "thinking.type",
                "think value",
            ]),
            Quirk::OtherThinking,
        ),
        // A picture that the server cannot read would be refused again at every later prompt.
        (refusal.status == 400 && images > 0 && says(&["image"]), Quirk::ImagesAtMost(0)),
    ];
    // A crash or an overflow may name a field too, without refusing it.
    let is_about_fields = refusal.status < 500 || unsupported;
    let is_overflow = says(&[
        "context length",
        "context_length",
        "context window",
        "context size",
        "context limit",
    ]);
    let mut suspects = Vec::new();
    if names_tools && let Some(count) = number_after(words, "maximum length") {
        suspects.push(Quirk::ToolsAtMost(count as usize));
    }
    for (applies, quirk) in cues {
        if applies {
            suspects.push(quirk);
        }
    }
    if is_about_fields && is_overflow {
        suspects.extend(limit_that_fits(words, body));
    } else if is_about_fields {
        suspects.extend(lower_limit(words, body));
        suspects.extend(refused_fields(refusal, body));
    }
    suspects
}

/// The optional fields of `body` that the refusal is about. Its words count only if it does not
/// name one of the request's fields outright.
fn refused_fields(refusal: &Refusal, body: &Value) -> Vec<Quirk> {
    let stated = refusal.field.as_deref().filter(|field| body.pointer(field).is_some());
    let words: Vec<_> = refusal.words.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let mut quirks = Vec::new();
    for (field, cues) in OPTIONAL.into_iter().chain(SAMPLING.map(|field| (field, &[][..]))) {
        let name = field.rsplit('/').next().unwrap_or_default().to_lowercase();
        let is_meant = match stated {
            Some(stated) => Path::new(stated).starts_with(field),
            None => words.contains(&name.as_str()) || has_any(&refusal.words, cues),
        };
        if is_meant && let Some(value) = body.pointer(field) {
            let value = if field == CACHE_KEY { None } else { Some(value.clone()) };
            quirks.push(Quirk::Without { field: field.into(), value });
        }
    }
    quirks
}

fn seals(request: &Request) -> Vec<u64> {
    let seal = |message: &Message| match message {
        Message::Assistant(reply) => reply.sealed.as_ref().map(seal_id),
        _ => None,
    };
    request.messages.iter().filter_map(|message| seal(message)).collect()
}

/// Some servers refuse a prompt that fits, because the longest reply would not fit beside it.
fn limit_that_fits(words: &str, body: &Value) -> Option<Quirk> {
    let sent = LIMIT_FIELDS.iter().find_map(|field| body[field].as_u64())?;
    if !numbers(words).any(|number| number == sent) {
        return None;
    }
    let window = window_in(words)?;
    let largest = numbers(words).filter(|number| ![sent, window].contains(number)).max()?;
    // A number above both is the sum of the prompt and the limit.
    let prompt = if largest > window.max(sent) { largest - sent } else { largest };
    let room = window.checked_sub(prompt)?;
    // With less room than this, it is the prompt that has to shrink.
    let least = (window / 8).max(MIN_REPLY_TOKENS);
    if room < least {
        return None;
    }
    Some(Quirk::MaxTokensAtMost((room / 2).max(least)))
}

/// Reads the limit from a refusal such as `max_tokens: 32000 > 8192`.
fn lower_limit(words: &str, body: &Value) -> Option<Quirk> {
    let mut named = LIMIT_FIELDS.into_iter().filter(|field| words.contains(field));
    let sent = named.find_map(|field| body[field].as_u64())?;
    numbers(words)
        .filter(|number| (MIN_REPLY_TOKENS..sent).contains(number))
        .max()
        .map(Quirk::MaxTokensAtMost)
}

#[test]
fn a_limit_that_leaves_no_room_for_the_prompt_is_lowered() {
    let fitting =
        |words, sent: u64| limit_that_fits(words, &serde_json::json!({"max_tokens": sent}));
    let summed = "maximum context length is 65536 tokens. you requested 129536 (1536 of input, 128000 of output)";
    assert_eq!(fitting(summed, 128_000), Some(Quirk::MaxTokensAtMost(32_000)));
    let listed = "input length and max_tokens exceed context limit: 80000 + 128000 > 200000";
    assert_eq!(fitting(listed, 128_000), Some(Quirk::MaxTokensAtMost(60_000)));
    assert_eq!(fitting("exceed context limit: 195000 + 8000 > 200000", 8000), None);
    assert_eq!(fitting("maximum context length is 8192 tokens, and you sent 9000", 4000), None);
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn no_refusal_leaves_too_little_room_for_a_reply(
        status in proptest::sample::select(&[400, 402, 500][..]),
        words in "(context length is |max_tokens |can only afford |8000 |[0-9]{1,6} |[0-9]{20} ){0,8}",
    ) {
        let body = serde_json::json!({"max_tokens": 8000});
        let refusal = Refusal { status, is_too_large: false, words, field: None };
        for quirk in suspects(&refusal, &Request::default(), &body) {
            assert!(!matches!(quirk, Quirk::MaxTokensAtMost(..900)), "{quirk:?}");
        }
    }
}
