//! Reads from a session's log which changes to files are its own, and not committed yet.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::git_state;
use crate::host::git::{self, Git};
use crate::protocol::{Entry, FileChange, GitItem, Record};

/// The changes to each file since `/commit` last took it.
pub fn since_commits(records: &[Arc<Record>], project: &Path) -> Vec<FileChange> {
    uncommitted(records, project, |_| true).cloned().collect()
}

/// What a session has done that `/commit` may take.
#[derive(Debug, Default)]
pub struct Work {
    pub changes: Vec<FileChange>,
    /// The commits of the user's own stashes, which the session may have applied.
    pub users_stashes: Vec<String>,
    /// What was staged before the session first changed that, as a tree.
    pub first_index: Option<String>,
    /// The uncommitted files that a job or the user has changed.
    pub uncertain: BTreeSet<PathBuf>,
}

/// Leaves out what only passed through the session's hands, such as what changed during the check.
/// A commit that the branch no longer has does not count as made.
pub fn sessions_own(records: &[Arc<Record>], git: &Git) -> Work {
    let mut work = Work::default();
    let mut stashes = git_state::stash_entries(git).unwrap_or_default();
    let mut own_stashes = HashSet::new();
    for record in records {
        let Entry::GitChanged { changes } = &record.entry else { continue };
        for change in changes.iter().filter(|change| change.repository == git.folder()) {
            match (&change.item, &change.before) {
                (GitItem::Stash { .. }, None) => _ = own_stashes.insert(&change.item),
                (GitItem::Stash { .. }, Some(id)) => {
                    stashes.push((change.item.clone(), id.clone()))
                }
                (GitItem::Index, Some(tree)) => _ = work.first_index.get_or_insert(tree.clone()),
                _ => {}
            }
        }
    }
    stashes.retain(|(item, _)| !own_stashes.contains(item));
    work.users_stashes = stashes.into_iter().map(|(_, commit)| commit).collect();
    let changes = uncommitted(records, git.folder(), |commit| git.is_ancestor(commit, "HEAD"));
    for change in changes {
        if change.is_uncertain {
            work.uncertain.insert(change.path.clone());
        } else if !change.not_ours {
            work.changes.push(change.clone());
        }
    }
    if !work.uncertain.is_empty() {
        let listing = git.run(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"]);
        let listing = listing.unwrap_or_default();
        let changed = git::paths_in(&listing).map(|name| git.folder().join(name));
        work.uncertain = changed.filter(|path| work.uncertain.contains(path)).collect();
    }
    work
}

fn uncommitted<'a>(
    records: &'a [Arc<Record>],
    project: &Path,
    still_stands: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &'a FileChange> {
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
    changes
        .filter(move |(id, change)| committed_at.get(&change.path).is_none_or(|at| at < id))
        .map(|(_, change)| change)
}
