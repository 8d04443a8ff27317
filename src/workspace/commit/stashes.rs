//! Finds the changes that only applied one of the user's stashes, whichever command did that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::host::git::{self, Git};
use crate::protocol::{FileChange, FileState};
use crate::workspace::checkpoint::Store;

/// The lines that a change adds and removes.
#[derive(PartialEq)]
struct Edit {
    added: BTreeSet<String>,
    removed: BTreeSet<String>,
}

impl Edit {
    fn between(old: &[u8], new: &[u8]) -> Self {
        let [old, new] = [old, new].map(|text| {
            String::from_utf8_lossy(text).lines().map(String::from).collect::<BTreeSet<_>>()
        });
        Self { added: &new - &old, removed: &old - &new }
    }

    fn includes(&self, other: &Self) -> bool {
        self.added.is_superset(&other.added) && self.removed.is_superset(&other.removed)
    }
}

/// Drops the `steps` that made the very change that one of `stashes` holds. Returns the files in
/// which a step made that change along with others.
pub fn drop_applied(
    git: &Git,
    store: &Store,
    stashes: &[String],
    steps: &mut BTreeMap<PathBuf, Vec<FileChange>>,
) -> BTreeSet<PathBuf> {
    let content = |state: &FileState| state.hash().and_then(|it| store.get(it)).unwrap_or_default();
    let mut mixed = BTreeSet::new();
    for stash in stashes {
        let base = format!("{stash}^");
        // The third parent holds the untracked files, if there are any.
        let untracked = format!("{stash}^3");
        for (commit, listing) in [
            (stash, git.run(&["diff-tree", "-r", "-z", "--name-only", &base, stash])),
            (&untracked, git.run(&["ls-tree", "-r", "-z", "--name-only", &untracked])),
        ] {
            for name in git::paths_in(&listing.unwrap_or_default()) {
                let Some(steps) = steps.get_mut(name) else { continue };
                let read = |commit: &str| {
                    git.run(&["cat-file", "blob", &format!("{commit}:{}", name.display())])
                        .unwrap_or_default()
                };
                let stashed = Edit::between(&read(&base), &read(commit));
                if stashed.added.is_empty() && stashed.removed.is_empty() {
                    continue;
                }
                steps.retain(|step| {
                    let made = Edit::between(&content(&step.before), &content(&step.after));
                    if made != stashed && !stashed.added.is_empty() && made.includes(&stashed) {
                        mixed.insert(name.to_owned());
                    }
                    made != stashed
                });
            }
        }
    }
    mixed
}
