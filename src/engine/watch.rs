//! Noting what each call does to files, so that it can be shown and undone.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Engine;
use super::inbox::Cancelled;
use super::run::Run;
use crate::checkpoint::{self, Checkpoints, Watcher};
use crate::config::{HookEvent, Mode};
use crate::hook;
use crate::host::file;
use crate::protocol::{Coverage, Entry, Event, FileChange, FileState, Intent, Tier, ToolResult};
use crate::tool::{Output, Registry};

/// A shorter wait for the baseline is not worth a word.
const UNREMARKED: Duration = Duration::from_millis(400);
/// A run's lines are counted for this long. Files past it are counted without their lines.
const COUNTING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Watching {
    /// Made at first need, so that starting costs nothing.
    checkpoints: Option<Checkpoints>,
    /// There while a command waits for the baseline.
    skip: Option<CancellationToken>,
}

/// The state of things before a call.
pub(super) struct Before {
    named: Vec<(PathBuf, FileState)>,
    coverage: Coverage,
    jobs: usize,
}

impl Engine {
    pub fn watcher(&mut self) -> Watcher {
        let make = || Checkpoints::new(&self.config.folders, self.session.is_saved());
        self.watching.checkpoints.get_or_insert_with(make).watcher.clone()
    }

    /// Takes the baseline while the model is thinking.
    pub(super) fn begin_baseline(&mut self) {
        let can_run = self.offered_tools().filter(|tool| tool.tool.tier() == Tier::Exec);
        if self.config.settings.mode != Mode::Plan && !can_run.names().is_empty() {
            let watcher = self.watcher();
            spawn_blocking(move || watcher.prepare());
        }
    }

    /// Lets a command that is waiting for the baseline go on. Returns whether one was.
    pub fn skip_baseline(&mut self) -> bool {
        self.watching.skip.take().inspect(CancellationToken::cancel).is_some()
    }

    /// For a call that may change something.
    pub(super) async fn before_change(&mut self, intent: &Intent) -> Result<Before, Cancelled> {
        // A hook that formats after an edit is part of that edit.
        let hooks =
            hook::matching(&self.config.settings.hooks, HookEvent::AfterTool, Some(&intent.tool));
        let names_all = intent.tier == Tier::Write && !intent.paths.is_empty() && hooks.is_empty();
        let coverage = if names_all { Coverage::Named } else { self.catch_up().await? };
        let (watcher, paths) = (self.watcher(), intent.paths.clone());
        let named = match paths.is_empty() {
            true => Vec::new(),
            false => self
                .attend(spawn_blocking(move || watcher.snapshot(&paths)))
                .await?
                .unwrap_or_default(),
        };
        Ok(Before { named, coverage, jobs: self.shared.jobs.items().len() })
    }

    /// Takes in what others have changed, so that it is not put down to the call.
    async fn catch_up(&mut self) -> Result<Coverage, Cancelled> {
        let (watcher, frontend) = (self.watcher(), self.frontend.clone());
        let skip = self.watching.skip.insert(CancellationToken::new()).clone();
        let mut look = spawn_blocking(move || watcher.look().map(drop));
        let wait = async {
            if let Ok(looked) = tokio::time::timeout(UNREMARKED, &mut look).await {
                return Some(looked);
            }
            let hint =
                if frontend.is_attended() { " (/skip runs the command without)" } else { "" };
            frontend.emit(Event::Working { what: format!("Saving the project for undo{hint}") });
            skip.run_until_cancelled(look).await
        };
        let looked = self.attend(wait).await;
        self.watching.skip = None;
        Ok(match looked? {
            Some(Ok(Ok(()))) => Coverage::Scanned,
            Some(Ok(Err(why))) => self.unwatched(&why),
            _ => Coverage::Unwatched,
        })
    }

    fn unwatched(&mut self, why: &str) -> Coverage {
        self.warn_once([format!("Undo covers only write and edit, not commands: {why}.")]);
        Coverage::Unwatched
    }

    /// Not cancelled, since a stopped command has changed files too.
    pub(super) async fn after_change(
        &mut self,
        before: Before,
        output: &mut Output,
        run: &mut Run,
    ) {
        let (watcher, Before { named, mut coverage, jobs }) = (self.watcher(), before);
        let work = spawn_blocking(move || {
            let mut changes = watcher.compare(named);
            let looked = (coverage == Coverage::Scanned).then(|| watcher.look());
            let (mut found, failure) = match looked {
                Some(Ok(found)) => (found, None),
                other => (Vec::new(), other.and_then(Result::err)),
            };
            found.retain(|found| !changes.iter().any(|named| named.path == found.path));
            changes.append(&mut found);
            watcher.keep(&mut changes);
            (changes, failure, watcher.store.failure())
        });
        let Ok((changes, failure, store_failure)) = self.attend_to_end(work).await else { return };
        if let Some(why) = failure {
            coverage = self.unwatched(&why);
        }
        // What a job does later cannot be told from what the user does meanwhile.
        if self.shared.jobs.items().len() > jobs {
            coverage = Coverage::Unwatched;
        }
        if let Some(why) = store_failure {
            self.warn_once([format!("Undo may lack some files: cannot write to {why}.")]);
        }
        let edited =
            output.detail.diff.as_ref().map(|diff| self.config.folders.resolve(&diff.path));
        let edited = edited.map(|path| file::real_path(&path));
        let others = changes.iter().filter(|change| Some(&change.path) != edited.as_ref());
        output.detail.changed = self.file_names(others);
        // That a command ran matters to undo even if nothing was seen, but once a run is enough.
        if !changes.is_empty() || coverage > run.coverage {
            run.coverage = run.coverage.max(coverage);
            run.changes.extend_from_slice(&changes);
            self.append(Entry::Changes { changes, coverage });
        }
    }

    /// Nobody looked after calls that a crash cut short, and undo must say so.
    pub(super) fn note_unwatched(&mut self, interrupted: &[ToolResult]) {
        let only_reads = |result: &ToolResult| {
            Registry::built_in()
                .find(&result.tool)
                .is_ok_and(|found| found.tool.tier() == Tier::Read)
        };
        if !interrupted.iter().all(only_reads) {
            self.append(Entry::Changes { changes: Vec::new(), coverage: Coverage::Unwatched });
        }
    }

    fn file_names<'a>(&self, changes: impl Iterator<Item = &'a FileChange>) -> Vec<String> {
        let files = changes.filter(|change| !change.is_of_folder());
        files.map(|change| self.config.folders.show(&change.path)).collect()
    }

    /// Puts what the run's changes come to, all told, in its summary.
    pub(super) async fn sum_up_changes(&mut self, run: &mut Run) {
        if run.changes.is_empty() {
            return;
        }
        let (changes, store) = (checkpoint::net(&run.changes), self.watcher().store);
        run.summary.changed_files = self.file_names(changes.iter());
        let count = spawn_blocking(move || {
            let began = Instant::now();
            let in_time = changes.iter().take_while(|_| began.elapsed() < COUNTING);
            let diffs = in_time.map(|change| checkpoint::diff(&store, change, String::new()));
            diffs
                .fold((0, 0), |(added, removed), diff| (added + diff.added, removed + diff.removed))
        });
        (run.summary.added, run.summary.removed) =
            self.attend_to_end(count).await.unwrap_or_default();
    }
}
