//! Tells a shell's pipeline from a pipe that a calling program has merely left open.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::file;

/// These hand their input on because it is meant for the program that they start.
const WRAPPERS: [&str; 9] =
    ["sh", "bash", "dash", "zsh", "fish", "timeout", "time", "sudo", "doas"];

/// Whether our standard input is the output of a command. That needs `/proc` to tell.
pub fn has_upstream_command() -> bool {
    let Some(input) = identity(Path::new("/proc/self/fd/0")) else { return false };
    let has_pipe = |process: &Path, descriptor| identity(&process.join(descriptor)) == Some(input);
    // A program that is itself at the end of a pipeline lets its children inherit the pipe.
    let ancestors = std::iter::successors(parent(Path::new("/proc/self")), |child| parent(child));
    if !ancestors.take_while(|process| has_pipe(process, "fd/0")).all(|it| is_wrapper(&it)) {
        return false;
    }
    let mut processes = file::entries(Path::new("/proc"));
    processes.any(|process| ["fd/1", "fd/2"].into_iter().any(|fd| has_pipe(&process, fd)))
}

fn parent(process: &Path) -> Option<PathBuf> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    let id = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    Some(Path::new("/proc").join(id.trim()))
}

/// A script has a name of its own, and only its program tells that a shell runs it.
fn is_wrapper(process: &Path) -> bool {
    let name = fs::read_to_string(process.join("comm")).unwrap_or_default();
    let program = fs::read_link(process.join("exe")).unwrap_or_default();
    WRAPPERS.iter().any(|wrapper| name.trim() == *wrapper || program.ends_with(wrapper))
}

/// Both ends of a pipe have the same device and inode.
fn identity(descriptor: &Path) -> Option<(u64, u64)> {
    let metadata = fs::metadata(descriptor).ok()?;
    if !metadata.file_type().is_fifo() {
        return None;
    }
    Some((metadata.dev(), metadata.ino()))
}
