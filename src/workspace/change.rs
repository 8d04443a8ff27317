//! Records what one call does to files, so that it can be shown and undone.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::checkpoint::mentions::{self, Mentioned};
use super::checkpoint::{Findings, Writing};
use crate::host::clock;
use crate::host::{self, Cancelled, OrCancel, lock};
use crate::protocol::{Coverage, FileChange, FileState, ShellCommand};
use crate::text::human;

const MAX_NAMED: usize = 10;
/// The user is told about a wait for the baseline only once it has taken this long.
const BASELINE_NOTICE_DELAY: Duration = Duration::from_millis(400);

/// Which files a call can change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach<'a> {
    NamedFiles,
    Anything,
    /// Anything, and the command's words hint at what it touches outside the project.
    Command(&'a ShellCommand),
}

/// A change in progress. It holds the state of the files from before the call.
#[must_use = "finish it, or the change cannot be undone"]
pub struct Change<'a> {
    workspace: &'a Workspace,
    before: Before,
    coverage: Coverage,
    jobs_before: usize,
}

struct Before {
    named: Vec<(PathBuf, FileState)>,
    /// This is `None` if the project is not to be compared.
    mentioned: Option<Mentioned>,
    writing: Writing,
}

/// What a call did to files.
#[derive(Debug, Default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    pub coverage: Coverage,
}

impl Workspace {
    /// Call this before anything that may change files. `paths` are the files that it names.
    pub async fn begin_change(
        &self,
        paths: &[PathBuf],
        reach: Reach<'_>,
        cancel: &CancellationToken,
    ) -> Result<Change<'_>, Cancelled> {
        let failures = match reach {
            Reach::NamedFiles => None,
            _ => self.catch_up(cancel).await?,
        };
        let coverage = match &failures {
            Some(failures) => self.coverage_despite(failures),
            None if reach == Reach::NamedFiles => Coverage::Named,
            None => Coverage::Unwatched,
        };
        let watcher = self.watcher();
        let folders = self.folders();
        let paths = paths.to_vec();
        let command =
            if let Reach::Command(command) = reach { Some(command.clone()) } else { None };
        let before = host::blocking(move || {
            let words = command.map(|command| mentions::paths_in(&command, &folders));
            let mut all: BTreeSet<_> = words.unwrap_or_default();
            let mentioned = failures.map(|_| watcher.hold(&all, &folders));
            all.extend(paths.iter().cloned());
            Before {
                named: watcher.snapshot(&paths),
                mentioned,
                writing: watcher.writer.begin(all),
            }
        });
        let before = before.or_cancel(cancel).await?;
        Ok(Change { workspace: self, before, coverage, jobs_before: self.jobs.items().len() })
    }

    /// Takes in what others have changed, so that it is not attributed to the call. Returns the
    /// reason for each root that is not watched, or `None` if the user chose not to wait.
    async fn catch_up(&self, cancel: &CancellationToken) -> Result<Option<Vec<String>>, Cancelled> {
        let watcher = self.watcher();
        let folders = self.folders();
        let skip = lock(&self.skip_baseline).insert(CancellationToken::new()).clone();
        let mut scan = pin!(host::blocking(move || watcher.catch_up(&folders)));
        let wait = async {
            if let Ok(scanned) = clock::timeout(BASELINE_NOTICE_DELAY, &mut scan).await {
                return Some(scanned);
            }
            let can_skip = self.frontend.is_attended();
            let hint = if can_skip { " (/skip runs the command without)" } else { "" };
            self.frontend.working(format!("Saving the project for undo{hint}"));
            skip.run_until_cancelled(scan).await
        };
        let scanned = wait.or_cancel(cancel).await;
        *lock(&self.skip_baseline) = None;
        scanned
    }

    fn coverage_despite(&self, failures: &[String]) -> Coverage {
        let warning = |why| format!("Undo covers only write and edit, not commands: {why}.");
        self.frontend.warn_once(failures.iter().map(warning));
        if failures.is_empty() { Coverage::Scanned } else { Coverage::Unwatched }
    }

    fn warn_of_losses(&self, paths: &[PathBuf]) {
        if !paths.is_empty() {
            let folders = self.folders();
            let names = human::some_of(paths.iter().map(|path| folders.show(path)), MAX_NAMED);
            self.frontend
                .warn_once([format!("Removed or changed, and not covered by undo: {names}")]);
        }
    }
}

impl Change<'_> {
    /// This cannot be cancelled, because a stopped command has changed files too.
    pub async fn finish(self) -> Changes {
        let Self { workspace, before, mut coverage, jobs_before } = self;
        let watcher = workspace.watcher();
        let found = host::blocking(move || {
            let Before { named, mentioned, writing } = before;
            let named = watcher.compare(named);
            let mut found = Findings::default();
            if let Some(mentioned) = mentioned {
                found = watcher.look();
                mentioned.report(&watcher.store, &mut found);
                found.changes.retain(|seen| !named.iter().any(|named| named.path == seen.path));
                writing.drop_others_work(&mut found.changes);
                found.mark_only_copies();
                found.changes.sort_by(|a, b| a.path.cmp(&b.path));
            }
            found.changes.splice(..0, named);
            watcher.keep(&found.changes);
            found
        })
        .await;
        if !found.failures.is_empty() {
            coverage = workspace.coverage_despite(&found.failures);
        }
        workspace.warn_of_losses(&found.beyond_undo());
        // What a job does later cannot be told from what the user does meanwhile.
        if workspace.jobs.items().len() > jobs_before {
            coverage = Coverage::Unwatched;
        }
        if let Some(why) = workspace.watcher().store.failure() {
            let warning = format!("Undo may lack some files: cannot write to {why}.");
            workspace.frontend.warn_once([warning]);
        }
        Changes { files: found.changes, coverage }
    }
}
