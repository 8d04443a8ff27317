//! What the engine tells a front end.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Format, Intent, JobScreen, Overview, Record, Status};
use crate::text::diff::Diff;
use crate::text::truncate;

/// News from the engine. Deltas come first, then the finished [`Event::Entry`] that replaces them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event {
    /// The conversation is now `records`: a session was opened, cleared or rewound.
    Session { records: Vec<Arc<Record>> },
    /// The model, the mode or another part of the status changed.
    Status(Box<Status>),
    /// What has been loaded. Only the full-screen interface asks for this.
    Overview(Box<Overview>),
    /// A run began. It ends with exactly one [`Entry::RunEnd`](super::Entry::RunEnd).
    RunStart,
    /// A request of about `tokens` tokens went to the model.
    Request { turn: u32, messages: usize, tokens: u64 },
    /// More of the answer.
    Text { text: String },
    /// More of the reasoning.
    Reasoning { text: String },
    /// The model wrote `bytes` more of a call to `tool`.
    Calling { tool: String, bytes: usize },
    /// The request failed. The partial reply is void, and attempt `attempt` follows the delay.
    Retry { attempt: u32, retries: u32, delay_ms: u64, reason: String },
    /// The engine is busy with something slow, such as summarising.
    Working { what: String },
    /// A call began to run.
    ToolStart { call_id: String, intent: Box<Intent> },
    /// Recent output of a running call. A flood is thinned out.
    ToolOutput { call_id: String, text: String },
    /// What the job shows that a front end at the keyboard has asked to watch.
    JobScreen(Box<JobScreen>),
    /// Something was appended to the log.
    Entry { record: Arc<Record> },
    /// A call waits for an [`Answer`](super::Answer) to `id`.
    Approval { id: u64, approval: Box<Approval> },
    /// Questions wait for an [`Answer`](super::Answer) to `id`.
    Questions { id: u64, questions: Vec<Question> },
    /// The steering that waits for the next step.
    Queue { texts: Vec<String> },
    /// Something for the user to know.
    Notice { level: Level, text: String },
    /// The result of a `/command`.
    Reply { reply: Reply },
    /// Ways to go on from `line`.
    Suggestions { line: String, items: Vec<Suggestion> },
    /// Everything that was sent has been dealt with.
    Ready,
}

impl Event {
    /// Whether this is a fragment of something that an [`Event::Entry`] will give whole.
    pub fn is_delta(&self) -> bool {
        use Event::{Calling, Reasoning, Text, ToolOutput};
        matches!(self, Text { .. } | Reasoning { .. } | Calling { .. } | ToolOutput { .. })
    }
}

/// How much a notice matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// A call that needs the user's word.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// The call in question.
    pub call_id: String,
    /// What it would do.
    pub intent: Intent,
    /// Why it needs approval.
    pub reason: String,
    /// What "always" would allow from now on, where that is offered.
    pub rule: Option<String>,
    /// The same in words, where the rule alone would not say it: `all edits in the project`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_in_words: Option<String>,
    /// Whether `auto` would run the command unasked in a whole sandbox, and so is offered.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub offers_auto: bool,
}

impl Approval {
    /// What a person is told that "always" would allow.
    pub(crate) fn offer(&self) -> Option<String> {
        self.rule_in_words.clone().or_else(|| self.rule.clone())
    }
}

/// Something to ask the user.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Question {
    /// The question. Lines after the first are detail.
    pub text: String,
    /// What there is to choose from.
    pub options: Vec<String>,
    /// How it is answered.
    pub kind: QuestionKind,
}

/// How a [`Question`] is answered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum QuestionKind {
    /// The user picks one option, or answers in their own words.
    #[default]
    Open,
    /// The user picks exactly one option.
    One,
    /// The user picks any number of options.
    Many,
    /// The user picks any number of options, which are all ticked at first.
    Checklist,
    /// The user types text that is never shown or stored.
    Secret,
}

/// What a `/command` has to show, or wants the front end to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum Reply {
    /// Show `text`.
    Text { text: String, format: Format },
    /// Show changes to files.
    Diffs { diffs: Vec<Diff> },
    /// Show a job as it runs, or else `text`, its output so far. `is_foreground` says that it is the
    /// user's `!command`, which the engine waits for.
    Job { job: usize, text: String, is_foreground: bool },
    /// Offer a choice.
    Menu(Menu),
    /// Put `text` in the prompt, to be edited.
    Draft { text: String },
    /// Open `path` in the user's editor.
    Edit {
        #[serde(with = "super::path")]
        path: PathBuf,
    },
    /// Show the list of commands, and the keys if there are any.
    Help { commands: String },
    /// Carry out a command that is about the screen itself.
    Screen { command: ScreenCommand, argument: String },
    /// End the program.
    Quit,
}

impl Reply {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), format: Format::Plain }
    }
}

/// The commands that a front end carries out itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its command")]
pub enum ScreenCommand {
    Theme,
    Debug,
    Find,
    Copy,
    Mouse,
}

/// A searchable list. Choosing from it runs another command, so it needs no state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Menu {
    /// What is being chosen.
    pub title: String,
    /// The choices.
    pub items: Vec<MenuItem>,
    /// The command that Enter runs, with `{}` for the item's value.
    pub command: String,
    /// Other things to do with an item.
    pub actions: Vec<MenuAction>,
}

/// One choice in a [`Menu`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MenuItem {
    /// What goes into the command.
    pub value: String,
    /// Shown beside it.
    pub detail: String,
    /// Whether this is the one in force.
    pub current: bool,
}

/// A key in a [`Menu`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MenuAction {
    /// The key.
    pub key: char,
    /// What it does, in a word.
    pub label: String,
    /// The command, with `{}` for the item's value. If it ends in a space, the user finishes it.
    pub command: String,
}

/// One way to complete a `/command`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suggestion {
    /// The whole line, completed.
    pub line: String,
    /// What it does.
    pub help: String,
    /// What may follow it, such as `[BASE]`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hint: String,
}

impl Suggestion {
    pub(crate) fn new(line: impl Into<String>, help: impl Into<String>) -> Self {
        Self { line: line.into(), help: help.into(), hint: String::new() }
    }

    /// Offers a command that a file or a server supplies, whose texts may be of any length.
    pub(crate) fn command(name: &str, hint: &str, help: &str) -> Self {
        let hint = truncate::one_line(hint, 60);
        let help = format!("{hint} {}", truncate::one_line(help, 80)).trim().into();
        Self { line: format!("/{name}"), help, hint }
    }
}
