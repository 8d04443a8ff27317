//! The loop: ask the model, run its calls, and repeat until it has no more.

use std::collections::HashSet;
use std::time::Instant;

use super::Engine;
use super::inbox::Cancelled;
use super::repeats::Repeats;
use crate::protocol::{Coverage, FileChange, ToolResult, UserMessage};
use crate::protocol::{Entry, Event, Level, Message, Outcome, RunSummary, StopReason, Termination};

/// An end other than the model finishing.
pub(super) struct Halt {
    termination: Termination,
    error: Option<String>,
}

impl Halt {
    pub fn new(termination: Termination, error: impl Into<String>) -> Self {
        Self { termination, error: Some(error.into()) }
    }
}

impl From<Cancelled> for Halt {
    fn from(_: Cancelled) -> Self {
        Self { termination: Termination::Aborted, error: None }
    }
}

/// What is known about the run under way.
#[derive(Default)]
pub(super) struct Run {
    pub summary: RunSummary,
    pub repeats: Repeats,
    pub changes: Vec<FileChange>,
    /// That of its least watched call.
    pub coverage: Coverage,
    /// The summary's changed files, for looking up.
    named: HashSet<String>,
    /// How often a `stop` hook has sent the model back.
    pub returns: u32,
    pub guarded: Option<super::permit::Stamps>,
    /// Why a call of the last reply went unapproved, if one did.
    blocked: Option<String>,
}

impl Run {
    pub fn count(&mut self, result: &ToolResult) {
        let summary = &mut self.summary;
        summary.usage += result.detail.usage;
        let diff = result.detail.diff.as_ref();
        for path in diff.map(|diff| &diff.path).into_iter().chain(&result.detail.changed) {
            if self.named.insert(path.clone()) {
                summary.changed_files.push(path.clone());
            }
        }
        if result.outcome == Outcome::Blocked {
            let (tool, subject) = (&result.tool, &result.detail.subject);
            self.blocked = Some(format!("[{tool}] {subject} needed an approval nobody could give"));
        }
    }
}

impl Engine {
    pub(super) async fn run(&mut self, prompt: UserMessage) {
        let began = Instant::now();
        self.frontend.emit(Event::RunStart);
        let mut run = Run::default();
        if let Err(halt) = self.steps(prompt, &mut run).await {
            (run.summary.termination, run.summary.error) = (halt.termination, halt.error);
        }
        self.sum_up_changes(&mut run).await;
        run.summary.duration_ms = began.elapsed().as_millis() as u64;
        self.append(Entry::RunEnd(run.summary));
    }

    async fn steps(&mut self, mut prompt: UserMessage, run: &mut Run) -> Result<(), Halt> {
        self.prepare_for(&mut prompt).await?;
        self.tell_of_jobs();
        self.show_folder();
        self.admit(prompt).await?;
        self.await_tools().await?;
        self.begin_baseline();
        loop {
            self.check_limits(run)?;
            self.tell_of_jobs();
            for message in self.take_steering() {
                run.repeats = Repeats::default();
                if let Err(Halt { error: Some(blocked), .. }) = self.admit(message).await {
                    self.frontend.notify(Level::Warning, blocked);
                }
            }
            self.give_nested_instructions();
            self.refresh();
            let first_new = self.session.all_records().len();
            let reply = self.next_reply(run.summary.turns + 1).await;
            // Making room may have taken a summary.
            self.session.all_records()[first_new..]
                .iter()
                .for_each(|r| run.summary.usage += r.usage());
            let reply = reply?;
            run.summary.turns += 1;
            run.summary.usage += reply.usage;
            let (calls, stop, answer) = (reply.calls.clone(), reply.stop, reply.text.clone());
            self.append(Message::Assistant(reply));
            if !calls.is_empty() {
                run.blocked = None;
                self.tasks.allow(self.config.settings.max_cost, run.summary.usage);
                self.dispatch(calls, stop, run).await;
            } else if self.steering.is_empty() {
                conclude(stop, run)?;
                if !self.on_stop(&answer, run).await? {
                    return Ok(());
                }
            }
        }
    }

    fn check_limits(&self, run: &Run) -> Result<(), Halt> {
        if self.cancel.is_cancelled() {
            return Err(Cancelled.into());
        }
        if run.repeats.is_stuck() {
            let error = "Stopped: the model keeps making the same call with the same result. \
                         Give it a hint, or try another model.";
            return Err(Halt::new(Termination::Error, error));
        }
        self.check_cost(run)?;
        match self.config.settings.max_iterations.0 {
            Some(limit) if run.summary.turns >= limit => {
                let advice = "Raise it with --max-turns or /max_iterations.";
                let error = format!("Stopped at the limit of {limit} turns. {advice}");
                Err(Halt::new(Termination::MaxTurns, error))
            }
            _ => Ok(()),
        }
    }
}

fn conclude(stop: StopReason, run: &mut Run) -> Result<(), Halt> {
    match run.blocked.take() {
        Some(reason) => Err(Halt::new(Termination::Blocked, reason)),
        None if stop == StopReason::Length => Err(Halt::new(
            Termination::Length,
            "The model's output limit cut the answer off. Ask it to go on.",
        )),
        None => Ok(()),
    }
}
