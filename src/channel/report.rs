//! The outcome of one prompt or command, for programs.

use serde::Serialize;

use crate::protocol::{CheckSummary, RefusedCall, RunSummary, Termination, Usage};

/// What a task came to. `--json` prints it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether the model finished.
    pub ok: bool,
    /// Its last reply.
    pub text: String,
    /// Why the run ended.
    pub termination: Termination,
    /// What went wrong.
    pub error: Option<String>,
    /// The session, for `--resume`.
    pub session_id: Option<String>,
    /// Replies from the model.
    pub turns: u32,
    /// Files that the run changed.
    pub changed_files: Vec<String>,
    /// Tokens and money.
    pub usage: Usage,
    /// How the user's check went, if there is one.
    pub check: Option<CheckSummary>,
    /// Whether the run edited code and ran no command or check afterwards.
    pub untested: bool,
    /// The calls that were not allowed to run.
    pub refused: Vec<RefusedCall>,
    /// The answer as a value, if it had to fit a schema and does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<serde_json::Value>,
    /// Whether there was a run, and not only a command.
    #[serde(skip)]
    pub(crate) ran: bool,
    /// Whether the provider's content filter ended it.
    #[serde(skip)]
    pub(crate) was_filtered: bool,
}

impl Report {
    pub(crate) fn success() -> Self {
        Self { ok: true, ..Self::default() }
    }

    pub(crate) fn failure(error: String) -> Self {
        Self { termination: Termination::Error, error: Some(error), ..Self::default() }
    }

    pub(crate) fn aborted() -> Self {
        Self { termination: Termination::Aborted, ..Self::default() }
    }

    pub(crate) fn of_run(run: RunSummary, answer: String) -> Self {
        Self {
            ok: run.termination == Termination::Stop,
            text: answer,
            termination: run.termination,
            error: run.error,
            session_id: None,
            turns: run.turns,
            changed_files: run.changed_files,
            usage: run.usage,
            check: run.check,
            untested: run.untested,
            ran: true,
            ..Self::default()
        }
    }

    /// The report of a prompt that led to a further run, as late steering and an accepted plan do.
    /// The first failure is what counts.
    pub(crate) fn followed_by(self, mut next: Self) -> Self {
        if !self.ran {
            return next;
        }
        if !self.ok {
            next.ok = false;
            next.termination = self.termination;
            next.error = self.error;
            next.was_filtered = self.was_filtered;
        }
        if next.text.is_empty() {
            next.text = self.text;
        }
        if next.changed_files.is_empty() {
            next.untested = self.untested;
            next.check = self.check.or(next.check);
        }
        next.changed_files.retain(|name| !self.changed_files.contains(name));
        next.changed_files.splice(..0, self.changed_files);
        next.refused.splice(..0, self.refused);
        next.turns += self.turns;
        next.usage += self.usage;
        next.ran = true;
        next
    }

    /// Stands in for a report that never came.
    pub(crate) fn lost() -> Self {
        Self::failure("the engine stopped unexpectedly".into())
    }
}

#[test]
fn a_later_run_hides_neither_the_changes_nor_the_failure_of_the_first() {
    let run = |termination, file: &str| {
        let changed_files = vec![file.into()];
        Report::of_run(RunSummary { termination, changed_files, ..Default::default() }, file.into())
    };
    let both = run(Termination::Error, "a").followed_by(run(Termination::Stop, "b"));
    assert_eq!((both.ok, both.termination, &*both.text), (false, Termination::Error, "b"));
    assert_eq!(both.changed_files, ["a", "b"]);
}
