//! OAuth: finding the authorisation server, the browser's redirect, the token endpoint, and the
//! stored tokens. Nothing here knows of any one service.

mod client;
mod discovery;
mod redirect;
mod store;

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
pub use client::{Client, TokenError, exchange};
pub use discovery::{Authority, Challenge, Registration};
pub use redirect::{Redirect, Visitor};
use ring::digest::{SHA256, digest};
pub use store::{TokenStore, stored_secrets};

/// A fresh `state`, `nonce` or PKCE verifier.
pub fn random_text() -> Result<String> {
    let random = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    let random = random.map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random.expose()))
}

/// The `S256` challenge of a PKCE verifier.
fn challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))
}

#[test]
fn the_challenge_is_that_of_rfc_7636() {
    assert_eq!(
        challenge("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"),
        "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
    );
}
