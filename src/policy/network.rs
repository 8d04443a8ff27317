//! Judging a connection that a sandboxed command wants to make.

use url::Url;

use super::rule::{self, NET, Rule};
use super::{Decision, Policy, Verdict};
use crate::host::address;

impl Policy {
    /// A private address needs a rule of its own, even when an allowed name has led to it, so the
    /// caller judges `url` again as [`address::as_resolved`] gives it.
    pub fn decide_connection(&self, url: &Url) -> Decision {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let matches = |rule: &&Rule| rule.matches(NET, host) || rule.matches(NET, &with_port);
        if let Some(rule) = self.deny.iter().find(matches) {
            return Decision::by_rule(Verdict::Deny, rule);
        }
        if let Some(rule) = self.allow.iter().find(matches) {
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
