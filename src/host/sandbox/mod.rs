//! Confining a command with what the operating system offers. No sandbox has a network.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(any(not(target_os = "linux"), test))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its profile is tested here"))]
mod seatbelt;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use linux::{command, describe, name};
#[cfg(not(target_os = "linux"))]
pub use seatbelt::{command, describe, name};

/// What a confined command may touch. Paths are absolute and free of symlinks.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sandbox {
    /// Everything else is read-only.
    pub writable: Vec<PathBuf>,
    /// Read-only, although inside something writable.
    pub frozen: Vec<PathBuf>,
    /// Paths that commands cannot even read.
    pub hidden: Vec<PathBuf>,
}

impl Sandbox {
    pub fn is_read_only(&self) -> bool {
        self.writable.is_empty()
    }

    /// The line of `output` that reads as if this sandbox got in the way. The kernel does not say.
    pub fn complaint<'a>(&self, output: &'a str) -> Option<&'a str> {
        const SIGNS: [&str; 13] = [
            "read-only file system",
            "operation not permitted",
            "permission denied",
            "device or resource busy",
            "could not resolve",
            "couldn't resolve",
            "name resolution",
            "getaddrinfo",
            "failed to lookup address",
            "failed to connect",
            "couldn't connect",
            "failed to establish a new connection",
            "network is unreachable",
        ];
        // A reading command meets unreadable files in the normal course of things.
        let signs = if self.is_read_only() { &SIGNS[..2] } else { &SIGNS[..] };
        output.lines().find(|line| {
            let line = line.to_lowercase();
            signs.iter().any(|sign| line.contains(sign))
        })
    }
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
