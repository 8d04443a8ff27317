//! What the model can do. A tool first says what a call would do, and only then does it, so that
//! what the user approves is what runs.

pub mod arguments;
mod ask;
pub mod budget;
mod cache;
mod files;
pub mod keys;
mod launch;
pub mod mcp;
mod registry;
mod schema;
pub mod script;
mod shell;
mod todo;
mod web;

use std::sync::Arc;

use anyhow::Result;
pub use files::target::Seen;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use keys::hidden_variables;
pub use launch::Launch;
pub use registry::{Origin, Registered, Registry, Selection};
use serde_json::{Map, Value};
pub use shell::bash::{run_script, run_uncut};
pub use todo::checklist;
use tokio_util::sync::CancellationToken;
pub use web::Visits;

use crate::config::Config;
use crate::frontend::Frontend;
use crate::gate::Gate;
use crate::host::sandbox::Sandbox;
use crate::protocol::{Detail, Image, Intent, Outcome, Tier, ToolSpec};
use crate::provider::Model;
use crate::workspace::jobs::Jobs;

/// A call's arguments.
pub type Arguments = Map<String, Value>;

/// Something the model can call.
pub trait Tool: Send + Sync {
    /// How it is described to the model.
    fn spec(&self) -> ToolSpec;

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
    pub(crate) text: String,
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
        Self::with_outcome(Outcome::Cancelled, "[stopped by the user]")
    }

    fn with_gist(mut self, gist: String) -> Self {
        self.detail.gist = Some(gist);
        self
    }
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

    pub(crate) fn mask_keys(&self, text: String) -> String {
        keys::mask(&self.model, &self.config, text)
    }

    /// Ends when the run is stopped. A call that has not ended soon after is dropped.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }
}
