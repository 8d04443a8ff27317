//! Takes changes back. Choosing what to take back is pure, and only `Workspace` touches the disk.

use std::collections::HashSet;

use super::checkpoint::restore::{self, Restoration};
use super::{Workspace, checkpoint};
use crate::host;
use crate::protocol::FileChange;
use crate::session::Turn;

/// The parts of a turn that an undo applies to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parts {
    pub conversation: bool,
    pub files: bool,
}

impl Workspace {
    /// Works out what would take `changes` back, and what stands in the way. It changes nothing.
    pub async fn preview_undo(&self, changes: &[FileChange]) -> Restoration {
        let store = self.watcher().store;
        let inverse = checkpoint::inverse(changes);
        host::blocking(move || restore::plan(&store, inverse)).await
    }

    /// Takes `changes` back, and returns what it restored and what it skipped. The caller must not
    /// drop the future, or the result would never reach the log.
    pub async fn undo(&self, changes: &[FileChange]) -> Restoration {
        let store = self.watcher().store;
        let root = self.folders.project.clone();
        let inverse = checkpoint::inverse(changes);
        host::blocking(move || restore::apply(&store, &root, inverse)).await
    }
}

/// Finds the latest turn in which some `wanted` part still stands, and says which parts those are.
pub fn latest_turn(turns: &[Turn], wanted: Parts) -> Option<(&Turn, Parts)> {
    turns.iter().rev().find_map(|turn| {
        let parts = Parts {
            conversation: wanted.conversation && turn.in_conversation,
            files: wanted.files && turn.in_files,
        };
        (parts.conversation || parts.files).then_some((turn, parts))
    })
}

/// Picks the changes that are worth naming from `changes`, which are in the order of their paths.
/// A folder is implied if something in it is named.
pub fn worth_naming(changes: &[FileChange]) -> impl Iterator<Item = &FileChange> {
    changes.iter().enumerate().filter_map(|(index, change)| {
        let holds_next =
            changes.get(index + 1).is_some_and(|next| next.path.starts_with(&change.path));
        (!(change.is_of_folder() && holds_next)).then_some(change)
    })
}

/// Drops the changes to the `spared` paths, and to the folders that hold them.
pub fn sparing<'a>(
    changes: &[FileChange],
    spared: impl Iterator<Item = &'a FileChange>,
) -> Vec<FileChange> {
    let spared: HashSet<_> = spared.flat_map(|change| change.path.ancestors()).collect();
    changes.iter().filter(|change| !spared.contains(change.path.as_path())).cloned().collect()
}
