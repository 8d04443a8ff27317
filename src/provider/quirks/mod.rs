//! Extra demands that a server makes, and learning them from its refusals.

mod suspects;

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use suspects::suspects;

use self::suspects::SAMPLING;
use super::error::has_any;
use crate::protocol::Sealed;

/// The names under which Chat Completions servers send reasoning.
pub const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// One way in which a server departs from its protocol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quirk {
    /// It refuses this value at this JSON pointer. Without a value, it refuses any.
    Without {
        field: String,
        value: Option<Value>,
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
    /// It has refused this opaque data, which it once sent. What it sends later may be fine.
    RefusedSeals(Vec<u64>),
    /// It takes a thinking block back only after the very request that the block answered.
    BoundThinking,
    /// The model cannot stop thinking, so `low` is its least.
    AlwaysThinks,
    /// The least that the model does is to think between calls.
    ThinksBetweenTools,
    /// It takes tools for this model in the Responses protocol only.
    NeedsResponses,
    /// It routes requests with the same `prompt_cache_key` to the same cache.
    CacheKey,
    /// It takes function tools in an `additional_tools` item, and not in `tools`.
    AdditionalTools,
    /// It refuses names such as `$top` in a tool's schema.
    PlainPropertyNames,
    /// It makes a grammar of each schema, which a large bound on a length breaks.
    NoLargeBounds,
    ToolsAtMost(usize),
    /// It limits the size of a request, which leaves about this much for images.
    ImageBytesAtMost(usize),
    ImagesAtMost(usize),
    /// It takes only tools whose arguments are JSON.
    NoFreeformTools,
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
        match self {
            // The user should hear in each session that a setting of theirs has no effect.
            Self::Without { field, .. } => !SAMPLING.contains(&field.as_str()),
            Self::RefusedSeals(_)
            | Self::NoImages
            | Self::NoTools
            | Self::MaxTokensAtMost(_)
            | Self::ToolsAtMost(_)
            | Self::ImagesAtMost(_)
            | Self::ImageBytesAtMost(_) => false,
            _ => true,
        }
    }

    /// What the user should be told on its being learned.
    pub fn notice(&self) -> String {
        let consequence = match self {
            Self::NoTools => "native tools, so they are described in the prompt".into(),
            Self::NoImages => "images, so the model is not shown them".into(),
            Self::ImageBytesAtMost(_) => "a request of this size, so images are left out".into(),
            Self::ImagesAtMost(_) => "this many images, so the oldest are left out".into(),
            Self::NeedsResponses => "this in Chat Completions, so Responses is used".into(),
            Self::ToolsAtMost(count) => {
                format!("more than {count} tools, so the last are left out")
            }
            Self::Without { field, .. } if SAMPLING.contains(&field.as_str()) => {
                format!(
                    "`{}`, so that setting is left out",
                    field.rsplit('/').next().unwrap_or(field)
                )
            }
            Self::Without { field, .. }
                if has_any(field, &["think", "effort"]) || field == "/reasoning" =>
            {
                "this level of thinking, so the model's default applies".into()
            }
            Self::Without { field, .. } => {
                format!("`{}`, so that field is left out", field.trim_start_matches('/'))
            }
            Self::MaxTokensAtMost(count) => {
                format!("replies this long, so they are limited to {count} tokens")
            }
            Self::NoMaxEffort | Self::AlwaysThinks | Self::ThinksBetweenTools => {
                "this level of thinking, so the nearest one applies".into()
            }
            Self::ReasoningRefused | Self::RefusedSeals(_) | Self::BoundThinking => {
                "the model's earlier reasoning, so that is left out".into()
            }
            Self::NoCacheMarks => "cache marks, so requests may cost more".into(),
            Self::NoSchema => "a schema for the reply, so none is sent".into(),
            Self::OtherPrefix => "this path, so the one with or without `/v1` is used".into(),
            Self::MaxCompletionTokens
            | Self::OtherThinking
            | Self::ReasoningRequired
            | Self::CacheKey
            | Self::AdditionalTools
            | Self::NoFreeformTools
            | Self::PlainPropertyNames
            | Self::NoLargeBounds
            | Self::ShortIds
            | Self::AlternatingRoles
            | Self::NoSystemRole => "the usual form of a request, so another is used".into(),
        };
        format!("The server refuses {consequence}.")
    }
}

fn seal_id(sealed: &Sealed) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&sealed.parts, &sealed.calls).hash(&mut hasher);
    hasher.finish()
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
        self.least(|quirk| if let Quirk::MaxTokensAtMost(n) = quirk { Some(*n) } else { None })
    }

    pub fn max_tools(&self) -> Option<usize> {
        self.least(|quirk| if let Quirk::ToolsAtMost(n) = quirk { Some(*n) } else { None })
    }

    pub fn remove_image_limit(&mut self) {
        self.0
            .retain(|quirk| !matches!(quirk, Quirk::ImageBytesAtMost(_) | Quirk::ImagesAtMost(_)));
    }

    pub fn max_image_bytes(&self) -> Option<usize> {
        self.least(|quirk| if let Quirk::ImageBytesAtMost(n) = quirk { Some(*n) } else { None })
    }

    pub fn max_images(&self) -> Option<usize> {
        self.least(|quirk| if let Quirk::ImagesAtMost(n) = quirk { Some(*n) } else { None })
    }

    fn least<T: Ord>(&self, limit: impl Fn(&Quirk) -> Option<T>) -> Option<T> {
        self.0.iter().filter_map(limit).min()
    }

    pub fn refuses(&self, sealed: &Sealed) -> bool {
        let lists_it = |quirk: &Quirk| matches!(quirk, Quirk::RefusedSeals(ids) if ids.contains(&seal_id(sealed)));
        self.0.iter().any(lists_it)
    }

    /// Takes the refused fields out of `body`.
    pub fn trim(&self, body: &mut Value) {
        for quirk in &self.0 {
            if let Quirk::Without { field, value } = quirk
                && (value.is_none() || body.pointer(field) == value.as_ref())
                && let Some((parent, name)) = field.rsplit_once('/')
                && let Some(Value::Object(parent)) = body.pointer_mut(parent)
            {
                parent.shift_remove(name);
            }
        }
    }
}
