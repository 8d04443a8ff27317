//! Failures, sorted by what can be done about them.

use std::time::Duration;

use serde_json::Value;

use crate::text::truncate;

/// Why a model gave no reply.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ProviderError {
    /// What can be done about it.
    pub kind: ErrorKind,
    /// The cause, in the server's own words where it gave any.
    pub message: String,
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
        Self { kind, message: message.into() }
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Retryable { after: None }, message)
    }

    pub(super) fn from_response(status: u16, body: &str, after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let said = json["error"]["message"].as_str().unwrap_or(body);
        let has = |words: &[&str]| words.iter().any(|word| body.contains(word));
        let kind = match status {
            401 | 403 => ErrorKind::Auth,
            402 => ErrorKind::Quota,
            429 if has(&["insufficient_quota", "usage_limit"]) => ErrorKind::Quota,
            400 if has(&["context_length", "context_size"]) => ErrorKind::Overflow { limit: None },
            408 | 429 | 500.. => ErrorKind::Retryable { after },
            _ => ErrorKind::Fatal,
        };
        Self::new(kind, format!("the server answered {status}: {}", truncate::head(said, 2000)))
    }
}
