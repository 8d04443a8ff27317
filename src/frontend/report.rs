//! The outcome of one prompt or command, for programs.

use serde::Serialize;

use crate::protocol::{RunSummary, Termination, Usage};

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
    /// Whether there was a run, and not only a command.
    #[serde(skip)]
    pub(crate) ran: bool,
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
            ran: true,
        }
    }

    /// Stands in for a report that never came.
    pub(crate) fn lost() -> Self {
        Self::failure("the engine stopped unexpectedly".into())
    }
}
