//! Asking the user about a call. A tool does so itself when it learns only on the way what else it
//! must do, as when a fetch is redirected.

use std::sync::Arc;

use super::{Context, Shared};
use crate::config::{Config, Mode};
use crate::host::sandbox;
use crate::policy::{Circumstances, Policy, Verdict, grants};
use crate::protocol::{Answer, Approval, Event, Intent, Level, Outcome};

/// The call may not go on, and this is its result.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Stopped(pub Outcome, pub String);

impl Shared {
    pub fn policy(&self, config: &Arc<Config>) -> Policy {
        let circumstances = Circumstances {
            sandbox: sandbox::name().is_some(),
            grants: self.grants.all(&config.folders),
            readable: self
                .spill
                .temporary_folder()
                .into_iter()
                .chain(self.skills.clone())
                .collect(),
        };
        Policy::new(config.clone(), circumstances)
    }
}

impl Context {
    pub(crate) fn policy(&self) -> Policy {
        self.shared.policy(&self.config)
    }

    pub(crate) fn would_ask(&self, intent: &Intent) -> bool {
        matches!(self.policy().decide(intent).verdict, Verdict::Ask(_))
    }

    pub(crate) async fn permit(&self, intent: Intent) -> Result<(), Stopped> {
        let (subject, decision) = (intent.subject.clone(), self.policy().decide(&intent));
        let permitted = match &decision.verdict {
            Verdict::Allow => Ok(()),
            Verdict::Deny => Err(Stopped(Outcome::Refused, format!("{}.", decision.reason))),
            Verdict::Ask(rules) => self.approve(intent, &decision.reason, rules).await,
        };
        permitted.map_err(|Stopped(outcome, why)| {
            Stopped(outcome, format!("Stopped before {subject}: {why}"))
        })
    }

    /// Asks, and keeps `rules` if the answer is "always". The error says why not, for the model.
    pub(crate) async fn approve(
        &self,
        intent: Intent,
        reason: &str,
        rules: &[String],
    ) -> Result<(), Stopped> {
        let approval = Box::new(Approval {
            call_id: self.call_id.clone(),
            intent: intent.clone(),
            reason: reason.into(),
            rule: Some(rules.join(", ")).filter(|rule| !rule.is_empty()),
        });
        let refused = |why: String| Err(Stopped(Outcome::Refused, why));
        match self.frontend.ask(|id| Event::Approval { id, approval }).await {
            Some(Answer::Yes) => {}
            Some(Answer::Always) => self.shared.grants.add(rules),
            Some(Answer::Save) => {
                if let Err(error) = grants::save(&self.config.folders, rules) {
                    self.shared.grants.add(rules);
                    let warning = format!("{error:#}. It holds for this session.");
                    self.frontend.notify(Level::Warning, warning);
                }
            }
            Some(Answer::Respond(text)) => return refused(format!("the user says: {text}")),
            Some(Answer::No | Answer::Choices(_)) => {
                return refused("the user said no. Do not retry it.".into());
            }
            None => {
                let in_auto = self.policy().in_mode(Mode::Auto).decide(&intent).verdict;
                let enough = in_auto == Verdict::Allow && self.config.settings.mode != Mode::Auto;
                let mode = if enough { Mode::Auto } else { Mode::Full };
                let hint = format!("A call needs approval, as {reason}. --mode {mode} allows it.");
                self.frontend.notify(Level::Warning, hint);
                let why = format!("{reason}, and nobody is here to approve that.");
                return Err(Stopped(Outcome::Blocked, why));
            }
        }
        Ok(())
    }
}
