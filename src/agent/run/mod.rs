//! The loop: ask the model, run its calls, and repeat until it makes no more.

mod request;

use std::path::PathBuf;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::call::Calls;
use super::limits::{Halt, Limits};
use super::prompt::{self, Accepted, changed_files, environment, named_files};
use super::review::small_model::SmallModelReview;
use super::review::{Decision, Reviewers, Reviews, attempts, check};
use super::{Agent, guarded};
use crate::channel::Report;
use crate::config::Mode;
use crate::guidance;
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{
    AssistantMessage, CheckStatus, Entry, Event, FileVersion, Message, ModelUsage, Note,
    RunSummary, Source, StopReason, Termination, Tier, Usage, UserMessage,
};
use crate::tool::Access;
use crate::workspace::Totals;

/// What one run is asked.
pub struct RunSpec {
    pub(super) prompt: UserMessage,
    pub(super) access: Access,
    pub(super) limits: Limits,
    pub(super) reviewers: Reviewers,
    /// The `task` call that it works for, if it is a subagent's.
    pub(super) parent_call: Option<String>,
}

impl RunSpec {
    pub fn for_user(prompt: UserMessage) -> Self {
        Self {
            prompt,
            access: Access::Full,
            limits: Limits::Settings,
            reviewers: Reviewers::All,
            parent_call: None,
        }
    }

    /// A run with no prompt, in which the model hears of the jobs that have ended.
    pub fn for_ended_jobs() -> Self {
        Self::for_user(UserMessage::of_notes(Vec::new()))
    }
}

/// The work on one prompt, from accepting it to the model's last reply.
struct Run<'a> {
    agent: &'a mut Agent,
    cancel: &'a CancellationToken,
    spec: RunSpec,
    /// The id of its first record.
    since: u64,
    steps: u32,
    /// The text of the model's latest reply.
    answer: String,
    /// The files that went with the prompt, which the model has therefore seen.
    attached: Vec<FileVersion>,
    /// The paths that prompts have named since the last step.
    touched: Vec<PathBuf>,
    /// The mode that the model was last told of.
    told_mode: Option<Mode>,
    /// Whether the latest request could not be made short enough.
    is_too_long: bool,
    attempt: Attempt,
    /// The model of each earlier attempt, and what that attempt took.
    earlier_attempts: Vec<ModelUsage>,
}

/// The part of a run that starts afresh when its check keeps failing.
struct Attempt {
    number: u32,
    /// The id of its first record.
    since: u64,
    calls: Calls,
    reviews: Reviews,
}

/// How an attempt ended, where nothing from outside stopped it.
enum AttemptEnd {
    Done,
    /// The model could not do it, so another attempt might.
    Failed(Halt),
}

impl Attempt {
    fn new(spec: &RunSpec, number: u32, since: u64) -> Self {
        let calls = Calls::new(spec.parent_call.clone());
        Self { number, since, calls, reviews: Reviews::new(spec.reviewers, since, number > 1) }
    }
}

impl Agent {
    /// Works on a prompt until the work is done, a limit is reached or `cancel` fires. It always
    /// ends by logging exactly one [`Entry::RunEnd`].
    pub async fn run(&mut self, spec: RunSpec, cancel: &CancellationToken) -> Report {
        let began = Instant::now();
        self.frontend().emit(Event::RunStart);
        let since = self.session().next_id();
        let is_prompted = spec.prompt.source != Source::Agent;
        let mut run = Run {
            agent: self,
            cancel,
            attempt: Attempt::new(&spec, 1, since),
            spec,
            since,
            steps: 0,
            answer: String::new(),
            attached: Vec::new(),
            touched: Vec::new(),
            told_mode: None,
            is_too_long: false,
            earlier_attempts: Vec::new(),
        };
        let halt = run.attempts().await.err();
        let was_filtered = halt.as_ref().is_some_and(|halt| halt.was_filtered);
        if run.is_too_long && run.steps == 0 && is_prompted {
            run.withdraw_prompt();
        }
        run.log_job_changes().await;
        let mut summary = run.summarise(halt).await;
        summary.duration_ms = began.elapsed().as_millis() as u64;
        let Run { answer, attempt, spec, .. } = run;
        self.leave_fallback();
        if spec.parent_call.is_none() {
            self.jobs().leave_run();
            guarded::while_idle(self.services()).await;
        }
        summary.error = summary.error.map(|error| self.services().secrets.mask(error));
        self.append(Entry::RunEnd(summary.clone()));
        Report {
            refused: Activity::since(&self.conversation, since).refused(),
            output: attempt.reviews.schema.and_then(|review| review.value),
            was_filtered,
            ..Report::of_run(summary, answer)
        }
    }
}

impl Run<'_> {
    async fn attempts(&mut self) -> Result<(), Halt> {
        let max_attempts = self.agent.config().settings.attempts.get();
        let prompt = std::mem::take(&mut self.spec.prompt);
        let work = self.agent.context(self.cancel);
        if max_attempts > 1 && self.attempt.reviews.check.is_some() && check::applies(&work) {
            let covered = attempts::require_undo(&work).await;
            covered.inspect_err(|_| work.services.frontend.draft(&prompt.text))?;
        }
        self.begin(prompt).await?;
        self.attempt.since = self.agent.session().next_id();
        loop {
            for version in &self.attached {
                self.agent.conversation.seen().note(version);
            }
            let AttemptEnd::Failed(halt) = self.steps().await? else { return Ok(()) };
            let limits = self.check_limits();
            let Attempt { number, since, reviews, calls } = &mut self.attempt;
            let Some(check) = &mut reviews.check else { return Err(halt) };
            let mut work = self.agent.context(self.cancel);
            // A model that broke down may have done the work first.
            if !matches!(halt.termination, Termination::CheckFailed | Termination::CheckWeakened) {
                check.verify(&mut work, calls).await?;
            }
            let next = *number + 1;
            match check.failure(&work) {
                Some(failure) if next <= max_attempts => {
                    limits?;
                    attempts::start_afresh(&mut work, *since, next, &failure).await?;
                }
                _ => return Err(halt),
            }
            let proof = check.proof.for_next_attempt();
            self.earlier_attempts.push(self.attempt_usage());
            self.agent.fall_back().or_cancel(self.cancel).await?;
            self.attempt = Attempt::new(&self.spec, next, self.agent.session().next_id());
            if let Some(check) = &mut self.attempt.reviews.check {
                check.proof = proof;
            }
            // What the failed attempt was told is gone with it.
            self.told_mode = None;
        }
    }

    async fn steps(&mut self) -> Result<AttemptEnd, Halt> {
        loop {
            if self.attempt.calls.is_stuck(self.agent.step().is_guided) {
                if self.has_proven_work().await? {
                    return Ok(AttemptEnd::Done);
                }
                return Ok(AttemptEnd::Failed(Halt::error(
                    "Stopped: the model keeps making the same call with the same result. Give it a \
                     hint, or try another model.",
                )));
            }
            self.check_limits()?;
            self.add_updates().await;
            self.agent.toolbox.wait_for_announced().or_cancel(self.cancel).await?;
            self.agent.refresh_step();
            let reply = self.next_reply().await?;
            let stop = reply.stop;
            let has_calls = !reply.calls.is_empty();
            self.take_reply(reply).await;
            if !has_calls
                && self.agent.services().steering.is_empty()
                && let Some(ending) = self.conclude(stop).await?
            {
                return Ok(ending);
            }
        }
    }

    /// Whether a model that cannot stop has made a change that passes the check.
    async fn has_proven_work(&mut self) -> Result<bool, Halt> {
        let Attempt { calls, reviews: Reviews { check: Some(check), .. }, .. } = &mut self.attempt
        else {
            return Ok(false);
        };
        let mut work = self.agent.context(self.cancel);
        if calls.changes().is_empty() || work.step.config.output_schema.is_some() {
            return Ok(false);
        }
        check.verify(&mut work, calls).await?;
        Ok(check.status(&work) == CheckStatus::Passed
            && matches!(check.review(&mut work, calls).await?, Decision::Accept))
    }

    fn attempt_usage(&self) -> ModelUsage {
        let usage = self.agent.session().usage_since(self.attempt.since);
        ModelUsage { model: self.agent.model().id, usage }
    }

    /// Logs a reply, and runs its calls.
    async fn take_reply(&mut self, mut reply: AssistantMessage) {
        self.steps += 1;
        self.answer.clone_from(&reply.text);
        let step = self.agent.step();
        self.agent.conversation.make_call_ids_unique(&mut reply);
        for call in &mut reply.calls {
            call.kind =
                step.preamble.tools.find(&call.name).map(|it| it.kind()).unwrap_or_default();
        }
        if step.is_guided {
            guidance::correct_paths(&step.config.folders, &mut reply);
        }
        let calls = reply.calls.clone();
        let stop = reply.stop;
        self.agent.append(Message::Assistant(reply));
        let spent = self.spent();
        self.spec.limits.charge(spent);
        self.agent.subagents.allowance.reset(step.config.settings.max_cost, spent);
        let mut work = self.agent.context(self.cancel);
        if !calls.is_empty() {
            self.attempt.calls.run(&mut work, calls, stop, self.spec.access).await;
        }
    }

    /// Readies the model and the tools, and appends the prompt.
    async fn begin(&mut self, mut prompt: UserMessage) -> Result<(), Halt> {
        if let Err(cancelled) = self.agent.inspect_model().or_cancel(self.cancel).await {
            self.agent.frontend().draft(prompt.text);
            return Err(cancelled.into());
        }
        prompt.images.append(&mut self.agent.next_images);
        if !prompt.images.is_empty() {
            self.agent.model.get().require_vision().map_err(|why| Halt::error(why.to_string()))?;
        }
        if let Some(remote) = &self.agent.model.get().remote
            && let Err(why) = remote.require_price(&self.agent.config().settings)
        {
            self.agent.frontend().draft(prompt.text);
            return Err(Halt::error(why.to_string()));
        }
        if self.spec.parent_call.is_none() {
            self.agent.gate().refresh();
            guarded::while_idle(self.agent.services()).await;
            self.tell_of_jobs();
        }
        self.agent.refresh_step();
        if prompt.source == Source::Agent {
            return Ok(());
        }
        prompt.briefing = self.agent.briefing.take(&self.agent.view).await;
        let mut work = self.agent.context(self.cancel);
        changed_files::tell(&mut work).await;
        let step = work.step.clone();
        if step.shows_files() {
            if work.conversation.is_empty() {
                work.conversation.name_after(&prompt.text);
                let listing = guidance::folder_listing(&step.config.folders);
                work.conversation.append(Message::User(listing));
            }
            let (files, found) = named_files::load(&work, &prompt.text).await;
            work.conversation.tell_model(Vec::from_iter(found));
            for file in files {
                prompt.attachments.push(file.attachment);
                self.touched.push(file.version.path.clone());
                self.attached.push(file.version);
            }
        }
        self.told_mode = Some(work.services.config().settings.mode);
        prompt.environment = environment::update(&work);
        step.installed.servers.retry();
        let accepted = prompt::accept(&mut work, prompt).await?;
        self.take_accepted(accepted);

        let settings = &step.config.settings;
        self.agent.toolbox.wait_until_known(settings).or_cancel(self.cancel).await?;
        let can_run = step.preamble.tools.iter().any(|tool| tool.tool.tier() == Tier::Exec);
        if can_run && self.spec.access != Access::ReadOnly && settings.mode != Mode::Plan {
            self.agent.workspace().begin_baseline();
        }
        Ok(())
    }

    fn take_accepted(&mut self, accepted: Accepted) {
        self.touched.extend(accepted.paths);
        if accepted.is_read_only {
            self.spec.access = Access::ReadOnly;
            self.attempt.reviews.check = None;
        }
    }

    /// What all of the run's requests have taken, by the log.
    fn spent(&self) -> Usage {
        self.agent.session().usage_since(self.since)
    }

    fn check_limits(&self) -> Result<(), Halt> {
        if self.cancel.is_cancelled() {
            return Err(Cancelled.into());
        }
        self.spec.limits.check(&self.agent.config().settings, self.steps, self.spent())
    }

    /// Appends what came up since the last step: ended jobs, a new mode, steering and nested
    /// instructions.
    async fn add_updates(&mut self) {
        self.log_job_changes().await;
        if self.spec.parent_call.is_none() {
            self.tell_of_jobs();
        }
        changed_files::tell(&mut self.agent.context(self.cancel)).await;
        let config = self.agent.config();
        let mode = config.settings.mode;
        if self.told_mode.replace(mode) != Some(mode) {
            environment::tell_of_new_mode(&mut self.agent.context(self.cancel), mode);
        }
        for text in self.agent.services().steering.take() {
            self.attempt.calls.forget_repeats();
            let since = self.agent.session().next_id();
            self.attempt.reviews.small_model = SmallModelReview::new(since, false);
            let message = UserMessage::new(Source::Steering, text);
            match prompt::accept(&mut self.agent.context(self.cancel), message).await {
                Ok(accepted) => self.take_accepted(accepted),
                Err(Halt { error: Some(blocked), .. }) => self.agent.frontend().warn(blocked),
                Err(_) => {}
            }
        }
        let touched =
            [std::mem::take(&mut self.touched), self.attempt.calls.take_touched()].concat();
        let mut attachments = self.agent.instructions.nested(&config, &touched);
        for attachment in &mut attachments {
            attachment.text =
                self.agent.services().secrets.mask(std::mem::take(&mut attachment.text));
        }
        attachments.retain(|attachment| !self.agent.conversation.holds(attachment));
        if !attachments.is_empty() {
            let message = UserMessage::of_notes(vec![Note::FolderInstructions]);
            self.agent.append(Message::User(UserMessage { attachments, ..message }));
        }
    }

    fn tell_of_jobs(&mut self) {
        let notes = self.agent.jobs().take_news();
        self.agent.conversation.tell_model(notes);
    }

    /// Counts what jobs have changed as the run's. A subagent leaves that to its parent.
    async fn log_job_changes(&mut self) {
        if self.spec.parent_call.is_none() {
            self.attempt.calls.count_in(self.agent.log_job_changes().await);
        }
    }

    /// Decides what a reply without calls means. Returns `None` if the model goes on.
    async fn conclude(&mut self, stop: StopReason) -> Result<Option<AttemptEnd>, Halt> {
        self.log_job_changes().await;
        let Attempt { calls, reviews, .. } = &mut self.attempt;
        if let Some(reason) = calls.take_blocked() {
            return Err(Halt::new(Termination::Blocked, reason));
        }
        if stop == StopReason::Length {
            let error = "The model's output limit cut the answer off. Ask it to go on.";
            return Ok(Some(AttemptEnd::Failed(Halt::new(Termination::Length, error))));
        }
        let mut work = self.agent.context(self.cancel);
        let may_write = self.spec.access != Access::ReadOnly;
        match reviews.decide(&mut work, calls, &mut self.answer, may_write).await? {
            Decision::Accept => return Ok(Some(AttemptEnd::Done)),
            Decision::Fail(halt) => return Ok(Some(AttemptEnd::Failed(halt))),
            Decision::SendBack(notes) => work.conversation.tell_model(notes),
            Decision::Resume(notes, reply) => {
                work.conversation.tell_model(notes);
                self.check_limits()?;
                self.take_reply(*reply).await;
            }
        }
        Ok(None)
    }

    async fn summarise(&mut self, halt: Option<Halt>) -> RunSummary {
        let usage = self.spent();
        let mut models = std::mem::take(&mut self.earlier_attempts);
        models.push(self.attempt_usage());
        if models.windows(2).all(|pair| pair[0].model == pair[1].model) {
            models.clear();
        }
        let Attempt { number, calls, reviews, .. } = &self.attempt;
        let work = self.agent.context(self.cancel);
        let Totals { files, added, removed } =
            work.services.workspace.totals(calls.changes()).await;
        let check = match &reviews.check {
            Some(check) => check.summary(&work, *number, calls.changes()).await,
            None => None,
        };
        RunSummary {
            termination: halt.as_ref().map_or(Termination::Stop, |halt| halt.termination),
            error: halt.and_then(|halt| halt.error),
            turns: self.steps,
            untested: check.is_none() && !files.is_empty() && calls.is_untested(),
            changed_files: files,
            added,
            removed,
            usage,
            check,
            models,
            duration_ms: 0,
        }
    }
}
