//! Reads from a session's log which changes to files are its own, and not committed yet.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use crate::host::git::Git;
use crate::protocol::{Entry, FileChange, GitItem, Record};

/// The changes to each file since `/commit` last took it.
pub fn since_commits(records: &[Arc<Record>], project: &Path) -> Vec<FileChange> {
    uncommitted(records, project, |_| true).map(|(_, change)| change.clone()).collect()
}

/// The same, without what only passed through the session's hands: what changed during the check,
/// and a stash of the user's that it popped. A commit that the branch no longer has does not count.
pub fn sessions_own(records: &[Arc<Record>], git: &Git) -> Vec<FileChange> {
    let mut own_stashes = HashSet::new();
    let mut foreign = HashSet::new();
    for record in records {
        let Entry::GitChanged { changes } = &record.entry else { continue };
        for change in changes.iter().filter(|it| matches!(it.item, GitItem::Stash { .. })) {
            if change.after.is_some() {
                own_stashes.insert(&change.item);
            } else if !own_stashes.contains(&change.item) {
                // The same command's changes to files are in the record before.
                foreign.insert(record.id - 1);
            }
        }
    }
    uncommitted(records, git.folder(), |commit| git.is_ancestor(commit, "HEAD"))
        .filter(|(id, change)| !foreign.contains(id) && !change.not_ours)
        .map(|(_, change)| change.clone())
        .collect()
}

/// Each change comes with the id of its record.
fn uncommitted<'a>(
    records: &'a [Arc<Record>],
    project: &Path,
    still_stands: impl Fn(&str) -> bool,
) -> impl Iterator<Item = (u64, &'a FileChange)> {
    let mut committed_at = HashMap::new();
    for record in records {
        if let Entry::Commit { commit, files } = &record.entry
            && still_stands(commit)
        {
            committed_at.extend(files.iter().map(|name| (project.join(name), record.id)));
        }
    }
    let changes =
        records.iter().flat_map(|record| record.entry.changes().iter().map(|it| (record.id, it)));
    changes.filter(move |(id, change)| committed_at.get(&change.path).is_none_or(|at| at < id))
}
