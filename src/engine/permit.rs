//! Deciding whether a call may run, and asking the user when the policy says so.

use super::Engine;
use super::dispatch::NotRun;
use crate::policy::{self, Decision};
use crate::protocol::{Answer, Approval, Event, Level, Outcome, ToolCall};
use crate::tool::{Context, Prepared};

impl Engine {
    pub(super) async fn permit(
        &mut self,
        call: &ToolCall,
        mut prepared: Prepared,
        context: &Context,
    ) -> Result<Prepared, NotRun> {
        loop {
            let reason = match policy::decide(&prepared.intent, self.config.settings.mode) {
                Decision::Allow => return Ok(prepared),
                Decision::Deny(reason) => {
                    return Err(NotRun(Outcome::Refused, format!("Refused: {reason}.")));
                }
                Decision::Ask(reason) => reason,
            };
            let (call_id, intent) = (call.id.clone(), prepared.intent.clone());
            self.approve(Approval { call_id, intent, reason, rule: None }).await?;
            // If a file changed while the user was deciding, they have not seen what would run.
            let approved = std::mem::replace(&mut prepared, self.prepare(call, context).await?);
            if approved.intent == prepared.intent {
                return Ok(prepared);
            }
        }
    }

    async fn approve(&mut self, approval: Approval) -> Result<(), NotRun> {
        let (frontend, reason) = (self.frontend.clone(), approval.reason.clone());
        let asking = frontend.ask(|id| Event::Approval { id, approval: Box::new(approval) });
        match self.attend(asking).await? {
            Some(Answer::Yes | Answer::Always | Answer::Save) => Ok(()),
            Some(Answer::Respond(text)) => {
                Err(NotRun(Outcome::Refused, format!("Not run. The user says: {text}")))
            }
            Some(Answer::No | Answer::Choices(_)) => {
                Err(NotRun(Outcome::Refused, "Not run: the user said no. Do not retry it.".into()))
            }
            None => {
                let hint = format!("A call needs approval, as {reason}. --mode full allows it.");
                frontend.notify(Level::Warning, hint);
                let text = format!("Not run: {reason}, and nobody is here to approve that.");
                Err(NotRun(Outcome::Blocked, text))
            }
        }
    }
}
