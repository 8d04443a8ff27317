//! The state of every file under a root, and what has changed there since the last look.
//!
//! A look costs one `stat` a file: only folders in which a stamp has moved are listed again.
//! How an entry is covered is decided when it first appears, so a command that edits `.gitignore`
//! does not seem to create or delete anything.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::budget::{Budget, Cover, MAX_ENTRIES, TooBig};
use super::findings::Findings;
use super::ignored::{self, IGNORE_FILE, Kind, Rules, Sorted, VERSION_CONTROL};
use super::stamp::{Index, Stamp, TICK};
use super::store::{self, MAX_SAVED_BYTES, Store};
use crate::host::git::GitFolders;
use crate::host::unix::{OpenFolder, Stat};
use crate::host::{OrLog, file, parallel};
use crate::protocol::{FileChange, FileState};

/// The last known state of every file under a root.
#[derive(Debug)]
pub struct Tree {
    root: PathBuf,
    own: PathBuf,
    store: Store,
    stop: CancellationToken,
    folders: HashMap<PathBuf, Folder>,
    budget: Budget,
    looked: SystemTime,
    /// The ignore files that lie elsewhere, as they were at the baseline.
    shared_rules: Vec<(PathBuf, Option<Stamp>)>,
    has_new_rules: bool,
    /// Git's index, as it was when the entries that are left out were last held against it.
    git_index: Option<Stamp>,
    /// The files whose copies could not be made.
    unsaved: HashSet<PathBuf>,
    /// The files and folders that are too large to copy.
    over_limit: HashSet<PathBuf>,
}

#[derive(Debug, Default)]
struct Folder {
    /// This is `None` while the folder's list of entries might change unnoticed.
    stamp: Option<Stamp>,
    kind: Kind,
    entries: BTreeMap<OsString, Node>,
    left_out: HashSet<OsString>,
}

#[derive(Debug, Clone)]
struct Node {
    stamp: Stamp,
    settled: bool,
    cover: Cover,
    state: FileState,
}

impl Node {
    fn is_folder(&self) -> bool {
        matches!(self.state, FileState::Folder { .. })
    }

    fn size(&self) -> u64 {
        if self.is_folder() { 0 } else { self.stamp.size }
    }
}

/// What a tree knows about a path.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tracking {
    Tracked,
    /// It is build output, or lies in it.
    LeftOut,
    Untracked,
}

/// The work in hand during one look.
#[derive(Default)]
struct Look {
    /// Folders to list.
    queue: Vec<PathBuf>,
    /// Files and links to read, with what was there before.
    unread: Vec<(PathBuf, Option<Node>)>,
    found: Findings,
}

impl Look {
    fn note_departure(&mut self, node: &Node) {
        if !node.state.lacks_snapshot() {
            self.found.departed.insert(node.stamp.inode);
        }
    }
}

impl Tree {
    /// Takes the baseline. `own` is our data folder, and cancelling `stop` abandons the work.
    pub fn new(
        root: &Path,
        own: &Path,
        store: Store,
        stop: CancellationToken,
    ) -> Result<Self, TooBig> {
        let index = store.index(root);
        let with_stamp = |path: PathBuf| (path.clone(), Stamp::at(&path));
        let mut tree = Self {
            root: root.into(),
            own: own.into(),
            store,
            stop,
            folders: HashMap::from([(root.into(), Folder::default())]),
            budget: Budget::default(),
            looked: SystemTime::now(),
            shared_rules: ignored::shared_files(root).map(with_stamp).collect(),
            has_new_rules: false,
            git_index: git_index_of(root),
            unsaved: HashSet::new(),
            over_limit: HashSet::new(),
        };
        let look = tree.list(vec![root.into()])?;
        let known = Index::load(&index);
        tree.read(&look.unread, &known);
        tree.has_new_rules = false;
        if (known.has_missed() || !known.exists()) && !tree.stop.is_cancelled() {
            let files = tree
                .files()
                .filter(|(path, entry, _)| entry.settled && !tree.unsaved.contains(path));
            let files = files.map(|(path, entry, hash)| (path, entry.stamp, hash));
            // The root is listed too, so that even an index without files says whose it is.
            let nothing = blake3::hash(&[]).to_hex();
            let fresh = Index::encode(files.chain([(
                root.into(),
                Stamp::at(root).unwrap_or_default(),
                nothing.as_str(),
            )]));
            tree.store.write(&index, &fresh).or_log("write the index");
        }
        Ok(tree)
    }

    /// Whether a new baseline would cover other files, because an ignore file has changed or git
    /// has begun to track something that is left out.
    pub fn is_outdated(&mut self) -> bool {
        if self.has_new_rules || self.shared_rules.iter().any(|(path, was)| Stamp::at(path) != *was)
        {
            return true;
        }
        let git_index = git_index_of(&self.root);
        if std::mem::replace(&mut self.git_index, git_index) == git_index {
            return false;
        }
        let rules = Rules::new(&self.root, &self.own);
        self.left_out().any(|path| !is_repository(&path) && rules.is_tracked(&path))
    }

    fn left_out(&self) -> impl Iterator<Item = PathBuf> {
        self.folders
            .iter()
            .flat_map(|(path, folder)| folder.left_out.iter().map(|name| path.join(name)))
    }

    /// What may hold somebody's work and has no copy: the folders in which version control keeps
    /// its history, and then the files and folders that did not fit.
    pub fn without_copy(&self) -> Vec<PathBuf> {
        let mut paths: Vec<_> = self.left_out().filter(|path| is_repository(path)).collect();
        paths.extend(self.over_limit.iter().cloned());
        paths.extend(self.unsaved.iter().cloned());
        paths
    }

    /// Makes the copies that failed before, as far as there is room now.
    pub fn save_missing(&mut self) {
        self.unsaved.retain(|path| {
            let size = path.metadata().map_or(0, |metadata| metadata.len());
            let copied = if self.store.has_room_for(size) {
                self.store.copy_if_room(path, size)
            } else {
                None
            };
            !copied.is_some_and(|copied| copied.is_saved)
        });
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.folders.contains_key(path)
    }

    /// `None` if `path` is not under the root.
    pub fn tracking_of(&self, path: &Path) -> Option<Tracking> {
        if path == self.root {
            return Some(Tracking::Tracked);
        }
        path.ancestors().find_map(|entry| {
            let folder = self.folders.get(entry.parent()?)?;
            Some(match entry.file_name()? {
                name if folder.left_out.contains(name) => Tracking::LeftOut,
                _ if entry == path => Tracking::Tracked,
                _ => Tracking::Untracked,
            })
        })
    }

    fn files(&self) -> impl Iterator<Item = (PathBuf, &Node, &str)> {
        self.folders.iter().flat_map(|(path, folder)| {
            let entries = folder.entries.iter();
            entries.filter_map(|(name, entry)| Some((path.join(name), entry, entry.state.hash()?)))
        })
    }

    /// The contents that the project has now.
    pub fn hashes(&self) -> impl Iterator<Item = &str> {
        self.files().map(|(_, _, hash)| hash)
    }

    /// What has changed since the last look. After an error the tree is of no more use.
    pub fn look(&mut self) -> Result<Findings, TooBig> {
        let since = std::mem::replace(&mut self.looked, SystemTime::now());
        let folders: Vec<_> = self.folders.iter().collect();
        let moved = parallel::map(&folders, self.budget.entries(), |(path, folder)| {
            if !folder.is_unchanged(path) { Some(path.to_path_buf()) } else { None }
        });
        let was_unsaved = self.unsaved.clone();
        let mut look = self.list(moved.into_iter().flatten().collect())?;
        let unread = std::mem::take(&mut look.unread);
        let states = self.read(&unread, &Index::default());
        for ((path, old), (stamp, after)) in unread.into_iter().zip(states) {
            if let Some(old) = &old {
                look.note_departure(old);
            }
            let is_same_inode = old.as_ref().is_some_and(|old| old.stamp.inode == stamp.inode);
            let before = match old {
                Some(old)
                    if old.state == after
                        && (old.stamp == stamp || after != FileState::Unknown) =>
                {
                    continue;
                }
                // Only the number of its names has changed.
                Some(old) if old.state.matches(&after) && is_same_inode => continue,
                Some(old) => old.state,
                None => FileState::Absent,
            };
            let has_other_names = matches!(after, FileState::File { inode: Some(_), .. });
            if !is_same_inode && !has_other_names && was_born_before(&path, since) {
                look.found.arrived.insert(path.clone(), stamp.inode);
            }
            look.found.changes.push(FileChange::new(path, before, after));
        }
        for change in &look.found.changes {
            if was_unsaved.contains(&change.path) {
                look.found.uncovered.push(change.path.clone());
            }
        }
        Ok(look.found)
    }

    /// Brings the lists of these folders, and of new ones inside them, up to date.
    fn list(&mut self, mut queue: Vec<PathBuf>) -> Result<Look, TooBig> {
        // Outer folders go first, as they may remove inner ones.
        queue.sort_unstable_by(|a, b| b.cmp(a));
        let mut look = Look { queue, ..Look::default() };
        let root = self.root.clone();
        let own = self.own.clone();
        let mut rules = Rules::new(&root, &own);
        while let Some(path) = look.queue.pop()
            && !self.stop.is_cancelled()
        {
            self.list_folder(&path, &mut rules, &mut look);
            self.budget.check()?;
        }
        Ok(look)
    }

    fn list_folder(&mut self, path: &Path, rules: &mut Rules, look: &mut Look) {
        // A folder that cannot be read has not been emptied.
        let Ok(handle) = OpenFolder::open(path) else { return };
        let (Ok(stat), Ok(listing)) = (handle.stat(), path.read_dir()) else { return };
        let names = listing.flatten().take(MAX_ENTRIES + 1).map(|item| item.file_name());
        let mut names: Vec<_> = names.collect();
        // The budget then goes to the same files each time, and to those like `.env` first.
        names.sort_unstable();
        let Some(mut old) = self.folders.remove(path) else { return };
        let stamp = Some(Stamp::of(&stat)).filter(|stamp| stamp.is_settled(self.looked));
        let mut new = Folder { stamp, kind: old.kind, ..Folder::default() };
        let is_new = |name| !old.entries.contains_key(name) && !old.left_out.contains(name);
        let kind_of =
            if names.iter().any(is_new) { Some(rules.within(path, new.kind)) } else { None };
        for name in names {
            let path = path.join(&name);
            let before = old.entries.remove(&name);
            if old.left_out.remove(&name) {
                new.left_out.insert(name);
                continue;
            }
            let Ok(stat) = handle.stat_entry(&name) else {
                new.entries.extend(before.map(|entry| (name, entry)));
                continue;
            };
            let mut kind = new.kind;
            let cover = match &before {
                Some(before) => {
                    if before.cover == Cover::Ignored && kind == Kind::Source {
                        kind = Kind::Ignored;
                    }
                    Some(before.cover)
                }
                None if file::sweep_temp(&path) => continue,
                None => {
                    let sorted = kind_of.as_ref().map(|of| of(&name, stat.is_folder));
                    let Some(Sorted { kind: found, is_needed }) = sorted else { continue };
                    kind = found;
                    let wanted = if is_needed { Cover::Source } else { Cover::Ignored };
                    match kind {
                        Kind::Output => None,
                        Kind::AmongOutput if !is_needed => self
                            .budget
                            .cover_for(wanted, &path, &stat)
                            .filter(|cover| *cover != Cover::Watched),
                        _ => self.budget.cover_for(wanted, &path, &stat),
                    }
                }
            };
            let Some(cover) = cover else {
                new.left_out.insert(name);
                continue;
            };
            new.entries.insert(name, self.update(path, &stat, (kind, cover), before, look));
        }
        look.found.uncovered.extend(old.left_out.into_iter().map(|name| path.join(name)));
        for (name, entry) in old.entries {
            self.forget(path.join(name), entry, look);
        }
        self.folders.insert(path.into(), new);
    }

    fn update(
        &mut self,
        path: PathBuf,
        stat: &Stat,
        (kind, cover): (Kind, Cover),
        old: Option<Node>,
        look: &mut Look,
    ) -> Node {
        let stamp = Stamp::of(stat);
        let settled = stamp.is_settled(self.looked);
        let mut entry = Node { stamp, settled, cover, state: FileState::Unknown };
        let is_listed = stat.is_folder && cover != Cover::Watched;
        match &old {
            Some(old) if old.settled && old.stamp == stamp => return old.clone(),
            Some(old) if old.is_folder() && !is_listed => self.forget_inside(&path, look),
            _ => {}
        }
        if let Some(old) = &old {
            self.budget.remove(cover, old.size());
            self.unsaved.remove(&path);
            self.over_limit.remove(&path);
        }
        if is_listed {
            entry.state = FileState::Folder { mode: stat.mode };
            if !old.as_ref().is_some_and(Node::is_folder) {
                if let Some(old) = &old {
                    look.note_departure(old);
                }
                self.folders.insert(path.clone(), Folder { kind, ..Folder::default() });
                look.queue.push(path.clone());
            }
            let before = old.map_or(FileState::Absent, |old| old.state);
            if before != entry.state {
                look.found.changes.push(FileChange::new(path, before, entry.state.clone()));
            }
        } else {
            look.unread.push((path, old));
        }
        self.budget.add(cover, entry.size());
        entry
    }

    fn forget(&mut self, path: PathBuf, entry: Node, look: &mut Look) {
        self.forget_inside(&path, look);
        self.budget.remove(entry.cover, entry.size());
        self.unsaved.remove(&path);
        self.over_limit.remove(&path);
        self.has_new_rules |= path.ends_with(IGNORE_FILE);
        look.note_departure(&entry);
        look.found.changes.push(FileChange::new(path, entry.state, FileState::Absent));
    }

    fn forget_inside(&mut self, path: &Path, look: &mut Look) {
        let Some(folder) = self.folders.remove(path) else { return };
        look.found.uncovered.extend(folder.left_out.into_iter().map(|name| path.join(name)));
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
            if self.stop.is_cancelled() {
                return None;
            }
            let metadata = fs::symlink_metadata(path).ok()?;
            let node = self.folders.get(path.parent()?)?.entries.get(path.file_name()?)?;
            let size = metadata.len();
            if node.cover == Cover::Watched || (metadata.is_file() && size > MAX_SAVED_BYTES) {
                return Some((store::unsaved(&Stat::from(&metadata)), true));
            }
            let mut is_done = true;
            let state = store::describe(path, &metadata, || {
                known.hash_of(path, node.stamp, &self.store).or_else(|| {
                    let copied = self.store.copy_if_room(path, size)?;
                    is_done = copied.is_saved;
                    Some(copied.hash)
                })
            });
            Some((state, is_done))
        });
        let mut found = Vec::with_capacity(files.len());
        for ((path, old), state) in files.iter().zip(states) {
            let folder = path.parent().and_then(|parent| self.folders.get_mut(parent));
            let entry = folder.zip(path.file_name()).and_then(|(f, name)| f.entries.get_mut(name));
            match state {
                Some((_, false)) => _ = self.unsaved.insert(path.clone()),
                Some((FileState::Unsaved { .. }, _)) => _ = self.over_limit.insert(path.clone()),
                _ => {}
            }
            let state = state.map(|(state, _)| state);
            let state = state.filter(|state| !matches!(state, FileState::Folder { .. }));
            let state = state.unwrap_or(FileState::Unknown);
            let is_same = old.as_ref().is_some_and(|old| old.state == state);
            self.has_new_rules |= !is_same && path.ends_with(IGNORE_FILE);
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

fn git_index_of(root: &Path) -> Option<Stamp> {
    Stamp::at(&GitFolders::of(root)?.own.join("index"))
}

/// Whether `path` is named like the folder in which version control keeps its history.
pub fn is_repository(path: &Path) -> bool {
    VERSION_CONTROL.iter().any(|name| path.ends_with(name))
}

/// Unlike an inode's number, its time of birth is not reused.
pub fn was_born_before(path: &Path, time: SystemTime) -> bool {
    let born = fs::symlink_metadata(path).and_then(|metadata| metadata.created());
    born.is_ok_and(|born| born + TICK < time)
}
