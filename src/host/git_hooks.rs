//! Asks git which hooks it would run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{file, unix};

/// The folder of the hooks in force for `tree`, and the files that links in it lead to. The paths
/// are free of symlinks.
pub fn in_force(tree: &Path) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["rev-parse", "--git-path", "hooks"]).current_dir(tree).stdin(Stdio::null());
    let Some(output) = git.output().ok().filter(|output| output.status.success()) else {
        return Vec::new();
    };
    let folder = file::real_path(&tree.join(unix::path_from_bytes(output.stdout.trim_ascii_end())));
    let links = file::entries(&folder).filter(|hook| hook.is_symlink());
    links.map(|link| file::real_path(&link)).chain([folder.clone()]).collect()
}
