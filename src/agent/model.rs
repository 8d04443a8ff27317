//! The model in use, and the look-up of what its server says about it.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::frontend::Frontend;
use crate::host::lock;
use crate::provider::{Model, Remote};

/// A command at the very start waits this long for the server's description of the model.
pub const COMMAND_INSPECTION_TIMEOUT: Duration = Duration::from_millis(500);

type PendingRemote = Shared<BoxFuture<'static, Remote>>;

/// Owns the model, which the user can switch and the server can describe better.
pub struct CurrentModel {
    frontend: Frontend,
    model: Mutex<Model>,
    inspection: Mutex<Option<Inspection>>,
}

struct Inspection {
    result: PendingRemote,
    /// This ends the request with the agent, or a slow server would keep the program running.
    _stop: DropGuard,
}

impl CurrentModel {
    pub fn new(model: Model, frontend: Frontend) -> Self {
        Self { frontend, model: Mutex::new(model), inspection: Mutex::default() }
    }

    pub fn get(&self) -> Model {
        lock(&self.model).clone()
    }

    pub fn set(&self, mut model: Model) {
        // The last model's key is no less secret now.
        model.key_variables.extend(self.get().key_variables);
        model.key_variables.sort();
        model.key_variables.dedup();
        *lock(&self.model) = model;
        *lock(&self.inspection) = None;
    }

    pub fn limit_window(&self, tokens: u64) {
        let mut model = lock(&self.model);
        model.context_window = model.context_window.min(tokens);
    }

    /// Asks the server about the model in the background, unless enough is known or it is being
    /// asked already.
    pub fn start_inspection(&self) {
        let mut inspection = lock(&self.inspection);
        let remote = self.get().remote.filter(|remote| !remote.inspected && inspection.is_none());
        let Some(remote) = remote else { return };
        let result = Remote::clone(&remote).inspect().boxed().shared();
        let frontend = self.frontend.clone();
        let stop = CancellationToken::new();
        let asking = result.clone().map(move |_| frontend.status_changed());
        tokio::spawn(stop.clone().run_until_cancelled_owned(asking));
        *inspection = Some(Inspection { result, _stop: stop.drop_guard() });
    }

    /// Waits for the inspection, unless this server had nothing to say last time.
    pub async fn wait_for_inspection(&self) {
        let is_unlisted = self.get().remote.is_some_and(|remote| remote.is_unlisted);
        let pending = lock(&self.inspection).as_ref().map(|asked| asked.result.clone());
        if let Some(pending) = pending.filter(|_| !is_unlisted) {
            pending.await;
        }
    }

    /// The model as its server described it, once that has arrived.
    pub fn inspected(&self) -> Option<Remote> {
        lock(&self.inspection).as_ref()?.result.peek().cloned()
    }
}
