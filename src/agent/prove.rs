//! `/prove`: runs the session's new tests on the old code.

use anyhow::{Context, Result, ensure};

use super::activity::Activity;
use super::review::check;
use super::review::trial::{Trial, Version};
use super::step::StepContext;
use crate::context::project::test_command;
use crate::protocol::{CheckStatus, Note};

impl StepContext<'_> {
    /// Returns what came of it, in words. The model is told if its tests prove nothing.
    pub async fn prove(&mut self) -> Result<&'static str> {
        let config = self.services.config();
        let command = config.settings.check_command().with_context(|| {
            let example = test_command(&config.folders.cwd).unwrap_or("COMMAND");
            format!("There is no check to run the tests with. `/check {example}` sets one.")
        })?;
        ensure!(
            check::applies(self),
            "The check does not run in plan mode. Change the /mode first."
        );
        let changes: Vec<_> = Activity::since(self.conversation, 0).changes().cloned().collect();
        let mut trial = Trial::new(self, command, &changes).await;
        ensure!(trial.has_new_tests(), "There is nothing to prove: no test was added or changed.");
        let no_result = "Nothing was proven.";
        if trial.run(self, Version::OldCode).await?.context(no_result)? == CheckStatus::Passed {
            self.conversation.tell_model(vec![Note::TestsProveNothing]);
            return Ok("Not proven: the new tests also pass without the change.");
        }
        Ok(match trial.run(self, Version::Now).await?.context(no_result)? {
            CheckStatus::Passed
                if trial.run(self, Version::Before).await? == Some(CheckStatus::Failed) =>
            {
                "Not proven: the check also failed before the new tests, so it may be an older test \
                 that fails without the change."
            }
            CheckStatus::Passed => {
                "Proven: the new tests fail without the change, and pass with it."
            }
            _ => "Not proven: the check fails without the change, and also with it.",
        })
    }
}
