//! The user's sign-in to one MCP server.

use anyhow::{Context, Result, anyhow, bail};
use reqwest::header::HeaderMap;
use reqwest::{Method, Response, StatusCode};
use rmcp::model::ProtocolVersion;
use serde_json::json;
use url::Url;

use super::config::OAuthSettings;
use super::request::{CONNECT_TIMEOUT, send};
use super::{Server, Transport};
use crate::config::keys::Key;
use crate::host::Folders;
use crate::host::clock;
use crate::oauth::{Authority, Challenge, Redirect, Registration, TokenError, TokenStore, Visitor};
use crate::text::short_hash;
use crate::tool::cache::Cached;

/// A client that was registered by hand must know its redirect's port beforehand.
const CALLBACK_PORT: u16 = 1456;

/// Tokens belong to the server's address, so that another server of the same name never gets them.
pub struct Account {
    name: String,
    pub url: Url,
    settings: OAuthSettings,
    store: TokenStore,
    /// The scopes that calls have turned out to need, for the next sign-in.
    further_scopes: Cached,
}

impl Account {
    pub fn of(server: &Server, folders: &Folders) -> Result<Self> {
        let Transport::Http { url, .. } = &server.transport else {
            bail!(
                "{} is a program on this computer, so there is nothing to sign in to",
                server.name
            )
        };
        let url = Url::parse(url).context("`url` is invalid")?;
        let owner = format!("mcp-{}", short_hash(url.as_str(), 16));
        Ok(Self {
            name: server.name.clone(),
            url,
            settings: server.oauth.clone(),
            store: TokenStore::new(folders, &owner),
            further_scopes: Cached::new(folders, &owner),
        })
    }

    pub fn is_signed_in(&self) -> bool {
        self.store.is_signed_in()
    }

    /// Returns `None` if the user has not signed in.
    pub(super) async fn token(&self, refused: Option<&Key>) -> Result<Option<Key>> {
        match self.store.access_token(refused).await {
            Ok(token) => {
                token.note_issued();
                Ok(Some(token))
            }
            Err(TokenError::SignedOut) => Ok(None),
            Err(error @ TokenError::Unavailable(_)) => Err(error.into()),
            Err(error) => Err(anyhow!("{error}. {}", self.advice())),
        }
    }

    fn advice(&self) -> String {
        format!("Run `agent mcp login {0}`, or /mcp login {0}", self.name)
    }

    /// What to tell the user, if `response` demands a sign-in or a wider one.
    pub(super) fn demand_in(&self, response: &Response) -> Option<String> {
        let challenge = Challenge::of(response.headers());
        match response.status() {
            StatusCode::UNAUTHORIZED => {
                Some(format!("it needs a sign-in (401). {}", self.advice()))
            }
            StatusCode::FORBIDDEN if challenge.error.as_deref() == Some("insufficient_scope") => {
                let scope = challenge.scope.unwrap_or_default();
                let mut scopes: Vec<String> = self.further_scopes.get().unwrap_or_default();
                scopes.extend(scope.split_whitespace().map(String::from));
                scopes.sort();
                scopes.dedup();
                self.further_scopes.set(&scopes);
                Some(format!("it needs a sign-in that allows more ({scope}). {}", self.advice()))
            }
            _ => None,
        }
    }

    pub async fn sign_in(&self, visitor: &dyn Visitor) -> Result<()> {
        let signing_in = async {
            let OAuthSettings { client_id, client_secret, callback_port, scopes } = &self.settings;
            let mut authority = self.authority().await?;
            if !scopes.is_empty() {
                authority.scopes.clone_from(scopes);
            }
            authority.scopes.extend(self.further_scopes.get::<Vec<String>>().unwrap_or_default());
            let known =
                client_id.clone().map(|id| Registration { id, secret: client_secret.clone() });
            let redirect = Redirect::listen(callback_port.unwrap_or(CALLBACK_PORT)).await?;
            self.store.save(&authority.sign_in(known, &redirect, visitor).await?).await
        };
        signing_in.await.with_context(|| format!("cannot sign in to {}", self.name))
    }

    async fn authority(&self) -> Result<Authority> {
        let challenge = clock::timeout(CONNECT_TIMEOUT, self.challenge()).await;
        Authority::discover(&self.url, &challenge.context("it does not answer")??).await
    }

    /// Has the server refuse a request. Some let anyone connect, and guard only their tools.
    async fn challenge(&self) -> Result<Challenge> {
        let hello = json!({
            "protocolVersion": ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": {},
            "clientInfo": {"name": "agent", "version": env!("CARGO_PKG_VERSION")},
        });
        for (method, params) in [("initialize", hello), ("tools/list", json!({}))] {
            let request = json!({"jsonrpc": "2.0", "id": 0, "method": method, "params": params});
            let response = send(Method::POST, &self.url, &HeaderMap::new(), Some(&request)).await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                return Ok(Challenge::of(response.headers()));
            }
        }
        Ok(Challenge::default())
    }

    /// Returns what to tell the user. The tokens are deleted even if they cannot be revoked.
    pub async fn sign_out(&self) -> Result<String> {
        let name = &self.name;
        if !self.is_signed_in() {
            return Ok(format!("You are not signed in to {name}."));
        }
        let tokens = self.store.remove().await?;
        self.further_scopes.clear();
        let revoking = async {
            let tokens = tokens.context("they could not be read")?;
            let authority = self.authority().await?;
            // The server may name another sign-in server by now, which must not get these tokens.
            let is_same = tokens.are_from(authority.endpoint("token_endpoint")?.as_str());
            anyhow::ensure!(is_same, "its sign-in server has changed");
            anyhow::Ok(tokens.revoke(authority.endpoint("revocation_endpoint")?.as_str()).await?)
        };
        Ok(match revoking.await {
            Ok(()) => format!("Signed out of {name}."),
            Err(error) => {
                format!("The tokens for {name} are deleted here, but not revoked: {error:#}.")
            }
        })
    }
}
