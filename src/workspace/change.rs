//! Records what one call does to files, so that it can be shown and undone.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::checkpoint::git_backup::GitBackup;
use super::checkpoint::git_state::GitState;
use super::checkpoint::mentions::{self, Mentioned};
use super::checkpoint::{Findings, Uncovered, Watcher, Writing};
use super::protection::Protection;
use crate::host::clock;
use crate::host::sandbox::Sandbox;
use crate::host::unix::Stat;
use crate::host::{self, Cancelled, Folders, OrCancel, lock};
use crate::protocol::{Coverage, FileChange, FileState, GitChange, GitHead, ShellCommand};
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
    /// The same for the user's check. What changes while it runs is not the model's work.
    Check(&'a ShellCommand),
}

/// A change in progress. It holds the state of the files from before the call.
#[must_use = "finish it, or the change cannot be undone"]
pub struct Change<'a> {
    workspace: &'a Workspace,
    before: Before,
    coverage: Coverage,
    is_check: bool,
}

struct Before {
    named: Vec<(PathBuf, FileState)>,
    /// This is `None` if the project is not to be compared.
    mentioned: Option<Mentioned>,
    writing: Writing,
    uncovered: Uncovered,
    protection: Protection,
    command: Option<ShellCommand>,
    backups: Vec<GitBackup>,
    repositories: Repositories,
    time: SystemTime,
}

/// What a call did to files.
#[derive(Debug, Default)]
pub struct Changes {
    pub files: Vec<FileChange>,
    pub coverage: Coverage,
    pub git: Vec<GitChange>,
    /// Where the project's `HEAD` was, if it has moved.
    pub head: Option<GitHead>,
}

impl Changes {
    /// Adds what happened next.
    pub(super) fn add(&mut self, later: Self) {
        self.files.extend(later.files);
        self.git.extend(later.git);
        self.coverage = self.coverage.max(later.coverage);
        self.head = self.head.take().or(later.head);
    }
}

impl Workspace {
    /// Call this before anything that may change files. `paths` are the files that it names.
    pub async fn begin_change(
        &self,
        paths: &[PathBuf],
        reach: Reach<'_>,
        cancel: &CancellationToken,
    ) -> Result<Change<'_>, Cancelled> {
        // Only a look at the whole project finds a file's other names.
        let has_other_names = |path: &PathBuf| {
            path.metadata().is_ok_and(|it| it.is_file() && Stat::from(&it).links > 1)
        };
        // It also keeps an edit from being taken for a job's work later.
        let needs_look = self.jobs.may_have_written() || paths.iter().any(has_other_names);
        self.pause_job_watch().await;
        let reach = if reach == Reach::NamedFiles && needs_look { Reach::Anything } else { reach };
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
        let command = match reach {
            Reach::Command(command) | Reach::Check(command) => Some(command.clone()),
            _ => None,
        };
        let names_all = reach == Reach::NamedFiles;
        let before = host::blocking(move || {
            let words = command.as_ref().map(|command| mentions::paths_in(command, &folders));
            let mut all: BTreeSet<_> = words.unwrap_or_default();
            let uncovered =
                if failures.is_some() { watcher.uncovered() } else { Uncovered::default() };
            let mentioned = failures.map(|_| watcher.hold(&all, &folders));
            all.extend(paths.iter().cloned());
            let protection =
                command.as_ref().map(|command| Protection::of(command, &uncovered, &folders));
            let protection = protection.unwrap_or_default();
            let mut backups = Vec::new();
            if protection.shares_repositories {
                let tops = protection.repositories.iter().filter(|top| folders.is_in_roots(top));
                backups.extend(tops.filter_map(|top| GitBackup::of(top, &watcher.store)));
            }
            let repositories = if names_all {
                Repositories::default()
            } else {
                Repositories::now(&watcher, &protection, &folders)
            };
            Before {
                named: watcher.snapshot(&paths),
                mentioned,
                writing: watcher.writer.begin(all),
                uncovered,
                protection,
                command,
                backups,
                repositories,
                time: SystemTime::now(),
            }
        });
        Ok(Change {
            workspace: self,
            before: before.or_cancel(cancel).await?,
            coverage,
            is_check: matches!(reach, Reach::Check(_)),
        })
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

    pub(super) async fn repair_git(&self, backups: Vec<GitBackup>) {
        if backups.is_empty() {
            return;
        }
        let repair = move || backups.into_iter().filter_map(GitBackup::repair).collect::<Vec<_>>();
        for top in host::blocking(repair).await {
            self.frontend.warn(format!(
                "The command damaged {}, so that was put back as it was, without what the command \
                 did in git.",
                self.folders().show(&top.join(".git"))
            ));
        }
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

/// The state of some repositories, each with the top of its working tree.
#[derive(Default)]
pub(super) struct Repositories(Vec<(PathBuf, Arc<GitState>)>);

impl Repositories {
    /// Takes each root's repository, and those in the roots that the command writes in.
    pub fn now(watcher: &Watcher, protection: &Protection, folders: &Folders) -> Self {
        let mut tops: BTreeSet<_> =
            folders.roots.iter().chain([&folders.project]).cloned().collect();
        tops.extend(protection.repositories.iter().filter(|top| folders.is_in_roots(top)).cloned());
        let with_state = |top: PathBuf| Some((top.clone(), watcher.repositories.state_of(&top)?));
        Self(tops.into_iter().filter_map(with_state).collect())
    }

    /// What has happened in them since.
    pub fn changes(&self, watcher: &Watcher, project: &Path) -> Changes {
        let mut changes = Changes::default();
        for (top, state) in &self.0 {
            let Some(now) = watcher.repositories.state_of(top) else { continue };
            let found = state.changes_to(&now, top);
            now.keep_discarded(&found, top);
            changes.git.extend(found);
            if top == project && now.head != state.head {
                changes.head = Some(state.head.clone());
            }
        }
        changes
    }
}

impl Change<'_> {
    /// What keeps the command from destroying what has no copy, if it runs in a sandbox.
    pub fn protection(&self) -> &Protection {
        &self.before.protection
    }

    pub fn protect(&self, sandbox: &mut Option<Sandbox>) {
        if let Some(sandbox) = sandbox {
            sandbox.frozen.extend_from_slice(&self.protection().read_only);
            sandbox.frozen.extend(self.before.backups.iter().flat_map(GitBackup::packs));
        }
    }

    /// This cannot be cancelled, because a stopped command has changed files too.
    pub async fn finish(self) -> Changes {
        let Self { workspace, mut before, coverage, is_check } = self;
        let watcher = workspace.watcher();
        let project = workspace.folders().project;
        let backups = std::mem::take(&mut before.backups);
        let mut jobs = workspace.jobs.running().into_iter();
        match jobs.rfind(|job| Some(job.command()) == before.command.as_ref()) {
            Some(job) => workspace.repair_git_after(job, backups),
            None => workspace.repair_git(backups).await,
        }
        let (found, mut changes) = host::blocking(move || {
            let changes = Changes { coverage, ..before.repositories.changes(&watcher, &project) };
            (before.compare(&watcher), changes)
        })
        .await;
        if !found.failures.is_empty() {
            changes.coverage = workspace.coverage_despite(&found.failures);
        }
        workspace.warn_of_losses(&found.beyond_undo());
        if let Some(why) = workspace.watcher().store.take_failure() {
            let warning = format!("Undo lacks some files for now: cannot write to {why}.");
            workspace.frontend.warn_once([warning]);
        }
        changes.files = found.changes;
        for change in &mut changes.files {
            change.not_ours = is_check;
        }
        let mut all = workspace.resume_job_watch().await;
        all.add(changes);
        all
    }
}

impl Before {
    fn compare(self, watcher: &Watcher) -> Findings {
        let named = watcher.compare(self.named);
        let mut found = Findings::default();
        if let Some(mentioned) = self.mentioned {
            found = watcher.look();
            watcher.note_made(&self.uncovered, self.time);
            mentioned.report(&watcher.store, &mut found);
            found.changes.retain(|seen| !named.iter().any(|named| named.path == seen.path));
            self.writing.drop_others_work(&mut found.changes);
            found.mark_only_copies();
            found.changes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        }
        found.changes.splice(..0, named);
        watcher.keep(&found.changes);
        watcher.trim();
        found
    }
}
