//! The user's check: a command that must pass before a run is done.

use super::proof::Proof;
use super::trial::{Trial, has_passed};
use super::{Decision, excerpt};
use crate::agent::activity::Activity;
use crate::agent::call::Calls;
use crate::agent::guarded;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::config::Mode;
use crate::context::project::is_code;
use crate::host::Cancelled;
use crate::protocol::{
    CheckStatus, CheckSummary, Entry, FileChange, Level, Note, Outcome, Termination, ToolKind,
};
use crate::text::truncate;
use crate::tool::{self, Access, Output};
use crate::workspace::Reach;

const MAX_EXCERPT_BYTES: usize = 8000;
/// A small model reads slowly, and loses the point of a long output.
const MAX_GUIDED_EXCERPT_BYTES: usize = 2000;

/// Runs the check for one attempt, and remembers how it went.
pub struct Check {
    /// The id of the attempt's first record.
    since: u64,
    /// Whether it runs even in a chat turn that has changed nothing.
    is_required: bool,
    latest: Option<Checked>,
    retries: u32,
    pub proof: Proof,
}

struct Checked {
    command: String,
    /// The id of the first record that came after it.
    until: u64,
    failure: Option<Failure>,
}

/// A check that did not pass.
struct Failure {
    command: String,
    /// How it ended: `exit code 1`.
    ending: String,
    is_timeout: bool,
    excerpt: String,
    /// The one line of the output that says most.
    gist: String,
}

/// The command is looked up each time, because `/check` may change it during a run.
fn command(work: &StepContext) -> Option<String> {
    work.services.config().settings.check_command().map(String::from)
}

/// Whether there is a check, and the mode lets it run.
pub fn applies(work: &StepContext) -> bool {
    command(work).is_some() && work.services.config().settings.mode != Mode::Plan
}

impl Check {
    pub fn new(since: u64, is_required: bool) -> Self {
        Self { since, is_required, latest: None, retries: 0, proof: Proof::default() }
    }

    /// Sends the model back while the check fails and retries are left, or if its pass was bought.
    pub async fn review(
        &mut self,
        work: &mut StepContext<'_>,
        calls: &mut Calls,
    ) -> Result<Decision, Halt> {
        self.verify(work, calls).await?;
        let status = self.status(work);
        let Some(command) = command(work) else { return Ok(Decision::Accept) };
        if !applies(work) || status == CheckStatus::NotRun {
            return Ok(Decision::Accept);
        }
        let mut trial = Trial::new(work, &command, &unproven(work, calls.changes())).await;
        let Some(Checked { failure: Some(failure), .. }) = &self.latest else {
            return Ok(self.proof.review(work, trial, &command).await?);
        };
        let mut notes = vec![failure.note()];
        // A check that hangs would hang once more, and after unwatched changes the past is unknown.
        if !failure.is_timeout && !Activity::since(work.conversation, self.since).has_unwatched() {
            let before = self.proof.find_before(work, &mut trial, &command, status).await?;
            if !calls.changes().is_empty() {
                notes.extend(
                    before.map(|it| Note::CheckBefore { passed: it == CheckStatus::Passed }),
                );
            }
        }
        if self.retries < work.services.config().settings.check_retries {
            self.retries += 1;
            return Ok(Decision::SendBack(notes));
        }
        // The user sees the failure this way, and the model does if the conversation goes on.
        work.conversation.tell_model(notes);
        let error = format!("The check {}", failure.line());
        Ok(Decision::Fail(Halt::new(Termination::CheckFailed, error)))
    }

    pub fn status(&self, work: &StepContext) -> CheckStatus {
        let Some(latest) = &self.latest else { return CheckStatus::NotRun };
        let later = Activity::since(work.conversation, latest.until);
        // A command may have changed files that are not watched.
        let is_stale =
            later.may_have_changed_files() || later.has_run(|it| it.kind == ToolKind::Shell);
        if command(work).as_ref() != Some(&latest.command) {
            CheckStatus::NotRun
        } else if latest.failure.is_some() {
            CheckStatus::Failed
        } else if is_stale {
            CheckStatus::NotRun
        } else {
            CheckStatus::Passed
        }
    }

    /// Runs the check if it is due.
    pub async fn verify(
        &mut self,
        work: &mut StepContext<'_>,
        calls: &mut Calls,
    ) -> Result<(), Halt> {
        let Some(command) = command(work) else { return Ok(()) };
        let is_chat = work.services.frontend.is_attended()
            && !self.is_required
            && !Activity::since(work.conversation, self.since).may_have_changed_files();
        if !applies(work) || is_chat || self.status(work) == CheckStatus::Passed {
            tracing::debug!(is_chat, "the check is not due");
            return Ok(());
        }
        let checked_until = self.latest.as_ref().map_or(self.since, |latest| latest.until);
        let output = match own_run(work, calls, &command, checked_until) {
            Some(output) => output,
            None => {
                let known = calls.changes().len();
                let output = execute(work, calls, &command).await?;
                // If a job has changed code meanwhile, that was a result for other files.
                if calls.changes().len() == known {
                    output
                } else {
                    execute(work, calls, &command).await?
                }
            }
        };
        self.proof.forget_latest();
        let mut failure = None;
        if !has_passed(&output) {
            let Failure { ending, .. } = failure.insert(Failure::of(work, &command, output));
            work.services.frontend.notify(Level::Info, format!("The check failed: {ending}."));
        }
        let until = work.conversation.session().next_id();
        self.latest = Some(Checked { command, until, failure });
        Ok(())
    }

    /// Why the latest check does not count as passed, unless the user has since switched it off.
    pub fn failure(&self, work: &StepContext) -> Option<String> {
        let Checked { command, failure, .. } = self.latest.as_ref()?;
        match self.status(work) {
            _ if !applies(work) => None,
            CheckStatus::Failed => failure.as_ref().map(Failure::line),
            CheckStatus::Passed if self.proof.is_bought() => {
                Some(format!("`{command}` passed only because what judges the work was changed."))
            }
            _ => None,
        }
    }

    /// `changes` are those that the model's own calls made.
    pub async fn summary(
        &self,
        work: &StepContext<'_>,
        attempts: u32,
        changes: &[FileChange],
    ) -> Option<CheckSummary> {
        let command = command(work)?;
        let judges = Trial::new(work, &command, &unproven(work, changes)).await.changed_judges();
        Some(CheckSummary {
            command,
            status: self.status(work),
            attempts,
            changed_tests: judges.iter().map(|path| work.step.config.folders.show(path)).collect(),
            before: self.proof.before(),
            without_the_change: self.proof.without_the_change,
        })
    }
}

/// The run's `changes`, after those of the runs just before it whose pass was bought. Such a pass is
/// not made good by another prompt.
fn unproven(work: &StepContext, changes: &[FileChange]) -> Vec<FileChange> {
    let session = work.conversation.session();
    let mut earlier = Vec::new();
    let mut is_in_bought_run = false;
    for record in session.records().iter().rev() {
        match &record.entry {
            Entry::RunEnd(run) if run.termination == Termination::CheckWeakened => {
                is_in_bought_run = true;
            }
            Entry::RunEnd(run)
                if run.check.as_ref().is_some_and(|it| it.status == CheckStatus::NotRun) =>
            {
                is_in_bought_run = false;
            }
            Entry::RunEnd(_) => break,
            // What the user has reverted since is gone.
            entry
                if is_in_bought_run
                    || matches!(entry, Entry::Revert { .. } | Entry::Undo { .. }) =>
            {
                earlier.extend(entry.changes().iter().rev().filter(|it| !it.not_ours).cloned());
            }
            _ => {}
        }
    }
    if !is_in_bought_run {
        earlier.clear();
    }
    earlier.reverse();
    [&earlier[..], changes].concat()
}

/// What `command` printed when the model itself ran it, if that was from the record `since` on and
/// nothing has happened to the files since.
fn own_run(work: &StepContext, calls: &Calls, command: &str, since: u64) -> Option<Output> {
    let ran = calls.latest_command()?;
    let is_same = ran.command.script.trim() == command
        && ran.command.cwd == work.step.config.folders.cwd
        && ran.command.outside_sandbox.is_none();
    let is_current = ran.until >= since
        && !Activity::since(work.conversation, ran.until).may_have_changed_files();
    if is_same && is_current { Some(ran.output.clone()) } else { None }
}

/// What the check writes is logged like the changes of a call, so that undo takes it back too. Code
/// that changes while a job may write is taken for the job's, and so counts among the `calls`' work.
async fn execute(
    work: &mut StepContext<'_>,
    calls: &mut Calls,
    command: &str,
) -> Result<Output, Halt> {
    let services = work.services;
    let shown = truncate::one_line(&services.secrets.mask(command.into()), 80);
    services.frontend.working(format!("Running the check: {shown}"));
    let mut context = work.tool_context("check", 1, Access::Full);
    context.sandbox = services.gate.sandbox_for_check();
    guarded::before_command(services, context.sandbox.as_ref()).await;
    let shell = context.command(command, context.cwd());
    let change = services.workspace.begin_change(&[], Reach::Check(&shell), work.cancel).await?;
    change.protect(&mut context.sandbox);
    let has_writer = services.jobs.may_have_written();
    let ran = tool::run_to_end(shell, context.config.settings.check_timeout.0, &context).await;
    let mut changes = change.finish().await;
    for file in changes.files.iter_mut().filter(|file| has_writer && !file.is_uncertain) {
        file.not_ours &= !is_code(&file.path.to_string_lossy());
    }
    let mut files = work.conversation.append_changes(changes);
    files.retain(|file| !file.not_ours);
    calls.count_in(files);
    match ran {
        Ok(output) if output.outcome == Outcome::Cancelled => Err(Cancelled.into()),
        Ok(output) => Ok(output),
        Err(error) => Err(Halt::error(format!("The check could not be run: {error:#}."))),
    }
}

impl Failure {
    fn of(work: &StepContext, command: &str, mut output: Output) -> Self {
        let is_timeout = output.detail.exit_code.is_none();
        let ending = match output.detail.exit_code {
            Some(0) => "a command in its pipeline failed".into(),
            Some(code) => format!("exit code {code}"),
            None => format!("timed out after {:?}", work.step.config.settings.check_timeout.0),
        };
        output.notes.retain(|note| !matches!(note, Note::ExitCode { .. } | Note::TimedOut { .. }));
        let printed = work.services.secrets.mask(output.full_text());
        let room = if work.step.is_guided { MAX_GUIDED_EXCERPT_BYTES } else { MAX_EXCERPT_BYTES };
        let room = room.min(tool::budget::share(work.budget().window, 2));
        let mut excerpt = excerpt::excerpt(&printed, room);
        if printed.len() > room
            && let Ok(path) = work.conversation.spill().save(&printed)
        {
            excerpt += &format!("\n[The whole output is in {}]", path.display());
        }
        Self { command: command.into(), ending, is_timeout, excerpt, gist: excerpt::gist(&printed) }
    }

    fn note(&self) -> Note {
        Note::CheckFailed {
            command: self.command.clone(),
            ending: self.ending.clone(),
            output: self.excerpt.clone(),
        }
    }

    /// The failure in one line.
    fn line(&self) -> String {
        let Self { command, ending, gist, .. } = self;
        let colon = if gist.is_empty() { "." } else { ": " };
        format!("`{command}` failed ({ending}){colon}{gist}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::testing::Rig;

    #[tokio::test]
    async fn a_failing_check_sends_the_model_back_until_its_retries_are_used() {
        let mut rig = Rig::new(json!({"check": "cat done", "check_retries": 1}), &[]);
        let mut check = Check::new(1, false);
        let mut calls = Calls::default();
        assert!(matches!(
            check.review(&mut rig.context(), &mut calls).await,
            Ok(Decision::SendBack(_))
        ));
        assert!(matches!(
            check.review(&mut rig.context(), &mut calls).await,
            Ok(Decision::Fail(_))
        ));
        std::fs::write(rig.project.path("done"), "").unwrap();
        assert!(matches!(check.review(&mut rig.context(), &mut calls).await, Ok(Decision::Accept)));
        assert_eq!(check.status(&rig.context()), CheckStatus::Passed);
    }
}
