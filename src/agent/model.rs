//! The model in use, and the look-up of what its server says about it.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::channel::Frontend;
use crate::provider::{Inspector, Model, Remote};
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
    model: Model,
    /// The window as it was before a guess made it smaller.
    window_before_guess: Option<u64>,
    inspection: Option<Inspection>,
}

struct Inspection {
    result: PendingRemote,
    /// This ends the request with the agent, or a slow server would keep the program running.
    _stop: DropGuard,
}

impl CurrentModel {
    pub fn new(model: Model, frontend: Frontend) -> Self {
        Self { frontend, model, window_before_guess: None, inspection: None }
    }

    pub fn get(&self) -> &Model {
        &self.model
    }

    pub fn set(&mut self, mut model: Model) {
        // The last model's key is no less secret now.
        model.key_variables.append(&mut self.model.key_variables);
        model.key_variables.sort();
        model.key_variables.dedup();
        *self = Self::new(model, self.frontend.clone());
    }

    /// Makes the window the one that the server `named`, or else guesses it from the size of the
    /// request that it `refused`.
    pub fn learn_window(&mut self, named: Option<u64>, refused: u64) {
        let window = named.map_or(refused.max(MIN_GUESSED_WINDOW), |n| n.max(MIN_NAMED_WINDOW));
        if window >= self.model.context_window {
            return;
        }
        let before = std::mem::replace(&mut self.model.context_window, window);
        let mut warning = format!(
            "The server refused the request as too long, so the window is now {} tokens instead \
             of {}.",
            human::count(window),
            human::count(before),
        );
        if named.is_some() {
            self.window_before_guess = None;
        } else {
            self.window_before_guess.get_or_insert(before);
            warning += " That is a guess, which /clear forgets.";
        }
        self.frontend.warn(warning);
    }

    pub fn forget_guesses(&mut self) {
        if let Some(remote) = &self.model.remote {
            remote.forget_image_limit();
        }
        if let Some(window) = self.window_before_guess.take() {
            self.model.context_window = window;
        }
    }

    /// Asks the server about the model in the background, unless enough is known or it is being
    /// asked already.
    pub fn start_inspection(&mut self) {
        let Some(remote) = self.model.remote.clone() else { return };
        if remote.inspected || self.inspection.is_some() {
            return;
        }
        let result = async move { Inspector::new(&remote).inspect().await }.boxed().shared();
        let frontend = self.frontend.clone();
        let stop = CancellationToken::new();
        let asking = result.clone().map(move |_| frontend.status_changed());
        tokio::spawn(stop.clone().run_until_cancelled_owned(asking));
        self.inspection = Some(Inspection { result, _stop: stop.drop_guard() });
    }

    /// Waits for the inspection, unless this server had nothing to say last time.
    pub async fn wait_for_inspection(&self) {
        let is_unlisted = self.model.remote.as_ref().is_some_and(|remote| remote.is_unlisted);
        if !is_unlisted && let Some(inspection) = &self.inspection {
            inspection.result.clone().await;
        }
    }

    /// The model as its server described it, once that has arrived.
    pub fn inspected(&self) -> Option<Remote> {
        self.inspection.as_ref()?.result.peek().cloned()
    }
}
