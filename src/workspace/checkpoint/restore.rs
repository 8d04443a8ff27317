//! Carrying out changes from the log. A path is touched only if it is exactly as expected.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::store::Store;
use crate::host::unix::{self, Stat, symlink};
use crate::host::{OrLog, file, walk};
use crate::protocol::{FileChange, FileState};

/// Why a path was left alone.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("changed since")]
    Changed,
    #[error("no snapshot")]
    NoSnapshot,
    #[error("it may be the only copy of a file that has no snapshot")]
    MaybeRenamed,
    #[error("not empty")]
    NotEmpty,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::DirectoryNotEmpty => Self::NotEmpty,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// Changes, restoration into those that can be or were made and the rest.
#[derive(Debug, Default)]
pub struct Restoration {
    pub changes: Vec<FileChange>,
    pub skipped: Vec<(PathBuf, Obstacle)>,
}

/// Which of `changes` could be made now. Those that need no making are dropped.
pub fn plan(store: &Store, changes: Vec<FileChange>) -> Restoration {
    let mut restoration = Restoration::default();
    let mut lost_a_file = false;
    for change in changes {
        let now = store.snapshot(&change.path);
        let obstacle = match &change.after {
            wanted if *wanted == now && now != FileState::Unknown => continue,
            FileState::Unknown => Obstacle::NoSnapshot,
            _ if change.before == FileState::Unknown => Obstacle::NoSnapshot,
            _ if !change.before.matches(&now) => Obstacle::Changed,
            FileState::File { hash, .. } if store.get(hash).is_none() => Obstacle::NoSnapshot,
            _ => {
                restoration.changes.push(change);
                continue;
            }
        };
        lost_a_file |= obstacle == Obstacle::NoSnapshot && change.before == FileState::Absent;
        restoration.skipped.push((change.path, obstacle));
    }
    // It may have been renamed, and then a file that seems new is the only copy.
    if lost_a_file {
        let deletes = |change: &mut FileChange| change.after == FileState::Absent;
        let spared = restoration.changes.extract_if(.., deletes);
        restoration.skipped.extend(spared.map(|change| (change.path, Obstacle::MaybeRenamed)));
    }
    restoration
}

/// Makes `changes`, looking at each path again first. `root` is where hard links are looked for.
pub fn apply(store: &Store, root: &Path, changes: Vec<FileChange>) -> Restoration {
    let Restoration { mut changes, mut skipped } = plan(store, changes);
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let mut pass = |changes: &mut Vec<FileChange>,
                    step: &dyn Fn(&FileChange) -> Result<(), Obstacle>| {
        changes.retain(|c| step(c).map_err(|why| skipped.push((c.path.clone(), why))).is_ok());
        changes.reverse();
    };
    // Outer paths first, then inner ones first, and so on by turns.
    pass(&mut changes, &unlock);
    pass(&mut changes, &clear);
    pass(&mut changes, &|change| create(store, root, change));
    pass(&mut changes, &lock_again);
    Restoration { changes, skipped }
}

fn set_mode(path: &Path, mode: u32) -> Result<(), Obstacle> {
    Ok(unix::set_mode(path, mode)?)
}

fn unlock(change: &FileChange) -> Result<(), Obstacle> {
    match change.before {
        FileState::Folder { mode } if mode & 0o700 != 0o700 => set_mode(&change.path, mode | 0o700),
        _ => Ok(()),
    }
}

fn clear(FileChange { path, before, after }: &FileChange) -> Result<(), Obstacle> {
    match (before, after) {
        (FileState::Absent, _)
        | (FileState::Folder { .. }, FileState::Folder { .. })
        | (FileState::File { .. }, FileState::File { .. }) => Ok(()),
        (FileState::Folder { .. }, _) => Ok(fs::remove_dir(path)?),
        _ => Ok(fs::remove_file(path)?),
    }
}

fn create(store: &Store, root: &Path, change: &FileChange) -> Result<(), Obstacle> {
    let path = &change.path;
    let parent = change.path.parent().unwrap_or(root);
    if change.after == FileState::Absent {
        return Ok(());
    }
    if file::is_behind_link(path) {
        return Err(Obstacle::Changed);
    }
    fs::create_dir_all(parent)?;
    match &change.after {
        FileState::Folder { .. } => Ok(fs::create_dir_all(path)?),
        FileState::Link { target } => Ok(symlink(target, path)?),
        FileState::File { hash, mode, inode } => {
            let content = store.get(hash).ok_or(Obstacle::NoSnapshot)?;
            let now = fs::symlink_metadata(path).ok();
            let other_name = || other_name(store, root, (*inode)?, &change.after);
            if now.as_ref().is_some_and(|now| {
                Stat::from(now).links == 1 && inode.is_none() && !now.permissions().readonly()
            }) || now.is_some_and(|now| Some(Stat::from(&now).inode) == *inode)
            {
                file::replace(path, &content)?;
            } else {
                // Writing in place would reach other names that it has gained.
                let staged = path.with_file_name(format!(".agent-{}", crate::host::random_id()));
                match other_name() {
                    Some(other) => fs::hard_link(other, &staged)?,
                    None => file::replace_private(&staged, &content)?,
                }
                fs::rename(&staged, path)
                    .inspect_err(|_| fs::remove_file(&staged).or_log("remove a temp file"))?;
            }
            set_mode(path, *mode)
        }
        _ => Ok(()),
    }
}

/// A file in the project that is still the one with `inode`, and still in `state`.
fn other_name(store: &Store, root: &Path, inode: u64, state: &FileState) -> Option<PathBuf> {
    let mut entries = walk::builder(root, root).build().flatten();
    let found = entries.find(|e| e.ino() == Some(inode) && store.snapshot(e.path()).matches(state));
    found.map(ignore::DirEntry::into_path)
}

fn lock_again(change: &FileChange) -> Result<(), Obstacle> {
    match change.after {
        FileState::Folder { mode } => set_mode(&change.path, mode),
        _ => Ok(()),
    }
}
