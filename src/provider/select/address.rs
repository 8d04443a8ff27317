//! Base URLs as people type them.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use url::{Host, Url};

use crate::config::Adapter;
use crate::host::{address, http};

/// Ends of a pasted URL that belong to one request, and the protocol that they give away.
const REQUEST_PATHS: [(&str, Option<Adapter>); 7] = [
    ("/chat/completions", None),
    ("/completions", None),
    ("/models", None),
    ("/responses", Some(Adapter::Responses)),
    ("/messages", Some(Adapter::Anthropic)),
    ("/api/chat", Some(Adapter::Ollama)),
    ("/api/generate", Some(Adapter::Ollama)),
];

/// A server's base URL, in normal form.
#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    url: Url,
    /// The path, without a closing slash.
    prefix: String,
    /// Whether it was a request's whole URL, which leaves no doubt about the prefix.
    exact: bool,
    pub implied_adapter: Option<Adapter>,
    /// The protocol that a cloud speaks at this path, unless the settings name another.
    pub usual_adapter: Option<Adapter>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let wrong =
            || format!("`{text}` is not a server's URL; write it like http://localhost:8080/v1");
        let has_scheme = text.contains("://");
        let url = if has_scheme { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let mut url = url.with_context(wrong)?;
        ensure!(matches!(url.scheme(), "http" | "https"), wrong());
        if !has_scheme && !is_nearby(&url) && url.port().is_none_or(|port| port == 443) {
            _ = url.set_scheme("https");
        }
        let path = url.path().trim_end_matches('/');
        let request =
            REQUEST_PATHS.iter().find_map(|(end, by)| Some((path.strip_suffix(end)?, *by)));
        let (prefix, implied_adapter) = request.unwrap_or((path, None));
        Ok(Self {
            prefix: prefix.into(),
            exact: request.is_some(),
            implied_adapter,
            usual_adapter: None,
            url,
        })
    }

    /// Extends the address of a cloud's host to `path`, where `adapter` is spoken. An address that
    /// leads elsewhere is left as the user wrote it.
    pub fn complete(&mut self, path: &str, adapter: Adapter) {
        if !self.exact && path.starts_with(&self.prefix) {
            self.prefix = path.into();
            self.usual_adapter = Some(adapter);
        }
    }

    /// Where `adapter`'s paths start: the likely place, and another to try after a 404.
    fn prefixes(&self, adapter: Adapter) -> (String, Option<String>) {
        let given = self.prefix.clone();
        let version = match adapter {
            Adapter::Ollama => return (self.root().into(), None),
            Adapter::Gemini => "v1beta",
            _ => "v1",
        };
        let is_version = |part: &str| {
            part.strip_prefix('v')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let versioned = format!("{given}/{version}");
        if self.exact || given.split('/').any(is_version) {
            (given, None)
        } else if given.is_empty() || matches!(adapter, Adapter::Anthropic | Adapter::Gemini) {
            (versioned, Some(given))
        } else {
            (given, Some(versioned))
        }
    }

    fn root(&self) -> &str {
        ["/v1", "/api"].iter().find_map(|end| self.prefix.strip_suffix(end)).unwrap_or(&self.prefix)
    }

    /// The URL of one of `adapter`'s paths.
    pub fn url(&self, adapter: Adapter, path: &str) -> Url {
        self.join(&self.prefixes(adapter).0, path)
    }

    /// The same with or without `/v1`, if the address leaves that open.
    pub fn other_url(&self, adapter: Adapter, path: &str) -> Option<Url> {
        Some(self.join(&self.prefixes(adapter).1?, path))
    }

    /// The URL of a path beside `/v1`, where servers keep their own API.
    pub fn root_url(&self, path: &str) -> Url {
        self.join(self.root(), path)
    }

    fn join(&self, prefix: &str, path: &str) -> Url {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let mut url = self.url.clone();
        url.set_path(&format!("{prefix}/{path}"));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
        }
        url
    }

    /// Whether a key meant for one may go to the other.
    pub fn is_same_server(&self, other: &Self) -> bool {
        self.url.origin() == other.url.origin()
    }

    /// Whether it is on this computer or its private network.
    pub fn is_nearby(&self) -> bool {
        is_nearby(&self.url)
    }

    pub fn is_loopback(&self) -> bool {
        http::is_loopback(&self.url)
    }

    pub fn is_encrypted(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The host and port.
    pub fn server(&self) -> String {
        address::host_and_port(&self.url)
    }
}

/// Leaves out the password and the query, which may be secret.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.url.origin().ascii_serialization(), self.prefix)
    }
}

fn is_nearby(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => IpAddr::V6(address),
        Some(Host::Domain(name)) => {
            let private = [".local", ".localhost", ".lan", ".internal"];
            return !name.contains('.') || private.iter().any(|end| name.ends_with(end));
        }
        None => return false,
    };
    address.is_loopback()
        || address.is_unspecified()
        || matches!(address, IpAddr::V4(address) if address.is_private())
        || matches!(address, IpAddr::V6(address) if address.is_unique_local())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_usual_spelling_leads_to_the_same_request() {
        let url =
            |text, adapter, path| Address::parse(text).unwrap().url(adapter, path).to_string();
        for text in
            ["box:81", " http://box:81/ ", "http://box:81/v1/", "box:81/v1/chat/completions"]
        {
            assert_eq!(url(text, Adapter::Chat, "models"), "http://box:81/v1/models");
            assert_eq!(url(text, Adapter::Ollama, "api/chat"), "http://box:81/api/chat");
        }
        assert_eq!(url("a.example/x", Adapter::Anthropic, "m"), "https://a.example/x/v1/m");
        assert_eq!(url("a.example/paas/v4", Adapter::Chat, "m"), "https://a.example/paas/v4/m");
        assert_eq!(url("a.example/d?v=1", Adapter::Chat, "m?a=b"), "https://a.example/d/m?v=1&a=b");
        assert!(Address::parse("ftp://a.example").is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_path_leaves_the_server(text in "(http://)?[a-c:@/?#.1é]{1,12}", path in "[a./?@:]{0,8}") {
            if let Ok(address) = Address::parse(&text) {
                prop_assert_eq!(address.url(Adapter::Chat, &path).origin(), address.url.origin());
            }
        }
    }
}
