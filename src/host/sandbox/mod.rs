//! Confining a command with what the operating system offers.

mod caches;
mod enclosure;
mod forward;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod seatbelt;

use std::io;
use std::path::{Path, PathBuf};

pub use enclosure::{Enclosure, close_all};
pub use forward::Forwarder;
use serde::{Deserialize, Serialize};
use tokio::process::Command;

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
pub use self::system::{can_hide_anywhere, describe, name};

/// What a confined command may touch. Paths are absolute and free of symlinks.
#[derive(Debug, Clone, Default)]
pub struct Sandbox {
    /// Everything else is read-only.
    pub writable: Vec<PathBuf>,
    /// Read-only, although inside something writable.
    pub frozen: Vec<PathBuf>,
    /// Paths that commands cannot even read.
    pub hidden: Vec<PathBuf>,
    /// Paths that a search would come across. They are hidden too, and should look empty.
    pub blanked: Vec<PathBuf>,
    /// What it shares with the agent's other sandboxes.
    pub enclosure: Enclosure,
    /// The port on which the command finds its proxy, if it has one.
    pub proxy_port: Option<u16>,
}

/// A way in which the sandbox may have stopped a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's sentence says it")]
pub enum SandboxHint {
    #[strum(to_string = "The read-only sandbox may have stopped this.")]
    ReadOnly,
    #[strum(to_string = "The sandbox lets a command signal only what it started itself.")]
    Signal,
    #[strum(
        to_string = "The sandbox may have stopped this: it has no network, and allows writing \
                         only in the project and temp folders."
    )]
    Offline,
    #[strum(
        to_string = "The sandbox may have stopped this: it allows writing only in the project \
                         and temp folders."
    )]
    Write,
    #[strum(to_string = "The sandbox may have stopped this: it has a localhost of its own, and \
                         reaches other hosts only through $HTTPS_PROXY.")]
    Network,
}

impl Sandbox {
    /// A read-only sandbox has no network, and can write only in a temp folder of its own.
    pub fn is_read_only(&self) -> bool {
        self.writable.is_empty()
    }

    fn unreadable(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.blanked)
    }

    /// How this sandbox may have got in the way, if `output` reads so. The kernel does
    /// not say whether it did, so nothing else may depend on this.
    pub fn hint(&self, output: &str) -> Option<SandboxHint> {
        const FILE_SIGNS: [&str; 4] = [
            "read-only file system",
            "operation not permitted",
            "permission denied",
            "device or resource busy",
        ];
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
        let output = output.to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
        let is_about_files = shows(&FILE_SIGNS);
        if self.is_read_only() {
            if shows(&FILE_SIGNS[..3]) { Some(SandboxHint::ReadOnly) } else { None }
        } else if output.lines().any(|line| line.contains("kill") && line.contains(FILE_SIGNS[1])) {
            Some(SandboxHint::Signal)
        } else if !is_about_files && !shows(&NETWORK_SIGNS) {
            None
        } else if !self.enclosure.has_network() {
            Some(SandboxHint::Offline)
        } else if is_about_files {
            Some(SandboxHint::Write)
        } else {
            Some(SandboxHint::Network)
        }
    }
}

/// A command that runs `program` in `sandbox`.
pub fn command(program: &Path, cwd: &Path, sandbox: &Sandbox) -> io::Result<Command> {
    let facilities = sandbox.enclosure.facilities(sandbox)?;
    let mut command = system::command(program, cwd, sandbox, &facilities)?;
    command.envs(facilities.variables);
    command.envs(sandbox.proxy_port.into_iter().flat_map(super::proxy::variables));
    Ok(command)
}

/// The system's folders for temporary files.
pub fn temp_folders() -> Vec<PathBuf> {
    let usual = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
    let all = usual.into_iter().chain([std::env::temp_dir()]);
    let mut folders: Vec<_> = all.filter_map(|folder| folder.canonicalize().ok()).collect();
    folders.sort();
    folders.dedup();
    folders
}
