//! Which addresses may be fetched without asking. Nothing here touches the network.

use std::collections::{BTreeSet, HashSet};
use std::iter::successors;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use url::{Origin, Url};

use crate::host::address::leads_to_private;
use crate::host::lock;
use crate::protocol::UserMessage;
use crate::text::truncate;

const MAX_URL_LENGTH: usize = 8000;
/// The rest of a longer message is a paste, not something that the user chose to link.
const MAX_SEARCHED_BYTES: usize = 100_000;

/// What is known in this conversation about where it is fine to go.
#[derive(Debug, Clone, Default)]
pub struct Visits(Arc<Mutex<Known>>);

#[derive(Debug, Default)]
struct Known {
    /// Written by the user or a search engine, so the model has hidden nothing in them.
    urls: HashSet<Url>,
    approved: HashSet<(Origin, Concern)>,
    is_search_approved: bool,
}

/// Why a fetch needs approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::Display)]
pub enum Concern {
    #[strum(to_string = "it goes to a new host, and a URL can carry data out")]
    NewHost,
    #[strum(to_string = "the address is on this computer or a private network")]
    Private,
}

impl Visits {
    pub fn forget(&self) {
        *lock(&self.0) = Known::default();
    }

    /// Takes note of each URL in `text`.
    pub fn vouch_for(&self, text: &str) {
        lock(&self.0).urls.extend(urls_in(truncate::head(text, MAX_SEARCHED_BYTES)));
    }

    /// Takes note of each URL that the user typed into `message`.
    pub fn vouch_for_typed(&self, message: &UserMessage) {
        let untyped: HashSet<_> = message.untyped_links.iter().map(String::as_str).collect();
        let urls = urls_in(truncate::head(&message.text, MAX_SEARCHED_BYTES)).into_iter();
        lock(&self.0).urls.extend(urls.filter(|url| !untyped.contains(url.as_str())));
    }

    /// The URLs in `text`, as far as they could be vouched for.
    pub fn links_in(text: &str) -> BTreeSet<String> {
        urls_in(truncate::head(text, MAX_SEARCHED_BYTES)).into_iter().map(String::from).collect()
    }

    /// Where a vouched-for URL redirects to is not the model's doing either.
    pub fn redirected(&self, from: &Url, to: &Url) {
        let urls = &mut lock(&self.0).urls;
        if urls.contains(from) {
            urls.insert(to.clone());
        }
    }

    pub fn approve(&self, url: &Url, concern: Concern) {
        let both = [concern, Concern::NewHost].map(|concern| (url.origin(), concern));
        lock(&self.0).approved.extend(both);
    }

    pub fn approve_search(&self) {
        lock(&self.0).is_search_approved = true;
    }

    pub fn is_search_approved(&self) -> bool {
        lock(&self.0).is_search_approved
    }

    /// `resolved` is what DNS gave for the host, if it has been asked yet.
    pub fn concern(&self, url: &Url, resolved: &[IpAddr]) -> Option<Concern> {
        let known = lock(&self.0);
        let is_private = leads_to_private(url, resolved);
        if !is_private && known.urls.contains(url) {
            return None;
        }
        let concern = if is_private { Concern::Private } else { Concern::NewHost };
        if known.approved.contains(&(url.origin(), concern)) {
            return None;
        }
        Some(concern)
    }
}

/// A web address without its fragment, which is never sent. `base` is the page that linked to it.
pub fn parse(text: &str, base: Option<&Url>) -> Result<Url> {
    ensure!(
        text.len() <= MAX_URL_LENGTH,
        "the URL is over {MAX_URL_LENGTH} bytes. Use a shorter one."
    );
    let url = match base {
        Some(base) => base.join(text),
        None if text.contains("://") => Url::parse(text),
        None => Url::parse(&format!("https://{}", text.trim())),
    };
    let mut url = url.with_context(|| format!("`{text}` is not a URL; give a whole one"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "{url} is not an http or https URL. View a local file with `read`."
    );
    url.set_fragment(None);
    Ok(url)
}

/// Punctuation at the end may belong to the sentence or to the URL, so each reading counts.
fn urls_in(text: &str) -> Vec<Url> {
    let words = text.split(|c: char| c.is_whitespace() || "<>\"`".contains(c));
    let starts = words.filter_map(|word| match word.find("http://").or(word.find("https://")) {
        Some(start) => word.get(start..),
        None => {
            if looks_like_address(word) {
                Some(word)
            } else {
                None
            }
        }
    });
    let shorter = |word| str::strip_suffix(word, |c| ".,;:!?)]'*".contains(c));
    let readings =
        starts.flat_map(|word| successors(Some(word), move |word| shorter(word)).take(5));
    readings.filter_map(|word| parse(word, None).ok()).collect()
}

/// Recognises words such as `docs.rs/serde` and `www.example.com`.
fn looks_like_address(word: &str) -> bool {
    let host = word.split_once('/').map_or("", |(host, _)| host);
    word.starts_with("www.") || host.trim_matches('.').contains('.')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Concern::{NewHost, Private};
    use super::*;
    use crate::host::address::as_resolved;

    fn url(text: &str) -> Url {
        parse(text, None).unwrap()
    }

    #[test]
    fn private_addresses_ask_however_they_are_spelt_and_whoever_typed_them() {
        let hosts = "localhost LOCALHOST. a.localhost intranet db.internal nas.local 127.0.0.1 127.1 \
                     2130706433 0x7f.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 \
                     100.64.0.1 [::1] [::] [fe80::1] [fd00::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] \
                     [2002:7f00:1::] example.com@127.0.0.1";
        for host in hosts.split(' ') {
            let visits = Visits::default();
            let text = format!("http://{host}/");
            visits.vouch_for(&text);
            assert_eq!(visits.concern(&url(&text), &[]), Some(Private), "{host}");
        }
        for host in ["example.com", "203.0.113.7", "172.32.0.1", "[2001:db8::1]"] {
            assert_eq!(Visits::default().concern(&url(host), &[]), Some(NewHost), "{host}");
        }
    }

    #[test]
    fn a_typed_url_vouches_for_itself_alone() {
        let visits = Visits::default();
        visits.vouch_for(
            "See (https://a.example/x#top), [b](http://b.example/f_(y)) or c.example/z.",
        );
        for typed in ["https://a.example/x", "c.example/z", "http://b.example/f_(y)"] {
            assert_eq!(visits.concern(&url(typed), &[]), None, "{typed}");
        }
        assert_eq!(visits.concern(&url("https://a.example/x?secret"), &[]), Some(NewHost));
    }

    #[test]
    fn a_host_asks_once_and_again_if_dns_makes_it_private() {
        let visits = Visits::default();
        let page = url("a.example/1");
        let resolved = ["203.0.113.7".parse().unwrap(), "10.0.0.1".parse().unwrap()];
        visits.approve(&page, NewHost);
        assert_eq!(visits.concern(&url("a.example/2"), &resolved[..1]), None);
        assert_eq!(visits.concern(&url("a.example:8443/2"), &[]), Some(NewHost));
        assert_eq!(visits.concern(&page, &resolved), Some(Private));
        assert_eq!(as_resolved(&page, &resolved), url("10.0.0.1/1"));
        visits.approve(&page, Private);
        assert_eq!(visits.concern(&page, &resolved), None);
    }

    #[test]
    fn a_redirect_inherits_trust_but_never_into_a_private_network() {
        let visits = Visits::default();
        visits.vouch_for("https://typed.example/");
        visits.approve(&url("approved.example"), NewHost);
        let after = |from, to| {
            visits.redirected(&url(from), &url(to));
            visits.concern(&url(to), &[])
        };
        assert_eq!(after("typed.example", "cdn.example/page"), None);
        assert_eq!(after("typed.example", "http://192.168.0.1/"), Some(Private));
        assert_eq!(after("approved.example/go?to=x", "other.example/x"), Some(NewHost));
        assert!(parse("file:///etc/hosts", Some(&url("typed.example"))).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_url_is_found_in_any_sentence(before in "\\PC{0,9}", after in "[.,)]{0,2} \\PC{0,9}") {
            let found = urls_in(&format!("{before} https://a.example/p{after}"));
            prop_assert!(found.contains(&url("a.example/p")));
        }
    }
}
