//! Commands that run in the background.

mod facts;
mod job;
mod output;
mod terminal;
mod typed;

use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, ensure};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

pub use self::facts::{Confined, Ending, Origin, Report, Share, Started};
pub use self::job::Job;
use crate::channel::Frontend;
use crate::host::lock;
use crate::protocol::{Note, ShellCommand, WorkItem};

const MAX_RUNNING: usize = 16;

/// The background jobs of one agent. They outlive a conversation, since the user may still want
/// their server.
#[derive(Clone)]
pub struct Jobs {
    all: Arc<Mutex<Vec<Arc<Job>>>>,
    /// This is the user's, also for a job that a subagent starts.
    frontend: Frontend,
    background_key: Arc<Notify>,
}

/// The jobs that may have changed files, and the largest share that any has in those changes.
#[derive(Default)]
pub struct Writers {
    pub commands: Vec<ShellCommand>,
    pub share: Share,
}

impl Jobs {
    pub fn new(frontend: Frontend) -> Self {
        Self { all: Arc::default(), frontend, background_key: Arc::default() }
    }

    fn all(&self) -> Vec<Arc<Job>> {
        lock(&self.all).clone()
    }

    pub fn running(&self) -> Vec<Arc<Job>> {
        self.all().into_iter().filter(|job| job.is_running()).collect()
    }

    pub fn require_room(&self) -> Result<()> {
        ensure!(
            self.running().len() < MAX_RUNNING,
            "{MAX_RUNNING} jobs are running already. End one first, with `wait` and `kill`."
        );
        Ok(())
    }

    pub fn follow(&self, mut started: Started) -> Result<Arc<Job>> {
        started.running.end_with_us().context("cannot start the shell")?;
        let mut jobs = lock(&self.all);
        let id = jobs.last().map_or(1, |last| last.id() + 1);
        let job = Job::follow(id, started, self.frontend.clone());
        jobs.push(job.clone());
        self.frontend.status_changed();
        Ok(job)
    }

    /// Takes a job off the list that nobody has known as one.
    pub fn forget(&self, job: &Job) {
        lock(&self.all).retain(|other| other.id() != job.id());
        self.frontend.status_changed();
    }

    /// Has each command that is being waited for go on as a job.
    pub fn send_to_background(&self) {
        self.background_key.notify_waiters();
    }

    /// Ends at the next [`Jobs::send_to_background`].
    pub fn sent_to_background(&self) -> Notified<'_> {
        self.background_key.notified()
    }

    /// Without an id, finds the latest job that is running, or else the latest.
    pub fn find(&self, id: Option<usize>) -> Result<Arc<Job>> {
        let jobs = lock(&self.all);
        let latest =
            jobs.last().context("there are no jobs. `bash` with `background` starts one.")?;
        let job = match id {
            None => jobs.iter().rfind(|job| job.is_running()).unwrap_or(latest),
            Some(id) => jobs.iter().find(|job| job.id() == id).with_context(|| {
                format!("there is no job {id}. Give a number from 1 to {}.", latest.id())
            })?,
        };
        Ok(job.clone())
    }

    /// Those that are running come first.
    pub fn items(&self) -> Vec<WorkItem> {
        let mut items: Vec<_> = self.all().iter().map(|job| job.item()).collect();
        items.sort_by_key(|item| item.ended.is_some());
        items
    }

    /// A line for each job that is running.
    pub fn list_running(&self) -> String {
        let line = |job: &Arc<Job>| format!("job {}: {}", job.id(), job.title());
        self.running().iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// Whether the user's `port` leads to a job.
    pub fn serves(&self, port: u16) -> bool {
        self.all().iter().any(|job| job.serves(port))
    }

    /// Sends the front end the screen of this job from now on, and that of no other.
    pub fn watch(&self, id: Option<usize>) {
        for job in self.all() {
            job.set_watched(Some(job.id()) == id);
        }
    }

    pub fn type_for_user(&self, id: usize, keys: &str) {
        if let Ok(job) = self.find(Some(id)) {
            job.type_for_user(keys);
        }
    }

    /// Notes on the jobs that have ended or begun to listen without the model's knowing.
    pub fn take_news(&self) -> Vec<Note> {
        self.all().iter().flat_map(|job| job.take_news()).collect()
    }

    /// Whether a job has ended that the model was waiting for. Each end counts once.
    pub fn take_wake(&self) -> bool {
        // Unlike `any`, this goes through them all, so that several ends make one turn.
        self.all().iter().filter(|job| job.take_wake()).count() > 0
    }

    /// Call this when the user has turned away from the work that started the jobs.
    pub fn stop_waking(&self) {
        for job in self.all() {
            job.stop_waking();
        }
    }

    pub fn may_have_written(&self) -> bool {
        self.all().iter().any(|job| job.may_have_written())
    }

    /// Call this just before looking at the files, so that a job which ends meanwhile counts again.
    pub fn take_writers(&self) -> Writers {
        let mut writers = Writers::default();
        for job in self.all().iter().filter(|job| job.may_have_written()) {
            writers.commands.push(job.command().clone());
            writers.share = writers.share.max(job.take_share());
        }
        writers
    }

    /// Call this when a run ends.
    pub fn leave_run(&self) {
        for job in self.all() {
            job.leave_run();
        }
    }

    /// Ends the jobs that the run under way has started or waited for.
    pub async fn end_those_of_run(&self) {
        end(self.all().into_iter().filter(|job| job.is_part_of_run()).collect()).await;
    }

    pub async fn end_all(&self) {
        end(self.all()).await;
    }
}

/// Waits until they are gone.
async fn end(jobs: Vec<Arc<Job>>) {
    for job in &jobs {
        job.kill();
    }
    for job in jobs {
        job.ended().await;
    }
}
