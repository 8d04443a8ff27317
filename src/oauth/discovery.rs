//! Signing in to a resource of which only the address is known: its metadata (RFC 9728) names an
//! authorisation server, whose own metadata (RFC 8414) says where to register (RFC 7591).

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde_json::{Value, json};
use url::Url;

use super::client::{Client, Secret, Tokens, exchange};
use super::{Redirect, Visitor};
use crate::host::http;
use crate::text::truncate;

const SECRET_METHODS: [&str; 2] = ["client_secret_basic", "client_secret_post"];

/// What a resource says when it refuses a request.
#[derive(Debug, Default, PartialEq)]
pub struct Challenge {
    pub error: Option<String>,
    pub scope: Option<String>,
    metadata_url: Option<String>,
}

impl Challenge {
    pub fn of(headers: &HeaderMap) -> Self {
        let values =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let text = values.collect::<Vec<_>>().join(", ");
        let mut challenge = Self::default();
        let mut rest = text.as_str();
        while let Some((before, after)) = rest.split_once('=') {
            let after = after.trim_start();
            let quoted = after.strip_prefix('"').and_then(|inside| inside.split_once('"'));
            let (value, next) = quoted.or(after.split_once([',', ' '])).unwrap_or((after, ""));
            match before.trim_end().to_lowercase().rsplit([' ', ',']).next() {
                Some("error") => challenge.error = Some(value.into()),
                Some("scope") => challenge.scope = Some(value.into()),
                Some("resource_metadata") => challenge.metadata_url = Some(value.into()),
                _ => {}
            }
            rest = next;
        }
        challenge
    }
}

/// A client that the user has registered by hand.
pub struct Registration {
    pub id: String,
    pub secret: Option<String>,
}

/// The authorisation server of one resource.
pub struct Authority {
    /// The resource's address as it was given.
    address: Url,
    /// The name by which the tokens are asked for.
    resource: String,
    /// The scopes that the resource asks for.
    pub scopes: Vec<String>,
    metadata: Value,
}

impl Authority {
    pub async fn discover(address: &Url, challenge: &Challenge) -> Result<Self> {
        require_safe(address, address)?;
        let candidates = match &challenge.metadata_url {
            Some(named) => vec![address.join(named).context("its metadata's address is no URL")?],
            None => [address, &address.join("/")?]
                .map(|url| well_known(url, "oauth-protected-resource"))
                .into(),
        };
        let about = first_with("resource", candidates, address).await?.unwrap_or_default();
        let resource = about["resource"].as_str().unwrap_or(address.as_str());
        ensure!(
            Url::parse(resource).is_ok_and(|resource| covers(&resource, address)),
            "it asks for tokens that are meant for {}, and not for itself",
            truncate::one_line(resource, 200)
        );
        // A server from before that metadata is its own authorisation server.
        let issuer = address.join(about["authorization_servers"][0].as_str().unwrap_or("/"))?;
        let mut appended = issuer.clone();
        let path = issuer.path().trim_end_matches('/');
        appended.set_path(&format!("{path}/.well-known/openid-configuration"));
        let names = ["oauth-authorization-server", "openid-configuration"];
        let candidates = names.map(|name| well_known(&issuer, name)).into_iter().chain([appended]);
        let metadata = match first_with("token_endpoint", candidates.collect(), address).await? {
            Some(metadata) => metadata,
            None if about.is_null() => json!({
                "authorization_endpoint": issuer.join("/authorize")?.as_str(),
                "token_endpoint": issuer.join("/token")?.as_str(),
                "registration_endpoint": issuer.join("/register")?.as_str(),
            }),
            None => anyhow::bail!("its sign-in server {issuer} does not describe itself"),
        };
        let scopes = match &challenge.scope {
            Some(scope) => scope.split_whitespace().map(String::from).collect(),
            None => list(&about["scopes_supported"]).map(String::from).collect(),
        };
        Ok(Self { address: address.clone(), resource: resource.into(), scopes, metadata })
    }

    pub fn endpoint(&self, name: &str) -> Result<Url> {
        let url = self.metadata[name].as_str().and_then(|url| Url::parse(url).ok());
        let url = url.with_context(|| format!("its sign-in server has no `{name}`"))?;
        require_safe(&url, &self.address).map(|()| url)
    }

    fn supports(&self, field: &str, value: &str) -> bool {
        list(&self.metadata[field]).any(|one| one == value)
    }

    /// Takes the user through the browser. Without a `known` client, one is registered first.
    pub async fn sign_in(
        &self,
        known: Option<Registration>,
        redirect: &Redirect,
        visitor: &dyn Visitor,
    ) -> Result<Tokens> {
        const PKCE: &str = "code_challenge_methods_supported";
        ensure!(
            self.metadata[PKCE].is_null() || self.supports(PKCE, "S256"),
            "its sign-in server lacks PKCE, without which the sign-in could be intercepted"
        );
        let client = match known {
            Some(known) => self.client(known, self.preferred_method(&SECRET_METHODS))?,
            None => self.register(&redirect.uri).await?,
        };
        let mut scopes = self.scopes.clone();
        // Alone, this would take the place of the server's default scopes.
        if !scopes.is_empty() && self.supports("scopes_supported", "offline_access") {
            scopes.push("offline_access".into());
        }
        scopes.sort();
        scopes.dedup();
        let mut url =
            redirect.link(self.endpoint("authorization_endpoint")?, &client.id, &self.resource);
        url.query_pairs_mut();
        if !scopes.is_empty() {
            url.query_pairs_mut().append_pair("scope", &scopes.join(" "));
        }
        visitor.send_to(&url);
        let fields = redirect.wait(visitor).await?;
        let issuers = fields.get("iss").zip(self.metadata["issuer"].as_str());
        ensure!(
            issuers.is_none_or(|(answering, asked)| answering == asked),
            "the browser came back from another sign-in server than the one that was asked"
        );
        let code = fields.get("code").map_or("", String::as_str);
        Ok(client.redeem(code, redirect).await?)
    }

    /// The first of `methods` that the token endpoint takes, or else the very first.
    fn preferred_method(&self, methods: &[&'static str]) -> &'static str {
        let is_taken =
            |method: &&&str| self.supports("token_endpoint_auth_methods_supported", method);
        methods.iter().find(is_taken).unwrap_or(&methods[0])
    }

    async fn register(&self, redirect_uri: &str) -> Result<Client> {
        let advice = "Register a client there yourself, and give `oauth.clientId` in mcp.json";
        let url = self.endpoint("registration_endpoint").context(advice)?;
        let method = self.preferred_method(&["none", SECRET_METHODS[0], SECRET_METHODS[1]]);
        let wish = json!({
            "client_name": env!("CARGO_PKG_NAME"),
            "application_type": "native",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        let (status, answer) = exchange(http::client(&url)?.post(url).json(&wish)).await?;
        let text = |name: &str| answer[name].as_str().map(String::from);
        let id = if status.is_success() { text("client_id") } else { None };
        let id = id.with_context(|| {
            let why = truncate::one_line(&text("error").unwrap_or(status.to_string()), 200);
            format!("its sign-in server did not register this program ({why}). {advice}")
        })?;
        let method = answer["token_endpoint_auth_method"].as_str().unwrap_or(method);
        self.client(Registration { id, secret: text("client_secret") }, method)
    }

    fn client(&self, Registration { id, secret }: Registration, method: &str) -> Result<Client> {
        let secret = match method {
            "none" => None,
            "client_secret_post" => secret.map(Secret::InForm),
            _ => secret.map(Secret::InHeader),
        };
        let token_url = self.endpoint("token_endpoint")?.into();
        Ok(Client { id, token_url, resource: self.resource.clone(), secret })
    }
}

fn list(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A remote resource may not send us, or the browser, to this computer.
fn require_safe(url: &Url, resource: &Url) -> Result<()> {
    let is_safe = if http::is_loopback(url) {
        http::is_loopback(resource) && ["http", "https"].contains(&url.scheme())
    } else {
        url.scheme() == "https"
    };
    let origin = url.origin().ascii_serialization();
    ensure!(
        is_safe,
        "a sign-in needs https:// addresses off this computer, and {origin} is not one"
    );
    Ok(())
}

/// The document `name` about `url`.
fn well_known(url: &Url, name: &str) -> Url {
    let mut document = url.clone();
    document.set_path(&format!("/.well-known/{name}{}", url.path().trim_end_matches('/')));
    document.set_query(None);
    document
}

fn covers(resource: &Url, address: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == address.origin() && folder(address).starts_with(&folder(resource))
}

/// The first of the documents that exists and has `field`.
async fn first_with(field: &str, candidates: Vec<Url>, resource: &Url) -> Result<Option<Value>> {
    for url in candidates {
        require_safe(&url, resource)?;
        let (status, document) = exchange(http::client(&url)?.get(url)).await?;
        if status.is_success() && document[field].is_string() {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_with_and_without_quotes() {
        let text = r#"Bearer realm="a, scope=b", error=insufficient_scope, scope="c d""#;
        let challenge =
            Challenge::of(&HeaderMap::from_iter([(WWW_AUTHENTICATE, text.parse().unwrap())]));
        assert_eq!(challenge.scope.as_deref(), Some("c d"));
        assert_eq!(challenge.error.as_deref(), Some("insufficient_scope"));
    }

    #[test]
    fn only_safe_addresses_and_the_resources_own_name_are_taken() {
        let url = |text: &str| Url::parse(text).unwrap();
        let remote = url("https://a.example/mcp");
        for text in ["http://a.example/", "https://localhost/", "file:///x"] {
            assert!(require_safe(&url(text), &remote).is_err(), "{text}");
        }
        assert!(require_safe(&url("https://b.example/"), &remote).is_ok());
        assert!(covers(&url("https://a.example"), &remote));
        assert!(
            !covers(&url("https://a.example/m"), &remote)
                && !covers(&url("https://b.example"), &remote)
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_challenge_is_not_misled_by_its_other_fields(
            realm in "(scope=|error=|[a, ]){0,6}",
            name in "scope|Scope",
            scope in "[a=, :]{0,8}",
            gap in " ?",
        ) {
            let text = format!("Basic a=b, Bearer realm=\"{realm}\",{gap}{name}{gap}={gap}\"{scope}\"");
            let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, text.parse().unwrap())]);
            let expected = Challenge { scope: Some(scope), ..Challenge::default() };
            assert_eq!(Challenge::of(&headers), expected);
        }

        #[test]
        fn remote_metadata_leads_only_to_https_elsewhere(
            scheme in "https?:/{0,3}|HTTPS://|file://|",
            user in "(b\\.example@)?",
            host in r"b\.example|LOCALHOST|127\.1|0x7f\.0\.0\.1|0|\[::1\]|\[::ffff:7f00:1\]",
            rest in r"(:81)?([/\\?#](@b\.example)?)?",
        ) {
            let authority = Authority {
                address: Url::parse("https://a.example/mcp").unwrap(),
                resource: String::new(),
                scopes: Vec::new(),
                metadata: json!({"token_endpoint": format!("{scheme}{user}{host}{rest}")}),
            };
            if let Ok(url) = authority.endpoint("token_endpoint") {
                assert_eq!((url.scheme(), url.host_str()), ("https", Some("b.example")));
            }
        }
    }
}
