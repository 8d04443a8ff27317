//! Asking the user, and keeping what they answer.

use super::Gate;
use crate::config::{Mode, remembered};
use crate::policy::grants::{self, Granted};
use crate::policy::{ALL_EDITS, Decision, Origin, Verdict};
use crate::protocol::{Answer, Approval, Event, Intent, Refusal};

/// What the user is asked about a call.
pub struct Question<'a> {
    call_id: &'a str,
    intent: &'a Intent,
    pub reason: String,
    /// What an answer of "always" adds.
    rules: &'a [String],
    origin: Origin,
    /// Whether the user may answer by switching to `auto`.
    pub offers_auto: bool,
}

impl<'a> Question<'a> {
    pub fn about(call_id: &'a str, intent: &'a Intent, decision: &'a Decision) -> Self {
        let rules = match &decision.verdict {
            Verdict::Ask(rules) => &rules[..],
            _ => &[],
        };
        let origin = if decision.leaves_sandbox { Origin::AnswerOutside } else { Origin::Answer };
        Self { call_id, intent, reason: decision.reason.clone(), rules, origin, offers_auto: false }
    }

    fn approval(&self) -> Approval {
        let rule = Some(self.rules.join(", ")).filter(|rule| !rule.is_empty());
        let rule_in_words = rule.as_ref().and_then(|rule| match self.origin {
            _ if rule == ALL_EDITS => Some("all edits in the project".into()),
            Origin::AnswerOutside => Some(format!("{rule} outside the sandbox")),
            _ => None,
        });
        let intent = self.intent.clone();
        Approval {
            call_id: self.call_id.into(),
            intent,
            reason: self.reason.clone(),
            rule,
            rule_in_words,
            offers_auto: self.offers_auto,
        }
    }
}

impl Gate {
    /// If nobody can answer, the user is told of the `flag` that would allow the call.
    pub(super) async fn ask(
        &self,
        question: Question<'_>,
        flag: impl FnOnce() -> String,
    ) -> Result<(), Refusal> {
        let approval = Box::new(question.approval());
        let Question { reason, rules, origin, offers_auto, .. } = question;
        let granted: Vec<_> =
            rules.iter().map(|rule| Granted { rule: rule.clone(), origin }).collect();
        match self.frontend.ask(|id| Event::Approval { id, approval }).await {
            Some(Answer::Yes) => {}
            Some(Answer::Always) => self.grant(&granted),
            Some(Answer::Save) => self.save(&granted),
            Some(Answer::Auto) if offers_auto => self.set_mode(Mode::Auto),
            Some(Answer::SaveAuto) if offers_auto => self.save_auto(),
            Some(Answer::Respond(text)) => return Err(Refusal::Redirected(text)),
            Some(Answer::No | Answer::Choices(_) | Answer::Auto | Answer::SaveAuto) => {
                return Err(Refusal::Declined);
            }
            None => {
                let way = match flag() {
                    flag if flag.is_empty() => "Run it yourself, or at the keyboard.".into(),
                    flag => format!("{flag} allows it."),
                };
                self.frontend.warn(format!("A call needs approval, as {reason}. {way}"));
                return Err(Refusal::Unattended(reason));
            }
        }
        Ok(())
    }

    fn grant(&self, granted: &[Granted]) {
        self.change(|state| grants::merge(&mut state.grants, granted));
    }

    fn save_auto(&self) {
        self.set_mode(Mode::Auto);
        if let Err(error) = remembered::remember_auto(&self.controls.config().folders) {
            self.frontend.warn(format!("{error:#}. The mode holds for this session."));
        }
    }

    fn save(&self, granted: &[Granted]) {
        let folders = &self.controls.config().folders;
        if let Err(error) = grants::update(folders, |saved| grants::merge(saved, granted)) {
            self.grant(granted);
            self.frontend.warn(format!("{error:#}. It holds for this session."));
        }
    }
}
