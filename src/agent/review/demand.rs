//! Holds a small model to a call that it owes. Left free, it describes the call at length, or
//! makes up its arguments.

use crate::agent::activity::Activity;
use crate::agent::step::StepContext;
use crate::protocol::ToolKind;
use crate::provider::ToolChoice;

/// This leaves room for a look, a slip and the change. A model that needs more may have something
/// to say.
const MAX_REPLIES: usize = 3;

/// The replies that must be calls. A change to a file meets the demand.
#[derive(Default)]
pub struct Demand {
    /// The id of the first record after the demand was made.
    since: u64,
    replies_left: usize,
    /// The kinds of tool that will do. With none, any will.
    kinds: &'static [ToolKind],
}

impl Demand {
    pub fn one_call(work: &StepContext, kinds: &'static [ToolKind]) -> Self {
        Self { since: work.conversation.session().next_id(), replies_left: 1, kinds }
    }

    pub fn change(work: &StepContext) -> Self {
        Self { replies_left: MAX_REPLIES, ..Self::one_call(work, &[]) }
    }

    /// What the next reply must be.
    pub fn take_tool_choice(&mut self, work: &StepContext) -> ToolChoice {
        if self.replies_left == 0 {
            return ToolChoice::Auto;
        }
        let activity = Activity::since(work.conversation, self.since);
        if activity.may_have_changed_files() || !activity.refused().is_empty() {
            return ToolChoice::Auto;
        }
        self.replies_left -= 1;
        // A model that must call something would otherwise read the same file again.
        let has_read = activity.ends_with_read();
        let will_do = |kind| match self.kinds {
            [] => !(has_read && kind == ToolKind::Read),
            kinds => kinds.contains(&kind),
        };
        let tools = work.step.preamble.tools.iter().filter(|tool| will_do(tool.kind()));
        ToolChoice::Required { among: tools.map(|tool| tool.spec.name.clone()).collect() }
    }
}
