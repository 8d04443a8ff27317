//! Commands that run in the background.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;

use crate::channel::Frontend;
use crate::host::lock;
use crate::host::process::{Progress, Running};
use crate::host::sandbox::{Enclosure, Forwarder};
use crate::protocol::{Level, Note, WorkItem, WorkKind};
use crate::text::truncate::HeadTail;
use crate::text::{sanitise, truncate};

const MAX_RUNNING: usize = 16;
const MAX_UNREAD_BYTES: usize = 1_000_000;
/// This much output comes with the note on a job's end.
const MAX_LAST_OUTPUT_BYTES: usize = 1000;
/// The system does not say when a program starts to listen, so we have to look.
const PORT_INTERVAL: Duration = Duration::from_millis(500);

/// The background jobs of one agent. They outlive a conversation, since the user may still want
/// their server.
#[derive(Clone)]
pub struct Jobs {
    all: Arc<Mutex<Vec<Arc<Job>>>>,
    /// This is the user's, also for a job that a subagent starts.
    frontend: Frontend,
}

/// A command that runs in the background.
pub struct Job {
    id: usize,
    title: String,
    state: Mutex<State>,
    kill: CancellationToken,
    /// Whoever waits for the end holds a receiver.
    is_over: watch::Sender<bool>,
}

/// What a job in the sandbox has beyond its process.
pub struct Confined {
    pub enclosure: Enclosure,
    pub notes: Notes,
}

/// Says what the sandbox stopped, from the output and whether the job has failed. The job
/// keeps its way to the network for as long as this lives.
pub type Notes = Box<dyn Fn(&str, bool) -> Vec<Note> + Send>;

struct State {
    unread: HeadTail,
    ending: Option<Ending>,
    /// Whether the model knows of the ending.
    told: bool,
    /// Where the user reaches the ports that it listens on.
    urls: Vec<String>,
    notes: Option<Notes>,
    /// What the sandbox had stopped by the end, until a call shows it.
    last_notes: Vec<Note>,
}

impl State {
    fn unread_text(&self) -> String {
        sanitise::terminal_output(&self.unread.text()).trim_end().to_owned()
    }

    fn take_notes(&mut self) -> Vec<Note> {
        let has_failed = matches!(self.ending, Some(Ending::Exited(1..)));
        match &self.notes {
            Some(notes) => notes(&self.unread_text(), has_failed),
            None => std::mem::take(&mut self.last_notes),
        }
    }
}

/// How a job ended.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Ending {
    #[strum(to_string = "exit code {0}")]
    Exited(i32),
    #[strum(to_string = "killed")]
    Killed,
}

impl Ending {
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(code),
            Self::Killed => None,
        }
    }
}

impl Jobs {
    pub fn new(frontend: Frontend) -> Self {
        Self { all: Arc::default(), frontend }
    }

    pub fn require_room(&self) -> Result<()> {
        ensure!(
            lock(&self.all).iter().filter(|job| job.is_running()).count() < MAX_RUNNING,
            "{MAX_RUNNING} jobs are running already. End one first, with `wait` and `kill`."
        );
        Ok(())
    }

    /// Makes a job of a command that has just started.
    pub fn follow(
        &self,
        mut running: Running,
        script: &str,
        confined: Option<Confined>,
    ) -> Result<Arc<Job>> {
        running.end_with_us().context("cannot start the shell")?;
        let (enclosure, notes) = confined.map(|both| (both.enclosure, both.notes)).unzip();
        let mut jobs = lock(&self.all);
        let job = Arc::new(Job {
            id: jobs.len() + 1,
            title: truncate::one_line(script, 200),
            state: Mutex::new(State {
                unread: HeadTail::new(MAX_UNREAD_BYTES),
                ending: None,
                told: false,
                urls: Vec::new(),
                notes,
                last_notes: Vec::new(),
            }),
            kill: CancellationToken::new(),
            is_over: watch::Sender::new(false),
        });
        jobs.push(job.clone());
        let frontend = self.frontend.clone();
        frontend.status_changed();
        tokio::spawn(job.clone().follow(running, enclosure.map(Forwarder::new), frontend));
        Ok(job)
    }

    /// Without an id, finds the latest job that is running, or else the latest.
    pub fn find(&self, id: Option<usize>) -> Result<Arc<Job>> {
        let jobs = lock(&self.all);
        let latest =
            jobs.last().context("there are no jobs. `bash` with `background` starts one.")?;
        let job = match id {
            None => jobs.iter().rfind(|job| job.is_running()).unwrap_or(latest),
            Some(id) => jobs.iter().find(|job| job.id == id).with_context(|| {
                format!("there is no job {id}. Give a number from 1 to {}.", latest.id)
            })?,
        };
        Ok(job.clone())
    }

    pub fn items(&self) -> Vec<WorkItem> {
        let item = |job: &Arc<Job>| {
            let state = lock(&job.state);
            WorkItem {
                kind: WorkKind::Job,
                id: job.id.to_string(),
                title: job.title.clone(),
                ended: state.ending.map(|ending| ending.to_string()),
                transcript: None,
                urls: state.urls.clone(),
            }
        };
        lock(&self.all).iter().map(item).collect()
    }

    /// A note on each job that has ended without its knowing.
    pub fn take_endings(&self) -> Vec<Note> {
        let mut notes = Vec::new();
        for job in lock(&self.all).iter() {
            let mut state = lock(&job.state);
            if let Some(ending) = state.ending
                && !state.told
            {
                state.told = true;
                notes.push(Note::JobFinished {
                    job: job.id,
                    title: job.title.clone(),
                    exit_code: ending.exit_code(),
                    output: truncate::tail(&state.unread_text(), MAX_LAST_OUTPUT_BYTES).into(),
                });
                notes.extend(state.last_notes.iter().cloned());
            }
        }
        notes
    }

    /// Ends every job, and waits until they are gone.
    pub async fn end(&self) {
        let jobs = lock(&self.all).clone();
        for job in &jobs {
            job.kill();
        }
        for job in jobs {
            job.ended().await;
        }
    }
}

impl Job {
    pub fn id(&self) -> usize {
        self.id
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub async fn ended(&self) {
        // The sender lives as long as `self`, so waiting cannot fail.
        _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    pub fn is_running(&self) -> bool {
        !*self.is_over.borrow()
    }

    pub fn kill(&self) {
        self.kill.cancel();
    }

    async fn follow(
        self: Arc<Self>,
        mut running: Running,
        mut forwarder: Option<Forwarder>,
        frontend: Frontend,
    ) {
        let mut looks = interval(PORT_INTERVAL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (ending, rest) = loop {
            tokio::select! {
                progress = self.kill.run_until_cancelled(running.next()) => match progress {
                    Some(Ok(Progress::Output(bytes))) => lock(&self.state).unread.push(&bytes),
                    Some(Ok(Progress::Exited { code, rest })) => break (Ending::Exited(code), rest),
                    Some(Err(_)) | None => break (Ending::Killed, running.end().await),
                },
                _ = looks.tick(), if forwarder.is_some() => {
                    let Some(forwarder) = &mut forwarder else { continue };
                    self.announce(forwarder.update(running.marks()).await, &frontend);
                }
            }
        };
        self.finish(ending, &rest, &frontend);
    }

    fn announce(&self, urls: Vec<String>, frontend: &Frontend) {
        let mut state = lock(&self.state);
        for url in urls.iter().filter(|url| !state.urls.contains(url)) {
            frontend.notify(Level::Info, format!("Job {} is listening at {url}", self.id));
        }
        if state.urls != urls {
            state.urls = urls;
            frontend.status_changed();
        }
    }

    fn finish(&self, ending: Ending, rest: &[u8], frontend: &Frontend) {
        let mut state = lock(&self.state);
        state.unread.push(rest);
        state.ending = Some(ending);
        state.urls.clear();
        state.last_notes = state.take_notes();
        state.notes = None;
        // A call that waits for the job shows its end anyway.
        if ending != Ending::Killed && self.is_over.receiver_count() == 0 {
            let level = if ending == Ending::Exited(0) { Level::Info } else { Level::Error };
            frontend.notify(level, format!("Job {} ended with {ending}: {}", self.id, self.title));
        }
        self.is_over.send_replace(true);
        frontend.status_changed();
    }

    /// Returns the output and the sandbox's notes since the last call, and how the job ended if it has.
    pub fn take_output(&self) -> (String, Vec<Note>, Option<Ending>) {
        let mut state = lock(&self.state);
        let text = state.unread_text();
        let notes = state.take_notes();
        state.unread = HeadTail::new(MAX_UNREAD_BYTES);
        state.told = state.ending.is_some();
        (text, notes, state.ending)
    }
}
