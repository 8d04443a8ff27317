//! Takes changes back. Choosing what to take back is pure, and only `Workspace` touches the disk.

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use super::checkpoint::plan::{self, Restoration};
use super::checkpoint::{journal, restore};
use super::{Workspace, checkpoint};
use crate::host;
use crate::protocol::FileChange;
use crate::session::Turn;
use crate::text::human;

const PROGRESS_DELAY: Duration = Duration::from_millis(500);
/// With fewer changes than this, planning takes no time worth a notice.
const MANY_CHANGES: usize = 2000;

/// The parts of a turn that an undo applies to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Parts {
    pub conversation: bool,
    pub files: bool,
}

impl Workspace {
    /// Works out what would take `changes` back, and what stands in the way. It changes no file.
    pub async fn preview_undo(&self, changes: &[FileChange]) -> Restoration {
        if changes.len() >= MANY_CHANGES {
            self.frontend.working("Checking the files");
        }
        let store = self.watcher().store;
        let changes = changes.to_vec();
        host::blocking(move || plan::undo(&store, &changes)).await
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
        host::blocking(move || {
            watcher.keep(&changes);
            restore::apply(&watcher.store, &roots, changes, progress)
        })
        .await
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
                text += &format!(" Left alone: {}", human::some_of(left, 10));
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
