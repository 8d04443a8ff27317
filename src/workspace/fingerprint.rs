//! Tells cheaply whether anything at a few paths has changed.

use std::path::{Path, PathBuf};

use crate::host::unix::Stat;
use crate::host::{self, file};

const MAX_FILES_PER_PATH: usize = 2000;

/// Files or folders, each with a digest of its metadata.
pub struct Fingerprints(Vec<(PathBuf, blake3::Hash)>);

impl Fingerprints {
    pub async fn of(paths: Vec<PathBuf>) -> Self {
        if paths.is_empty() {
            return Self(Vec::new());
        }
        let with_digest = |path: PathBuf| (path.clone(), digest(&path));
        Self(host::blocking(move || paths.into_iter().map(with_digest).collect()).await)
    }

    /// Looks again, and returns the paths that differ from the last look.
    pub async fn take_changes(&mut self) -> Vec<PathBuf> {
        let now = Self::of(self.0.iter().map(|(path, _)| path.clone()).collect()).await;
        let mut changed = Vec::new();
        for ((path, digest), (_, before)) in now.0.iter().zip(&self.0) {
            if digest != before {
                changed.push(path.clone());
            }
        }
        *self = now;
        changed
    }
}

fn digest(path: &Path) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    // Most of the paths are missing, and setting up a walk costs far more than one look.
    if path.symlink_metadata().is_err() {
        return hasher.finalize();
    }
    let walk = ignore::WalkBuilder::new(path).standard_filters(false).build();
    for entry in walk.flatten().take(MAX_FILES_PER_PATH) {
        let Ok(metadata) = entry.metadata() else { continue };
        let Stat { inode, changed_ns, .. } = Stat::from(&metadata);
        let target =
            if entry.path_is_symlink() { Some(file::real_path(entry.path())) } else { None };
        hasher.update(format!("{:?}", (entry.path(), target, inode, changed_ns)).as_bytes());
    }
    hasher.finalize()
}
