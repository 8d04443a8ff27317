//! Judging a connection that a sandboxed command wants to make.

use url::Url;

use super::rule::{self, NET, Rule};
use super::{Decision, Policy, Verdict};
use crate::host::address;

/// The names by which a rule may speak of the user's own loopback.
const LOCALHOST: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

impl Policy {
    /// Judges a plain connection to a port of the user's, which names no host.
    pub fn decide_port(&self, port: u16) -> Decision {
        let urls =
            LOCALHOST.iter().filter_map(|host| Url::parse(&format!("tcp://{host}:{port}")).ok());
        let rank = |decision: &Decision| match decision.verdict {
            Verdict::Deny => 0,
            Verdict::Allow => 1,
            Verdict::Ask(_) => 2,
        };
        // Whoever allows every host means the internet, and not their own database.
        let decisions =
            urls.map(|url| self.decide_address(&url, |rule| !rule.matches_everything()));
        let decision = decisions.min_by_key(rank);
        decision.unwrap_or_else(|| Decision::new(Verdict::Deny, "it is no port"))
    }

    /// The ports of the user's that rules name and allow.
    pub fn allowed_ports(&self) -> Vec<u16> {
        let port = |rule: &Rule| {
            rule.text.trim().strip_suffix(')')?.rsplit_once(':')?.1.trim().parse().ok()
        };
        let named = self.allow.iter().filter(|rule| rule.names(NET)).filter_map(port);
        let spells_out = |port: &u16| {
            let names = |rule: &Rule| {
                !rule.has_wildcard()
                    && LOCALHOST.iter().any(|host| rule.matches(NET, &format!("{host}:{port}")))
            };
            self.allow.iter().any(names) && self.decide_port(*port).verdict == Verdict::Allow
        };
        named.filter(spells_out).collect()
    }

    /// A private address needs a rule of its own, even when an allowed name has led to it, so the
    /// caller judges `url` again as [`address::as_resolved`] gives it.
    pub fn decide_connection(&self, url: &Url) -> Decision {
        self.decide_address(url, |_| true)
    }

    /// Only the allow rules that `count` can allow it.
    fn decide_address(&self, url: &Url, count: impl Fn(&&Rule) -> bool) -> Decision {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let matches = |rule: &&Rule| rule.matches(NET, host) || rule.matches(NET, &with_port);
        if let Some(rule) = self.deny.iter().find(matches) {
            return Decision::by_rule(Verdict::Deny, rule);
        }
        if let Some(rule) = self.allow.iter().filter(count).find(matches) {
            return Decision::by_rule(Verdict::Allow, rule);
        }
        if address::leads_to_private(url, &[]) {
            let reason =
                format!("it connects to {with_port}, on this computer or a private network");
            return Decision::ask(vec![rule::exact(NET, &with_port)], reason);
        }
        let subject = if url.port().is_some() { &with_port } else { host };
        Decision::ask(vec![rule::exact(NET, subject)], format!("it connects to {subject}"))
    }
}
