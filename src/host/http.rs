//! The HTTP clients. They are built at first use, which keeps TLS off the path to the first frame.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A builder fit for `url`. It follows no redirect, since that could carry a key to another host.
pub fn builder(url: &Url) -> ClientBuilder {
    // aws-lc would add post-quantum key exchange, and 30 ms to the first request.
    #[allow(deprecated)]
    let crypto = rustls::crypto::ring::default_provider();
    _ = crypto.install_default();
    let builder = Client::builder()
        .user_agent(concat!("agent/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none());
    // Loading the system's roots takes milliseconds, and plain HTTP has no use for them.
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

/// The shared client for `url`.
pub fn client(url: &Url) -> Result<Client> {
    static PLAIN: OnceLock<Client> = OnceLock::new();
    static SECURE: OnceLock<Client> = OnceLock::new();
    let shared = if url.scheme() == "https" { &SECURE } else { &PLAIN };
    if let Some(client) = shared.get() {
        return Ok(client.clone());
    }
    let client = builder(url).build().context("cannot set up HTTP; check the system's CA store")?;
    Ok(shared.get_or_init(|| client).clone())
}
