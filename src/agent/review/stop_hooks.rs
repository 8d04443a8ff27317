//! Lets the user's `stop` hooks send the model back.

use serde_json::json;

use super::Decision;
use crate::agent::call::Calls;
use crate::agent::hooks::Hooks;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::config::HookEvent;
use crate::hook::HookOutcome;
use crate::protocol::Note;
use crate::workspace::{Reach, checkpoint};

/// How often the hooks may send the model back in one attempt.
const MAX_RETURNS: u32 = 5;

#[derive(Default)]
pub struct StopHooks {
    returns: u32,
}

impl StopHooks {
    pub async fn review(
        &mut self,
        work: &mut StepContext<'_>,
        calls: &mut Calls,
        answer: &str,
    ) -> Result<Decision, Halt> {
        let hooks = Hooks::new(work);
        if !hooks.exist(HookEvent::Stop, None) {
            return Ok(Decision::Accept);
        }
        let workspace = &work.services.workspace;
        let changed_files = workspace.file_names(&checkpoint::net(calls.changes()));
        let details =
            || json!({"answer": answer, "changed_files": changed_files, "returns": self.returns});
        // What these hooks change, as a formatter does, is part of the turn.
        let change = workspace.begin_change(&[], Reach::Anything, work.cancel).await?;
        let outcome = hooks.run(HookEvent::Stop, None, details).await;
        calls.count_in(work.conversation.append_changes(change.finish().await));
        let HookOutcome { context, block, .. } = outcome?;
        let mut notes: Vec<_> = context.into_iter().map(|text| Note::HookOutput { text }).collect();
        let Some(reason) = block else {
            work.conversation.tell_model(notes);
            return Ok(Decision::Accept);
        };
        if self.returns == MAX_RETURNS {
            let error = format!("A stop hook still objects after {MAX_RETURNS} tries: {reason}");
            return Err(Halt::error(error));
        }
        self.returns += 1;
        notes.push(Note::StopHookObjection { reason });
        Ok(Decision::SendBack(notes))
    }
}
