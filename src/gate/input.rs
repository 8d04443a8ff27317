//! Judges what the model types into a job. Whatever the job runs may do with it all that the job can.

use super::Gate;
use super::question::Question;
use crate::config::Mode;
use crate::policy::Verdict;
use crate::protocol::{Intent, Refusal, ShellCommand};

/// Text for a job's terminal.
pub struct JobInput<'a> {
    /// What the user is shown, if they are asked.
    pub intent: &'a Intent,
    /// The text, read as a command.
    pub typed: ShellCommand,
    pub job: &'a ShellCommand,
    pub is_confined: bool,
}

impl Gate {
    pub async fn authorize_input(&self, call_id: &str, input: JobInput<'_>) -> Result<(), Refusal> {
        let refuse_in_plan = || match self.mode() {
            Mode::Plan => Err(Refusal::Denied("plan mode only reads".into())),
            _ => Ok(()),
        };
        refuse_in_plan()?;
        // The job may be a shell, so what is denied as a command is denied as input.
        let of_text = self.decide(&Intent::to_run(&input.typed)).await;
        let mut decision = self.decide(&Intent::to_run(input.job)).await;
        if let Some(denial) = [&of_text, &decision].iter().find(|it| it.verdict == Verdict::Deny) {
            return Err(Refusal::Denied(denial.reason.clone()));
        }
        if self.mode() == Mode::Full || (input.is_confined && decision.verdict == Verdict::Allow) {
            return Ok(());
        }
        // A rule about one job would cover another job with that number, so none is offered.
        decision.verdict = Verdict::Ask(Vec::new());
        let (reason, flag) = if input.is_confined {
            ("it types into a job whose command needs approval", "--mode auto")
        } else {
            ("it types into a job that runs outside the sandbox", "--mode full")
        };
        decision.reason = reason.into();
        self.ask(Question::about(call_id, input.intent, &decision), || flag.into()).await?;
        // The user may have switched while the question was open.
        refuse_in_plan()
    }
}
