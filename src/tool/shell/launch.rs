//! Starts a command as its call confines it.

use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::gate::Confinement;
use crate::host::capture;
use crate::host::process::{self, Running};
use crate::host::pty::{Pty, Size};
use crate::jobs::{Confined, Origin, Started};
use crate::protocol::ShellCommand;
use crate::secrets;
use crate::shell::pipeline;
use crate::tool::{Access, Context};

const NO_SANDBOX: &str = "cannot set the sandbox up";
const NO_SHELL: &str = "cannot start the shell";
/// The size of a job's terminal where the user has none.
const DEFAULT_SIZE: Size = Size { rows: 40, columns: 120 };
/// What the screen needs around a job's terminal.
const FRAME: Size = Size { rows: 4, columns: 2 };
/// In less room than this, most programs are of no use.
const MIN_SIZE: Size = Size { rows: 12, columns: 60 };

/// Who can type into a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Typist {
    Nobody,
    Model,
    User,
}

/// A command that is running.
pub struct Launched {
    pub command: ShellCommand,
    pub running: Running,
    pub confinement: Option<Confinement>,
    pty: Option<Pty>,
}

pub fn launch(shell: ShellCommand, typist: Typist, context: &Context) -> Result<Launched> {
    let Context { gate, call_id, model, config, .. } = context;
    let script = match typist {
        Typist::Nobody => pipeline::watched(&shell.script, &shell.parsed),
        Typist::Model | Typist::User => shell.script.as_str().into(),
    };
    let confine = |sandbox| Confinement::new(gate, call_id, &shell, sandbox);
    let confinement = context.sandbox.clone().map(confine).transpose().context(NO_SANDBOX)?;
    let command = match &confinement {
        Some(confinement) => {
            let command = confinement.command(&script, &shell.cwd).context(NO_SANDBOX)?;
            capture::without(command, &secrets::hidden_in_sandbox(model, config))
        }
        None => {
            let command = process::shell(&script, &shell.cwd);
            capture::without(command, &secrets::hidden_variables(model, config))
        }
    };
    if typist == Typist::Nobody {
        let running = Running::start(command).context(NO_SHELL)?;
        return Ok(Launched { command: shell, running, confinement, pty: None });
    }
    // The user's editor may open a window, which the model cannot see.
    let editor = match typist {
        Typist::Model => ["vi", "vim", "nano"].into_iter().find_map(process::find_program),
        Typist::Nobody | Typist::User => None,
    };
    let started = Running::start_on_terminal(command, terminal_size(), editor.as_deref());
    let (running, pty) = started.context(NO_SHELL)?;
    Ok(Launched { command: shell, running, confinement, pty: Some(pty) })
}

/// A job's terminal fits the user's, so that they can open it.
fn terminal_size() -> Size {
    let Some(users) = Size::of_user() else { return DEFAULT_SIZE };
    Size {
        rows: users.rows.saturating_sub(FRAME.rows).max(MIN_SIZE.rows),
        columns: users.columns.saturating_sub(FRAME.columns).max(MIN_SIZE.columns),
    }
}

impl Launched {
    /// `printed` is its output so far, and `timeout` the time that it has left.
    pub fn into_job(
        self,
        origin: Origin,
        printed: String,
        timeout: Option<Duration>,
        context: &Context,
    ) -> Started {
        let Self { command, running, confinement, pty } = self;
        let confined = confinement.map(|confinement| Confined {
            enclosure: context.gate.enclosure().clone(),
            is_read_only: confinement.is_read_only(),
            notes: Box::new(move |output, has_failed| confinement.take_notes(output, has_failed)),
        });
        // A turn that a job starts may change files, which a task that only reads must not lead to.
        let may_wake = origin != Origin::User && context.access == Access::Full;
        let secrets = context.secrets.clone();
        Started { command, origin, running, pty, confined, printed, timeout, may_wake, secrets }
    }
}
