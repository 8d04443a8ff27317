//! Records what one call does to files, so that it can be shown and undone.

use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Workspace;
use crate::host::{self, Cancelled, OrCancel, lock};
use crate::protocol::{Coverage, FileChange, FileState};

/// The user is told about a wait for the baseline only once it has taken this long.
const BASELINE_NOTICE_DELAY: Duration = Duration::from_millis(400);

/// Which files a call can change.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reach {
    NamedFiles,
    Anything,
}

/// A change in progress. It holds the state of the files from before the call.
#[must_use = "finish it, or the change cannot be undone"]
pub struct Change<'a> {
    workspace: &'a Workspace,
    named: Vec<(PathBuf, FileState)>,
    coverage: Coverage,
    jobs_before: usize,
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
        reach: Reach,
        cancel: &CancellationToken,
    ) -> Result<Change<'_>, Cancelled> {
        let coverage = match reach {
            Reach::NamedFiles => Coverage::Named,
            Reach::Anything => self.catch_up(cancel).await?,
        };
        let watcher = self.watcher();
        let paths = paths.to_vec();
        let named = if paths.is_empty() {
            Vec::new()
        } else {
            host::blocking(move || watcher.snapshot(&paths)).or_cancel(cancel).await?
        };
        Ok(Change { workspace: self, named, coverage, jobs_before: self.jobs.items().len() })
    }

    /// Takes in what others have changed, so that it is not attributed to the call.
    async fn catch_up(&self, cancel: &CancellationToken) -> Result<Coverage, Cancelled> {
        let watcher = self.watcher();
        let skip = lock(&self.skip_baseline).insert(CancellationToken::new()).clone();
        let mut scan = pin!(host::blocking(move || watcher.look()));
        let wait = async {
            if let Ok(scanned) = tokio::time::timeout(BASELINE_NOTICE_DELAY, &mut scan).await {
                return Some(scanned);
            }
            let can_skip = self.frontend.is_attended();
            let hint = if can_skip { " (/skip runs the command without)" } else { "" };
            self.frontend.working(format!("Saving the project for undo{hint}"));
            skip.run_until_cancelled(scan).await
        };
        let scanned = wait.or_cancel(cancel).await;
        *lock(&self.skip_baseline) = None;
        Ok(match scanned? {
            Some(Ok(_)) => Coverage::Scanned,
            Some(Err(why)) => self.warn_unwatched(&why),
            None => Coverage::Unwatched,
        })
    }

    fn warn_unwatched(&self, why: &str) -> Coverage {
        self.frontend.warn_once([format!("Undo covers only write and edit, not commands: {why}.")]);
        Coverage::Unwatched
    }
}

impl Change<'_> {
    /// This cannot be cancelled, because a stopped command has changed files too.
    pub async fn finish(self) -> Changes {
        let Self { workspace, named, mut coverage, jobs_before } = self;
        let watcher = workspace.watcher();
        let (files, scan_failure) = host::blocking(move || {
            let mut files = watcher.compare(named);
            let scanned = if coverage == Coverage::Scanned { watcher.look() } else { Ok(vec![]) };
            let failure = scanned.as_ref().err().cloned();
            let mut found = scanned.unwrap_or_default();
            found.retain(|found| !files.iter().any(|named| named.path == found.path));
            files.append(&mut found);
            watcher.keep(&mut files);
            (files, failure)
        })
        .await;
        if let Some(why) = scan_failure {
            coverage = workspace.warn_unwatched(&why);
        }
        // What a job does later cannot be told from what the user does meanwhile.
        if workspace.jobs.items().len() > jobs_before {
            coverage = Coverage::Unwatched;
        }
        if let Some(why) = workspace.watcher().store.failure() {
            let warning = format!("Undo may lack some files: cannot write to {why}.");
            workspace.frontend.warn_once([warning]);
        }
        Changes { files, coverage }
    }
}
