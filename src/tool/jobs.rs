//! Commands that run in the background, and `wait`, which looks in on them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{Arguments, Context, Frontend, Output, Prepared, Tool, arguments};
use crate::config::Seconds;
use crate::host::lock;
use crate::host::process::{Progress, Running};
use crate::protocol::{Intent, Outcome, Tier, ToolSpec, WorkItem, WorkKind};
use crate::text::truncate::HeadTail;
use crate::text::{sanitise, truncate};

const MOST_RUNNING: usize = 16;
const MOST_UNREAD: usize = 1_000_000;
/// The output that comes with the news of a job's end.
const NEWS_OUTPUT: usize = 1000;
const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<Vec<Arc<Job>>>>);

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

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Ending {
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
            jobs.iter().filter(|job| job.is_running()).count() < MOST_RUNNING,
            "{MOST_RUNNING} jobs are running already. End one first, with `wait` and `kill`."
        );
        let mut running = Running::start(command).context("cannot start the shell")?;
        running.end_with_us().context("cannot start the shell")?;
        let job = Arc::new(Job {
            id: jobs.len() + 1,
            title: truncate::one_line(script, 200),
            state: Mutex::new(State {
                unread: HeadTail::new(MOST_UNREAD),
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

    /// Without an id: the latest job that runs, else the latest.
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

    /// The output since last time, and how things stand.
    fn report(&self) -> Output {
        let mut state = lock(&self.state);
        let unread = std::mem::replace(&mut state.unread, HeadTail::new(MOST_UNREAD)).text();
        state.told = state.ending.is_some();
        let status = state.ending.map_or("still running".into(), |ending| ending.to_string());
        let unread = sanitise::terminal_output(&unread);
        let text = format!("{}\n[job {}: {status}]", unread.trim_end(), self.id);
        let mut output = Output::text(text.trim_start_matches('\n'));
        if let Some(Ending::Exited(code @ 1..)) = state.ending {
            (output.outcome, output.detail.exit_code) = (Outcome::Failed, Some(code));
        }
        output
    }
}

pub struct Wait;

#[derive(Deserialize)]
struct Call {
    job: Option<usize>,
    timeout: Option<f64>,
    #[serde(default)]
    kill: bool,
}

impl Tool for Wait {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "job": {"type": "integer"},
                "timeout": {"type": "number", "description": "Seconds; the job goes on"},
                "kill": {"type": "boolean"},
            },
        });
        let description = "Wait for a background job to end, or kill it. Returns its new output.";
        ToolSpec::new("wait", description, parameters)
    }

    /// It touches nothing but a command that was already allowed.
    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn polls(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let Call { job, timeout, kill } = arguments::parse(arguments)?;
        let timeout = timeout.map(Seconds::try_from).transpose();
        let timeout = timeout.map_err(|e| anyhow!("`timeout`: {e}."))?;
        let job = context.shared.jobs.find(job)?;
        let intent = Intent::about(format!("job {}: {}", job.id, job.title));
        Ok(Prepared::new(intent, async move |context| {
            if kill {
                job.kill();
            }
            let limit = timeout.filter(|_| !kill).map_or(DEFAULT_WAIT, |seconds| seconds.0);
            let waiting = tokio::time::timeout(limit, job.over.cancelled());
            Ok(match context.cancel.run_until_cancelled(waiting).await {
                Some(_) => job.report(),
                None => Output::cancelled(),
            })
        }))
    }
}
