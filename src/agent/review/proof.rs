//! Whether a pass was earned. We hold the files from before the run, so the check itself can say.

use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::Decision;
use super::trial::{Trial, Version};
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::channel::Chosen;
use crate::config::Mode;
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{CheckStatus, Intent, Note, QuestionKind, Termination, Tier};
use crate::text::human;

/// What the check has shown about other versions of the files, during one run.
#[derive(Default)]
pub struct Proof {
    /// The command that was tried on the files from before, and its result if it could be run.
    before: Option<(String, Option<CheckStatus>)>,
    pub without_the_change: Option<CheckStatus>,
    /// The judges whose change bought the latest pass, and `None` until that pass is examined.
    bought_with: Option<Vec<PathBuf>>,
    has_objected_to_weakening: bool,
    has_objected_to_idle_tests: bool,
}

#[derive(Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
enum Weakening {
    #[strum(to_string = "No, the task is not done")]
    Rejected,
    #[strum(to_string = "Yes, that change is right")]
    Accepted,
}

impl Proof {
    /// The files from before are the same for every attempt.
    pub fn for_next_attempt(&self) -> Self {
        Self { before: self.before.clone(), ..Self::default() }
    }

    /// Call this when the check has run again.
    pub fn forget_latest(&mut self) {
        self.bought_with = None;
        self.without_the_change = None;
    }

    pub fn is_bought(&self) -> bool {
        self.bought_with.as_ref().is_some_and(|judges| !judges.is_empty())
    }

    pub fn before(&self) -> Option<CheckStatus> {
        self.before.as_ref()?.1
    }

    /// Finds out once how `command` went before the run. `now` is its latest result.
    pub async fn find_before(
        &mut self,
        work: &StepContext<'_>,
        trial: &mut Trial,
        command: &str,
        now: CheckStatus,
    ) -> Result<Option<CheckStatus>, Cancelled> {
        if self.before.as_ref().is_none_or(|(tried, _)| tried != command) {
            let is_unchanged = trial.is_same(Version::Before, Version::Now);
            let status =
                if is_unchanged { Some(now) } else { trial.run(work, Version::Before).await? };
            self.before = Some((command.into(), status));
        }
        Ok(self.before())
    }

    /// Judges a pass of `command`.
    pub async fn review(
        &mut self,
        work: &StepContext<'_>,
        mut trial: Trial,
        command: &str,
    ) -> Result<Decision, Cancelled> {
        let is_new_pass = self.bought_with.is_none();
        if is_new_pass {
            self.bought_with = Some(self.find_bought(work, &mut trial, command).await?);
        }
        if let Some(judges) = self.bought_with.clone().filter(|judges| !judges.is_empty()) {
            return self.object_to_weakening(work, &judges).await;
        }
        if is_new_pass && work.services.config().settings.prove {
            if !trial.has_new_tests() {
                work.services
                    .frontend
                    .warn("There is nothing to prove: no test was added or changed.");
                return Ok(Decision::Accept);
            }
            self.without_the_change = if trial.is_same(Version::OldCode, Version::Now) {
                Some(CheckStatus::Passed)
            } else {
                trial.run(work, Version::OldCode).await?
            };
            if self.without_the_change == Some(CheckStatus::Failed)
                && self.find_before(work, &mut trial, command, CheckStatus::Passed).await?
                    == Some(CheckStatus::Failed)
            {
                work.services.frontend.warn("The check also failed before the new tests, so it may be an older test that fails on the old code.");
            }
        }
        if self.without_the_change == Some(CheckStatus::Passed) && !self.has_objected_to_idle_tests
        {
            self.has_objected_to_idle_tests = true;
            return Ok(Decision::SendBack(vec![Note::TestsProveNothing]));
        }
        Ok(Decision::Accept)
    }

    async fn find_bought(
        &mut self,
        work: &StepContext<'_>,
        trial: &mut Trial,
        command: &str,
    ) -> Result<Vec<PathBuf>, Cancelled> {
        const FAILED: Option<CheckStatus> = Some(CheckStatus::Failed);
        let mut judges = trial.changed_judges();
        judges.retain(|path| !has_leave_to_change(work, path));
        if judges.is_empty()
            || self.find_before(work, trial, command, CheckStatus::Passed).await? != FAILED
        {
            return Ok(Vec::new());
        }
        let fails_old_judges = trial.is_same(Version::OldJudges, Version::Before)
            || trial.run(work, Version::OldJudges).await? == FAILED;
        if !fails_old_judges {
            return Ok(Vec::new());
        }
        if trial.run(work, Version::Now).await? != Some(CheckStatus::Passed) {
            self.before = Some((command.into(), None));
            work.services.frontend.warn(
                "The check does not pass in a copy of the project, so it cannot show whether the \
                 changed tests are as strict as they were.",
            );
            return Ok(Vec::new());
        }
        Ok(judges)
    }

    async fn object_to_weakening(
        &mut self,
        work: &StepContext<'_>,
        judges: &[PathBuf],
    ) -> Result<Decision, Cancelled> {
        let folders = &work.step.config.folders;
        let shown: Vec<_> = judges.iter().map(|path| folders.show(path)).collect();
        let names = human::some_of(shown.clone(), 10);
        if !self.has_objected_to_weakening {
            self.has_objected_to_weakening = true;
            return Ok(Decision::SendBack(vec![Note::CheckWeakened { names }]));
        }
        let fact = format!("The check passes only because {names} changed.");
        let question = format!("{fact} Accept that?");
        let asking =
            work.services.frontend.choose(&question, Weakening::VARIANTS, QuestionKind::One);
        if asking.or_cancel(work.cancel).await? == Chosen::Option(Weakening::Accepted) {
            self.bought_with = Some(Vec::new());
            return Ok(Decision::Accept);
        }
        let first = shown.first().map_or("", String::as_str);
        let advice = if work.services.frontend.is_attended() {
            "/diff shows the change, and /undo takes it back.".into()
        } else {
            format!("If that is meant, add --allow 'edit({first})'.")
        };
        Ok(Decision::Fail(Halt::new(Termination::CheckWeakened, format!("{fact} {advice}"))))
    }
}

/// In `ask`, nothing but a rule of the user's lets a file be changed unasked.
fn has_leave_to_change(work: &StepContext, path: &Path) -> bool {
    let policy = work.services.gate.policy().in_mode(Mode::Ask);
    let name = work.step.config.folders.show(path);
    ["edit", "write"].into_iter().any(|tool| {
        let intent =
            Intent { tool: tool.into(), tier: Tier::Write, ..Intent::on_file(&name, path) };
        policy.allows(&intent)
    })
}
