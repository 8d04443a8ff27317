//! The model in use, and the look-up of what its server says about it.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::frontend::Frontend;
use crate::host::lock;
use crate::provider::{Model, Remote};
use crate::text::human;

/// A command at the very start waits this long for the server's description of the model.
pub const COMMAND_INSPECTION_TIMEOUT: Duration = Duration::from_millis(500);

/// No refusal makes the window smaller than this, since nothing useful would fit.
const MIN_NAMED_WINDOW: u64 = 2048;
/// A refusal that names no figure is weaker evidence, so its floor is higher.
const MIN_GUESSED_WINDOW: u64 = 8192;

type PendingRemote = Shared<BoxFuture<'static, Remote>>;

/// Owns the model, which the user can switch and the server can describe better.
pub struct CurrentModel {
    frontend: Frontend,
    model: Mutex<Model>,
    /// The window as it was before a guess made it smaller.
    window_before_guess: Mutex<Option<u64>>,
    inspection: Mutex<Option<Inspection>>,
}

struct Inspection {
    result: PendingRemote,
    /// This ends the request with the agent, or a slow server would keep the program running.
    _stop: DropGuard,
}

impl CurrentModel {
    pub fn new(model: Model, frontend: Frontend) -> Self {
        Self {
            frontend,
            model: Mutex::new(model),
            window_before_guess: Mutex::default(),
            inspection: Mutex::default(),
        }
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
        *lock(&self.window_before_guess) = None;
        *lock(&self.inspection) = None;
    }

    /// Makes the window the one that the server `named`, or else guesses it from the size of the
    /// request that it `refused`. Returns what to tell the user, if the window has changed.
    pub fn learn_window(&self, named: Option<u64>, refused: u64) -> Option<String> {
        let mut model = lock(&self.model);
        let mut before_guess = lock(&self.window_before_guess);
        let window = named.map_or(refused.max(MIN_GUESSED_WINDOW), |n| n.max(MIN_NAMED_WINDOW));
        if window >= model.context_window {
            return None;
        }
        let before = std::mem::replace(&mut model.context_window, window);
        *before_guess = named.is_none().then(|| before_guess.unwrap_or(before));
        let until = if named.is_some() { "" } else { " That is a guess, which /clear forgets." };
        Some(format!(
            "The server refused the request as too long, so the window is now {} tokens instead \
             of {}.{until}",
            human::count(window),
            human::count(before),
        ))
    }

    pub fn forget_guesses(&self) {
        self.get().remote.inspect(|remote| remote.forget_image_limit());
        let before = lock(&self.window_before_guess).take();
        if let Some(window) = before {
            lock(&self.model).context_window = window;
        }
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
