//! Failures, sorted by what can be done about them. Every server has its own words for the same
//! few things, so the words are kept here, as lists.

use std::time::Duration;

use serde_json::Value;

use crate::text::truncate;

const MAX_MESSAGE_BYTES: usize = 2000;

const QUOTA: [&str; 12] = [
    "insufficient_quota",
    "usage_limit",
    "usage limit",
    "usagelimit",
    "billing_error",
    "billing_hard_limit",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "out of credits",
    "spending limit",
    "perday",
];
const RATE_LIMIT: [&str; 7] = [
    "rate limit",
    "rate_limit",
    "too many requests",
    "per minute",
    "throttl",
    "resource_exhausted",
    "please wait",
];
const OVERFLOW: [&str; 18] = [
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "context_window",
    "context limit",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum prompt length",
    "maximum model length",
    "maximum number of tokens allowed",
    "reduce the length of the messages",
    "exceeded model token limit",
    "prompt token count",
    "prompt exceeds max length",
    "request_too_large",
];
/// The first number after one of these is the window.
const BEFORE_WINDOW: [&str; 13] = [
    "\"n_ctx\":",
    "context length is",
    "context length of",
    "context length (",
    "context size (",
    "context window of",
    "maximum prompt length is",
    "maximum model length",
    "number of tokens allowed",
    "for model with",
    "token limit:",
    "limit of",
    " > ",
];
const AUTH: [&str; 5] = [
    "invalid_api_key",
    "api_key_invalid",
    "authentication_error",
    "api key not valid",
    "incorrect api key",
];
/// Refusals that some servers send with a status of 500, or in a stream with none.
const PERMANENT: [&str; 4] =
    ["invalid_request", "invalid_prompt", "--jinja", "requires more system memory"];

/// Why a model gave no reply.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ProviderError {
    /// What can be done about it.
    pub kind: ErrorKind,
    /// The cause, in the server's own words where it gave any.
    pub message: String,
    /// This is set if the server refused the request outright.
    pub(super) refusal: Option<Refusal>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Refusal {
    pub status: u16,
    /// The body, in lower case.
    pub words: String,
}

/// What can be done about a [`ProviderError`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Trying again may work.
    Retryable {
        /// How long the server asked us to wait.
        after: Option<Duration>,
    },
    /// The request is too long for the model.
    Overflow {
        /// The real window in tokens, if the server named it.
        limit: Option<u64>,
    },
    /// The key is missing or refused.
    Auth,
    /// The account has run out.
    Quota,
    /// The same request would fail again.
    Fatal,
}

impl ProviderError {
    /// A failure of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), refusal: None }
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retryable { after: None }, message)
    }

    pub(super) fn fatal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    pub(super) fn filtered(reason: &str) -> Self {
        Self::fatal(format!(
            "the provider stopped the reply ({reason}). Reword it, or try another model."
        ))
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.status == 404)
    }

    pub(super) fn from_response(status: u16, body: &str, after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Text out again, so that spacing and escapes such as `\u003e` hide no phrase.
        let words =
            if json.is_null() { body.to_lowercase() } else { json.to_string().to_lowercase() };
        let said = said(&json).unwrap_or_else(|| plain(body));
        let message =
            format!("the server answered {status}: {}", truncate::head(&said, MAX_MESSAGE_BYTES));
        let kind = classify(status, &words, after);
        Self { kind, message, refusal: Some(Refusal { status, words }) }
    }

    /// An error that came with a status of 200.
    pub(super) fn from_event(event: &Value) -> Self {
        let codes = [&event["error"]["code"], &event["error"]["status"], &event["code"]];
        let code = |code: &Value| code.as_u64().or_else(|| code.as_str()?.parse().ok());
        let status = codes.into_iter().filter_map(code).find(|code| (400..600).contains(code));
        let said = said(event).unwrap_or_else(|| event.to_string());
        Self::new(
            classify(status.unwrap_or(500) as u16, &event.to_string().to_lowercase(), None),
            format!("the server reported an error: {}", truncate::head(&said, MAX_MESSAGE_BYTES)),
        )
    }
}

pub(super) fn has_any(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

fn classify(status: u16, words: &str, after: Option<Duration>) -> ErrorKind {
    let has = |phrases| has_any(words, phrases);
    let after = after
        .or_else(|| number_after(words, "\"retrydelay\":").map(|s| Duration::from_secs(s + 1)));
    match status {
        402 => ErrorKind::Quota,
        _ if has(&QUOTA) => ErrorKind::Quota,
        401 | 403 => ErrorKind::Auth,
        _ if has(&AUTH) => ErrorKind::Auth,
        // One request that is larger than a minute's allowance will never get through.
        413 if has(&RATE_LIMIT) => ErrorKind::Quota,
        429 => ErrorKind::Retryable { after },
        _ if has(&RATE_LIMIT) => ErrorKind::Retryable { after },
        _ if status == 413 || has(&OVERFLOW) => {
            let mut numbers = BEFORE_WINDOW.iter().filter_map(|cue| number_after(words, cue));
            ErrorKind::Overflow { limit: numbers.find(|limit| *limit >= 128) }
        }
        500 if has(&PERMANENT) => ErrorKind::Fatal,
        501 | 505 => ErrorKind::Fatal,
        408 | 409 | 425 | 500.. => ErrorKind::Retryable { after },
        _ => ErrorKind::Fatal,
    }
}

fn number_after(words: &str, cue: &str) -> Option<u64> {
    numbers(truncate::head(words.split_once(cue)?.1, 24)).next()
}

/// The whole numbers in `text`, with or without commas between the thousands.
pub(super) fn numbers(text: &str) -> impl Iterator<Item = u64> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != ',');
    runs.filter_map(|run| run.replace(',', "").parse().ok())
}

/// The server's own message, wherever it put it.
fn said(json: &Value) -> Option<String> {
    match json {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Array(items) => items.iter().find_map(said),
        _ => {
            let own = ["error", "message", "detail"].iter().find_map(|key| said(json.get(key)?))?;
            // A router's own message says only that the provider behind it failed.
            Some(said(&json["metadata"]["raw"]).map_or(own.clone(), |raw| format!("{own}: {raw}")))
        }
    }
}

/// A body that is not the usual JSON, such as a gateway's error page.
fn plain(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    let text = title.map_or(body, |(title, _)| title).trim();
    if text.is_empty() { "(no message)".into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kind(status: u16, message: &str) -> ErrorKind {
        let body = json!({"error": {"message": message}}).to_string();
        ProviderError::from_response(status, &body, None).kind
    }

    #[test]
    fn overflow_gives_its_limit_in_any_servers_words() {
        for message in [
            "This model's maximum context length is 32,768 tokens. However, you requested 40000.",
            "prompt is too long: 40000 tokens > 32768 maximum",
            "The input token count (40000) exceeds the maximum number of tokens allowed (32768).",
            "request (40000 tokens) exceeds the available context size (32768 tokens)",
            "This model's maximum prompt length is 32768 but the request contains 40000 tokens.",
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            "the model is loaded with context length of only 32768 tokens",
        ] {
            assert_eq!(kind(400, message), ErrorKind::Overflow { limit: Some(32768) }, "{message}");
        }
        let unnamed = kind(500, "the input length exceeds the context length");
        assert_eq!(unnamed, ErrorKind::Overflow { limit: None });
    }

    #[test]
    fn rate_limits_are_neither_overflow_nor_quota() {
        let retry = ErrorKind::Retryable { after: None };
        assert_eq!(kind(429, "Too many tokens; reduce the length of the messages"), retry);
        assert_eq!(kind(400, "Throttling: too many tokens, please wait"), retry);
        assert_eq!(
            kind(413, "Request too large on tokens per minute: Limit 6000"),
            ErrorKind::Quota
        );
        assert_eq!(kind(400, "Your credit balance is too low"), ErrorKind::Quota);
        assert_eq!(kind(400, "API key not valid."), ErrorKind::Auth);
        assert_eq!(kind(400, "no such thing"), ErrorKind::Fatal);
    }
}
