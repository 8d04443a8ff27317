//! The files that the agent works on: what each call changed, and taking that back.

mod change;
pub mod checkpoint;
pub mod commit;
pub mod copy;
mod fingerprint;
mod guarded;
mod job_changes;
pub mod ownership;
mod protection;
pub mod review;
#[cfg(test)]
mod tests;
pub mod undo;
pub mod worktree;

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

pub use change::{Change, Changes, Reach};
pub use fingerprint::Fingerprints;
pub use guarded::Fate;
use tokio_util::sync::CancellationToken;

use self::checkpoint::{Checkpoints, Watcher};
use crate::channel::Frontend;
use crate::config::Controls;
use crate::host::{self, Folders, lock};
use crate::jobs::Jobs;
use crate::protocol::{FileChange, FileState};

/// A run's changed lines are counted for this long. Later files are counted without their lines.
const COUNTING_TIMEOUT: Duration = Duration::from_secs(1);

/// Owns the checkpoints and the watch on guarded files. An agent shares it with its
/// subagents, because they work on the same files.
pub struct Workspace {
    /// The roots are read from here each time, because the user can add one.
    controls: Controls,
    frontend: Frontend,
    retention: Retention,
    /// These are made at first need, so that starting costs nothing.
    checkpoints: OnceLock<Checkpoints>,
    /// This is set while a command waits for the baseline, and lets it go on without one.
    skip_baseline: Mutex<Option<CancellationToken>>,
    /// The guarded files as they were when last seen, while sandboxed commands may be writing.
    guarded: Mutex<Option<guarded::Watch>>,
    jobs: Jobs,
    job_watch: Mutex<job_changes::JobWatch>,
}

/// Whether checkpoints outlast the program.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retention {
    Kept,
    Temporary,
}

/// The size of a set of changes.
#[derive(Debug, Default, PartialEq)]
pub struct Totals {
    pub files: Vec<String>,
    pub added: usize,
    pub removed: usize,
}

impl Workspace {
    pub fn new(controls: Controls, frontend: Frontend, jobs: Jobs, retention: Retention) -> Self {
        Self {
            controls,
            frontend,
            retention,
            checkpoints: OnceLock::new(),
            skip_baseline: Mutex::default(),
            guarded: Mutex::default(),
            jobs,
            job_watch: Mutex::default(),
        }
    }

    fn folders(&self) -> Folders {
        self.controls.config().folders.clone()
    }

    fn watcher(&self) -> Watcher {
        let open = || Checkpoints::new(&self.folders(), self.retention == Retention::Kept);
        self.checkpoints.get_or_init(open).watcher.clone()
    }

    /// Starts taking the baseline in the background, while the model is thinking.
    pub fn begin_baseline(&self) {
        let watcher = self.watcher();
        let folders = self.folders();
        tokio::task::spawn_blocking(move || watcher.prepare(&folders));
    }

    /// Lets a command that is waiting for the baseline go on. Returns whether one was waiting.
    pub fn skip_baseline(&self) -> bool {
        lock(&self.skip_baseline).take().inspect(CancellationToken::cancel).is_some()
    }

    /// The bytes of a file in this state, if they were saved.
    pub async fn content(&self, state: &FileState) -> Option<Vec<u8>> {
        let FileState::File { hash, .. } = state.clone() else { return None };
        let store = self.watcher().store;
        host::blocking(move || store.get(&hash)).await
    }

    /// The names of the files and links among `changes`, as people read them.
    pub fn file_names<'a>(&self, changes: impl IntoIterator<Item = &'a FileChange>) -> Vec<String> {
        let files = changes.into_iter().filter(|change| !change.is_of_folder());
        let folders = self.folders();
        files.map(|change| folders.show(&change.path)).collect()
    }

    /// Sums up a sequence of changes, in which a file may occur several times.
    pub async fn totals(&self, changes: &[FileChange]) -> Totals {
        if changes.is_empty() {
            return Totals::default();
        }
        let changes = checkpoint::net(changes);
        let mut totals = Totals { files: self.file_names(&changes), ..Totals::default() };
        let store = self.watcher().store;
        host::blocking(move || {
            let began = Instant::now();
            for change in changes.iter().take_while(|_| began.elapsed() < COUNTING_TIMEOUT) {
                let diff = checkpoint::diff(&store, change, String::new());
                totals.added += diff.added;
                totals.removed += diff.removed;
            }
            totals
        })
        .await
    }
}
