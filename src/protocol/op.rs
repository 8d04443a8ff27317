//! What a front end tells the engine.

use serde::{Deserialize, Serialize};

use super::Image;

/// An instruction to the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Op {
    /// A line as the user typed it: a `/command`, a `!command` or a prompt.
    Input { text: String },
    /// Words for the model. They start a run, or steer the one under way.
    Prompt { text: String, images: Vec<Image> },
    /// Stops the run and keeps the conversation.
    Cancel,
    /// Answers an approval or questions.
    Answer { id: u64, answer: Answer },
    /// Takes back the steering that is still queued. It returns as a draft.
    Unqueue,
    /// Asks how a `/command` could go on.
    Complete { line: String },
    /// Stops everything and ends the engine.
    Shutdown,
}

impl Op {
    pub fn prompt(text: String) -> Self {
        Self::Prompt { text, images: Vec::new() }
    }

    /// Text from a script or a program. Only a `/` is interpreted: text that was merely passed on
    /// must not find itself run as a `!command`.
    pub fn task(text: String) -> Self {
        if text.starts_with('/') { Self::Input { text } } else { Self::prompt(text) }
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
    /// Do not run it; or, to questions, no answer.
    No,
    /// Do not run it, and tell the model this.
    Respond(String),
    /// For each question, the chosen options or the typed text.
    Choices(Vec<Vec<String>>),
}
