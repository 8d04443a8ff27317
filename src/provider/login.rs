//! Signing in with a ChatGPT plan, through OpenAI's flow for open-source programs. The first
//! sign-in on a computer registers this program under its own name, and is given a client id.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use url::Url;
use uuid::Uuid;

use super::select::Choice;
use super::select::catalog;
use crate::config::{Config, Profile};
use crate::host::{file, http, json_file};
use crate::oauth::{self, Client, Redirect, TokenError, TokenStore, Visitor};

pub const DEFAULT_PROVIDER: &str = "chatgpt";
/// This stands in for a client id until one has been issued.
const UNREGISTERED: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";
const RESOURCE: &str = "https://api.openai.com/v1";
const CALLBACK_PORT: u16 = 1455;

/// How OpenAI knows this program on this computer. It outlasts a sign-out.
#[derive(Serialize, Deserialize)]
struct Registration {
    host_id: String,
    client_id: Option<String>,
    /// Whether the last sign-in ended without the use of the plan. OpenAI remembers what the user
    /// declined, and asks again only when told to.
    #[serde(default)]
    needs_consent: bool,
}

/// The user's account with a provider that is signed in to.
pub struct Account {
    name: String,
    title: String,
    auth_url: Url,
    store: TokenStore,
    registration_path: PathBuf,
}

impl Account {
    pub fn of(config: &Config, provider: &str) -> Result<Self> {
        let entry = catalog::find(&config.settings, provider)?;
        let auth_url = entry.settings.auth_url.as_deref().with_context(|| {
            format!(
                "{} takes a key, which /key stores. Only `{DEFAULT_PROVIDER}` is signed in to.",
                entry.title
            )
        })?;
        let auth_url = Url::parse(auth_url).context("`auth_url` is not a URL")?;
        ensure!(
            auth_url.scheme() == "https" || http::is_loopback(&auth_url),
            "`auth_url` must start with https://, since tokens are sent there"
        );
        Ok(Self {
            store: TokenStore::new(&config.folders, &entry.name),
            registration_path: config.folders.data.join(format!("{}.json", entry.name)),
            name: entry.name,
            title: entry.title,
            auth_url,
        })
    }

    /// The choice of this provider's default model.
    pub fn choice(&self) -> Choice {
        let profile = Profile { provider: Some(self.name.clone()), ..Profile::default() };
        Choice { profile, is_inferred: true, ..Choice::default() }
    }

    pub async fn sign_in(&self, visitor: &dyn Visitor) -> Result<()> {
        let mut registration = self.registration()?;
        // A link with an unknown client ends on an error page, and never comes back here.
        registration.client_id.take_if(|id| self.store.was_refused(id));
        let redirect = Redirect::listen(CALLBACK_PORT).await?;
        let link = self.authorize_url(&registration, &redirect)?;
        registration.needs_consent = true;
        self.keep(&registration)?;

        visitor.send_to(&link);
        let mut fields = redirect.wait(visitor).await?;

        let issued = registration.client_id.take().or(fields.remove("client_id"));
        let id = issued.filter(|id| id != UNREGISTERED);
        let id = id.context("the sign-in gave this program no client id. Start it again.")?;
        registration.client_id = Some(id.clone());
        self.keep(&registration)?;
        let token_url = self.auth_url.join("/api/accounts/oauth/token")?.into();
        let client = Client { id, token_url, resource: RESOURCE.into(), secret: None };
        let code = fields.remove("code").unwrap_or_default();
        let tokens = client.redeem(&code, &redirect).await;
        if let Err(TokenError::InvalidClient(_)) = tokens {
            registration.client_id = None;
            self.keep(&registration)?;
        }
        let tokens = tokens.context("the sign-in must be started again")?;
        ensure!(
            tokens.allows(PLAN_SCOPE),
            "the sign-in does not allow the use of your plan. It needs a Plus or Pro plan, and \
             your consent to that in the browser."
        );
        self.store.save(&tokens).await?;
        self.keep(&Registration { needs_consent: false, ..registration })
    }

    fn authorize_url(&self, registration: &Registration, redirect: &Redirect) -> Result<Url> {
        let client_id = registration.client_id.as_deref().unwrap_or(UNREGISTERED);
        let mut url =
            redirect.link(self.auth_url.join("/api/accounts/authorize")?, client_id, RESOURCE);
        let name = ("agent_name_hint", env!("CARGO_PKG_NAME"));
        if registration.client_id.is_none() {
            url.query_pairs_mut().extend_pairs([name]);
        } else if registration.needs_consent {
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        url.query_pairs_mut()
            .append_pair("ext_agent_host_id", &registration.host_id)
            .append_pair("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}"))
            .append_pair("nonce", &oauth::random_text()?);
        Ok(url)
    }

    fn registration(&self) -> Result<Registration> {
        if let Some(registration) = json_file::read(&self.registration_path)? {
            return Ok(registration);
        }
        let host_id = Uuid::new_v4().urn().to_string();
        Ok(Registration { host_id, client_id: None, needs_consent: false })
    }

    fn keep(&self, registration: &Registration) -> Result<()> {
        let path = &self.registration_path;
        file::replace_private(path, &serde_json::to_vec_pretty(registration)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// What to tell the user after a sign-in.
    pub fn welcome(&self, config: &Config) -> String {
        let Self { name, title, .. } = self;
        let usual = Choice::from_settings(config).ok().flatten();
        if usual.is_some_and(|usual| usual.profile.provider.as_ref() == Some(name)) {
            format!("Signed in to {title}. From now on, plain `agent` uses your plan.")
        } else {
            format!(
                "Signed in to {title}. Your settings name another model, so to start on your \
                 plan, set provider = \"{name}\" or AGENT_PROVIDER={name}."
            )
        }
    }

    /// Returns what to tell the user. The tokens are deleted even if they cannot be revoked.
    pub async fn sign_out(&self) -> Result<String> {
        let title = &self.title;
        if !self.store.is_signed_in() {
            return Ok(format!("You are not signed in to {title}."));
        }
        let tokens = self.store.remove().await?;
        let revoking = async {
            let tokens = tokens.context("they could not be read")?;
            anyhow::Ok(tokens.revoke(&self.revocation_url().await?).await?)
        };
        Ok(match revoking.await {
            Ok(()) => format!("Signed out of {title}."),
            Err(error) => format!(
                "The tokens are deleted here, but were not revoked: {error:#}. To be sure, \
                 disconnect this program in your {title} settings."
            ),
        })
    }

    async fn revocation_url(&self) -> Result<String> {
        let url = self.auth_url.join("/.well-known/openid-configuration")?;
        let (status, metadata) = oauth::exchange(http::client(&url)?.get(url)).await?;
        ensure!(status.is_success(), "the sign-in server answered {status}");
        let url = metadata["revocation_endpoint"].as_str();
        Ok(url.context("the server names no address for that")?.into())
    }
}
