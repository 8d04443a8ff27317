//! What jobs do to files between our calls. No system says who wrote a file, so this goes by when it
//! happened and by what the jobs' commands plainly write.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Workspace;
use super::change::{Changes, Repositories};
use super::checkpoint::{Writing, mentions};
use super::protection::Protection;
use crate::host::{self, Folders, lock};
use crate::jobs::{Share, Writers};
use crate::protocol::{Coverage, ShellCommand};
use crate::shell::Access;

/// The watch that is kept while a job may write and no call is under way.
#[derive(Default)]
pub(super) struct JobWatch {
    since: Option<Since>,
    /// What has been found, and is not in the log yet.
    found: Changes,
}

struct Since {
    writing: Writing,
    repositories: Repositories,
}

impl Workspace {
    /// What jobs have changed that no call has reported. The caller must log it.
    pub async fn take_job_changes(&self) -> Changes {
        self.pause_job_watch().await;
        self.resume_job_watch().await
    }

    /// Returns what was found before.
    pub(super) async fn resume_job_watch(&self) -> Changes {
        if self.jobs.may_have_written() {
            let (watcher, folders) = (self.watcher(), self.folders());
            let since = host::blocking(move || Since {
                writing: watcher.writer.begin(BTreeSet::new()),
                repositories: Repositories::now(&watcher, &Protection::default(), &folders),
            });
            let since = since.await;
            lock(&self.job_watch).since = Some(since);
        }
        std::mem::take(&mut lock(&self.job_watch).found)
    }

    /// Call this before anything of ours changes files.
    pub(super) async fn pause_job_watch(&self) {
        let Some(since) = lock(&self.job_watch).since.take() else { return };
        let Writers { commands, share } = self.jobs.take_writers();
        if commands.is_empty() {
            return;
        }
        let (watcher, folders) = (self.watcher(), self.folders());
        let changes = host::blocking(move || {
            let mut found = watcher.look();
            since.writing.drop_others_work(&mut found.changes);
            found.mark_only_copies();
            let written = written_by(&commands, &folders);
            let mut files = Vec::new();
            for mut change in found.changes {
                let is_written = change.path.ancestors().any(|path| written.contains(path));
                change.is_uncertain = share != Share::Likely && !is_written;
                change.not_ours = change.is_uncertain;
                if is_written || share != Share::Unlikely {
                    files.push(change);
                }
            }
            files.sort_by(|a, b| a.path.cmp(&b.path));
            watcher.keep(&files);
            watcher.trim();
            let mut changes = Changes::default();
            if share == Share::Likely {
                changes = since.repositories.changes(&watcher, &folders.project);
            }
            Changes { files, coverage: Coverage::Scanned, ..changes }
        });
        let changes = changes.await;
        tracing::debug!(?share, files = changes.files.len(), "looked at what jobs changed");
        lock(&self.job_watch).found.add(changes);
    }

    /// Call this after changing files outside a [`Change`](super::Change), so that no job gets the credit.
    pub(super) async fn skip_own_changes(&self) {
        if lock(&self.job_watch).since.is_some() {
            let watcher = self.watcher();
            host::blocking(move || watcher.look()).await;
        }
    }
}

fn written_by(commands: &[ShellCommand], folders: &Folders) -> BTreeSet<PathBuf> {
    let mut written = BTreeSet::new();
    for command in commands {
        for script in mentions::scripts_in(command, folders).iter().chain([&*command.parsed]) {
            let files = script.files().into_iter().filter(|file| file.access == Access::Write);
            // The user's own edits lie in the project too.
            written.extend(files.map(|file| file.real).filter(|path| !path.is_dir()));
        }
    }
    written
}
