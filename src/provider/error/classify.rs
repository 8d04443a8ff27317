//! Reads what kind of failure a server reports. Its error code counts first, then its status, and
//! its words last. Every server has its own words for the same few things, so those are lists.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Cause, ErrorKind};
use crate::text::truncate;

/// Parts of error codes that leave no doubt. The first that fits counts.
const CODES: [(&str, Class); 21] = [
    ("tool_use_failed", Class::RejectedCall),
    ("output_parse_failed", Class::RejectedCall),
    ("context_length_exceeded", Class::Overflow),
    ("exceed_context_size", Class::Overflow),
    ("request_too_large", Class::TooLarge),
    ("insufficient_quota", Class::Quota),
    ("usage_limit", Class::Quota),
    ("budget_exceeded", Class::Quota),
    ("user_not_eligible", Class::Quota),
    ("invalid_api_key", Class::Auth),
    ("overloaded", Class::Busy),
    ("usage_unavailable", Class::Busy),
    ("user_unavailable", Class::Busy),
    ("policy", Class::Filtered),
    ("content_filter", Class::Filtered),
    ("unsupported_capability", Class::Final),
    ("invalid_image", Class::Final),
    ("invalid_base64_image", Class::Final),
    ("unsupported_image", Class::Final),
    ("image_too_", Class::Final),
    ("image_parse_error", Class::Final),
];
/// Fields in which a server repeats the model's output or our request.
const ECHOES: [&str; 4] = ["failed_generation", "input", "messages", "prompt"];
/// A message with one of these goes on to quote the model.
const REJECTED_CALL: [&str; 6] = [
    "xml syntax error",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "tool call validation failed",
    "failed to call a function",
];
const OVERLOAD: [&str; 3] = ["overloaded", "at capacity", "high demand"];
const BEFORE_WAIT: [&str; 9] = [
    "\"retrydelay\":\"",
    "again in ",
    "again after ",
    "retry in ",
    "retry after ",
    "wait ",
    "resets in ",
    "reset in ",
    "reset after ",
];
const QUOTA: [&str; 13] = [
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
    "key limit exceeded",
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
/// Some servers refuse too many bytes with a 400.
const TOO_LARGE: [&str; 9] = [
    "request_too_large",
    "payload size exceeds",
    "payload too large",
    "payload is too large",
    "entity too large",
    "body exceeds",
    "body size exceeds",
    "body too large",
    "body is too large",
];
const OVERFLOW: [&str; 21] = [
    "maximum allowed input length",
    "range of input length",
    "input token limit",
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
    "n_ctx",
];
/// The first number after one of these is the window.
const BEFORE_WINDOW: [&str; 16] = [
    "allowed input length of",
    "input length should be [1,",
    "\"n_ctx\":",
    "n_ctx:",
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

#[derive(Clone, Copy)]
enum Class {
    Auth,
    Busy,
    Filtered,
    Final,
    Overflow,
    Passing,
    Quota,
    RejectedCall,
    TooLarge,
}

/// What a server said of a failure.
pub struct Evidence {
    status: u16,
    error: Value,
    /// Its `code` and `type`, in lower case.
    codes: String,
    /// The body in lower case, without its echoes.
    pub words: String,
}

impl Evidence {
    pub fn new(status: u16, body: &Value) -> Self {
        let mut body = body.clone();
        remove_echoes(&mut body);
        let error = body.get("error").unwrap_or(&body);
        let codes = format!("{} {}", error["code"], error["type"]).to_lowercase();
        // Writing the JSON out again keeps spacing and escapes from hiding a phrase.
        Self { status, error: error.clone(), codes, words: body.to_string().to_lowercase() }
    }

    /// `after` is the wait that the headers asked for.
    pub fn classify(&self, after: Option<Duration>) -> (ErrorKind, Cause) {
        let retryable = || ErrorKind::Retryable { after: after.or_else(|| wait_in(&self.words)) };
        let kind = match self.class() {
            Class::RejectedCall => return (ErrorKind::Retryable { after }, Cause::RejectedCall),
            Class::Busy => return (retryable(), Cause::Busy),
            Class::Filtered => return (ErrorKind::Fatal, Cause::Filtered),
            Class::Passing => retryable(),
            Class::Auth => ErrorKind::Auth,
            Class::Final => ErrorKind::Fatal,
            Class::Quota => ErrorKind::Quota,
            Class::TooLarge => ErrorKind::TooLarge,
            // A crash may quote anything, so a number in one is not believed.
            Class::Overflow if self.status >= 500 && !self.words.contains("n_ctx") => {
                ErrorKind::Overflow { limit: None }
            }
            Class::Overflow => ErrorKind::Overflow { limit: window_in(&self.words) },
        };
        (kind, Cause::Other)
    }

    /// When a limit ends, by the wait that the headers asked for or else by the body.
    pub fn resets_at(&self, after: Option<Duration>) -> Option<Timestamp> {
        let now = Timestamp::now();
        let stated = self.error["resets_in_seconds"].as_u64().map(Duration::from_secs);
        let reset = match stated.or(after).or_else(|| wait_in(&self.words)) {
            Some(wait) => now.checked_add(wait).ok()?,
            None => Timestamp::from_second(self.error["resets_at"].as_i64()?).ok()?,
        };
        if reset > now { Some(reset) } else { None }
    }

    fn class(&self) -> Class {
        let is_rate_limit = self.codes.replace('_', "").contains("ratelimit")
            && (!has_any(&self.words, &QUOTA) || wait_in(&self.words).is_some());
        if self.status == 429 && is_rate_limit {
            return Class::Busy;
        }
        if let Some((_, class)) = CODES.iter().find(|(code, _)| self.codes.contains(code)) {
            return *class;
        }
        let has = |phrases| has_any(&self.words, phrases);
        match self.status {
            _ if has(&REJECTED_CALL) => Class::RejectedCall,
            402 => Class::Quota,
            401 | 403 | 429 if has(&QUOTA) => Class::Quota,
            401 | 403 => Class::Auth,
            // One request that is larger than a minute's allowance will never get through.
            413 if has(&RATE_LIMIT) => Class::Quota,
            413 if has(&OVERFLOW) => Class::Overflow,
            413 => Class::TooLarge,
            429 | 503 | 529 => Class::Busy,
            ..500 if has(&QUOTA) => Class::Quota,
            _ if has(&AUTH) => Class::Auth,
            _ if has(&RATE_LIMIT) => Class::Busy,
            _ if has(&OVERFLOW) => Class::Overflow,
            _ if has(&TOO_LARGE) => Class::TooLarge,
            500 if has(&PERMANENT) => Class::Final,
            501 | 505 => Class::Final,
            500.. if has(&OVERLOAD) => Class::Busy,
            408 | 409 | 425 | 500.. => Class::Passing,
            _ => Class::Final,
        }
    }
}

fn remove_echoes(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items.iter_mut() {
                remove_echoes(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|name, _| !ECHOES.contains(&name.as_str()));
            for item in fields.values_mut() {
                remove_echoes(item);
            }
        }
        // Python servers end a validation error with the value that they were given.
        Value::String(text) => text.truncate(text.find("input_value=").unwrap_or(text.len())),
        _ => {}
    }
}

pub fn window_in(words: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().filter_map(|cue| number_after(words, cue)).find(|limit| *limit >= 128)
}

fn wait_in(words: &str) -> Option<Duration> {
    BEFORE_WAIT.iter().find_map(|cue| {
        let after = words.split_once(cue)?.1;
        duration(after.trim_start_matches("for ").trim_start_matches("about "))
    })
}

/// Reads a time such as `1m30.5s` or `20 seconds` from the start of `text`.
fn duration(text: &str) -> Option<Duration> {
    let (number, rest) = split_while(text.trim_start(), |c| c.is_ascii_digit() || c == '.');
    let (unit, rest) = split_while(rest.trim_start(), char::is_alphabetic);
    let seconds = match unit {
        "ms" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    let first = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
    // Only hours and minutes have a smaller unit after them.
    let more = if seconds > 1.0 { duration(truncate::head(rest, 24)) } else { None };
    first.checked_add(more.unwrap_or_default())
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

pub fn has_any(words: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| words.contains(phrase))
}

pub fn number_after(words: &str, cue: &str) -> Option<u64> {
    numbers(truncate::head(words.split_once(cue)?.1, 24)).next()
}

/// The whole numbers in `text`, with or without commas between the thousands.
pub fn numbers(text: &str) -> impl Iterator<Item = u64> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != ',');
    runs.filter_map(|run| run.replace(',', "").parse().ok())
}

#[test]
fn a_quotation_decides_nothing_and_a_rate_limit_is_waited_out() {
    let kind = |status, code: &str, message: &str| {
        let body = serde_json::json!({"error": {"code": code, "message": message}});
        Evidence::new(status, &body).classify(None).0
    };
    let after =
        |seconds: Option<u64>| ErrorKind::Retryable { after: seconds.map(Duration::from_secs) };
    assert_eq!(kind(500, "", "XML syntax error: // context window of 512"), after(None));
    assert_eq!(kind(500, "", "crashed at '// usage limit reached'"), after(None));
    assert_eq!(kind(400, "", "bad [input_value='context window of 4096']"), ErrorKind::Fatal);
    assert_eq!(kind(403, "", "Key limit exceeded (total limit)"), ErrorKind::Quota);
    assert_eq!(kind(400, "budget_exceeded", ""), ErrorKind::Quota);
    assert_eq!(kind(429, "RateLimitPolicyExceeded", "Please wait for 4 seconds"), after(Some(4)));
    assert_eq!(
        kind(429, "rate_limit_exceeded", "Raise your usage limit. It resets in 2s"),
        after(Some(2))
    );
}
