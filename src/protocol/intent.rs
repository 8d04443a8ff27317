//! What a tool call is about to do.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::host::file::real_path;
use crate::shell::Script;
use crate::text::diff::Diff;

/// The most that a tool can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Tier {
    /// It changes nothing.
    Read,
    /// It changes the files that it names.
    Write,
    /// Anything.
    #[default]
    Exec,
}

/// A call, described before it runs so that it can be judged and approved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Intent {
    /// The tool's own name.
    pub tool: String,
    /// The most that the tool can do.
    pub tier: Tier,
    /// What the call is about: a path, a command, a pattern.
    pub subject: String,
    /// What the model says that the call is for. Nothing is judged by it.
    #[serde(skip_serializing_if = "is_default")]
    pub label: Option<String>,
    /// The files that it reads or writes, absolute and free of symlinks.
    #[serde(skip_serializing_if = "is_default", with = "super::path")]
    pub paths: Vec<PathBuf>,
    /// The same files as the call named them, if that is known. They may be links.
    #[serde(skip)]
    pub(crate) given: Vec<PathBuf>,
    /// The shell command that it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<ShellCommand>,
    /// The change that it makes to a file.
    #[serde(skip_serializing_if = "is_default")]
    pub diff: Option<Diff>,
    /// The changes that it makes to further files, if it is a patch.
    #[serde(skip_serializing_if = "is_default")]
    pub more_diffs: Vec<Diff>,
    /// Why a call that only reads should be approved all the same.
    #[serde(skip_serializing_if = "is_default")]
    pub caution: Option<String>,
}

impl Intent {
    /// A call that names no file and no command.
    pub fn about(subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..Self::default() }
    }

    /// The change that it makes to each file.
    pub fn diffs(&self) -> Vec<&Diff> {
        self.diff.iter().chain(&self.more_diffs).collect()
    }

    /// The label and the subject, for a headline.
    pub(crate) fn title(&self) -> String {
        super::call::title(self.label.as_deref(), &self.subject)
    }

    /// A call that uses the file at the absolute path `given`.
    pub(crate) fn on_file(subject: impl Into<String>, given: &Path) -> Self {
        Self { paths: vec![real_path(given)], given: vec![given.into()], ..Self::about(subject) }
    }

    /// A `read` of that file.
    pub(crate) fn to_read(subject: impl Into<String>, given: &Path) -> Self {
        Self { tool: "read".into(), tier: Tier::Read, ..Self::on_file(subject, given) }
    }

    /// A `bash` call that runs `command`.
    pub(crate) fn to_run(command: &ShellCommand) -> Self {
        Self { tool: "bash".into(), command: Some(command.clone()), ..Self::about(&command.script) }
    }
}

/// A script and where it runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShellCommand {
    /// The text given to the shell.
    pub script: String,
    /// The folder is absolute and free of symlinks.
    #[serde(with = "super::path")]
    pub cwd: PathBuf,
    /// The model's reason why it must run unconfined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outside_sandbox: Option<String>,
    /// Whether its task may change nothing with a command, whatever the mode allows.
    #[serde(skip)]
    pub(crate) must_only_read: bool,
    /// The script, taken apart once for everything that needs to know what it does.
    #[serde(skip, default = "unread")]
    pub(crate) parsed: Arc<Script>,
}

impl ShellCommand {
    pub(crate) fn new(script: impl Into<String>, cwd: &Path, home: Option<&Path>) -> Self {
        let script = script.into();
        let parsed = Arc::new(Script::parse(&script, cwd, home));
        Self { script, cwd: cwd.into(), outside_sandbox: None, must_only_read: false, parsed }
    }
}

fn unread() -> Arc<Script> {
    Arc::new(Script::unread())
}
