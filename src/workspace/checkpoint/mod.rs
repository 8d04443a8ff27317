//! Knowing what each call did to files, and keeping what it takes to undo that.

mod budget;
pub mod cleanup;
mod findings;
pub mod git_backup;
pub mod git_state;
mod ignored;
pub mod journal;
pub mod mentions;
pub mod plan;
pub mod resemblance;
pub mod restore;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod writers;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

pub use self::findings::Findings;
use self::git_state::Repositories;
pub use self::ignored::{is_named_like_output, is_output};
use self::mentions::Mentioned;
pub use self::store::Store;
pub use self::tree::is_repository;
use self::tree::{Tracking, Tree};
pub use self::writers::{Writer, Writing};
use crate::host::git::GitFolders;
use crate::host::scratch::ScratchFolder;
use crate::host::{Folders, file, lock};
use crate::protocol::{FileChange, FileState};
use crate::text::diff::Diff;
use crate::text::encoding;

/// The store, and the watch on the project. Dropping it stops any work under way.
#[derive(Debug)]
pub struct Checkpoints {
    pub watcher: Watcher,
    /// The store's folder, if it is to go when the program ends.
    _temporary: Option<ScratchFolder>,
}

/// The part that other threads work with. Its methods block.
#[derive(Debug, Clone)]
pub struct Watcher {
    pub store: Store,
    pub writer: Writer,
    pub repositories: Repositories,
    baselines: Arc<Mutex<Baselines>>,
    /// What has no copy, but was made by our own commands and so holds nobody else's work.
    made: Arc<Mutex<HashSet<PathBuf>>>,
    stop: CancellationToken,
}

/// What undo could not bring back.
#[derive(Debug, Default)]
pub struct Uncovered {
    /// Repositories' own folders, the state of a merge or its like, and the files and
    /// folders that have no copy.
    pub paths: BTreeSet<PathBuf>,
    /// The roots of which nothing is saved.
    pub roots: Vec<PathBuf>,
}

/// For each root, its tree or the reason why it can have none.
type Baselines = BTreeMap<PathBuf, Result<Tree, String>>;

/// The store that outlasts the program. The worktrees of a repository share it.
pub fn kept_store(folders: &Folders) -> Store {
    Store::new(folders.repository_data().join(store::FOLDER_NAME), &folders.data)
}

impl Checkpoints {
    /// Where the data folder cannot or must not be written, a temporary one stands in.
    pub fn new(folders: &Folders, keep: bool) -> Self {
        let kept = kept_store(folders);
        let usable = keep && file::create_private_dir(kept.folder()).is_ok();
        let temporary = if usable { None } else { ScratchFolder::new().ok() };
        let watcher = Watcher {
            store: temporary
                .as_ref()
                .map_or(kept, |it| Store::new(it.path().into(), &folders.data)),
            writer: Writer::new(&folders.data, !usable),
            baselines: Arc::default(),
            made: Arc::default(),
            repositories: Repositories::default(),
            stop: CancellationToken::new(),
        };
        Self { watcher, _temporary: temporary }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.watcher.stop.cancel();
        // A thread that is still writing would make the temporary folder anew.
        drop(lock(&self.watcher.baselines));
    }
}

impl Watcher {
    /// Takes the baselines that are missing, and tidies up.
    pub fn prepare(&self, folders: &Folders) {
        let mut baselines = lock(&self.baselines);
        ScratchFolder::remove_abandoned();
        self.store.sweep_temps();
        self.take_missing(&mut baselines, folders);
        drop(baselines);
        self.trim();
        if self.store.folder().starts_with(&folders.data) {
            cleanup::now_and_then(&folders.data);
        }
    }

    /// Keeps the store within its size. Call this whenever something may have been added.
    pub fn trim(&self) {
        // An edit must not wait for the first baseline, which ends with a trim of its own.
        let Ok(baselines) = self.baselines.try_lock() else { return };
        if self.store.is_due_for_trimming() {
            self.store.trim(baselines.values().flatten().flat_map(Tree::hashes));
        }
    }

    pub fn uncovered(&self) -> Uncovered {
        let mut uncovered = Uncovered::default();
        for (root, tree) in lock(&self.baselines).iter() {
            match tree {
                Ok(tree) => uncovered.paths.extend(tree.without_copy()),
                Err(_) => uncovered.roots.push(root.clone()),
            }
            if let Some(git) = GitFolders::of(root) {
                let operations = git_state::OPERATION_FILES.iter().map(|name| git.own.join(name));
                uncovered.paths.extend(operations.filter(|path| path.exists()));
            }
        }
        let made = lock(&self.made);
        uncovered.paths.retain(|path| !made.contains(path));
        uncovered
    }

    /// Notes what a command that `began` then has made, of all that has no copy.
    pub fn note_made(&self, before: &Uncovered, began: SystemTime) {
        let new = self.uncovered().paths.into_iter().filter(|path| !before.paths.contains(path));
        let new: Vec<_> = new.filter(|path| !tree::was_born_before(path, began)).collect();
        let mut made = lock(&self.made);
        made.retain(|path| path.exists());
        made.extend(new);
    }

    /// Takes in what has changed since the last look, so that it is not attributed to the next
    /// call. Returns the reason for each root that is not watched.
    pub fn catch_up(&self, folders: &Folders) -> Vec<String> {
        let mut baselines = lock(&self.baselines);
        look(&mut baselines);
        baselines.retain(|_, tree| !tree.as_mut().is_ok_and(Tree::is_outdated));
        for tree in baselines.values_mut().flatten() {
            tree.save_missing();
        }
        self.take_missing(&mut baselines, folders);
        baselines.values().filter_map(|tree| tree.as_ref().err().cloned()).collect()
    }

    fn take_missing(&self, baselines: &mut Baselines, folders: &Folders) {
        let roots: BTreeSet<_> = folders.roots.iter().chain([&folders.project]).collect();
        // Outer roots come first, and one that another tree holds needs none of its own.
        for root in roots.into_iter().take_while(|_| !self.stop.is_cancelled()) {
            let mut outer = baselines.range::<PathBuf, _>(..root).flat_map(|(_, tree)| tree);
            if outer.any(|tree| tree.has_folder(root)) {
                baselines.remove(root);
            } else if !baselines.contains_key(root) {
                baselines.insert(root.clone(), self.baseline_of(root, folders));
            }
        }
    }

    fn baseline_of(&self, root: &Path, folders: &Folders) -> Result<Tree, String> {
        let holds = |folder: &Path| file::real_path(folder).starts_with(root);
        let name = if root == folders.project { "this".into() } else { folders.show(root) };
        if folders.home.as_deref().is_some_and(holds) {
            return Err(format!("{name} is the home folder, or holds it"));
        }
        if holds(&std::env::temp_dir()) {
            return Err(format!("{name} is the temp folder, or holds it"));
        }
        let own = file::real_path(&folders.data);
        Tree::new(root, &own, self.store.clone(), self.stop.clone()).map_err(|why| {
            if root == folders.project { why.to_string() } else { format!("in {name}, {why}") }
        })
    }

    /// What has changed under the roots since the last look.
    pub fn look(&self) -> Findings {
        look(&mut lock(&self.baselines))
    }

    /// Holds those of `paths` that no baseline tracks.
    pub fn hold(&self, paths: &BTreeSet<PathBuf>, folders: &Folders) -> Mentioned {
        let baselines = lock(&self.baselines);
        let with_standing = |path: &PathBuf| {
            let tracking = baselines.values().rev().flatten().find_map(|it| it.tracking_of(path));
            (path.clone(), tracking.unwrap_or(Tracking::Untracked))
        };
        Mentioned::hold(paths.iter().map(with_standing).collect(), folders)
    }

    /// The states of `paths`, and of the folders that writing them would create.
    pub fn snapshot(&self, paths: &[PathBuf]) -> Vec<(PathBuf, FileState)> {
        let with_missing_parents = paths.iter().flat_map(|path| {
            let missing = path.ancestors().skip(1).take_while(|parent| !parent.exists());
            missing.chain([path.as_path()])
        });
        with_missing_parents.map(|path| (path.into(), self.store.snapshot(path))).collect()
    }

    /// What has become of a [`Watcher::snapshot`].
    pub fn compare(&self, states: Vec<(PathBuf, FileState)>) -> Vec<FileChange> {
        let change = |(path, before): (PathBuf, _)| {
            FileChange::new(&path, before, self.store.snapshot(&path))
        };
        states
            .into_iter()
            .map(change)
            .filter(|change| !change.before.matches(&change.after))
            .collect()
    }

    /// Claims `changes` as ours, and makes their old contents the last to be dropped.
    pub fn keep(&self, changes: &[FileChange]) {
        self.writer.claim(changes);
        for change in changes.iter() {
            self.store.touch(&change.before);
        }
    }
}

fn look(baselines: &mut Baselines) -> Findings {
    let mut found = Findings::default();
    for baseline in baselines.values_mut() {
        let looked = baseline.as_mut().map_err(|why| why.clone());
        match looked.and_then(|tree| tree.look().map_err(|why| why.to_string())) {
            Ok(more) => found.add(more),
            Err(why) => {
                found.failures.push(why.clone());
                *baseline = Err(why);
            }
        }
    }
    found
}

/// What a run of changes comes to, path by path.
pub fn net<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<FileChange> {
    let mut by_path = BTreeMap::<&Path, FileChange>::new();
    for change in changes {
        by_path.entry(&change.path).or_insert_with(|| change.clone()).after = change.after.clone();
    }
    let differs = |c: &FileChange| c.before != c.after || c.before == FileState::Unknown;
    by_path.into_values().filter(differs).collect()
}

/// `change` as people read it, under the name `shown`.
pub fn diff(store: &Store, change: &FileChange, shown: String) -> Diff {
    let text = |state: &FileState| match state {
        FileState::Absent | FileState::Folder { .. } => Ok(String::new()),
        FileState::Link { target } => Ok(format!("link to {target}\n")),
        FileState::Unsaved { .. } | FileState::Unknown => Err("no snapshot"),
        FileState::File { hash, .. } => match store.get(hash) {
            None if store.open(hash).is_some() => Err("over 10 MB"),
            None => Err("no snapshot"),
            Some(bytes) if encoding::is_binary(&bytes) => Err("binary"),
            Some(bytes) => Ok(encoding::decode(&bytes).into_owned()),
        },
    };
    let remark = match (text(&change.before), text(&change.after), &change.before, &change.after) {
        (Ok(old), Ok(new), ..) if old != new => return Diff::new(shown, &old, &new),
        (Err(why), ..) | (_, Err(why), ..) => why.into(),
        (.., FileState::File { mode: old, .. }, FileState::File { mode, .. }) if old != mode => {
            format!("mode {old:o} to {mode:o}")
        }
        (.., FileState::Absent, _) => "created empty".into(),
        (.., FileState::Absent) => "deleted".into(),
        _ => "same text".into(),
    };
    Diff::new(format!("{shown} ({remark})"), "", "")
}
