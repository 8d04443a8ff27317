//! The state of every file in a project, and what has changed in it since the last look.
//!
//! A look costs one `stat` a file: only folders in which a stamp has moved are listed again.
//! Whether an entry is ignored is decided when it first appears, so a command that edits
//! `.gitignore` does not seem to create or delete anything.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::ignored::{IGNORE_FILE, Ignored};
use super::stamp::{Index, Stamp, TICK};
use super::store::{self, MAX_FILE_BYTES, Store};
use crate::host::unix::{self, OpenFolder, Stat};
use crate::host::{OrLog, parallel};
use crate::protocol::{FileChange, FileState};

const MAX_ENTRIES: usize = 200_000;
const MAX_BYTES: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
#[error("the project has over 200,000 files or 1 GB that are not ignored")]
pub struct TooBig;

/// The last known state of every file in the project.
#[derive(Debug)]
pub struct Tree {
    root: PathBuf,
    own: PathBuf,
    store: Store,
    stop: CancellationToken,
    folders: HashMap<PathBuf, Folder>,
    entries: usize,
    bytes: u64,
    looked: SystemTime,
    /// An ignore file has changed, so a new baseline would cover other files.
    pub is_outdated: bool,
}

#[derive(Debug, Default)]
struct Folder {
    /// This is `None` while the folder's list of entries might change unnoticed.
    stamp: Option<Stamp>,
    entries: BTreeMap<OsString, Node>,
    ignored: HashMap<OsString, u64>,
}

#[derive(Debug, Clone)]
struct Node {
    stamp: Stamp,
    settled: bool,
    state: FileState,
}

impl Node {
    fn is_folder(&self) -> bool {
        matches!(self.state, FileState::Folder { .. })
    }

    fn bytes(&self) -> u64 {
        Some(self.stamp.size)
            .filter(|size| *size <= MAX_FILE_BYTES && !self.is_folder())
            .unwrap_or(0)
    }
}

/// The findings of one look.
#[derive(Default)]
struct Look {
    /// Folders to list.
    queue: Vec<PathBuf>,
    /// Files and links to read, with what was there before.
    unread: Vec<(PathBuf, Option<Node>)>,
    changes: Vec<FileChange>,
    /// The inodes of covered entries that have gone, and of ignored ones.
    vanished: HashSet<u64>,
    vanished_ignored: HashSet<u64>,
}

impl Tree {
    /// Takes the baseline. `own` is our data folder, and cancelling `stop` abandons the work.
    pub fn new(
        root: &Path,
        own: &Path,
        store: Store,
        stop: CancellationToken,
    ) -> Result<Self, TooBig> {
        let index = fs::read(store.index()).unwrap_or_default();
        let mut tree = Self {
            root: root.into(),
            own: own.into(),
            store,
            stop,
            folders: HashMap::from([(root.into(), Folder::default())]),
            entries: 0,
            bytes: 0,
            looked: SystemTime::now(),
            is_outdated: false,
        };
        let look = tree.list(vec![root.into()])?;
        let known = Index::parse(&index);
        tree.read(&look.unread, &known);
        tree.is_outdated = false;
        let fresh = Index::encode(
            tree.files()
                .filter(|(_, entry, _)| entry.settled)
                .map(|(path, entry, hash)| (path, entry.stamp, hash)),
        );
        let differs = fresh.len() != index.len() || tree.store.is_growing();
        if differs && tree.store.failure().is_none() && !tree.stop.is_cancelled() {
            store::write_new(&tree.store.index(), &fresh).or_log("write the index");
        }
        Ok(tree)
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, &Node, &str)> {
        self.folders.iter().flat_map(|(path, folder)| {
            folder.entries.iter().filter_map(|(name, entry)| match &entry.state {
                FileState::File { hash, .. } => Some((path.join(name), entry, hash.as_str())),
                _ => None,
            })
        })
    }

    /// The contents that the project has now.
    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.files().map(|(_, _, hash)| hash)
    }

    /// What has changed since the last look. After an error the tree is of no more use.
    pub fn look(&mut self) -> Result<Vec<FileChange>, TooBig> {
        let since = std::mem::replace(&mut self.looked, SystemTime::now());
        let folders: Vec<_> = self.folders.iter().collect();
        let moved = parallel::map(&folders, self.entries, |(path, folder)| {
            (!folder.is_unchanged(path)).then(|| path.to_path_buf())
        });
        let mut look = self.list(moved.into_iter().flatten().collect())?;
        let states = self.read(&look.unread, &Index::default());
        look.vanished
            .extend(look.unread.iter().flat_map(|(_, old)| old).map(|old| old.stamp.inode));
        for ((path, old), (stamp, after)) in
            std::mem::take(&mut look.unread).into_iter().zip(states)
        {
            let before = match old {
                Some(old)
                    if old.state == after
                        && (old.stamp == stamp || after != FileState::Unknown) =>
                {
                    continue;
                }
                // Only the number of its names has changed.
                Some(old) if old.state.matches(&after) && old.stamp.inode == stamp.inode => {
                    continue;
                }
                Some(old) => old.state,
                None if look.came_from_elsewhere(&path, stamp, &after, since) => FileState::Unknown,
                None => FileState::Absent,
            };
            look.changes.push(FileChange { path, before, after });
        }
        look.changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(look.changes)
    }

    /// Brings the lists of these folders, and of new ones inside them, up to date.
    fn list(&mut self, mut queue: Vec<PathBuf>) -> Result<Look, TooBig> {
        // Outer folders go first, as they may remove inner ones.
        queue.sort_by(|a, b| b.cmp(a));
        let mut look = Look { queue, ..Look::default() };
        let root = self.root.clone();
        let own = self.own.clone();
        let mut ignored = Ignored::new(&root, &own);
        while let Some(path) = look.queue.pop().filter(|_| !self.stop.is_cancelled()) {
            self.list_folder(&path, &mut ignored, &mut look);
            if self.entries > MAX_ENTRIES || self.bytes > MAX_BYTES {
                return Err(TooBig);
            }
        }
        Ok(look)
    }

    fn list_folder(&mut self, path: &Path, ignored: &mut Ignored, look: &mut Look) {
        // A folder that cannot be read has not been emptied.
        let Ok(handle) = OpenFolder::open(path) else { return };
        let (Ok(stat), Ok(listing)) = (handle.stat(), path.read_dir()) else { return };
        let listing: Vec<_> = listing.flatten().take(MAX_ENTRIES + 1).collect();
        let Some(mut old) = self.folders.remove(path) else { return };
        let stamp = Some(Stamp::of(&stat)).filter(|stamp| stamp.is_settled(self.looked));
        let mut new = Folder { stamp, ..Folder::default() };
        let is_new = |item: &fs::DirEntry| {
            let name = item.file_name();
            !old.entries.contains_key(&name) && !old.ignored.contains_key(&name)
        };
        let is_ignored = listing.iter().any(is_new).then(|| ignored.within(path));
        for item in listing {
            let name = item.file_name();
            let before = old.entries.remove(&name);
            let is_dir = item.file_type().is_ok_and(|kind| kind.is_dir());
            if old.ignored.remove(&name).is_some()
                || (before.is_none() && is_ignored.as_ref().is_some_and(|test| test(&name, is_dir)))
            {
                new.ignored.insert(name, unix::inode_of(&item));
                continue;
            }
            let entry = match handle.stat_entry(&name) {
                Ok(stat) => Some(self.update(path.join(&name), &stat, before, look)),
                Err(_) => before,
            };
            new.entries.extend(entry.map(|entry| (name, entry)));
        }
        look.vanished_ignored.extend(old.ignored.into_values());
        for (name, entry) in old.entries {
            self.forget(path.join(name), entry, look);
        }
        self.folders.insert(path.into(), new);
    }

    fn update(&mut self, path: PathBuf, stat: &Stat, old: Option<Node>, look: &mut Look) -> Node {
        let stamp = Stamp::of(stat);
        let mut entry =
            Node { stamp, settled: stamp.is_settled(self.looked), state: FileState::Unknown };
        let is_folder = stat.is_folder;
        match &old {
            Some(old) if old.settled && old.stamp == stamp => return old.clone(),
            Some(old) if old.is_folder() && !is_folder => self.forget_inside(&path, look),
            _ => {}
        }
        self.entries += usize::from(old.is_none());
        self.bytes -= old.as_ref().map_or(0, Node::bytes);
        if is_folder {
            entry.state = FileState::Folder { mode: stat.mode };
            if !old.as_ref().is_some_and(Node::is_folder) {
                look.vanished.extend(old.as_ref().map(|old| old.stamp.inode));
                self.folders.insert(path.clone(), Folder::default());
                look.queue.push(path.clone());
            }
            let before = old.map_or(FileState::Absent, |old| old.state);
            if before != entry.state {
                look.changes.push(FileChange { path, before, after: entry.state.clone() });
            }
        } else {
            self.bytes += entry.bytes();
            look.unread.push((path, old));
        }
        entry
    }

    fn forget(&mut self, path: PathBuf, entry: Node, look: &mut Look) {
        self.forget_inside(&path, look);
        self.entries -= 1;
        self.bytes -= entry.bytes();
        self.is_outdated |= path.ends_with(IGNORE_FILE);
        look.vanished.insert(entry.stamp.inode);
        look.changes.push(FileChange { path, before: entry.state, after: FileState::Absent });
    }

    fn forget_inside(&mut self, path: &Path, look: &mut Look) {
        let Some(folder) = self.folders.remove(path) else { return };
        look.vanished_ignored.extend(folder.ignored.into_values());
        for (name, entry) in folder.entries {
            self.forget(path.join(name), entry, look);
        }
    }

    /// Fills in the states of `files`, and returns them.
    fn read(
        &mut self,
        files: &[(PathBuf, Option<Node>)],
        known: &Index,
    ) -> Vec<(Stamp, FileState)> {
        let states = parallel::map(files, files.len() * 20, |(path, _)| {
            let metadata = fs::symlink_metadata(path).ok().filter(|_| !self.stop.is_cancelled())?;
            let stamp = self.folders.get(path.parent()?)?.entries.get(path.file_name()?)?.stamp;
            Some(self.store.snapshot_as(path, &metadata, known.hash_of(path, stamp)))
        });
        let mut found = Vec::with_capacity(files.len());
        for ((path, old), state) in files.iter().zip(states) {
            let folder = path.parent().and_then(|parent| self.folders.get_mut(parent));
            let entry = folder.zip(path.file_name()).and_then(|(f, name)| f.entries.get_mut(name));
            let state = state.filter(|state| !matches!(state, FileState::Folder { .. }));
            let state = state.unwrap_or(FileState::Unknown);
            let is_same = old.as_ref().is_some_and(|old| old.state == state);
            self.is_outdated |= !is_same && path.ends_with(IGNORE_FILE);
            let stamp = entry.map_or(Stamp::default(), |entry| {
                entry.state = state.clone();
                entry.stamp
            });
            found.push((stamp, state));
        }
        found
    }
}

impl Folder {
    fn is_unchanged(&self, path: &Path) -> bool {
        let Ok(handle) = OpenFolder::open(path) else { return false };
        let stamp_of = |name: &OsString| handle.stat_entry(name);
        handle.stat().is_ok_and(|stat| Some(Stamp::of(&stat)) == self.stamp)
            && self.entries.iter().all(|(name, entry)| match (&entry.state, stamp_of(name)) {
                // A change inside a subfolder is that folder's own affair.
                (FileState::Folder { mode }, Ok(stat)) => *mode == stat.mode,
                (_, Ok(stat)) => entry.settled && entry.stamp == Stamp::of(&stat),
                (_, Err(_)) => false,
            })
    }
}

impl Look {
    /// A file that was moved in from outside or from an ignored place only seems new, and deleting
    /// it would lose it.
    fn came_from_elsewhere(
        &self,
        path: &Path,
        stamp: Stamp,
        state: &FileState,
        since: SystemTime,
    ) -> bool {
        let is_another_name = matches!(state, FileState::File { inode: Some(_), .. });
        if is_another_name || self.vanished.contains(&stamp.inode) {
            return false;
        }
        match fs::symlink_metadata(path).and_then(|metadata| metadata.created()) {
            Ok(born) if born + TICK < since => true,
            _ => self.vanished_ignored.contains(&stamp.inode),
        }
    }
}
