//! What jobs do to files between our calls. No system says who wrote a file, so this goes by when it
//! happened and by what the jobs' commands plainly write.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Workspace;
use super::change::{Changes, Repositories};
use super::checkpoint::git_backup::GitBackup;
use super::checkpoint::{Uncovered, Writing, mentions};
use super::protection::Protection;
use crate::host::{self, Folders, lock};
use crate::jobs::{Job, Share, Writers};
use crate::protocol::{Coverage, FileState, ShellCommand};
use crate::shell::Access;

/// The watch that is kept while a job may write and no call is under way.
#[derive(Default)]
pub(super) struct JobWatch {
    since: Option<Since>,
    /// What has been found, and is not in the log yet.
    found: Changes,
    /// The copies of git's folders that each job can write in.
    backups: Vec<(Arc<Job>, Vec<GitBackup>)>,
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

    pub(super) fn repair_git_after(&self, job: Arc<Job>, backups: Vec<GitBackup>) {
        if !backups.is_empty() {
            lock(&self.job_watch).backups.push((job, backups));
        }
    }

    /// A repair would not last while the job goes on, so until then the copies only follow what is
    /// done in git.
    async fn look_at_backups(&self) {
        let all = std::mem::take(&mut lock(&self.job_watch).backups);
        for (job, mut backups) in all {
            if job.is_running() {
                let updating = host::blocking(move || {
                    for backup in &mut backups {
                        backup.update();
                    }
                    backups
                });
                self.repair_git_after(job, updating.await);
            } else {
                self.repair_git(backups).await;
            }
        }
    }

    /// Call this before anything of ours changes files.
    pub(super) async fn pause_job_watch(&self) {
        self.look_at_backups().await;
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
                if is_written || share != Share::Unlikely || change.after == FileState::Absent {
                    files.push(change);
                }
            }
            files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
            watcher.keep(&files);
            watcher.trim();
            let mut changes = Changes::default();
            let runs_git = |command| {
                !Protection::of(command, &Uncovered::default(), &folders).repositories.is_empty()
            };
            if share == Share::Likely || (share == Share::Possible && commands.iter().any(runs_git))
            {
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
