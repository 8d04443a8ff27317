//! One command that runs in the background, and the task that follows it.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::facts::{Ending, Notes, Origin, Report, Share, Started};
use super::output::Output;
use super::terminal::Terminal;
use crate::channel::Frontend;
use crate::host::process::{Progress, Running};
use crate::host::pty::Pty;
use crate::host::sandbox::{Forwarded, Forwarder};
use crate::host::{clock, lock};
use crate::protocol::{Event, JobScreen, Level, Note, ShellCommand, WorkItem, WorkKind};
use crate::shell::pipeline;
use crate::text::truncate;

/// This much output comes with the note on a job's end.
const MAX_LAST_OUTPUT_BYTES: usize = 1000;
/// The first `wait` looks for its pattern in this much of what the job printed as it started.
const MAX_FIRST_OUTPUT_BYTES: usize = 10_000;
/// This many pieces of input can wait for a program that does not read.
const MAX_WAITING_INPUTS: usize = 1000;
/// The system does not say when a program starts to listen, so we have to look.
const PORT_INTERVAL: Duration = Duration::from_millis(500);
/// However fast output comes, it is drawn or searched only this often.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(40);
/// Ctrl+C, Ctrl+D and Ctrl+\.
const ENDING_KEYS: [char; 3] = ['\x03', '\x04', '\x1c'];

/// A command that runs in the background.
pub struct Job {
    id: usize,
    title: String,
    command: ShellCommand,
    origin: Origin,
    is_confined: bool,
    may_wake: bool,
    state: Mutex<State>,
    kill: CancellationToken,
    keys: mpsc::Sender<String>,
    /// Whether it has ended. It is sent again with each piece of output.
    is_over: watch::Sender<bool>,
    /// This is the user's, also for a job that a subagent starts.
    frontend: Frontend,
}

struct State {
    output: Output,
    /// What it printed as it started. The first `wait` may be for something in that.
    first_output: String,
    ending: Option<Ending>,
    /// Whether the model knows of the ending.
    is_told: bool,
    /// Whether the model is counting on being woken by the ending.
    wakes: bool,
    /// Whether the run under way has started it, or waited for it.
    is_part_of_run: bool,
    /// Whether it may have changed files since they were last looked at.
    may_have_written: bool,
    is_watched: bool,
    ports: Vec<Forwarded>,
    sandbox_notes: Option<Notes>,
    /// What the model has yet to be told.
    notes: Vec<Note>,
}

impl Job {
    /// Starts the task that follows the command to its end.
    pub(super) fn follow(id: usize, started: Started, frontend: Frontend) -> Arc<Self> {
        let Started {
            command,
            origin,
            running,
            pty,
            confined,
            printed,
            timeout,
            may_wake,
            secrets,
        } = started;
        let title = truncate::one_line(&secrets.mask(command.script.clone()), 200);
        let pty = pty.map(Arc::new);
        let mut output = Output::new(pty.clone().map(Terminal::new), secrets);
        output.push(printed.as_bytes());
        let is_read_only = confined.as_ref().is_some_and(|confined| confined.is_read_only);
        let (enclosure, sandbox_notes) = confined.map(|it| (it.enclosure, it.notes)).unzip();
        let (keys, typed) = mpsc::channel(MAX_WAITING_INPUTS);
        let job = Arc::new(Self {
            id,
            title,
            command,
            origin,
            is_confined: enclosure.is_some(),
            may_wake,
            state: Mutex::new(State {
                output,
                first_output: String::new(),
                ending: None,
                is_told: false,
                wakes: may_wake,
                is_part_of_run: origin != Origin::User,
                may_have_written: origin != Origin::User && !is_read_only,
                is_watched: false,
                ports: Vec::new(),
                sandbox_notes,
                notes: Vec::new(),
            }),
            kill: CancellationToken::new(),
            keys,
            is_over: watch::Sender::new(false),
            frontend,
        });
        let follower = job.clone();
        tokio::spawn(async move {
            let typing = tokio::spawn(pass_keys(typed, pty));
            follower.run(running, enclosure.map(Forwarder::new), timeout).await;
            typing.abort();
        });
        job
    }

    async fn run(
        &self,
        mut running: Running,
        mut forwarder: Option<Forwarder>,
        timeout: Option<Duration>,
    ) {
        let mut looks = interval(PORT_INTERVAL);
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut time_up = pin!(clock::run_out(timeout.unwrap_or_default()));
        let mut next_frame = None;
        let (ending, rest) = loop {
            tokio::select! {
                progress = self.kill.run_until_cancelled(running.next()) => match progress {
                    Some(Ok(Progress::Output(bytes))) => {
                        self.take_in(bytes);
                        next_frame.get_or_insert(Instant::now() + OUTPUT_INTERVAL);
                    }
                    Some(Ok(Progress::Exited { code, rest })) => break (Ending::Exited(code), rest),
                    Some(Err(_)) | None => break (Ending::Killed, running.end().await),
                },
                () = sleep_until(next_frame.unwrap_or_else(Instant::now)), if next_frame.is_some() => {
                    next_frame = None;
                    self.show_if_watched();
                }
                _ = looks.tick(), if forwarder.is_some() => {
                    let Some(forwarder) = &mut forwarder else { continue };
                    self.announce(forwarder.update(running.marks()).await);
                }
                () = &mut time_up, if timeout.is_some() => {
                    break (Ending::TimedOut, running.end().await);
                }
            }
        };
        self.take_in(rest);
        self.finish(ending, timeout);
    }

    fn take_in(&self, mut bytes: Vec<u8>) {
        let mut state = lock(&self.state);
        if let Some(codes) = pipeline::take_failure(&mut bytes)
            && !state.notes.iter().any(|note| matches!(note, Note::PipelineFailed { .. }))
        {
            state.notes.push(Note::PipelineFailed { codes });
        }
        let replies = state.output.push(&bytes);
        if !replies.is_empty() {
            // A program that asks and never reads has no use for more answers.
            _ = self.keys.try_send(replies);
        }
        self.is_over.send_replace(false);
    }

    fn announce(&self, ports: Vec<Forwarded>) {
        let mut state = lock(&self.state);
        if state.ports == ports {
            return;
        }
        for forwarded in &ports {
            if !state.ports.contains(forwarded) {
                let url = forwarded.url();
                self.frontend.notify(Level::Info, format!("Job {} is listening at {url}", self.id));
                let note = Note::JobListening { job: self.id, port: forwarded.inside, url };
                state.notes.retain(|untold| *untold != note);
                state.notes.push(note);
            }
        }
        state.ports = ports;
        self.frontend.status_changed();
    }

    fn finish(&self, ending: Ending, timeout: Option<Duration>) {
        let mut state = lock(&self.state);
        state.output.close();
        state.ending = Some(ending);
        state.ports.clear();
        state.notes.retain(|note| !matches!(note, Note::JobListening { .. }));
        state.add_sandbox_notes();
        state.sandbox_notes = None;
        if let (Ending::TimedOut, Some(limit)) = (ending, timeout) {
            state.notes.push(Note::TimedOut { after_ms: limit.as_millis() as u64 });
        }
        // A call that waits for the job shows its end anyway.
        if self.is_over.receiver_count() == 0 {
            state.output.shorten();
            if ending != Ending::Killed {
                let level = if ending == Ending::Exited(0) { Level::Info } else { Level::Error };
                let text = format!("Job {} ended with {ending}: {}", self.id, self.title);
                self.frontend.notify(level, text);
            }
        }
        drop(state);
        self.show_if_watched();
        self.is_over.send_replace(true);
        self.frontend.status_changed();
    }

    pub fn id(&self) -> usize {
        self.id
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn command(&self) -> &ShellCommand {
        &self.command
    }

    pub fn is_confined(&self) -> bool {
        self.is_confined
    }

    pub fn is_running(&self) -> bool {
        !*self.is_over.borrow()
    }

    pub(super) fn item(&self) -> WorkItem {
        let state = lock(&self.state);
        WorkItem {
            kind: WorkKind::Job,
            id: self.id.to_string(),
            title: self.title.clone(),
            ended: state.ending.map(|ending| ending.to_string()),
            transcript: None,
            urls: state.ports.iter().map(Forwarded::url).collect(),
        }
    }

    /// Whether the user's `port` leads to this job.
    pub(super) fn serves(&self, port: u16) -> bool {
        lock(&self.state).ports.iter().any(|forwarded| forwarded.outside == port)
    }

    /// An end that was asked for is no news, so it wakes nobody.
    pub fn kill(&self) {
        self.stop_waking();
        self.kill.cancel();
    }

    pub(super) fn stop_waking(&self) {
        lock(&self.state).wakes = false;
    }

    /// Whether it has ended, and the model has yet to be woken for that.
    pub(super) fn take_wake(&self) -> bool {
        let mut state = lock(&self.state);
        state.ending.is_some() && std::mem::take(&mut state.wakes) && !state.is_told
    }

    /// Call this when the model waits for it.
    pub fn join_run(&self) {
        let mut state = lock(&self.state);
        state.is_part_of_run = true;
        state.wakes = self.may_wake;
    }

    pub(super) fn is_part_of_run(&self) -> bool {
        lock(&self.state).is_part_of_run
    }

    pub(super) fn leave_run(&self) {
        lock(&self.state).is_part_of_run = false;
    }

    /// A server is left out, since it runs for hours beside the user's own editing.
    pub(super) fn may_have_written(&self) -> bool {
        let state = lock(&self.state);
        state.may_have_written && state.ports.is_empty()
    }

    /// Its share in what has changed since this was last called.
    pub(super) fn take_share(&self) -> Share {
        let mut state = lock(&self.state);
        state.may_have_written = state.ending.is_none();
        if state.is_part_of_run {
            Share::Likely
        } else if self.origin == Origin::Foreground
            || matches!(state.ending, Some(Ending::Exited(_)))
        {
            Share::Possible
        } else {
            Share::Unlikely
        }
    }

    pub async fn ended(&self) {
        // The sender lives as long as `self`, so waiting cannot fail.
        _ = self.is_over.subscribe().wait_for(|is_over| *is_over).await;
    }

    /// Waits until the job has ended, or `is_awaited` holds for its unread output.
    pub async fn printed(&self, is_awaited: impl Fn(&str) -> bool) {
        let mut progress = self.is_over.subscribe();
        while !*progress.borrow_and_update() {
            let text = {
                let state = lock(&self.state);
                let mut text = state.first_output.clone();
                if state.output.has_news() {
                    text += &state.output.unread();
                }
                text
            };
            if is_awaited(&text) {
                return;
            }
            _ = progress.changed().await;
            sleep(OUTPUT_INTERVAL).await;
        }
    }

    /// Waits until the job has ended, or has printed nothing for `pause`.
    pub async fn paused(&self, pause: Duration) {
        let mut progress = self.is_over.subscribe();
        while !*progress.borrow_and_update() {
            if clock::timeout(pause, progress.changed()).await.is_err() {
                return;
            }
        }
    }

    /// Fails unless the job can be typed into.
    pub fn require_terminal(&self) -> Result<()> {
        let state = lock(&self.state);
        let id = self.id;
        ensure!(state.ending.is_none(), "job {id} has ended. Leave `input` out to see how.");
        ensure!(
            state.output.terminal.is_some(),
            "job {id} has no terminal to type into. Kill it, and start it again with `tty`."
        );
        Ok(())
    }

    /// Types the model's `keys`.
    pub fn type_in(&self, keys: &str) -> Result<()> {
        let mut state = lock(&self.state);
        state.first_output.clear();
        let terminal = state.output.terminal.as_ref().context("the job has ended.")?;
        let sent = self.keys.try_send(terminal.encode(keys));
        sent.ok().context("the job does not read its input. Wait for it, or kill it.")
    }

    pub(super) fn type_for_user(&self, keys: &str) {
        let mut state = lock(&self.state);
        state.wakes &= !keys.contains(ENDING_KEYS);
        if let Some(terminal) = &mut state.output.terminal {
            let keys = terminal.encode(keys);
            terminal.note_typed(&keys);
            // A real terminal also drops what a program leaves unread.
            _ = self.keys.try_send(keys);
        }
    }

    /// What the user would see of it now.
    pub fn screen(&self) -> JobScreen {
        let state = lock(&self.state);
        let ended = state.ending.map(|ending| ending.to_string());
        let url = state.ports.first().map(Forwarded::url);
        JobScreen { job: self.id, title: self.title.clone(), ended, url, ..state.output.screen() }
    }

    pub(super) fn set_watched(&self, is_watched: bool) {
        lock(&self.state).is_watched = is_watched;
        self.show_if_watched();
    }

    fn show_if_watched(&self) {
        if lock(&self.state).is_watched {
            self.frontend.emit(Event::JobScreen(Box::new(self.screen())));
        }
    }

    /// What has happened since the model last looked.
    pub fn take_report(&self) -> Report {
        let mut state = lock(&self.state);
        let text = state.output.unread().trim_start_matches('\n').trim_end().to_owned();
        state.add_sandbox_notes();
        let mut notes = std::mem::take(&mut state.notes);
        if state.output.is_full_screen() {
            notes.insert(0, Note::WholeScreen);
        }
        state.output.mark_as_read();
        state.first_output.clear();
        state.is_told = state.ending.is_some();
        Report { text, notes, ending: state.ending }
    }

    /// The same, for the call that starts it.
    pub fn take_first_report(&self) -> Report {
        let report = self.take_report();
        if report.ending.is_none() {
            lock(&self.state).first_output =
                truncate::tail(&report.text, MAX_FIRST_OUTPUT_BYTES).into();
        }
        report
    }

    /// What the model must hear without asking: the job's addresses, and its end.
    pub(super) fn take_news(&self) -> Vec<Note> {
        let mut state = lock(&self.state);
        match state.ending {
            Some(_) if state.is_told => Vec::new(),
            Some(ending) => {
                state.is_told = true;
                let unread = state.output.unread();
                let finished = Note::JobFinished {
                    job: self.id,
                    title: self.title.clone(),
                    exit_code: ending.exit_code(),
                    output: truncate::tail(unread.trim_end(), MAX_LAST_OUTPUT_BYTES).into(),
                };
                [vec![finished], state.notes.clone()].concat()
            }
            None => state
                .notes
                .extract_if(.., |note| matches!(note, Note::JobListening { .. }))
                .collect(),
        }
    }
}

impl State {
    fn add_sandbox_notes(&mut self) {
        if let Some(notes) = &self.sandbox_notes {
            let has_failed = matches!(self.ending, Some(Ending::Exited(1..)));
            self.notes.extend(notes(&self.output.unread(), has_failed));
        }
    }
}

async fn pass_keys(mut typed: mpsc::Receiver<String>, pty: Option<Arc<Pty>>) {
    let Some(pty) = pty else { return };
    while let Some(keys) = typed.recv().await {
        if pty.type_in(keys.as_bytes()).await.is_err() {
            return;
        }
    }
}
