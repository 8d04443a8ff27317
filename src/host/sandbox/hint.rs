//! Guesses from a command's output whether the sandbox got in its way. The kernel does not say
//! whether it did, so nothing else may depend on this.

use std::path::Path;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{HomeView, Sandbox, system};

const FILE_SIGNS: [&str; 4] = [
    "read-only file system",
    "operation not permitted",
    "permission denied",
    "device or resource busy",
];
/// Runtimes that name an error by its code do so in any language.
const FILE_CODES: [&str; 3] = ["erofs", "eacces", "os error 30"];
const NETWORK_SIGNS: [&str; 10] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "getaddrinfo",
    "failed to lookup address",
    "failed to connect",
    "couldn't connect",
    "connection refused",
    "econnrefused",
    "network is unreachable",
];

/// A way in which the sandbox may have stopped a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's sentence says it")]
pub enum SandboxHint {
    #[strum(to_string = "The read-only sandbox may have stopped this.")]
    ReadOnly,
    #[strum(to_string = "This ran in the read-only sandbox, with no network and most of the home \
                         folder hidden.")]
    Sealed,
    #[strum(to_string = "The sandbox lets a command signal only what it started itself.")]
    Signal,
    #[strum(
        to_string = "The sandbox may have stopped this: it has no network, and allows writing \
                         only in the project and temp folders."
    )]
    Offline,
    #[strum(
        to_string = "The sandbox may have stopped this: it allows writing only in the project \
                         and temp folders, and keeps the user's Unix sockets out of reach."
    )]
    Write,
    #[strum(
        to_string = "The sandbox may have stopped this: it allows writing only in the project \
                         and temp folders, and on this kernel no Unix sockets."
    )]
    WriteOrSocket,
    #[strum(to_string = "The sandbox may have stopped this: it has a localhost of its own, and \
                         reaches other hosts only through $HTTPS_PROXY.")]
    Network,
    #[strum(to_string = "The sandbox may have stopped this: it reaches other hosts only through \
                         $HTTPS_PROXY.")]
    Proxy,
}

impl Sandbox {
    /// How this sandbox may have got in the way of a command that printed `output`.
    pub fn hint(&self, output: &str, has_failed: bool) -> Option<SandboxHint> {
        let output = output.to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let shows_own_words =
            || has_failed && self.words_for_refusal().is_some_and(|words| output.contains(words));
        if self.is_read_only() {
            // A command that only reads often prints a log, in which any error may occur.
            return match self.home {
                HomeView::Only(_) if has_failed || shows(&FILE_SIGNS[..1]) => {
                    Some(SandboxHint::Sealed)
                }
                _ if has_failed && (shows(&FILE_SIGNS[..3]) || shows_own_words()) => {
                    Some(SandboxHint::ReadOnly)
                }
                _ => None,
            };
        }
        let is_about_files = shows(&FILE_SIGNS) || shows(&FILE_CODES) || shows_own_words();
        if output.lines().any(|line| line.contains("kill") && line.contains(FILE_SIGNS[1])) {
            Some(SandboxHint::Signal)
        } else if !is_about_files && !shows(&NETWORK_SIGNS) {
            None
        } else if !self.enclosure.has_network() {
            Some(SandboxHint::Offline)
        } else if is_about_files && system::has_unix_sockets() {
            Some(SandboxHint::Write)
        } else if is_about_files {
            Some(SandboxHint::WriteOrSocket)
        } else if system::HAS_PRIVATE_NETWORK {
            Some(SandboxHint::Network)
        } else {
            Some(SandboxHint::Proxy)
        }
    }

    /// What the system calls a stopped write in the user's language. A shell in this sandbox is made
    /// to say it, by opening a file that every system has, for appending nothing.
    fn words_for_refusal(&self) -> Option<&'static str> {
        static WORDS: OnceLock<Option<String>> = OnceLock::new();
        let ask = || {
            let script = format!(": >> {}", system::HARMLESS_FILE);
            let mut command = super::command(Path::new("bash"), Path::new("/"), self).ok()?;
            command.args(["-c", &script]);
            let errors = command.read_output().ok()?;
            let errors = String::from_utf8_lossy(&errors).to_lowercase();
            let (_, words) = errors.trim().rsplit_once(": ")?;
            Some(words.to_owned())
        };
        WORDS.get_or_init(ask).as_deref()
    }
}
