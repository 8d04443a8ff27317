//! `fetch` and `web_search`.

mod address;
mod fetch;
mod html;
mod search;

pub use address::Visits;
use anyhow::{Result, anyhow, ensure};
pub use fetch::Fetch;
use reqwest::Response;
pub use search::WebSearch;

const MAX_BODY_BYTES: usize = 5_000_000;

async fn body(mut response: Response) -> Result<Vec<u8>> {
    let too_large = "it is over 5 MB; download it with bash and curl";
    ensure!(response.content_length().unwrap_or(0) <= MAX_BODY_BYTES as u64, too_large);
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend(&chunk);
        ensure!(body.len() <= MAX_BODY_BYTES, too_large);
    }
    Ok(body)
}

/// Only the innermost error says anything, and the outer ones repeat the URL.
fn cause(error: reqwest::Error) -> anyhow::Error {
    anyhow!("{}", anyhow::Error::from(error.without_url()).root_cause())
}
