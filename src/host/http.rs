//! The HTTP clients. They are built at first use, which keeps TLS off the path to the first frame.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A builder fit for `url`. It follows no redirect, since that could carry a key to another host.
pub fn builder(url: &Url) -> ClientBuilder {
    super::tls::install();
    let builder = Client::builder()
        .user_agent(concat!("agent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none());
    // Loading the system's roots takes milliseconds, and plain HTTP has no use for them.
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

/// Whether `url` is on this computer.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The shared client for `url`. A proxy could not reach this computer, so none is used for that.
pub fn client(url: &Url) -> Result<Client> {
    static CLIENTS: [[OnceLock<Client>; 2]; 2] = [const { [const { OnceLock::new() }; 2] }; 2];
    let is_direct = is_loopback(url);
    let shared = &CLIENTS[usize::from(url.scheme() == "https")][usize::from(is_direct)];
    if let Some(client) = shared.get() {
        return Ok(client.clone());
    }
    let builder = if is_direct { builder(url).no_proxy() } else { builder(url) };
    let client = builder.build().context("cannot set up HTTP; check the system's CA store")?;
    Ok(shared.get_or_init(|| client).clone())
}

/// The whole body, unless it has more than `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= limit, "the answer is over {} MB", limit / 1_000_000);
    }
    Ok(body)
}
