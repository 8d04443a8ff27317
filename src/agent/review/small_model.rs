//! Keeps a small model at work: takes the calls that it writes as text, and sends it back when it
//! stops short. It goes by facts, and asks the model where the user's intent matters.

use super::demand::Demand;
use super::{Decision, omissions};
use crate::agent::activity::Activity;
use crate::agent::call::RanCommand;
use crate::agent::call::syntax::SyntaxChecker;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::config::Mode;
use crate::guidance::IntentQuestion;
use crate::host::Cancelled;
use crate::protocol::{
    AssistantMessage, FileChange, Message, Note, Outcome, Shortfall, Source, StopReason, Tier,
    ToolKind, ToolResult, UserMessage,
};
use crate::provider::text_protocol::rescue::{self, Written};
use crate::provider::{Request, ToolChoice};
use crate::text::truncate;
use crate::workspace::checkpoint;

const MAX_RETURNS: usize = 2;
const MAX_COMMAND_WIDTH: usize = 100;
const MAX_TASK_BYTES: usize = 500;
/// One letter is enough, and a plain question must not wait for a second long answer. Some servers
/// take no lower limit than this.
const MAX_ANSWER_TOKENS: u64 = 16;
/// A model that reasons first does so for one letter too.
const MAX_REASONED_ANSWER_TOKENS: u64 = 300;

/// Watches the replies from a prompt, from steering or from a failed check onwards.
pub struct SmallModelReview {
    /// The id of the first record that counts as work on the task.
    since: u64,
    /// Whether the task asks for a change, once that is known.
    wants_change: Option<bool>,
    /// The other questions that were asked, each with whether its answer left work to do.
    answers: Vec<(IntentQuestion, bool)>,
    has_named_leftovers: bool,
    /// Whether the latest reply was stopped in a listing.
    was_cut: bool,
    returns: usize,
    /// How many of the returns were for the faulty replies that have just come in a row.
    faults: usize,
    /// What was wrong with the form of the latest reply.
    fault: Option<Shortfall>,
    has_reasoned: bool,
    demand: Demand,
}

/// What the model said to an [`IntentQuestion`].
enum Said {
    Yes,
    No,
    Calls(Box<AssistantMessage>),
}

impl SmallModelReview {
    /// After a failed check, the task is known to need a change.
    pub fn new(since: u64, has_failed_check: bool) -> Self {
        Self {
            since,
            wants_change: if has_failed_check { Some(true) } else { None },
            answers: Vec::new(),
            has_named_leftovers: false,
            was_cut: false,
            returns: 0,
            faults: 0,
            fault: None,
            has_reasoned: false,
            demand: Demand::default(),
        }
    }

    /// Whether the next reply must be a call. A model that has made its change and then goes round
    /// in circles may only answer.
    pub fn take_tool_choice(&mut self, work: &StepContext) -> ToolChoice {
        if !work.step.is_guided {
            return self.demand.take_tool_choice(work);
        }
        let activity = Activity::since(work.conversation, self.since);
        let is_edit = |result: &ToolResult| matches!(result.kind, ToolKind::Edit | ToolKind::Write);
        // A model that has tried to change a file need not be asked whether a change is wanted.
        if self.wants_change.is_none()
            && activity.last_failure().is_some_and(is_edit)
            && !has_acted(work, &activity)
            && may_act(work, &activity)
        {
            self.wants_change = Some(true);
            self.demand = Demand::change(work);
        }
        let owed = self.demand.take_tool_choice(work);
        let is_circling =
            activity.may_have_changed_files() && activity.ends_with_repeated_success();
        if owed == ToolChoice::Auto && is_circling { ToolChoice::None } else { owed }
    }

    /// Demands a command of the next reply, which is to run the changed code.
    pub fn expect_test(&mut self, work: &StepContext) {
        if work.step.is_guided {
            self.demand = Demand::one_call(work, &[ToolKind::Shell]);
        }
    }

    /// Whether a slow listing of code in a reply would be a waste, as far as is known.
    pub fn may_cut_listing(&self, work: &StepContext) -> bool {
        work.step.is_guided
            && self.wants_change != Some(false)
            && work.step.config.output_schema.is_none()
            && may_act(work, &Activity::since(work.conversation, self.since))
    }

    /// Takes the calls that a reply has as text, or marks it as faulty, before it is logged.
    pub fn repair(&mut self, work: &StepContext, reply: &mut AssistantMessage, was_cut: bool) {
        self.was_cut = was_cut;
        let is_whole =
            reply.stop != StopReason::Length && reply.fault != Some(Shortfall::Repetition);
        if work.step.is_guided && reply.calls.is_empty() && is_whole {
            take_written_calls(work, reply);
        }
        self.fault = reply.fault;
        // A model that has got over its faulty replies may need its returns for the work itself.
        if self.fault.is_none() {
            self.returns -= std::mem::take(&mut self.faults);
        }
        self.has_reasoned = !reply.reasoning.is_empty();
    }

    pub async fn review(
        &mut self,
        work: &mut StepContext<'_>,
        may_write: bool,
        failed_command: Option<&RanCommand>,
    ) -> Result<Decision, Cancelled> {
        let activity = Activity::since(work.conversation, self.since);
        // It answers for its own changes, whatever it was refused before it made them.
        let may_mend =
            work.step.is_guided && may_write && may_act(work, &activity.after_last_change());
        let changes = checkpoint::net(activity.changes());
        // This comes first, since a model cannot mend a file whose content it has lost.
        if may_mend && let Some(decision) = self.review_erasure(work, &activity, &changes).await? {
            return Ok(decision);
        }
        if let Some(fault) = self.fault {
            let is_owed = fault == Shortfall::BrokenCall || self.wants_change == Some(true);
            return Ok(self.send_back(work, fault, Vec::new(), is_owed));
        }
        if work.step.is_guided && activity.has_only_failed_reads() && !has_seen_anything(work) {
            return Ok(self.send_back(work, Shortfall::NothingSeen, Vec::new(), true));
        }
        if !may_mend {
            return Ok(Decision::Accept);
        }
        let checker = SyntaxChecker::new(work.services, &work.step);
        let broken = checker.check(&changes, work.cancel).await;
        if !broken.is_empty() {
            return Ok(self.send_back(work, Shortfall::BrokenFile, broken, true));
        }
        // Changed code that still fails when it is run is not done, however often the model says so.
        if let Some(RanCommand { command, until, .. }) = failed_command
            && activity.may_have_changed_files()
            && !Activity::since(work.conversation, *until).may_have_changed_files()
        {
            let script = truncate::one_line(&command.script, MAX_COMMAND_WIDTH).to_string();
            let question = IntentQuestion::Failure(script.clone());
            let details = vec![Note::StillFails { command: script }];
            if let Some(decision) =
                self.send_back_if_undone(work, question, Shortfall::FailedCall, details).await?
            {
                return Ok(decision);
            }
        }
        if !may_act(work, &activity) {
            return Ok(Decision::Accept);
        }
        match self.review_progress(work, &activity).await? {
            Decision::Accept if !changes.is_empty() => {
                self.review_extent(work, &changes, &task(work)).await
            }
            decision => Ok(decision),
        }
    }

    /// Sends back a model whose edits have erased what the task did not ask it to.
    async fn review_erasure(
        &mut self,
        work: &mut StepContext<'_>,
        activity: &Activity,
        changes: &[FileChange],
    ) -> Result<Option<Decision>, Cancelled> {
        if !activity.has_run(|result| result.detail.diff.is_some()) {
            return Ok(None);
        }
        let has_written_whole = activity.has_run(|result| result.kind == ToolKind::Write);
        let Some(erased) = omissions::erased(work, changes, &task(work), has_written_whole).await
        else {
            return Ok(None);
        };
        self.send_back_if_undone(work, IntentQuestion::Removal, Shortfall::ErasedFile, vec![erased])
            .await
    }

    /// Sends back a model that has only copied a file, or made its change in only some of the files.
    async fn review_extent(
        &mut self,
        work: &mut StepContext<'_>,
        changes: &[FileChange],
        task: &str,
    ) -> Result<Decision, Cancelled> {
        if omissions::change_only_spacing(work, changes).await
            && let Some(decision) = self
                .send_back_if_undone(
                    work,
                    IntentQuestion::Spacing,
                    Shortfall::OnlySpacing,
                    Vec::new(),
                )
                .await?
        {
            return Ok(decision);
        }
        if !self.has_named_leftovers
            && self.may_return()
            && let Some(leftovers) = omissions::leftovers(work, changes, task).await
        {
            self.has_named_leftovers = true;
            return Ok(self.send_back(work, Shortfall::PartlyDone, vec![leftovers], true));
        }
        for name in omissions::unchanged_files(work, changes, task) {
            let question = IntentQuestion::ChangeTo(name.clone());
            let details = vec![Note::Unchanged { name }];
            if let Some(decision) =
                self.send_back_if_undone(work, question, Shortfall::PartlyDone, details).await?
            {
                return Ok(decision);
            }
        }
        Ok(Decision::Accept)
    }

    /// Sends back a model that has not acted on a request for a change, or that ends on a failure.
    async fn review_progress(
        &mut self,
        work: &mut StepContext<'_>,
        activity: &Activity,
    ) -> Result<Decision, Cancelled> {
        let has_acted = has_acted(work, activity);
        let failure = activity.last_failure();
        let shortfall = match failure {
            Some(_) => Shortfall::FailedCall,
            None if has_acted => return Ok(Decision::Accept),
            None => Shortfall::NoChange,
        };
        if self.wants_change.is_none() && !has_acted {
            match self.ask(work, &IntentQuestion::Change).await? {
                Said::Calls(reply) => {
                    self.wants_change = Some(true);
                    return Ok(self.resume(work, shortfall, reply));
                }
                said => self.wants_change = Some(matches!(said, Said::Yes)),
            }
        }
        if self.was_cut && !has_acted && self.wants_change == Some(false) {
            return Ok(Decision::SendBack(vec![Note::SentBack {
                shortfall: Shortfall::Interrupted,
            }]));
        }
        if self.wants_change == Some(true) && !has_acted {
            return Ok(self.send_back(work, shortfall, Vec::new(), true));
        }
        // A command that fails may be just what a question was about. A tool's error tells nothing.
        let is_stranded = failure.is_some_and(|result| result.detail.error.is_some());
        if is_stranded && self.returns == 0 {
            return Ok(self.send_back(work, shortfall, Vec::new(), false));
        }
        Ok(Decision::Accept)
    }

    fn may_return(&self) -> bool {
        self.returns < MAX_RETURNS
    }

    /// A forced call does harm where none is wanted, so only one that `is_owed` is demanded.
    fn send_back(
        &mut self,
        work: &StepContext,
        shortfall: Shortfall,
        details: Vec<Note>,
        is_owed: bool,
    ) -> Decision {
        tracing::debug!(?shortfall, is_owed, self.returns, "a small model stopped short");
        if !self.may_return() {
            let advice = "Give it a hint, or try another model.";
            return Decision::Fail(Halt::error(format!("{} {advice}", verdict(shortfall))));
        }
        if is_owed {
            self.demand = demand_for(work, shortfall, &details);
        }
        Decision::SendBack(self.notes(work, shortfall, details))
    }

    fn resume(
        &mut self,
        work: &StepContext,
        shortfall: Shortfall,
        reply: Box<AssistantMessage>,
    ) -> Decision {
        Decision::Resume(self.notes(work, shortfall, Vec::new()), reply)
    }

    /// A small model takes our message for a new request, and forgets the user's unless it is repeated.
    fn notes(&mut self, work: &StepContext, shortfall: Shortfall, details: Vec<Note>) -> Vec<Note> {
        self.returns += 1;
        self.faults += usize::from(self.fault == Some(shortfall));
        [vec![Note::SentBack { shortfall }], details, vec![Note::Task { text: task(work) }]]
            .concat()
    }

    /// Sends the model back if its answer to `question` leaves work to do. Each question is asked
    /// once. A model that goes on by itself is taken to have found the work undone.
    async fn send_back_if_undone(
        &mut self,
        work: &mut StepContext<'_>,
        question: IntentQuestion,
        shortfall: Shortfall,
        details: Vec<Note>,
    ) -> Result<Option<Decision>, Cancelled> {
        let known = self.answers.iter().find(|(asked, _)| *asked == question);
        let is_undone = match known {
            Some((_, is_undone)) => *is_undone,
            None => {
                let said = self.ask(work, &question).await?;
                let is_undone = match said {
                    Said::Yes => question.yes_leaves_work(),
                    Said::No => !question.yes_leaves_work(),
                    Said::Calls(_) => true,
                };
                self.answers.push((question, is_undone));
                if let Said::Calls(reply) = said {
                    return Ok(Some(self.resume(work, shortfall, reply)));
                }
                is_undone
            }
        };
        Ok(if is_undone { Some(self.send_back(work, shortfall, details, true)) } else { None })
    }

    /// The question and its answer stay out of the conversation, since a small model would copy them.
    async fn ask(
        &self,
        work: &mut StepContext<'_>,
        question: &IntentQuestion,
    ) -> Result<Said, Cancelled> {
        let limit = if self.has_reasoned { MAX_REASONED_ANSWER_TOKENS } else { MAX_ANSWER_TOKENS };
        let mut request =
            Request { max_tokens: Some(limit), accepts_empty: true, ..work.request() };
        let message = UserMessage::new(Source::Agent, question.about(&task(work)));
        request.messages.push(Message::User(message).into());
        let asked = work.ask_aside(&request, work.retries().at_most(0)).await?;
        tracing::debug!(?question, answer = ?asked.as_ref().map(|reply| &reply.text), "asked");
        Ok(match asked {
            Ok(reply) if !reply.calls.is_empty() && reply.stop != StopReason::Length => {
                Said::Calls(Box::new(reply))
            }
            // A model that starts on a call finds that there is something left to do.
            Ok(reply) if !reply.calls.is_empty() && question.yes_leaves_work() => Said::Yes,
            Ok(reply) if question.is_affirmed_by(&reply.text) => Said::Yes,
            _ => Said::No,
        })
    }
}

fn demand_for(work: &StepContext, shortfall: Shortfall, details: &[Note]) -> Demand {
    match (shortfall, details) {
        (_, [Note::Erased { old_text: Some(_), .. }]) => Demand::one_call(work, &[ToolKind::Write]),
        (Shortfall::NothingSeen, _) => Demand::one_call(work, &[ToolKind::Read, ToolKind::Shell]),
        // These say nothing about whether a change is wanted.
        (Shortfall::EmptyReply | Shortfall::BrokenCall | Shortfall::Repetition, _) => {
            Demand::one_call(work, &[])
        }
        _ => Demand::change(work),
    }
}

fn take_written_calls(work: &StepContext, reply: &mut AssistantMessage) {
    let tools = work.step.preamble.tools.specs();
    let written = if tools.is_empty() { None } else { rescue::find(&reply.text, &tools) };
    match written {
        Some(Written::Calls { source, .. }) if is_quotation(work, source) => {}
        Some(Written::Calls { before, calls, .. }) => {
            let before = before.to_owned();
            reply.calls = calls;
            reply.raw = std::mem::replace(&mut reply.text, before);
        }
        Some(Written::Broken) => {
            reply.raw = std::mem::take(&mut reply.text);
            reply.fault = Some(Shortfall::BrokenCall);
        }
        None if reply.text.trim().is_empty() => reply.fault = Some(Shortfall::EmptyReply),
        None => {}
    }
}

/// A call that the model only repeats from a file or a page is not the model's own.
fn is_quotation(work: &StepContext, source: &str) -> bool {
    work.conversation.session().history().items().iter().any(|item| match &*item.message {
        Message::Tool(result) => result.text.contains(source),
        Message::User(user) => user.full_text().contains(source),
        Message::Assistant(_) => false,
    })
}

/// Whether the conversation holds anything of the project.
fn has_seen_anything(work: &StepContext) -> bool {
    let session = work.conversation.session();
    session.history().items().iter().any(|item| match &*item.message {
        Message::User(user) => {
            !user.attachments.is_empty()
                || user.notes.iter().any(|note| matches!(note, Note::SearchResults { .. }))
        }
        Message::Tool(result) => result.outcome == Outcome::Ok,
        Message::Assistant(_) => false,
    })
}

/// The user's words for the current task, cut short.
pub fn task(work: &StepContext) -> String {
    let session = work.conversation.session();
    let (_, task) = session.history().requests();
    let words: Vec<_> = task.iter().filter_map(|item| Some(item.user()?.text.as_str())).collect();
    truncate::middle(&words.join("\n"), MAX_TASK_BYTES).into()
}

/// A model that may not act is not pressed to.
fn may_act(work: &StepContext, activity: &Activity) -> bool {
    work.services.config().settings.mode != Mode::Plan
        && work.step.preamble.tools.iter().any(|tool| tool.tool.tier() != Tier::Read)
        && activity.refused().is_empty()
}

/// Whether a file has changed, or a call has succeeded that may have done the work.
fn has_acted(work: &StepContext, activity: &Activity) -> bool {
    let is_action = |result: &ToolResult| {
        let tool = work.step.preamble.tools.find(&result.tool);
        tool.is_ok_and(|tool| tool.tool.tier() != Tier::Read)
            && (result.kind != ToolKind::Shell || activity.has_run_a_writing_command())
    };
    activity.may_have_changed_files() || activity.has_run(is_action)
}

/// What the user is told if this is the model's last word.
fn verdict(shortfall: Shortfall) -> &'static str {
    match shortfall {
        Shortfall::EmptyReply => "The model's replies are empty.",
        Shortfall::BrokenCall => "The model keeps writing calls that cannot be read.",
        Shortfall::Repetition => "The model's replies keep repeating themselves.",
        Shortfall::BrokenFile => "The model left a file that does not parse.",
        Shortfall::ErasedFile => "The model erased much of a file. /undo brings it back.",
        Shortfall::FailedCall => "The model gave up after a failed call.",
        Shortfall::NoChange => "The model was asked for a change and made none.",
        Shortfall::OnlySpacing => "The model was asked for a change, and changed only spacing.",
        Shortfall::PartlyDone => "The model left a file unchanged that it was asked to change.",
        Shortfall::NothingSeen => "The model answered without having seen the code.",
        Shortfall::Interrupted => "The model's answer is not whole.",
    }
}
