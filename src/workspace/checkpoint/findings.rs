//! What a command did to files, and where the content that it brought into the project came from.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::protocol::{FileChange, FileState};

/// The result of looking at the files after a command.
#[derive(Debug, Default)]
pub struct Findings {
    pub changes: Vec<FileChange>,
    /// Files that are older than the command and new at their paths, with their inodes.
    pub arrived: HashMap<PathBuf, u64>,
    /// The inodes that left a path to which undo can return them.
    pub departed: HashSet<u64>,
    /// What was removed or changed, and is not among the `changes`.
    pub uncovered: Vec<PathBuf>,
    /// For each root that could not be looked at, the reason.
    pub failures: Vec<String>,
}

impl Findings {
    pub fn add(&mut self, other: Self) {
        self.changes.extend(other.changes);
        self.arrived.extend(other.arrived);
        self.departed.extend(other.departed);
        self.uncovered.extend(other.uncovered);
        self.failures.extend(other.failures);
    }

    /// Whether some path got new content, which may have come from anywhere.
    pub fn has_new_content(&self) -> bool {
        self.changes
            .iter()
            .any(|change| change.after != FileState::Absent && !change.is_of_folder())
    }

    /// Marks what undo must leave: a file that was moved in from an unknown place, and every new
    /// file if something with no snapshot has gone, as it may have been copied or packed into one.
    pub fn mark_only_copies(&mut self) {
        let is_loss = |change: &FileChange| {
            change.before.lacks_snapshot() && change.after == FileState::Absent
        };
        let has_loss = self.changes.iter().any(is_loss);
        for change in self.changes.iter_mut().filter(|change| !change.is_of_folder()) {
            let arrival = self.arrived.get(&change.path);
            change.only_copy = arrival.is_some_and(|inode| !self.departed.contains(inode))
                || (has_loss && change.before == FileState::Absent);
        }
    }

    /// Everything that was removed or changed and that undo cannot bring back.
    pub fn beyond_undo(&self) -> Vec<PathBuf> {
        let unsaved = self.changes.iter().filter(|change| change.before.lacks_snapshot());
        unsaved.map(|change| &change.path).chain(&self.uncovered).cloned().collect()
    }
}
