//! Knowing what each call did to files, and keeping what it takes to undo that. Git is not used.

mod ignored;
pub mod restore;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub use self::store::Store;
use self::tree::Tree;
use crate::host::{Folders, file, lock};
use crate::protocol::{FileChange, FileState};
use crate::text::diff::Diff;
use crate::text::encoding;

/// The store, and the watch on the project. Dropping it stops any work under way.
#[derive(Debug)]
pub struct Checkpoints {
    pub watcher: Watcher,
    /// The store's folder, if it is to go when the program ends.
    _temporary: Option<TempDir>,
}

/// The part that other threads work with. Its methods block.
#[derive(Debug, Clone)]
pub struct Watcher {
    pub store: Store,
    root: PathBuf,
    own: PathBuf,
    baseline: Arc<Mutex<Baseline>>,
    stop: CancellationToken,
}

#[derive(Debug)]
enum Baseline {
    NotTaken,
    Taken(Box<Tree>),
    /// No baseline can be taken, for this reason.
    Impossible(String),
}

impl Checkpoints {
    /// Where the data folder cannot or must not be written, a temporary one stands in.
    pub fn new(folders: &Folders, keep: bool) -> Self {
        let kept = folders.project_data().join("checkpoints");
        let usable = keep && file::create_private_dir(&kept).is_ok();
        let temporary = (!usable).then(|| TempDir::with_prefix("agent-").ok()).flatten();
        let store = Store::new(temporary.as_ref().map_or(kept, |folder| folder.path().into()));
        let root = folders.project.clone();
        let holds = |folder: &Path| file::real_path(folder).starts_with(&root);
        let baseline = if folders.home.as_deref().is_some_and(holds) {
            Baseline::Impossible("this is the home folder, or holds it".into())
        } else if holds(&std::env::temp_dir()) {
            Baseline::Impossible("this is the temp folder, or holds it".into())
        } else {
            Baseline::NotTaken
        };
        let baseline = Arc::new(Mutex::new(baseline));
        let own = file::real_path(&folders.data);
        let watcher = Watcher { store, root, own, baseline, stop: CancellationToken::new() };
        Self { watcher, _temporary: temporary }
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.watcher.stop.cancel();
        // A thread that is still writing would make the temporary folder anew.
        drop(lock(&self.watcher.baseline));
    }
}

impl Watcher {
    /// Takes the baseline unless a good one stands, and keeps the store within its size.
    pub fn prepare(&self) {
        let mut baseline = lock(&self.baseline);
        if matches!(&*baseline, Baseline::Taken(tree) if tree.is_outdated) {
            *baseline = Baseline::NotTaken;
        }
        self.ensure(&mut baseline);
        if !self.stop.is_cancelled() && self.store.is_due_for_trimming() {
            match &*baseline {
                Baseline::Taken(tree) => self.store.trim(store::CAPACITY, tree.hashes()),
                _ => self.store.trim(store::CAPACITY, std::iter::empty()),
            }
        }
    }

    fn ensure(&self, baseline: &mut Baseline) {
        if matches!(baseline, Baseline::NotTaken) && !self.stop.is_cancelled() {
            *baseline = Tree::new(&self.root, &self.own, self.store.clone(), self.stop.clone())
                .map_or_else(
                    |why| Baseline::Impossible(why.to_string()),
                    |t| Baseline::Taken(t.into()),
                );
        }
    }

    /// What has changed in the project since the last look, or why that cannot be told.
    pub fn look(&self) -> Result<Vec<FileChange>, String> {
        let mut baseline = lock(&self.baseline);
        self.ensure(&mut baseline);
        let looked = match &mut *baseline {
            Baseline::Taken(tree) => tree.look().map_err(|why| why.to_string()),
            Baseline::Impossible(why) => Err(why.clone()),
            Baseline::NotTaken => Err("the program is ending".into()),
        };
        looked.inspect_err(|why| *baseline = Baseline::Impossible(why.clone()))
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
        let change = |(path, before): (PathBuf, _)| FileChange {
            after: self.store.snapshot(&path),
            path,
            before,
        };
        states
            .into_iter()
            .map(change)
            .filter(|change| !change.before.matches(&change.after))
            .collect()
    }

    /// Makes the old contents of `changes` the last to be dropped.
    pub fn keep(&self, changes: &mut [FileChange]) {
        for change in changes {
            self.store.touch(&change.before);
        }
    }
}

/// What a run of changes comes to, path by path.
pub fn net<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<FileChange> {
    merge(changes, |_, _| true)
}

/// What would take `changes` back. If someone else changed a file between two of them, their
/// version is the one to return to.
pub fn inverse<'a>(changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<FileChange> {
    let merged = merge(changes, |earlier, later| earlier.after.matches(&later.before));
    merged.iter().map(FileChange::reversed).collect()
}

fn merge<'a>(
    changes: impl IntoIterator<Item = &'a FileChange>,
    continues: impl Fn(&FileChange, &FileChange) -> bool,
) -> Vec<FileChange> {
    let mut by_path = BTreeMap::<&Path, FileChange>::new();
    for change in changes {
        match by_path.get_mut(change.path.as_path()) {
            Some(so_far) if continues(so_far, change) => so_far.after = change.after.clone(),
            _ => drop(by_path.insert(&change.path, change.clone())),
        }
    }
    let differs = |c: &FileChange| c.before != c.after || c.before == FileState::Unknown;
    by_path.into_values().filter(differs).collect()
}

/// `change` as people read it, under the name `shown`.
pub fn diff(store: &Store, change: &FileChange, shown: String) -> Diff {
    let text = |state: &FileState| match state {
        FileState::Absent | FileState::Folder { .. } => Ok(String::new()),
        FileState::Link { target } => Ok(format!("link to {target}\n")),
        FileState::Unknown => Err("no snapshot"),
        FileState::File { hash, .. } => match store.get(hash) {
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
