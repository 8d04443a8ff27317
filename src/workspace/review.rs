//! Shows changes as diffs, and plans taking one hunk or file of them back.

use anyhow::{Context, Result};

use super::Workspace;
use super::checkpoint::plan::{self, Restoration};
use super::checkpoint::{self, Store};
use crate::host;
use crate::protocol::{FileChange, FileState};
use crate::text::diff::Diff;

const MAX_DIFFS: usize = 500;

/// A hunk or a file that is to be reverted.
pub struct Reversal {
    /// The part that goes.
    pub diff: Diff,
    pub is_whole_file: bool,
    pub plan: Restoration,
}

impl Workspace {
    /// Gives one diff for each file that a sequence of changes left different.
    pub async fn diffs(&self, changes: &[FileChange]) -> Vec<Diff> {
        self.with_diffs(changes).await.into_iter().map(|(_, diff)| diff).collect()
    }

    async fn with_diffs(&self, changes: &[FileChange]) -> Vec<(FileChange, Diff)> {
        let mut changes = checkpoint::net(changes);
        changes.retain(|change| !change.is_of_folder());
        if changes.is_empty() {
            return Vec::new();
        }
        let store = self.watcher().store;
        let folders = self.folders();
        let with_diff = move |(index, change): (usize, FileChange)| {
            let diff = match folders.show(&change.path) {
                name if index < MAX_DIFFS => checkpoint::diff(&store, &change, name),
                name => Diff::new(format!("{name} (not shown)"), "", ""),
            };
            (change, diff)
        };
        host::blocking(move || changes.into_iter().enumerate().map(with_diff).collect()).await
    }

    /// Plans reverting the file or hunk with `id` among the diffs of `changes`, if there is one.
    pub async fn preview_revert(
        &self,
        changes: &[FileChange],
        id: &str,
    ) -> Result<Option<Reversal>> {
        let found = self.with_diffs(changes).await.into_iter().find_map(|(change, diff)| {
            let is_whole_file = diff.id() == id;
            let hunk = || diff.split().into_iter().find(|hunk| hunk.id() == id);
            Some((change, if is_whole_file { diff.clone() } else { hunk()? }, is_whole_file))
        });
        let Some((change, diff, is_whole_file)) = found else { return Ok(None) };
        let store = self.watcher().store;
        // Each change is taken back by itself, so that what the user did in between stays.
        let of_file = changes.iter().filter(|step| step.path == change.path);
        let mut changes: Vec<_> =
            of_file.map(|step| FileChange { only_copy: false, ..step.clone() }).collect();
        host::blocking(move || {
            if !is_whole_file {
                let before = without_hunk(&store, &change, &diff)
                    .context("This file can only be reverted as a whole.")?;
                changes = vec![FileChange::new(&change.path, before, change.after)];
            }
            // With this as the latest change, what was edited since the diff is merged and kept.
            let now = store.snapshot(&change.path);
            changes.push(FileChange::new(change.path, now.clone(), now));
            Ok(Some(Reversal { diff, is_whole_file, plan: plan::undo(&store, changes) }))
        })
        .await
    }

    /// Plans bringing back what `change` removed, whatever is at its path now.
    pub async fn preview_recovery(&self, change: FileChange) -> Restoration {
        let store = self.watcher().store;
        host::blocking(move || {
            let now = store.snapshot(&change.path);
            plan::undo(&store, vec![FileChange::new(change.path, change.before, now)])
        })
        .await
    }
}

fn without_hunk(store: &Store, change: &FileChange, hunk: &Diff) -> Option<FileState> {
    let FileState::File { hash, mode, inode } = &change.after else { return None };
    let content = hunk.revert(&store.get(change.before.hash()?)?, &store.get(hash)?)?;
    Some(FileState::File { hash: store.put(&content), mode: *mode, inode: *inode })
}
