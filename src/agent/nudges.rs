//! Keeps a small model at work: takes the calls that it writes as text, and sends it back when it
//! stops short.

use tokio_util::sync::CancellationToken;

use super::activity::Activity;
use super::limits::Halt;
use super::{Agent, syntax};
use crate::config::Mode;
use crate::guidance::{self, Lapse, Situation, Wish};
use crate::protocol::{AssistantMessage, Message, StopReason, Tier, ToolResult};
use crate::provider::ToolChoice;
use crate::provider::text_protocol::rescue::{self, Written};
use crate::text::truncate;
use crate::workspace::checkpoint;

const MAX_NUDGES: usize = 2;
const MAX_REMINDER_BYTES: usize = 500;

/// Watches the replies from a prompt or a failed check onwards.
pub struct Nudges<'a> {
    agent: &'a Agent,
    wish: Wish,
    /// The id of the first record that counts as work on the wish.
    since: u64,
    sent: Vec<Lapse>,
    /// What was wrong with the form of the latest reply.
    fault: Option<Lapse>,
    tool_choice: ToolChoice,
}

/// What becomes of a reply without calls.
pub enum Review {
    Stands,
    SentBack,
    /// The work is plainly not done, and the nudges are used up.
    Hopeless(Halt),
}

impl<'a> Nudges<'a> {
    pub fn new(agent: &'a Agent, wish: Wish) -> Self {
        let since = agent.conversation.session().next_id();
        Self { agent, wish, since, sent: Vec::new(), fault: None, tool_choice: ToolChoice::Auto }
    }

    /// Whether the next reply must be a call. That is only ever demanded of one reply at a time.
    pub fn take_tool_choice(&mut self) -> ToolChoice {
        std::mem::take(&mut self.tool_choice)
    }

    /// Mends what can be mended in a reply before it is logged.
    pub fn mend(&mut self, reply: &mut AssistantMessage) {
        self.fault = None;
        if !self.agent.is_guided() {
            return;
        }
        if reply.calls.is_empty() && reply.stop != StopReason::Length {
            self.take_written_calls(reply);
        }
        guidance::correct_paths(&self.agent.config().folders, reply);
    }

    fn take_written_calls(&mut self, reply: &mut AssistantMessage) {
        let tools = self.agent.preamble().tools.specs();
        match rescue::find(&reply.text, &tools).filter(|_| !tools.is_empty()) {
            Some(Written::Calls { source, .. }) if self.is_quotation(source) => {}
            Some(Written::Calls { before, calls, .. }) => {
                let before = before.to_owned();
                reply.calls = calls;
                reply.raw = std::mem::replace(&mut reply.text, before);
            }
            Some(Written::Broken) => {
                // A model copies its own past, so the broken call stays out of the conversation.
                reply.raw = std::mem::replace(&mut reply.text, guidance::BROKEN_REPLY.into());
                self.fault = Some(Lapse::BrokenCall);
            }
            None if reply.text.trim().is_empty() => {
                reply.text = guidance::EMPTY_REPLY.into();
                self.fault = Some(Lapse::Empty);
            }
            None => {}
        }
    }

    /// A call that the model only repeats from a file or a page is not the model's own.
    fn is_quotation(&self, source: &str) -> bool {
        let session = self.agent.conversation.session();
        session.history().items().iter().any(|item| match &*item.message {
            Message::Tool(result) => result.text.contains(source),
            Message::User(user) => user.full_text().contains(source),
            Message::Assistant(_) => false,
        })
    }

    /// Whether the latest reply is no answer at all, and so must not be shown as one.
    pub fn is_faulty(&self) -> bool {
        self.fault.is_some()
    }

    pub async fn review(&mut self, answer: &str, cancel: &CancellationToken) -> Review {
        let situation = self.situation();
        let activity = Activity::since(self.agent, self.since);
        let broken_files = match situation {
            Some(_) => {
                syntax::report(self.agent, &checkpoint::net(activity.changes()), cancel).await
            }
            None => String::new(),
        };
        let in_work = |situation: Situation| {
            // The loss may be meant, so it is questioned only once.
            let may_be_a_slip = self.wish == Wish::Change && !self.sent.contains(&Lapse::Erased);
            if !broken_files.is_empty() {
                Some(Lapse::BrokenFile)
            } else if may_be_a_slip && activity.ends_with_erasure() {
                Some(Lapse::Erased)
            } else {
                Lapse::in_words(answer, situation)
            }
        };
        let Some(lapse) = self.fault.or_else(|| in_work(situation?)) else { return Review::Stands };
        let is_owed = lapse == Lapse::BrokenFile
            || situation.is_some_and(|now| now.wish.is_for_a_change() && !now.has_acted);
        if self.sent.len() < MAX_NUDGES {
            self.sent.push(lapse);
            // A forced call does harm where none is wanted, so it takes more than a suspicion.
            if is_owed || matches!(lapse, Lapse::BrokenCall | Lapse::Erased) {
                self.tool_choice = ToolChoice::Required;
            }
            let nudge = format!("{}{broken_files}{}", lapse.nudge(), self.reminder());
            self.agent.conversation.tell_model(self.agent.mask_keys(nudge));
            Review::SentBack
        } else if is_owed || self.is_faulty() {
            let advice = "Give it a hint, or try another model.";
            Review::Hopeless(Halt::error(format!("{} {advice}", lapse.verdict())))
        } else {
            Review::Stands
        }
    }

    /// A small model takes a nudge for a new request, and forgets the user's unless it is repeated.
    fn reminder(&self) -> String {
        let session = self.agent.conversation.session();
        let (_, task) = session.history().requests();
        let words: Vec<_> =
            task.iter().filter_map(|item| Some(item.user()?.text.as_str())).collect();
        format!("\nThe task: {}", truncate::middle(&words.join("\n"), MAX_REMINDER_BYTES))
    }

    /// Returns `None` where the model is not to be pressed, as when it may not act.
    fn situation(&self) -> Option<Situation> {
        let agent = self.agent;
        let activity = Activity::since(agent, self.since);
        let tools = agent.preamble().tools.clone();
        let may_act = agent.config().settings.mode != Mode::Plan
            && !agent.is_read_only()
            && tools.iter().any(|tool| tool.tool.tier() != Tier::Read)
            && activity.refused().is_empty();
        let is_action = |result: &ToolResult| {
            let can_act = tools.find(&result.tool).is_ok_and(|tool| tool.tool.tier() != Tier::Read);
            can_act && (result.tool != "bash" || activity.has_run_a_writing_command())
        };
        (agent.is_guided() && may_act).then(|| Situation {
            wish: self.wish,
            has_acted: activity.may_have_changed_files() || activity.has_run(is_action),
            last_call_failed: activity.last_call_failed(),
        })
    }
}
