//! HTTP, and the lines of a streamed response.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Client, Response, Url};
use serde_json::Value;
use tokio::time::timeout;

use super::{ErrorKind, ProviderError};
use crate::host::http;

pub struct Transport {
    base_url: Url,
    key: Option<String>,
    /// How long the server may say nothing.
    silence: Duration,
}

impl Transport {
    pub fn new(base_url: &str, key: Option<String>, silence: Duration) -> Result<Self> {
        let base_url = Url::parse(&format!("{}/", base_url.trim_end_matches('/')))
            .with_context(|| format!("`{base_url}` is not a URL"))?;
        Ok(Self { base_url, key, silence })
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Lines, ProviderError> {
        let fatal = |error| ProviderError::new(ErrorKind::Fatal, format!("{error:#}"));
        let client: Client = http::client(&self.base_url).map_err(fatal)?;
        let mut request = client.post(format!("{}{path}", self.base_url)).json(body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = patiently(self.silence, request.send()).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(Lines { response, silence: self.silence, unread: VecDeque::new() });
        }
        let after = response.headers().get("retry-after").and_then(|v| v.to_str().ok());
        let after = after.and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let body = patiently(self.silence, response.text()).await?;
        Err(ProviderError::from_response(status.as_u16(), &body, after))
    }
}

async fn patiently<T>(
    silence: Duration,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, ProviderError> {
    match timeout(silence, step).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(ProviderError::transient(format!("{:#}", anyhow::anyhow!(error)))),
        Err(_) => Err(ProviderError::transient(format!("the server was silent for {silence:?}"))),
    }
}

pub struct Lines {
    response: Response,
    silence: Duration,
    unread: VecDeque<u8>,
}

impl Lines {
    pub async fn next(&mut self) -> Result<Option<String>, ProviderError> {
        let length = loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                break end + 1;
            }
            match patiently(self.silence, self.response.chunk()).await? {
                Some(chunk) => self.unread.extend(chunk),
                None if self.unread.is_empty() => return Ok(None),
                None => break self.unread.len(),
            }
        };
        let line: Vec<u8> = self.unread.drain(..length).collect();
        Ok(Some(String::from_utf8_lossy(&line).trim_end().to_owned()))
    }
}
