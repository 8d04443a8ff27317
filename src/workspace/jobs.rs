//! Commands that run in the background.

use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, ensure};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use crate::frontend::Frontend;
use crate::host::lock;
use crate::host::process::{Progress, Running};
use crate::protocol::{WorkItem, WorkKind};
use crate::text::truncate::HeadTail;
use crate::text::{sanitise, truncate};

const MAX_RUNNING: usize = 16;
const MAX_UNREAD_BYTES: usize = 1_000_000;
/// This much output comes with the news of a job's end.
const NEWS_OUTPUT: usize = 1000;

/// The background jobs of one agent. They outlive a conversation, since the user may still want
/// their server.
#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<Vec<Arc<Job>>>>);

/// A command that runs in the background.
pub struct Job {
    id: usize,
    title: String,
    state: Mutex<State>,
    kill: CancellationToken,
    over: CancellationToken,
}

struct State {
    unread: HeadTail,
    ending: Option<Ending>,
    /// Whether the model knows of the ending.
    told: bool,
}

/// How a job ended.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Ending {
    #[strum(to_string = "exit code {0}")]
    Exited(i32),
    #[strum(to_string = "killed")]
    Killed,
}

impl Jobs {
    /// Returns the job's id.
    pub fn start(&self, command: Command, script: &str, frontend: Frontend) -> Result<usize> {
        let mut jobs = lock(&self.0);
        ensure!(
            jobs.iter().filter(|job| job.is_running()).count() < MAX_RUNNING,
            "{MAX_RUNNING} jobs are running already. End one first, with `wait` and `kill`."
        );
        let mut running = Running::start(command).context("cannot start the shell")?;
        running.end_with_us().context("cannot start the shell")?;
        let job = Arc::new(Job {
            id: jobs.len() + 1,
            title: truncate::one_line(script, 200),
            state: Mutex::new(State {
                unread: HeadTail::new(MAX_UNREAD_BYTES),
                ending: None,
                told: false,
            }),
            kill: CancellationToken::new(),
            over: CancellationToken::new(),
        });
        jobs.push(job.clone());
        tokio::spawn(async move {
            job.follow(running).await;
            frontend.status_changed();
        });
        Ok(jobs.len())
    }

    /// Without an id, finds the latest job that is running, or else the latest.
    pub fn find(&self, id: Option<usize>) -> Result<Arc<Job>> {
        let jobs = lock(&self.0);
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
        let item = |job: &Arc<Job>| WorkItem {
            kind: WorkKind::Job,
            id: job.id.to_string(),
            title: job.title.clone(),
            ended: lock(&job.state).ending.map(|ending| ending.to_string()),
            transcript: None,
        };
        lock(&self.0).iter().map(item).collect()
    }

    /// Words for the model on each job that has ended without its knowing.
    pub fn take_news(&self) -> Vec<String> {
        let news = |job: &Arc<Job>| {
            let mut state = lock(&job.state);
            let ending = state.ending.filter(|_| !state.told)?;
            state.told = true;
            let unread = state.unread.text();
            let last = sanitise::terminal_output(truncate::tail(&unread, NEWS_OUTPUT));
            let news = format!("[job {} ({}) ended: {ending}]\n{last}", job.id, job.title);
            Some(news.trim_end().into())
        };
        lock(&self.0).iter().filter_map(news).collect()
    }

    /// Ends every job, and waits until they are gone.
    pub async fn end(&self) {
        let jobs = lock(&self.0).clone();
        jobs.iter().for_each(|job| job.kill());
        for job in jobs {
            job.over.cancelled().await;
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
        self.over.cancelled().await;
    }

    pub fn is_running(&self) -> bool {
        !self.over.is_cancelled()
    }

    pub fn kill(&self) {
        self.kill.cancel();
    }

    async fn follow(&self, mut running: Running) {
        let (ending, rest) = loop {
            match self.kill.run_until_cancelled(running.next()).await {
                Some(Ok(Progress::Output(bytes))) => lock(&self.state).unread.push(&bytes),
                Some(Ok(Progress::Exited { code, rest })) => break (Ending::Exited(code), rest),
                Some(Err(_)) | None => break (Ending::Killed, running.end().await),
            }
        };
        let mut state = lock(&self.state);
        state.unread.push(&rest);
        state.ending = Some(ending);
        self.over.cancel();
    }

    /// Returns the output since the last call, and how the job ended if it has.
    pub fn take_output(&self) -> (String, Option<Ending>) {
        let mut state = lock(&self.state);
        let unread = std::mem::replace(&mut state.unread, HeadTail::new(MAX_UNREAD_BYTES)).text();
        state.told = state.ending.is_some();
        (sanitise::terminal_output(&unread).to_string(), state.ending)
    }
}
