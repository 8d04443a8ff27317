//! Repairs git's folder after a command that had to be able to write there, and damaged it.
//!
//! Such a command runs git and something else, as `python rename.py && git commit` does. Packs are
//! too large to copy, so they are kept read-only instead.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::stamp::Stamp;
use super::store::Store;
use super::tree::Tree;
use super::{plan, restore};
use crate::host::file;
use crate::host::git::{Git, GitFolders};
use crate::protocol::{FileChange, FileState};

/// A copy of one repository's folder, without its packs.
pub struct GitBackup {
    top: PathBuf,
    objects: PathBuf,
    packs: Option<Stamp>,
    tree: Tree,
    store: Store,
    /// What has changed since the repository was last seen whole.
    damage: Vec<FileChange>,
}

impl GitBackup {
    /// Returns `None` if the repository of the working tree `top` is too large, or damaged already.
    pub fn of(top: &Path, store: &Store) -> Option<Self> {
        let folder = GitFolders::of(top)?.common;
        if !is_readable(top) {
            return None;
        }
        let objects = folder.join("objects");
        let packs = objects.join("pack");
        let tree = Tree::new(&folder, &packs, store.clone(), CancellationToken::new()).ok()?;
        Some(Self {
            top: top.into(),
            packs: Stamp::at(&packs),
            objects,
            tree,
            store: store.clone(),
            damage: Vec::new(),
        })
    }

    /// The files that it has no copy of, and that git never changes.
    pub fn packs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let is_pack = |path: &PathBuf| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"pack-"))
        };
        file::entries(&self.objects.join("pack")).filter(is_pack)
    }

    /// Brings the copy up to date, unless the repository is damaged.
    pub fn update(&mut self) {
        let Ok(found) = self.tree.look() else { return };
        self.damage.extend(found.changes);
        let packs = Stamp::at(&self.objects.join("pack"));
        // Git never rewrites an object, and removes one only when it packs.
        let is_damage = |change: &FileChange| match (change.before.hash(), change.after.hash()) {
            (Some(before), Some(after)) => before != after,
            (Some(_), None) => packs == self.packs,
            _ => false,
        };
        let has_lost_object = self.damage.iter().any(|it| self.is_object(it) && is_damage(it));
        if self.damage.is_empty() || (!has_lost_object && is_readable(&self.top)) {
            self.damage.clear();
            self.packs = packs;
        }
    }

    /// If the repository is damaged, puts its folder back as it was when it was last seen whole, and
    /// returns its working tree.
    pub fn repair(mut self) -> Option<PathBuf> {
        self.update();
        if self.damage.is_empty() {
            return None;
        }
        let mut changes = super::net(&self.damage);
        // New objects do no harm, and another worktree may need them.
        changes.retain(|change| !(self.is_object(change) && change.before == FileState::Absent));
        restore::apply(&self.store, &[], plan::undo(&self.store, changes).changes, drop);
        Some(self.top)
    }

    fn is_object(&self, change: &FileChange) -> bool {
        change.path.starts_with(&self.objects)
            && !change.path.starts_with(self.objects.join("info"))
    }
}

fn is_readable(top: &Path) -> bool {
    let git = Git::at(top);
    let is_quiet = |arguments: &[&str]| {
        git.attempt(arguments, &[]).is_ok_and(|ran| ran.code == 0 && ran.stderr.is_empty())
    };
    is_quiet(&["ls-files", "--unmerged"]) && is_quiet(&["for-each-ref", "--format=%(objecttype)"])
}
