//! Carries out a plan. A path is touched only if it is still as planned, and doing a step twice
//! does no harm, so a plan that a kill cut short can simply be carried out again.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::plan::{Obstacle, Restoration};
use super::store::{self, Store};
use crate::host::unix::{self, symlink};
use crate::host::{OrLog, file, walk};
use crate::protocol::{self, FileChange, FileState};

/// Makes `changes`. Hard links are looked for under `roots`. `progress` gets the share that is done.
pub fn apply(
    store: &Store,
    roots: &[PathBuf],
    mut changes: Vec<FileChange>,
    mut progress: impl FnMut(f64),
) -> Restoration {
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let mut links = Links::find(roots, &changes);
    let moves = moves_among(&changes);
    let mut moved = HashSet::new();
    let mut skipped = Vec::new();
    let total = changes.len();
    let mut done = 0;
    let mut pass = |step: &mut dyn FnMut(&FileChange) -> Result<(), Obstacle>| {
        changes.retain(|c| step(c).map_err(|why| skipped.push((c.path.clone(), why))).is_ok());
        changes.reverse();
    };
    let mut count = |change: &FileChange, is_removal: bool| {
        done += usize::from((change.after == FileState::Absent) == is_removal);
        progress(done as f64 / total as f64);
    };
    // Outer paths first, then inner ones first, and so on by turns.
    pass(&mut unlock);
    pass(&mut |change| {
        count(change, true);
        match moves.get(&change.path) {
            Some(to) if try_move(change, to) => _ = moved.insert(to),
            _ => clear(change)?,
        }
        Ok(())
    });
    pass(&mut |change| {
        count(change, false);
        if moved.contains(&change.path) { Ok(()) } else { create(store, &mut links, change) }
    });
    pass(&mut lock_again);
    Restoration { changes, skipped }
}

/// Pairs files that are to go with paths at which the same files are to appear. Moving one is far
/// quicker than copying and removing it, and keeps its times.
fn moves_among(changes: &[FileChange]) -> HashMap<PathBuf, PathBuf> {
    let mut wanted = HashMap::<_, VecDeque<_>>::new();
    for change in changes.iter().filter(|change| change.before == FileState::Absent) {
        if let FileState::File { hash, mode, inode } = &change.after {
            wanted.entry((hash, mode, inode)).or_default().push_back(&change.path);
        }
    }
    let removals = changes.iter().filter(|change| change.after == FileState::Absent);
    let pairs = removals.filter_map(|change| {
        let FileState::File { hash, mode, inode } = &change.before else { return None };
        Some((change.path.clone(), wanted.get_mut(&(hash, mode, inode))?.pop_front()?.clone()))
    });
    pairs.collect()
}

fn try_move(removal: &FileChange, to: &Path) -> bool {
    let has_folder = |folder: &Path| folder.is_dir() || fs::create_dir_all(folder).is_ok();
    store::peek(&removal.path) == removal.before
        && store::peek(to) == FileState::Absent
        && !file::is_behind_link(to)
        && to.parent().is_some_and(has_folder)
        && fs::rename(&removal.path, to).is_ok()
}

fn is_folder(path: &Path) -> bool {
    matches!(store::peek(path), FileState::Folder { .. })
}

fn unlock(change: &FileChange) -> Result<(), Obstacle> {
    match change.before {
        FileState::Folder { mode } if mode & 0o700 != 0o700 && is_folder(&change.path) => {
            Ok(unix::set_mode(&change.path, mode | 0o700)?)
        }
        _ => Ok(()),
    }
}

fn clear(change: &FileChange) -> Result<(), Obstacle> {
    use FileState::{Absent, File, Folder};
    let FileChange { path, before, after, .. } = change;
    if let (Absent, _) | (Folder { .. }, Folder { .. }) | (File { .. }, File { .. }) =
        (before, after)
    {
        return Ok(());
    }
    match (store::peek(path), before, after) {
        (Folder { .. }, Folder { .. }, _) => Ok(fs::remove_dir(path)?),
        (now, ..) if before.matches(&now) => Ok(fs::remove_file(path)?),
        (Absent, ..) | (Folder { .. }, _, Folder { .. }) => Ok(()),
        (now, ..) if after.matches(&now) => Ok(()),
        _ => Err(Obstacle::Changed),
    }
}

fn create(store: &Store, links: &mut Links, change: &FileChange) -> Result<(), Obstacle> {
    let FileChange { path, before, after, .. } = change;
    if *after == FileState::Absent {
        return Ok(());
    }
    let Some(parent) = path.parent() else { return Ok(()) };
    let now = store::peek(path);
    if now == FileState::Absent {
        if file::is_behind_link(path) {
            return Err(Obstacle::Changed);
        }
        if !parent.is_dir() {
            fs::create_dir_all(parent)?;
        }
    }
    match (after, &now) {
        (FileState::Folder { .. }, FileState::Folder { .. }) => Ok(()),
        (FileState::Folder { .. }, FileState::Absent) => Ok(fs::create_dir(path)?),
        (FileState::Link { target }, FileState::Absent) => {
            Ok(symlink(protocol::path::from_text(target), path)?)
        }
        (FileState::Link { .. } | FileState::File { inode: None, .. }, _) if now == *after => {
            Ok(())
        }
        (FileState::File { hash, mode, inode }, FileState::Absent | FileState::File { .. }) => {
            let is_as_planned = now == FileState::Absent
                || before.matches(&now)
                || now.hash() == Some(hash)
                || inode_of(&now).is_some_and(|inode| links.rewritten.contains(&inode));
            if !is_as_planned {
                return Err(Obstacle::Changed);
            }
            if inode.is_some() && inode_of(&now) == *inode {
                links.rewritten.extend(*inode);
                write_in_place(store, path, hash)?;
                unix::set_mode(path, *mode)?;
            } else if let Some(original) = links.other_name(after) {
                file::replace_with_link(path, original)?;
            } else {
                write_beside(store, path, hash, *mode)?;
            }
            links.names.extend(inode.map(|inode| (inode, vec![path.clone()])));
            Ok(())
        }
        _ => Err(Obstacle::Changed),
    }
}

/// This keeps the other names that a file has had all along.
fn write_in_place(store: &Store, path: &Path, hash: &str) -> Result<(), Obstacle> {
    let mut content = Vec::new();
    store.open(hash).ok_or(Obstacle::NoSnapshot)?.read_to_end(&mut content)?;
    if store::peek(path).hash() != Some(hash) {
        file::replace(path, &content)?;
    }
    Ok(())
}

/// This leaves other names that a file has gained as they are. Nothing is synced, because that
/// would take most of the time, and the content stays in the store.
fn write_beside(store: &Store, path: &Path, hash: &str, mode: u32) -> Result<(), Obstacle> {
    let mut staged = file::temp_in(path.parent().unwrap_or(path))?;
    io::copy(&mut store.open(hash).ok_or(Obstacle::NoSnapshot)?, staged.as_file_mut())?;
    if let Ok(old) = fs::symlink_metadata(path) {
        unix::copy_owner(&old, staged.as_file()).or_log("keep a file's owner");
    }
    unix::set_mode(staged.path(), mode)?;
    staged.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

fn lock_again(change: &FileChange) -> Result<(), Obstacle> {
    match change.after {
        FileState::Folder { mode } => Ok(unix::set_mode(&change.path, mode)?),
        _ => Ok(()),
    }
}

fn inode_of(state: &FileState) -> Option<u64> {
    match state {
        FileState::File { inode, .. } => *inode,
        _ => None,
    }
}

/// The files that hard links are to be made to.
#[derive(Default)]
struct Links {
    /// The paths that have each inode, or have taken its place.
    names: HashMap<u64, Vec<PathBuf>>,
    /// The inodes that were written in place, which changed all their names at once.
    rewritten: HashSet<u64>,
}

impl Links {
    /// Walks the project once, and only if a link is wanted.
    fn find(roots: &[PathBuf], changes: &[FileChange]) -> Self {
        let wanted: HashSet<_> = changes.iter().filter_map(|it| inode_of(&it.after)).collect();
        let mut links = Self::default();
        if wanted.is_empty() {
            return links;
        }
        for entry in roots.iter().flat_map(|root| walk::builder(root, root).build()).flatten() {
            if let Some(inode) = entry.ino().filter(|inode| wanted.contains(inode)) {
                links.names.entry(inode).or_default().push(entry.into_path());
            }
        }
        links
    }

    fn other_name(&self, state: &FileState) -> Option<&PathBuf> {
        self.names.get(&inode_of(state)?)?.iter().find(|name| store::peek(name).matches(state))
    }
}
