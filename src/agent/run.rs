//! The loop: ask the model, run its calls, and repeat until it makes no more.

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::call::Calls;
use super::check::{Check, Failure};
use super::hooks::Hooks;
use super::limits::{self, Halt};
use super::nudges::{Nudges, Review};
use super::output::StructuredAnswer;
use super::prompt::accept_prompt;
use super::spec::Role;
use super::text_stream::TextStream;
use super::window::compaction::Compactor;
use super::{Agent, attempts, environment, guarded, named_files};
use crate::config::Mode;
use crate::frontend::Report;
use crate::guidance::{self, Wish};
use crate::hook::HookOutcome;
use crate::host::{Cancelled, OrCancel, lock};
use crate::protocol::{
    AssistantMessage, CheckStatus, Entry, Event, FileVersion, Message, RunSummary, Source,
    StopReason, Termination, Tier, Usage, UserMessage,
};
use crate::provider::http::retry;
use crate::provider::{ErrorKind, ProviderError, Request};

/// How often `stop` hooks may send the model back in one run.
const MAX_HOOK_RETURNS: u32 = 5;

/// The work on one prompt, from accepting it to the model's last reply.
struct Run<'a> {
    agent: &'a Agent,
    cancel: &'a CancellationToken,
    summary: RunSummary,
    /// The text of the model's latest reply.
    answer: String,
    /// The files that went with the prompt, which the model has therefore seen.
    attached: Vec<FileVersion>,
    attempt: Attempt<'a>,
}

/// The part of a run that starts afresh when its check keeps failing.
struct Attempt<'a> {
    number: u32,
    /// The id of its first record.
    since: u64,
    calls: Calls<'a>,
    check: Check<'a>,
    nudges: Nudges<'a>,
    output: StructuredAnswer,
    hook_returns: u32,
}

/// How an attempt ended, where nothing from outside stopped it.
enum Ending {
    Done,
    /// The model could not do it, so another attempt might.
    Failed(Halt),
}

impl<'a> Attempt<'a> {
    fn new(agent: &'a Agent, cancel: &'a CancellationToken, number: u32, wish: Wish) -> Self {
        Self {
            number,
            since: agent.conversation.session().next_id(),
            calls: Calls::new(agent, cancel),
            check: Check::new(agent, cancel),
            nudges: Nudges::new(agent, wish),
            output: StructuredAnswer::default(),
            hook_returns: 0,
        }
    }
}

/// Works on `prompt` until the work is done, a limit is reached or `cancel` fires. It always ends
/// by logging exactly one [`Entry::RunEnd`].
pub async fn run(agent: &Agent, prompt: UserMessage, cancel: &CancellationToken) -> Report {
    let began = Instant::now();
    agent.frontend.emit(Event::RunStart);
    let head = agent.git_head();
    let attempt = Attempt::new(agent, cancel, 1, Wish::of(&prompt.text));
    let since = attempt.since;
    let mut run = Run {
        agent,
        cancel,
        summary: RunSummary::default(),
        answer: String::new(),
        attached: Vec::new(),
        attempt,
    };
    let ended = run.attempts(prompt).await;
    let Run { mut summary, answer, attempt, .. } = run;
    let was_filtered = ended.as_ref().is_err_and(|halt| halt.was_filtered);
    if let Err(halt) = ended {
        summary.termination = halt.termination;
        summary.error = halt.error;
    }
    let totals = attempt.calls.totals().await;
    summary.check = attempt.check.summary(attempt.number, &totals.files);
    summary.untested = summary.check.is_none()
        && !totals.files.is_empty()
        && Activity::since(agent, attempt.since).ends_untested();
    summary.changed_files = totals.files;
    summary.added = totals.added;
    summary.removed = totals.removed;
    summary.duration_ms = began.elapsed().as_millis() as u64;
    agent.note_head_move(head);
    agent.set_read_only(false);
    if agent.role.is_main() {
        guarded::while_idle(agent).await;
    }
    agent.conversation.append(Entry::RunEnd(summary.clone()));
    Report {
        refused: Activity::since(agent, since).refused(),
        output: attempt.output.into_value(),
        was_filtered,
        ..Report::of_run(summary, answer)
    }
}

impl Run<'_> {
    async fn attempts(&mut self, prompt: UserMessage) -> Result<(), Halt> {
        let Self { agent, cancel, .. } = *self;
        let max_attempts = agent.config().settings.attempts.get();
        if max_attempts > 1 && self.attempt.check.applies() {
            let covered = attempts::require_undo(agent, cancel).await;
            covered.inspect_err(|_| agent.frontend.draft(&prompt.text))?;
        }
        self.begin(prompt).await?;
        self.attempt.since = agent.conversation.session().next_id();
        loop {
            self.attached.iter().for_each(|version| agent.conversation.seen().note(version));
            let Ending::Failed(halt) = self.steps().await? else { return Ok(()) };
            let check = &mut self.attempt.check;
            // A model that broke down may have done the work first.
            if halt.termination != Termination::CheckFailed {
                check.verify(false).await?;
            }
            let Attempt { number, since, check, .. } = &self.attempt;
            let Some(failure) = check.failure().filter(|_| *number < max_attempts) else {
                return Err(halt);
            };
            self.check_limits()?;
            attempts::start_afresh(agent, *since, number + 1, failure).await?;
            self.attempt = Attempt::new(agent, cancel, number + 1, Wish::Change);
        }
    }

    async fn steps(&mut self) -> Result<Ending, Halt> {
        let agent = self.agent;
        loop {
            if self.attempt.calls.is_stuck() {
                return Ok(Ending::Failed(Halt::error(
                    "Stopped: the model keeps making the same call with the same result. Give it a \
                     hint, or try another model.",
                )));
            }
            self.check_limits()?;
            self.add_news().await;
            agent.toolbox.wait_for_announced().or_cancel(self.cancel).await?;
            agent.rebuild_preamble();
            let reply = self.next_reply().await?;
            self.summary.turns += 1;
            self.charge(reply.usage);
            self.answer.clone_from(&reply.text);
            if self.attempt.nudges.is_faulty() {
                self.answer.clear();
            }
            let calls = reply.calls.clone();
            let stop = reply.stop;
            agent.conversation.append(Message::Assistant(reply));
            if !calls.is_empty() {
                agent
                    .subagent_allowance
                    .reset(agent.config().settings.max_cost, self.summary.usage);
                let usage = self.attempt.calls.run(calls, stop).await;
                self.charge(usage);
            } else if agent.steering.is_empty()
                && let Some(ending) = self.conclude(stop).await?
            {
                return Ok(ending);
            }
        }
    }

    /// Readies the model and the tools, and appends the prompt.
    async fn begin(&mut self, mut prompt: UserMessage) -> Result<(), Halt> {
        let Self { agent, cancel, .. } = *self;
        if let Err(cancelled) = agent.inspect_model().or_cancel(cancel).await {
            agent.frontend.draft(prompt.text);
            return Err(cancelled.into());
        }
        let model = agent.model();
        let config = agent.config();
        prompt.images.append(&mut lock(&agent.images));
        if !prompt.images.is_empty() {
            model.require_vision().map_err(|why| Halt::error(why.to_string()))?;
        }
        if agent.role.is_main() {
            self.warn_if_unpriced();
            agent.gate.refresh();
            guarded::while_idle(agent).await;
            self.add_job_news();
        }
        agent.rebuild_preamble();
        if agent.is_shown_files() {
            if agent.conversation.is_empty() {
                agent.conversation.append(Message::User(guidance::folder_listing(&config.folders)));
            }
            for file in named_files::load(agent, &prompt.text).await {
                prompt.attachments.push(file.attachment);
                self.attached.push(file.version);
            }
        }
        prompt.environment = environment::news(agent);
        agent.toolbox.servers().retry();
        accept_prompt(agent, prompt, cancel).await?;

        agent.toolbox.wait_until_known(&config.settings).or_cancel(cancel).await?;
        let can_run = agent.preamble().tools.iter().any(|tool| tool.tool.tier() == Tier::Exec);
        if can_run && !agent.is_read_only() && config.settings.mode != Mode::Plan {
            agent.workspace.begin_baseline();
        }
        Ok(())
    }

    fn warn_if_unpriced(&self) {
        let model = self.agent.model();
        let is_unpriced = model.remote.is_some_and(|remote| remote.facts.price.is_none());
        if self.agent.config().settings.max_cost.is_some() && is_unpriced {
            self.agent.frontend.warn(format!(
                "--max-cost cannot apply: the price of {} is unknown. State it under [providers].",
                model.id
            ));
        }
    }

    fn check_limits(&self) -> Result<(), Halt> {
        if self.cancel.is_cancelled() {
            return Err(Cancelled.into());
        }
        let settings = &self.agent.config().settings;
        match &self.agent.role {
            Role::Main => limits::check_main(settings, &self.summary),
            Role::Subagent { allowance, .. } => {
                limits::check_subagent(settings, allowance, &self.summary)
            }
        }
    }

    fn charge(&mut self, usage: Usage) {
        self.summary.usage += usage;
        if let Role::Subagent { allowance, .. } = &self.agent.role {
            allowance.charge(usage);
        }
    }

    /// Appends what came up since the last step: ended jobs, a new mode, steering and nested
    /// instructions.
    async fn add_news(&mut self) {
        let agent = self.agent;
        if agent.role.is_main() {
            self.add_job_news();
        }
        environment::tell_of_new_mode(agent);
        for text in agent.steering.take() {
            self.attempt.calls.forget_repeats();
            self.attempt.nudges = Nudges::new(agent, Wish::of(&text));
            let message = UserMessage::new(Source::Steering, text);
            let accepted = accept_prompt(agent, message, self.cancel).await;
            if let Err(Halt { error: Some(blocked), .. }) = accepted {
                agent.frontend.warn(blocked);
            }
        }
        let mut attachments = agent.instructions.take_nested(&agent.config());
        attachments.retain(|attachment| !agent.conversation.holds(attachment));
        if !attachments.is_empty() {
            let message = UserMessage::new(Source::Agent, "Follow these within their folders.");
            agent.conversation.append(Message::User(UserMessage { attachments, ..message }));
        }
    }

    fn add_job_news(&self) {
        let news = self.agent.workspace.jobs().take_news();
        if !news.is_empty() {
            self.agent.conversation.tell_model(self.agent.mask_keys(news.join("\n")));
        }
    }

    /// Gets the model's next reply, and makes room in the window as often as that takes.
    async fn next_reply(&mut self) -> Result<AssistantMessage, Halt> {
        let agent = self.agent;
        let warmed = agent.warm_up.finish(agent).or_cancel(self.cancel).await;
        warmed.inspect_err(|_| agent.warm_up.abandon())?;
        let mut compactor = Compactor::new(agent, self.cancel);
        let reply = self.request_with_room(&mut compactor).await;
        self.charge(compactor.usage());
        let mut reply = reply?;
        compactor.calibrate(reply.usage.prompt());
        agent.conversation.make_call_ids_unique(&mut reply);
        Ok(reply)
    }

    async fn request_with_room(
        &mut self,
        compactor: &mut Compactor<'_>,
    ) -> Result<AssistantMessage, Halt> {
        loop {
            compactor.make_room().await?;
            self.agent.publish_status();
            let error = match self.request().await? {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            match error.kind {
                ErrorKind::Overflow { limit } if compactor.recover(limit).await? => {}
                ErrorKind::TooLarge if compactor.shorten().await? => {}
                _ => {
                    return Err(Halt {
                        was_filtered: error.is_filtered(),
                        ..Halt::error(error.message)
                    });
                }
            }
        }
    }

    async fn request(&mut self) -> Result<Result<AssistantMessage, ProviderError>, Cancelled> {
        let agent = self.agent;
        let model = agent.model();
        let request = Request {
            tool_choice: self.attempt.nudges.take_tool_choice(),
            accepts_empty: agent.is_guided(),
            ..agent.request()
        };
        if let Err(fault) = model.preflight(&request) {
            return Ok(Err(ProviderError::new(ErrorKind::Fatal, fault.to_string())));
        }
        agent.frontend.emit(Event::Request {
            turn: self.summary.turns + 1,
            messages: request.messages.len(),
            tokens: agent.budget().used(),
        });
        let mut stream = TextStream::new(&agent.frontend, agent.is_guided());
        let relay = |event| stream.relay(event);
        let retries = retry::Retries::new(agent.config().settings.retries);
        let replying = retry::reply(&*model.provider, &request, retries, relay);
        let mut outcome = replying.or_cancel(self.cancel).await;
        if let Ok(Ok(reply)) = &mut outcome {
            self.attempt.nudges.mend(reply);
            if !self.attempt.nudges.is_faulty() {
                stream.finish(&reply.text);
            }
        }
        let text = stream.into_shown();
        // What the user has read stays part of the conversation.
        if outcome.is_err() && !text.trim().is_empty() {
            self.answer.clone_from(&text);
            let stop = StopReason::Aborted;
            let reply = AssistantMessage { text, model: model.id, stop, ..Default::default() };
            agent.conversation.append(Message::Assistant(reply));
        }
        outcome
    }

    /// Decides what a reply without calls means. Returns `None` if the model is sent back to work.
    async fn conclude(&mut self, stop: StopReason) -> Result<Option<Ending>, Halt> {
        let agent = self.agent;
        if let Some(reason) = self.attempt.calls.take_blocked() {
            return Err(Halt::new(Termination::Blocked, reason));
        }
        if stop == StopReason::Length {
            let error = "The model's output limit cut the answer off. Ask it to go on.";
            return Ok(Some(Ending::Failed(Halt::new(Termination::Length, error))));
        }
        let doubt = match self.attempt.nudges.review(&self.answer, self.cancel).await {
            Review::Stands => None,
            Review::SentBack => return Ok(None),
            Review::Hopeless(halt) => Some(halt),
        };
        if !self.stop_hooks_agree().await? {
            return Ok(None);
        }
        let Attempt { number, since, check, nudges, output, .. } = &mut self.attempt;
        check.verify(*number > 1).await?;
        if let Some(feedback) = check.failure().map(Failure::feedback) {
            agent.conversation.tell_model(feedback);
            *nudges = Nudges::new(agent, Wish::Change);
            return Ok(check.give_up_or_retry().map(Ending::Failed));
        }
        // A change that passes the check counts for more than the model's last words.
        let is_verified = check.status() == CheckStatus::Passed
            && Activity::since(agent, *since).may_have_changed_files();
        if let Some(halt) = doubt.filter(|_| !is_verified) {
            return Ok(Some(Ending::Failed(halt)));
        }
        Ok(output.accept(agent, &mut self.answer)?.then_some(Ending::Done))
    }

    async fn stop_hooks_agree(&mut self) -> Result<bool, Halt> {
        let hooks = Hooks::new(self.agent, self.cancel);
        let (HookOutcome { mut context, block, .. }, changes) = hooks
            .on_stop(&self.answer, &self.attempt.calls.changed_files(), self.attempt.hook_returns)
            .await?;
        self.attempt.calls.count_in(changes);
        if let Some(reason) = &block {
            if self.attempt.hook_returns == MAX_HOOK_RETURNS {
                return Err(Halt::error(format!(
                    "A stop hook still objects after {MAX_HOOK_RETURNS} tries: {reason}"
                )));
            }
            self.attempt.hook_returns += 1;
            context.push(format!("You are not done yet. A hook says:\n{reason}"));
        }
        if !context.is_empty() {
            self.agent.conversation.tell_model(context.join("\n"));
        }
        Ok(block.is_none())
    }
}
