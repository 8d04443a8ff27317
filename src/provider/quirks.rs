//! Extra demands that a server makes, and learning them from its refusals.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Refusal, has_any, numbers};

/// The names under which Chat Completions servers send reasoning.
pub const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// Fields that a request can do without, and other words by which a refusal may mean them.
const OPTIONAL: [(&str, &[&str]); 18] = [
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
    ("/store", &[]),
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

/// One way in which a server departs from its protocol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// It refuses this value at this JSON pointer. Another value may be fine.
    Without {
        field: String,
        value: Value,
    },
    /// It wants `max_tokens` under OpenAI's newer name.
    MaxCompletionTokens,
    MaxTokensAtMost(u64),
    /// Its highest level of thinking is `high`.
    NoMaxEffort,
    /// It wants a level where a budget is usual, or the other way round.
    OtherThinking,
    ReasoningRequired,
    ReasoningRefused,
    /// It refuses the opaque data that it sent.
    Unsealed,
    /// Call ids must be nine letters or digits.
    ShortIds,
    AlternatingRoles,
    NoSystemRole,
    NoCacheMarks,
    NoSchema,
    NoImages,
    NoTools,
    /// Its API is with `/v1` where we guessed without, or the other way round.
    OtherPrefix,
}

impl Quirk {
    /// Whether it is worth remembering, rather than a matter of how the server was last started
    /// or of one conversation.
    pub fn lasts(&self) -> bool {
        !matches!(self, Self::Unsealed | Self::NoImages | Self::NoTools | Self::MaxTokensAtMost(_))
    }

    /// What the user should be told on its being learned.
    pub fn notice(&self) -> Option<&'static str> {
        match self {
            Self::NoTools => {
                Some("The server refuses native tools, so they are described in the prompt.")
            }
            Self::NoImages => Some("The server refuses images, so the model is not shown them."),
            Self::Without { field, .. }
                if has_any(field, &["think", "effort"]) || field == "/reasoning" =>
            {
                Some("The server refuses this level of thinking, so the model's default applies.")
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Quirks(pub Vec<Quirk>);

impl Quirks {
    pub fn has(&self, quirk: &Quirk) -> bool {
        self.0.contains(quirk)
    }

    pub fn with(&self, quirk: Quirk) -> Self {
        let mut quirks = self.clone();
        // These two contradict each other, so the newer stands.
        let is_about_reasoning =
            |q: &Quirk| matches!(q, Quirk::ReasoningRequired | Quirk::ReasoningRefused);
        quirks.0.retain(|old| {
            *old != quirk && !(is_about_reasoning(old) && is_about_reasoning(&quirk))
        });
        quirks.0.push(quirk);
        quirks
    }

    pub fn max_tokens(&self) -> Option<u64> {
        let limit = |quirk: &Quirk| {
            if let Quirk::MaxTokensAtMost(limit) = quirk { Some(*limit) } else { None }
        };
        self.0.iter().filter_map(limit).min()
    }

    /// Takes the refused fields out of `body`.
    pub fn trim(&self, body: &mut Value) {
        for quirk in &self.0 {
            if let Quirk::Without { field, value } = quirk
                && body.pointer(field) == Some(value)
                && let Some((parent, name)) = field.rsplit_once('/')
                && let Some(Value::Object(parent)) = body.pointer_mut(parent)
            {
                parent.shift_remove(name);
            }
        }
    }
}

/// The quirks that could explain why `body` was refused, the likeliest first.
pub fn suspects(refusal: &Refusal, body: &Value) -> Vec<Quirk> {
    let words = refusal.words.as_str();
    let says = |phrases: &[&str]| has_any(words, phrases);
    if refusal.status == 404 && !says(&["model", "tool", "image"]) {
        return vec![Quirk::OtherPrefix];
    }
    if !matches!(refusal.status, 400 | 404 | 422 | 500 | 501) {
        return Vec::new();
    }
    let unsupported = says(&UNSUPPORTED);
    let about_history = says(&["reasoning_content", "reasoning_details", "reasoning_text"])
        || (says(&["reasoning"]) && says(&["assistant", "messages"]));
    let names_tools = says(&["'tools'", "`tools`", "\"tools\\\"", "\"tools\"]", ": tools"]);
    let cues = [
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
        (
            says(&["signature", "encrypted content", "encrypted_content", "extra_content"]),
            Quirk::Unsealed,
        ),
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
    ];
    let cued = cues.into_iter().filter_map(|(applies, quirk)| applies.then_some(quirk));
    // A crash or an overflow may name a field too, without refusing it.
    let is_about_fields = refusal.status < 500 || unsupported;
    let is_overflow = says(&[
        "context length",
        "context_length",
        "context window",
        "context size",
        "context limit",
    ]);
    let without =
        OPTIONAL.iter().filter(|_| is_about_fields && !is_overflow).filter_map(|(field, cues)| {
            let name = field.rsplit('/').next()?.to_lowercase();
            let value = body.pointer(field).filter(|_| words.contains(&name) || says(cues))?;
            Some(Quirk::Without { field: (*field).into(), value: value.clone() })
        });
    let lower_limit = lower_limit(words, body).filter(|_| is_about_fields && !is_overflow);
    cued.chain(lower_limit).chain(without).collect()
}

/// Reads the limit from a refusal such as `max_tokens: 32000 > 8192`.
fn lower_limit(words: &str, body: &Value) -> Option<Quirk> {
    let mut fields = ["max_tokens", "max_completion_tokens", "max_output_tokens"].into_iter();
    let sent = fields.find_map(|field| body[field].as_u64().filter(|_| words.contains(field)))?;
    numbers(words).filter(|number| (1000..sent).contains(number)).max().map(Quirk::MaxTokensAtMost)
}
