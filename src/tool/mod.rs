//! What the model can do. A tool first says what a call would do, and only then does it, so that
//! what the user approves is what runs.

pub mod arguments;
mod ask;
pub mod budget;
pub mod cache;
mod files;
mod launch;
mod registry;
pub mod schema;
pub mod script;
mod shell;
mod todo;
mod web;

use std::sync::Arc;

use anyhow::Result;
pub use files::seen::Seen;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use launch::Launch;
pub use registry::{Origin, Registered, Registry, Selection};
use serde_json::{Map, Value};
pub use shell::foreground::run_to_end;
pub use shell::user::run_for_user;
pub use todo::checklist;
use tokio_util::sync::CancellationToken;
pub use web::Visits;

use crate::channel::Frontend;
use crate::config::Config;
use crate::gate::Gate;
use crate::host::sandbox::Sandbox;
use crate::jobs::Jobs;
use crate::protocol::{
    Detail, Image, Intent, Note, Outcome, Refusal, ShellCommand, Tier, ToolKind, ToolSpec,
};
use crate::provider::Model;
use crate::secrets::Secrets;

/// A call's arguments.
pub type Arguments = Map<String, Value>;

/// Something the model can call.
pub trait Tool: Send + Sync {
    /// How it is described to the model.
    fn spec(&self) -> ToolSpec;

    /// What it is for.
    fn kind(&self) -> ToolKind {
        ToolKind::Other
    }

    /// The most that it can do. Calls of [`Tier::Read`] tools run side by side.
    fn tier(&self) -> Tier {
        Tier::Exec
    }

    /// Whether no other call may run beside the one with these arguments.
    fn runs_alone(&self, _arguments: &Arguments) -> bool {
        self.tier() != Tier::Read
    }

    /// Whether the same call with the same result is normal, as when waiting for a job.
    fn polls(&self) -> bool {
        false
    }

    /// Checks a call and works out what it would do. It may block, and must change nothing.
    /// An error goes to the model, so it should name the next action.
    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared>;
}

/// A call that is ready to run.
pub struct Prepared {
    pub(crate) intent: Intent,
    pub(crate) action: Box<dyn FnOnce(Context) -> BoxFuture<'static, Result<Output>> + Send>,
    /// Whether it ends by itself when cancelled, and has work to finish that must not be dropped.
    pub(crate) must_finish: bool,
}

impl Prepared {
    /// A call that runs `action`. The engine fills in the intent's tool and tier.
    pub fn new<F>(intent: Intent, action: impl FnOnce(Context) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Output>> + Send + 'static,
    {
        Self { intent, action: Box::new(|context| action(context).boxed()), must_finish: false }
    }

    /// A call whose `action` blocks, and so gets a thread.
    pub fn blocking(
        intent: Intent,
        action: impl FnOnce(Context) -> Result<Output> + Send + 'static,
    ) -> Self {
        Self::new(intent, async |context| tokio::task::spawn_blocking(|| action(context)).await?)
    }
}

/// What a call produced.
#[derive(Debug, Clone, Default)]
pub struct Output {
    /// What the tool itself has to say. The notes follow it.
    pub(crate) text: String,
    pub(crate) notes: Vec<Note>,
    pub(crate) images: Vec<Image>,
    pub(crate) outcome: Outcome,
    pub(crate) detail: Detail,
    /// The tool kept to its own caps and says how to get the rest, so it is not cut again.
    pub(crate) paged: bool,
}

impl Output {
    /// A successful result that the model reads as `text`.
    pub fn text(text: impl Into<String>) -> Self {
        Self::with_outcome(Outcome::Ok, text)
    }

    pub(crate) fn with_outcome(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { text: text.into(), outcome, ..Self::default() }
    }

    pub(crate) fn cancelled() -> Self {
        Self::of_note(Outcome::Cancelled, Note::Cancelled)
    }

    pub(crate) fn of_note(outcome: Outcome, note: Note) -> Self {
        Self { notes: vec![note], outcome, ..Self::default() }
    }

    pub(crate) fn refused(refusal: Refusal) -> Self {
        let is_blocked = matches!(refusal, Refusal::Unattended(_));
        let outcome = if is_blocked { Outcome::Blocked } else { Outcome::Refused };
        Self::of_note(outcome, Note::Refused { refusal })
    }

    /// A tool's error names its cause in the first sentence, and then tells the model what to do.
    pub(crate) fn of_error(error: anyhow::Error) -> Self {
        let message = match error.downcast::<Refusal>() {
            Ok(refusal) => return Self::refused(refusal),
            Err(error) => format!("{error:#}"),
        };
        let mut output = Self::with_outcome(Outcome::Failed, format!("Error: {message}"));
        let first_line = message.lines().next().unwrap_or_default();
        output.detail.error = first_line.split_inclusive(". ").next().map(|it| it.trim().into());
        output
    }

    /// The text with the notes, as the model will read them.
    pub(crate) fn full_text(&self) -> String {
        Note::after(&self.text, &self.notes)
    }

    pub(crate) fn with_gist(mut self, gist: String) -> Self {
        self.detail.gist = Some(gist);
        self
    }
}

/// What a run may do at most, whatever the mode allows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    Full,
    /// It may change files, but its commands must only read.
    EditsOnly,
    ReadOnly,
}

/// What a call has to work with.
#[derive(Clone)]
pub struct Context {
    pub(crate) config: Arc<Config>,
    pub(crate) model: Model,
    pub(crate) frontend: Frontend,
    pub(crate) seen: Seen,
    pub(crate) spill: budget::Spill,
    pub(crate) visits: Visits,
    pub(crate) jobs: Jobs,
    pub(crate) secrets: Secrets,
    pub(crate) access: Access,
    /// Whether the model gets the help for small models.
    pub(crate) is_guided: bool,
    /// Whether the model has the tool that looks in on a job.
    pub(crate) can_wait: bool,
    /// A tool asks this itself if it learns only on the way what else it must do.
    pub(crate) gate: Gate,
    pub(crate) call_id: String,
    /// A call that ignores this is dropped soon after.
    pub(crate) cancel: CancellationToken,
    /// The bytes of text that the result may have.
    pub(crate) budget: usize,
    /// What must confine the commands that the call starts.
    pub(crate) sandbox: Option<Sandbox>,
}

impl Context {
    /// The folder that the agent works in.
    pub fn cwd(&self) -> &std::path::Path {
        &self.config.folders.cwd
    }

    /// A command that runs in `cwd`.
    pub(crate) fn command(&self, script: &str, cwd: &std::path::Path) -> ShellCommand {
        ShellCommand::new(script, cwd, self.config.folders.home.as_deref())
    }

    /// Ends when the run is stopped. A call that has not ended soon after is dropped.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }
}
