//! Tells a shell's pipeline from a pipe that a calling program has merely left open.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::file;

/// These hand their input on because it is meant for the program that they start.
const WRAPPERS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "fish", "timeout", "time", "sudo", "doas"];

/// Whether our standard input is the standard output of a command. That needs `/proc` to tell.
pub fn has_upstream_command() -> bool {
    let Some(input) = identity(Path::new("/proc/self/fd/0")) else { return false };
    let parent = Path::new("/proc").join(std::os::unix::process::parent_id().to_string());
    let name = fs::read_to_string(parent.join("comm")).unwrap_or_default();
    // A program that is itself at the end of a pipeline lets its children inherit the pipe.
    if identity(&parent.join("fd/0")) == Some(input) && !WRAPPERS.contains(&name.trim()) {
        return false;
    }
    file::entries(Path::new("/proc")).any(|process| identity(&process.join("fd/1")) == Some(input))
}

/// Both ends of a pipe have the same device and inode.
fn identity(descriptor: &Path) -> Option<(u64, u64)> {
    let metadata = fs::metadata(descriptor).ok()?;
    metadata.file_type().is_fifo().then(|| (metadata.dev(), metadata.ino()))
}
