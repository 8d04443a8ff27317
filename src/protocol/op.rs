//! What a front end tells the engine.

use serde::{Deserialize, Serialize};

use super::{Source, UserMessage};
use crate::config::Mode;

/// An instruction to the engine.
#[derive(Debug, Clone, PartialEq)]
pub enum Op {
    /// A line as the user typed it: a `/command`, a `!command`, or words that steer.
    Input { text: String },
    /// Starts a run, after all work that was sent earlier.
    Prompt(UserMessage),
    /// Carries out a program's `/command`, after all work that was sent earlier.
    Command { text: String },
    /// Gives the model `text` at its next step. With no run under way, it starts one.
    Steer { text: String },
    /// Says that `text`, which a prompt is about to hold, was pasted or piped.
    NotTyped { text: String },
    /// Changes the permission mode at once.
    SetMode(Mode),
    /// Starts a new conversation, after all work that was sent earlier.
    Clear,
    /// Stops the run and keeps the conversation.
    Cancel,
    /// Also withdraws the work that has not begun.
    CancelAll,
    /// Answers an approval or questions.
    Answer { id: u64, answer: Answer },
    /// Has the running command go on as a job.
    Background,
    /// Asks for the screen of this job whenever it changes, and for that of no other.
    WatchJob(Option<usize>),
    /// Types into a job's terminal. The keys reach neither the model nor the log.
    TypeInJob { job: usize, keys: String },
    /// Takes back the steering that is still queued. It returns as a draft.
    Unqueue,
    /// Asks how a `/command` could go on.
    Complete { line: String },
    /// Asks for an overview of what has been loaded.
    Describe,
    /// Stops everything and ends the engine.
    Shutdown,
}

impl Op {
    pub fn prompt(text: String) -> Self {
        Self::Prompt(UserMessage::new(Source::Prompt, text))
    }

    /// Makes an op of text from a script or a program. Only a `/` is interpreted, because text that
    /// was merely passed on must never be run as a `!command`.
    pub fn task(text: String) -> Self {
        if text.starts_with('/') { Self::Command { text } } else { Self::prompt(text) }
    }
}

/// The user's answer to an approval or to questions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// Run it, this once.
    Yes,
    /// Run it, and keep the offered rule for this session.
    Always,
    /// Run it, and save the offered rule for this project.
    Save,
    /// Switch to `auto`, and run the command in its sandbox.
    Auto,
    /// The same, and start this project in `auto` from now on.
    SaveAuto,
    /// Do not run it; or, to questions, no answer.
    No,
    /// Do not run it, and tell the model this.
    Respond(String),
    /// For each question, the chosen options or the typed text.
    Choices(Vec<Vec<String>>),
}
