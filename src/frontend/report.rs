//! The outcome of one prompt or command, for programs.

use serde::Serialize;

use crate::protocol::{CheckSummary, RunSummary, Termination, Usage};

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

/// A call that the user, a rule or a hook refused, or that nobody was there to approve.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RefusedCall {
    /// The tool's own name.
    pub tool: String,
    /// What the call was about: a path, a command, a pattern.
    pub subject: String,
    /// Why it did not run, as the model was told.
    pub reason: String,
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

    /// Stands in for a report that never came.
    pub(crate) fn lost() -> Self {
        Self::failure("the engine stopped unexpectedly".into())
    }
}
