//! One HTTP request to a server, with or without a sign-in.

use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderMap, LOCATION};
use reqwest::{Method, Response};
use serde_json::Value;
use url::Url;

use crate::host::http;

/// This limits connecting, and each listing.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub const EVENT_STREAM: &str = "text/event-stream";
const MAX_REDIRECTS: usize = 5;

/// Sends one request, and follows the redirects that keep both its body and its origin.
pub async fn send(
    method: Method,
    url: &Url,
    headers: &HeaderMap,
    body: Option<&Value>,
) -> anyhow::Result<Response> {
    let mut url = url.clone();
    for _ in 0..=MAX_REDIRECTS {
        let request = http::client(&url)?.request(method.clone(), url.clone());
        let request = request.header(ACCEPT, format!("application/json, {EVENT_STREAM}"));
        let request = body.into_iter().fold(request, |request, body| request.json(body));
        // A URL may hold a key.
        let sent = request.headers(headers.clone()).send().await;
        let response = sent.map_err(reqwest::Error::without_url)?;
        if !matches!(response.status().as_u16(), 307 | 308) {
            return Ok(response);
        }
        let target = header(&response, LOCATION.as_str()).and_then(|to| url.join(&to).ok());
        let Some(target) = target else { return Ok(response) };
        let origin = target.origin().ascii_serialization();
        anyhow::ensure!(
            target.origin() == url.origin(),
            "it redirects to {origin}. If you trust that, make it the `url`"
        );
        url = target;
    }
    anyhow::bail!("it redirects more than {MAX_REDIRECTS} times")
}

pub fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.into())
}
