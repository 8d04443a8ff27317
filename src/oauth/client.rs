//! Requests to an authorisation server: for tokens, for new ones, and to revoke them.

use std::time::Duration;

use anyhow::{Context, anyhow};
use jiff::{SignedDuration, Timestamp};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::Redirect;
use crate::config::keys::Key;
use crate::host::clock;
use crate::host::http;
use crate::text::truncate;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 1_000_000;
/// A token is replaced this long before its end, so that it does not expire on its way.
const EXPIRY_MARGIN: SignedDuration = SignedDuration::from_secs(60);

/// Why there is no token.
#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("you are not signed in")]
    SignedOut,
    /// The server will never take this code or refresh token.
    #[error("the sign-in is no longer valid ({0})")]
    InvalidGrant(String),
    /// The server does not know the client's id.
    #[error("the server does not know this program's registration ({0})")]
    InvalidClient(String),
    /// Trying again may work.
    #[error("the sign-in server is not available: {0:#}")]
    Unavailable(anyhow::Error),
    #[error("{0:#}")]
    Other(#[from] anyhow::Error),
}

/// This program as one authorisation server knows it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub token_url: String,
    /// The API that the tokens are for.
    pub resource: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

/// A client's secret, and the way in which its server wants it sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    InHeader(String),
    InForm(String),
}

/// The outcome of a sign-in, with all that is needed to renew it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    client: Client,
    access_token: String,
    refresh_token: Option<String>,
    expires: Option<Timestamp>,
    /// This is `None` if the server granted just what was asked for.
    scope: Option<String>,
}

impl Client {
    /// Exchanges the code from the browser's redirect for tokens.
    pub async fn redeem(&self, code: &str, redirect: &Redirect) -> Result<Tokens, TokenError> {
        let Redirect { verifier, uri, .. } = redirect;
        let grant = [("code", code), ("code_verifier", verifier), ("redirect_uri", uri)];
        self.ask_for_tokens("authorization_code", &grant).await
    }

    async fn ask_for_tokens(
        &self,
        grant_type: &str,
        grant: &[(&str, &str)],
    ) -> Result<Tokens, TokenError> {
        let common = [("grant_type", grant_type), ("resource", &self.resource)];
        let answer = self.post(&self.token_url, &[&common, grant].concat()).await?;
        let text = |name: &str| answer[name].as_str().map(String::from);
        let lifetime = answer["expires_in"].as_i64().map(SignedDuration::from_secs);
        Ok(Tokens {
            client: self.clone(),
            access_token: text("access_token").context("the sign-in server sent no token")?,
            refresh_token: text("refresh_token"),
            expires: lifetime.and_then(|lifetime| Timestamp::now().checked_add(lifetime).ok()),
            scope: text("scope"),
        })
    }

    async fn post(&self, url: &str, fields: &[(&str, &str)]) -> Result<Value, TokenError> {
        let url = Url::parse(url).context("the sign-in server's address is not a URL")?;
        let mut request = http::client(&url)?.post(url);
        let mut fields = [&[("client_id", self.id.as_str())], fields].concat();
        match &self.secret {
            Some(Secret::InHeader(secret)) => {
                let encode = |text: &str| {
                    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>()
                };
                request = request.basic_auth(encode(&self.id), Some(encode(secret)));
            }
            Some(Secret::InForm(secret)) => fields.push(("client_secret", secret)),
            None => {}
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
        let (status, answer) = exchange(request).await.map_err(TokenError::Unavailable)?;
        if status.is_success() { Ok(answer) } else { Err(refusal(status.as_u16(), &answer)) }
    }
}

/// Sends `request`. An answer that is not JSON counts as null.
pub async fn exchange(request: RequestBuilder) -> anyhow::Result<(StatusCode, Value)> {
    let exchanging = async {
        let response = request.header(ACCEPT, "application/json").send().await?;
        anyhow::Ok((response.status(), http::body(response, MAX_ANSWER_BYTES).await?))
    };
    let (status, body) = clock::timeout(REQUEST_TIMEOUT, exchanging).await??;
    Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
}

/// Only the code is passed on, since a description may repeat the token.
fn refusal(status: u16, answer: &Value) -> TokenError {
    let code = [&answer["error"], &answer["error"]["code"]].into_iter().find_map(Value::as_str);
    let code = truncate::one_line(code.unwrap_or("no reason given"), 80);
    match code.as_str() {
        _ if status == 429 || status >= 500 => TokenError::Unavailable(anyhow!("status {status}")),
        "invalid_client" | "unauthorized_client" => TokenError::InvalidClient(code),
        "invalid_grant" | "token_expired" => TokenError::InvalidGrant(code),
        _ if code.contains("refresh_token") => TokenError::InvalidGrant(code),
        _ => anyhow!("the sign-in server answered {status}: {code}").into(),
    }
}

impl Tokens {
    pub fn access_token(&self) -> Key {
        self.access_token.clone().into()
    }

    pub(super) fn client_id(&self) -> &str {
        &self.client.id
    }

    pub fn are_from(&self, token_url: &str) -> bool {
        self.client.token_url == token_url
    }

    pub fn allows(&self, scope: &str) -> bool {
        self.scope.as_ref().is_none_or(|granted| granted.split(' ').any(|one| one == scope))
    }

    pub(super) fn secrets(self) -> impl Iterator<Item = Key> {
        let own = self.client.secret.map(|(Secret::InHeader(text) | Secret::InForm(text))| text);
        std::iter::once(self.access_token).chain(self.refresh_token).chain(own).map(Key::from)
    }

    pub(super) fn is_expiring(&self) -> bool {
        self.expires.is_some_and(|end| end.duration_since(Timestamp::now()) < EXPIRY_MARGIN)
    }

    /// The server may retire the refresh token at once, so only the store calls this.
    pub(super) async fn refresh(self) -> Result<Self, TokenError> {
        let expired = || TokenError::InvalidGrant("it has expired".into());
        let grant = [("refresh_token", self.refresh_token.as_deref().ok_or_else(expired)?)];
        let fresh = self.client.ask_for_tokens("refresh_token", &grant).await?;
        Ok(Self {
            refresh_token: fresh.refresh_token.or(self.refresh_token),
            scope: fresh.scope.or(self.scope),
            ..fresh
        })
    }

    pub async fn revoke(&self, revocation_url: &str) -> Result<(), TokenError> {
        let fields = match &self.refresh_token {
            Some(token) => [("token", token.as_str()), ("token_type_hint", "refresh_token")],
            None => [("token", self.access_token.as_str()), ("token_type_hint", "access_token")],
        };
        self.client.post(revocation_url, &fields).await.map(drop)
    }
}
