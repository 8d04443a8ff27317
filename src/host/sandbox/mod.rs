//! Confining a command with what the operating system offers.

mod caches;
mod enclosure;
mod forward;
mod hint;
mod home;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod sockets;

use std::io;
use std::path::{Path, PathBuf};

pub use caches::place_of;
pub use enclosure::{Enclosure, close_all};
pub use forward::{Bridge, Forwarded, Forwarder};
pub use hint::SandboxHint;
pub use home::PrivateHome;

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
pub use self::system::{HAS_PRIVATE_NETWORK, can_hide_anywhere, has_unix_sockets, name, remedy};
use super::child::Command;

/// What a confined command may touch. Paths are absolute and free of symlinks.
#[derive(Debug, Clone, Default)]
pub struct Sandbox {
    /// Everything else is read-only.
    pub writable: Vec<PathBuf>,
    /// Read-only and real, although inside something writable or the private home.
    pub frozen: Vec<PathBuf>,
    /// Paths that commands cannot even read.
    pub hidden: Vec<PathBuf>,
    /// Hidden files, each with the text that shows in its place where there is a private home.
    pub redacted: Vec<(PathBuf, String)>,
    /// Paths that a search would come across. They are hidden too, and should look empty.
    pub blanked: Vec<PathBuf>,
    pub home: HomeView,
    /// A writable folder, and the one in whose place it appears. See [`can_stand_in`].
    pub stand_in: Option<(PathBuf, PathBuf)>,
    /// Whether it reaches allowed hosts even if it is read-only.
    pub reads_hosts: bool,
    /// What it shares with the agent's other sandboxes.
    pub enclosure: Enclosure,
    /// The port on which the command finds its proxy, if it has one.
    pub proxy_port: Option<u16>,
}

/// What a confined command sees of the home folder.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum HomeView {
    #[default]
    Real,
    /// The [`PrivateHome`].
    Private,
    /// Only these paths of the private home, and what is frozen.
    Only(Vec<PathBuf>),
}

impl Sandbox {
    /// A read-only sandbox can write only in a temp folder of its own.
    pub fn is_read_only(&self) -> bool {
        self.writable.is_empty()
    }

    fn unreadable(&self) -> impl Iterator<Item = &PathBuf> {
        self.hidden.iter().chain(&self.blanked)
    }

    /// Whether it is fit for a command of which nothing is known.
    pub fn is_sealed(&self) -> bool {
        matches!(self.home, HomeView::Only(_))
    }

    /// Whether it gets a network, where the system has one to give.
    pub fn may_connect(&self) -> bool {
        !self.is_read_only() || self.reads_hosts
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

/// Whether one folder can appear in the place of another. It starts a process to find out.
pub fn can_stand_in() -> bool {
    HAS_PRIVATE_NETWORK && can_hide_anywhere()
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
