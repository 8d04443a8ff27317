//! Failures, sorted by what can be done about them.

mod classify;

use std::time::Duration;

pub(super) use classify::{has_any, number_after, numbers, window_in};
use jiff::Timestamp;
use serde_json::Value;

use self::classify::Evidence;
use crate::text::truncate;

const MAX_MESSAGE_BYTES: usize = 2000;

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
    pub(super) refusal: Option<Box<Refusal>>,
    pub(super) cause: Cause,
    /// When the server says that its limit ends.
    pub(crate) resets_at: Option<Timestamp>,
}

/// What is behind a failure that may pass, which decides how it is tried again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// A rate limit or an overload.
    Busy,
    /// The server checks the model's calls, and this one was faulty.
    RejectedCall,
    /// A content filter, which would only say the same again.
    Filtered,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Refusal {
    pub status: u16,
    /// Whether it is about the bytes of the request.
    pub is_too_large: bool,
    /// The body in lower case, without what it quotes from the model or the request.
    pub words: String,
    /// The request's field at fault as a JSON pointer, if the server names one in `param`.
    pub field: Option<String>,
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
    /// The request has too many bytes for the server or a proxy, whatever the model's window.
    TooLarge,
}

impl ProviderError {
    /// A failure of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), refusal: None, cause: Cause::Other, resets_at: None }
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retryable { after: None }, message)
    }

    pub(super) fn fatal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Fatal, message)
    }

    pub(super) fn filtered(reason: &str) -> Self {
        let message =
            format!("the provider stopped the reply ({reason}). Reword it, or try another model.");
        Self { cause: Cause::Filtered, ..Self::fatal(message) }
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.cause == Cause::Filtered
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.status == 404)
    }

    pub(super) fn from_response(status: u16, body: &str, after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_else(|_| plain(body).into());
        let said = said(&json).unwrap_or_else(|| plain(body));
        let message =
            format!("the server answered {status}: {}", truncate::head(&said, MAX_MESSAGE_BYTES));
        let evidence = Evidence::new(status, &json);
        let (kind, cause) = evidence.classify(after);
        let param = json["error"]["param"].as_str().filter(|param| !param.is_empty());
        let field = param.map(|param| format!("/{}", param.replace('.', "/")));
        let resets_at = evidence.resets_at(after);
        let is_too_large = status == 413 || kind == ErrorKind::TooLarge;
        let refusal = match cause {
            // Nothing about the request needs adjusting when it was the model that slipped.
            Cause::RejectedCall => None,
            _ => Some(Box::new(Refusal { status, is_too_large, words: evidence.words, field })),
        };
        Self { kind, message, refusal, cause, resets_at }
    }

    /// An error that came with a status of 200.
    pub(super) fn from_event(event: &Value) -> Self {
        let codes = [&event["error"]["code"], &event["error"]["status"], &event["code"]];
        let code = |code: &Value| code.as_u64().or_else(|| code.as_str()?.parse().ok());
        let status = codes.into_iter().filter_map(code).find(|code| (400..600).contains(code));
        let said = said(event).unwrap_or_else(|| event.to_string());
        let message =
            format!("the server reported an error: {}", truncate::head(&said, MAX_MESSAGE_BYTES));
        let evidence = Evidence::new(status.unwrap_or(500) as u16, event);
        let (kind, cause) = evidence.classify(None);
        Self { kind, message, refusal: None, cause, resets_at: evidence.resets_at(None) }
    }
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

    const WORDS: &str =
        "(context length is |again in |usage limit|rate limit| > |[0-9]{1,22}|[.,hms é]){0,9}";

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
            "The prompt is greater than the context length (n_keep: 40000>= n_ctx: 32768).",
            "Input length 40000 exceeds the maximum allowed input length of 32768 tokens.",
            "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 32768]",
            "the model is loaded with context length of only 32768 tokens",
        ] {
            assert_eq!(kind(400, message), ErrorKind::Overflow { limit: Some(32768) }, "{message}");
        }
        let unnamed = kind(500, "the input length exceeds the context length");
        assert_eq!(unnamed, ErrorKind::Overflow { limit: None });
    }

    #[test]
    fn what_an_error_quotes_does_not_classify_it() {
        let retry = ErrorKind::Retryable { after: None };
        for quote in ["context window of 512", "usage limit", "invalid_api_key", "retry in 9s"] {
            assert_eq!(kind(500, &format!("error parsing tool call: raw='{quote}'")), retry);
            let groq = json!({"error": {"code": "tool_use_failed", "failed_generation": quote}});
            assert_eq!(ProviderError::from_event(&groq).kind, retry);
            let echo = json!({"detail": [{"msg": "Field required", "input": quote}]}).to_string();
            assert_eq!(ProviderError::from_response(422, &echo, None).kind, ErrorKind::Fatal);
        }
    }

    #[test]
    fn a_code_outranks_the_message() {
        for (code, expected) in [
            ("bio_policy", ErrorKind::Fatal),
            ("invalid_image", ErrorKind::Fatal),
            ("subscription_sharing_unsupported_capability", ErrorKind::Fatal),
            ("subscription_sharing_usage_limit_exceeded", ErrorKind::Quota),
            ("subscription_sharing_usage_unavailable", ErrorKind::Retryable { after: None }),
            ("request_too_large", ErrorKind::TooLarge),
        ] {
            let event = json!({"error": {"code": code, "message": "See the context window."}});
            assert_eq!(ProviderError::from_event(&event).kind, expected, "{code}");
        }
    }

    #[test]
    fn a_413_is_about_bytes_unless_it_names_the_window() {
        assert_eq!(kind(413, "Request Entity Too Large: limit of 1048576"), ErrorKind::TooLarge);
        assert_eq!(kind(413, "context length is 8192"), ErrorKind::Overflow { limit: Some(8192) });
    }

    #[test]
    fn too_many_bytes_may_come_as_a_400() {
        for words in
            ["Request payload size exceeds the limit: 20971520", "decoded body exceeds 9 bytes"]
        {
            assert_eq!(kind(400, words), ErrorKind::TooLarge, "{words}");
        }
    }

    #[test]
    fn a_spent_quota_keeps_its_reset_unless_that_is_past() {
        let reset = |second: i64| {
            let body = json!({"error": {"type": "usage_limit_reached", "resets_at": second}});
            let error = ProviderError::from_response(429, &body.to_string(), None);
            error.resets_at.map(Timestamp::as_second)
        };
        assert_eq!([99_999_999_999, 1, i64::MAX].map(reset), [Some(99_999_999_999), None, None]);
    }

    #[test]
    fn a_wait_is_read_from_the_words() {
        for (message, millis) in [
            ("Limit 30000. Please try again in 6s.", 6000),
            ("Please try again in 1m30.5s. Need more?", 90_500),
            ("Try again in 350ms", 350),
            ("Please retry after 20 seconds.", 20_000),
            ("Please wait 2 minutes, or see tier 3.", 120_000),
        ] {
            let after = Some(Duration::from_millis(millis));
            assert_eq!(kind(429, message), ErrorKind::Retryable { after }, "{message}");
        }
        assert_eq!(kind(429, "Try again in a while"), ErrorKind::Retryable { after: None });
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

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn any_refusal_is_classified_alike_whatever_it_echoes(
            status in proptest::sample::select(&[400, 401, 402, 413, 429, 500, 503][..]),
            message in WORDS,
            echo in WORDS,
        ) {
            let kind = |body: Value| ProviderError::from_response(status, &body.to_string(), None).kind;
            let plain = kind(json!({"error": {"message": message}}));
            assert_eq!(kind(json!({"error": {"message": message, "input": echo}})), plain);
            assert!(!matches!(plain, ErrorKind::Overflow { limit: Some(..128) }));
        }
    }
}
