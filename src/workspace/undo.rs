//! Takes changes back. Choosing what to take back is pure, and only `Workspace` touches the disk.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::checkpoint::plan::{self, Restoration};
use super::checkpoint::{git_state, journal, restore};
use super::{Workspace, checkpoint};
use crate::host;
use crate::host::git::Git;
use crate::protocol::{FileChange, GitChange, GitHead, GitItem};
use crate::session::Turn;
use crate::text::human;

const MAX_NAMED: usize = 10;
const PROGRESS_DELAY: Duration = Duration::from_millis(500);
/// With fewer changes than this, planning takes no time worth a notice.
const MANY_CHANGES: usize = 2000;

/// The parts of a turn that an undo applies to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parts {
    pub conversation: bool,
    pub files: bool,
}

/// What undo did to git's state, and the items that it had to leave, each with the reason.
#[derive(Debug, Default)]
pub struct GitRestoration {
    pub changes: Vec<GitChange>,
    pub skipped: Vec<(GitChange, String)>,
}

impl Workspace {
    /// Works out what would bring back the branches, tags, stashes and staged files that `changes`
    /// discarded.
    pub async fn preview_git_undo(&self, changes: &[GitChange]) -> Vec<GitChange> {
        let changes = git_state::net(changes);
        host::blocking(move || {
            changes.into_iter().filter(git_state::is_loss).map(|it| it.reversed()).collect()
        })
        .await
    }

    pub async fn restore_git(&self, changes: Vec<GitChange>) -> GitRestoration {
        host::blocking(move || {
            let mut done = GitRestoration::default();
            for change in changes {
                match git_state::apply(&change) {
                    Ok(()) => done.changes.push(change),
                    Err(error) => done.skipped.push((change, format!("{error:#}"))),
                }
            }
            done
        })
        .await
    }

    /// The item of `change` as people know it.
    pub fn git_name(&self, change: &GitChange) -> String {
        let folders = self.folders();
        let name = git_state::name_of(&change.item);
        if change.repository == folders.project {
            name
        } else {
            format!("{name} in {}", folders.show(&change.repository))
        }
    }

    /// Says what `done` did, and what remains in git of the `changes` that it took back. `head` is
    /// where the project's `HEAD` was before them, if they moved it.
    pub async fn describe_git(
        &self,
        done: &GitRestoration,
        changes: &[GitChange],
        head: Option<GitHead>,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        if !done.changes.is_empty() {
            let names = done.changes.iter().map(|change| self.git_name(change));
            lines.push(format!("Put back in git: {}.", human::some_of(names, MAX_NAMED)));
        }
        for (change, why) in done.skipped.iter().take(MAX_NAMED) {
            lines.push(format!("Left alone: {} ({why})", self.git_name(change)));
        }
        let mut new = git_state::net(changes);
        new.retain(|change| change.before.is_none() && change.item != GitItem::Index);
        if !new.is_empty() {
            let names = new.iter().map(|change| self.git_name(change));
            lines
                .push(format!("New in git, and left there: {}.", human::some_of(names, MAX_NAMED)));
        }
        if let Some(then) = head {
            let project = self.folders().project;
            let has_index =
                done.changes.iter().any(|it| it.item == GitItem::Index && it.repository == project);
            let now = host::blocking(move || git_state::head_of(&Git::at(&project))).await;
            if let Some(command) = git_state::way_back(&then, &now, has_index) {
                lines.push(format!("Git's HEAD has moved. To move it back: {command}"));
            }
        }
        lines
    }

    /// Works out what would take `changes` back, and what stands in the way. It changes no file.
    pub async fn preview_undo(&self, changes: Vec<FileChange>) -> Restoration {
        if changes.len() >= MANY_CHANGES {
            self.frontend.working("Checking the files");
        }
        let store = self.watcher().store;
        host::blocking(move || plan::undo(&store, changes)).await
    }

    /// Has the next start carry out `record` of `log`, unless the result is dropped before that.
    pub fn promise_restore(&self, log: &Path, record: u64) -> Option<NamedTempFile> {
        let note = journal::begin(&self.watcher().store, log, record);
        note.inspect_err(|error| tracing::debug!(%error, "cannot note a restore")).ok()
    }

    /// Makes the changes of a plan that is in the log already.
    pub async fn restore(&self, changes: Vec<FileChange>) -> Restoration {
        let watcher = self.watcher();
        let roots = self.folders().roots;
        let frontend = self.frontend.clone();
        let began = Instant::now();
        let mut shown = 0;
        let progress = move |share: f64| {
            let tenths = (share * 10.0) as u8;
            if tenths > shown && began.elapsed() >= PROGRESS_DELAY {
                shown = tenths;
                frontend.working(format!("Restoring files: {}%", tenths * 10));
            }
        };
        let done = host::blocking(move || {
            watcher.keep(&changes);
            let done = restore::apply(&watcher.store, &roots, changes, progress);
            watcher.trim();
            done
        })
        .await;
        self.skip_own_changes().await;
        done
    }

    /// Finishes any undo or redo in this project that a kill cut short.
    pub fn finish_interrupted(&self) {
        let folders = self.folders();
        for done in journal::finish_interrupted(&checkpoint::kept_store(&folders), &folders.roots) {
            let mut text = "Finished an undo or redo that was interrupted.".to_owned();
            if !done.skipped.is_empty() {
                let left = done
                    .skipped
                    .iter()
                    .map(|(path, why)| format!("{} ({why})", folders.show(path)));
                text += &format!(" Left alone: {}", human::some_of(left, MAX_NAMED));
            }
            self.frontend.warn(text);
        }
    }
}

/// The turns in which some `wanted` part still stands, the latest first.
pub fn standing(turns: &[Turn], wanted: Parts) -> impl Iterator<Item = &Turn> {
    turns.iter().rev().filter(move |turn| {
        (wanted.conversation && turn.in_conversation) || (wanted.files && turn.in_files)
    })
}

/// Picks the changes that are worth naming from `changes`, which are in the order of their paths.
/// A folder is implied if something in it is named.
pub fn worth_naming(changes: &[FileChange]) -> impl Iterator<Item = &FileChange> {
    changes.iter().enumerate().filter_map(|(index, change)| {
        let holds_next =
            changes.get(index + 1).is_some_and(|next| next.path.starts_with(&change.path));
        if !(change.is_of_folder() && holds_next) { Some(change) } else { None }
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
