//! For a call that learns only on the way what else it must do, as when a fetch is redirected.

use super::Context;
use crate::policy::{self, Decision};
use crate::protocol::{Answer, Approval, Event, Intent, Outcome};

/// Why the call may not go on.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Stopped(pub Outcome, pub String);

impl Context {
    fn decide(&self, intent: &Intent) -> Decision {
        policy::decide(intent, self.config.settings.mode)
    }

    pub(crate) fn would_ask(&self, intent: &Intent) -> bool {
        matches!(self.decide(intent), Decision::Ask(_))
    }

    pub(crate) async fn permit(&self, intent: Intent) -> Result<(), Stopped> {
        let subject = intent.subject.clone();
        let stop =
            |outcome, why: &str| Err(Stopped(outcome, format!("Stopped before {subject}: {why}.")));
        let reason = match self.decide(&intent) {
            Decision::Allow => return Ok(()),
            Decision::Deny(reason) => return stop(Outcome::Refused, &reason),
            Decision::Ask(reason) => reason,
        };
        let call_id = self.call_id.clone();
        let approval = Box::new(Approval { call_id, intent, reason: reason.clone(), rule: None });
        match self.frontend.ask(|id| Event::Approval { id, approval }).await {
            Some(Answer::Yes | Answer::Always | Answer::Save) => Ok(()),
            Some(Answer::Respond(text)) => {
                stop(Outcome::Refused, &format!("the user says: {text}"))
            }
            Some(_) => stop(Outcome::Refused, "the user said no. Do not retry it"),
            None => {
                stop(Outcome::Blocked, &format!("{reason}, and nobody is here to approve that"))
            }
        }
    }
}
