//! Keeping the conversation inside the model's window.

use super::Engine;
use crate::protocol::{Entry, Level};
use crate::session::History;

/// The share of the window at which room is made.
const FULL: f64 = 0.85;
/// Making much room at once keeps the server's cache valid for many steps.
const ROOMY: f64 = 0.5;

/// Corrects our rough count of tokens by what the server last reported.
#[derive(Debug)]
pub(super) struct Gauge {
    ratio: f64,
}

impl Default for Gauge {
    fn default() -> Self {
        Self { ratio: 1.0 }
    }
}

impl Gauge {
    pub fn forget(&mut self) {
        *self = Self::default();
    }

    fn correct(&self, rough: u64) -> u64 {
        (rough as f64 * self.ratio) as u64
    }
}

impl Engine {
    fn rough_tokens(&self) -> u64 {
        let tools = serde_json::to_vec(&self.offered_tools().specs()).map_or(0, |json| json.len());
        History::tokens_in(self.system_prompt.len() + tools) + self.session.history().tokens()
    }

    /// The estimated size of the next request.
    pub fn context_tokens(&self) -> u64 {
        self.gauge.correct(self.rough_tokens())
    }

    /// `reported` is the server's count of the request that has just been answered.
    pub(super) fn calibrate(&mut self, reported: u64) {
        if reported > 0 {
            // Some servers count only what their cache missed, so a low figure is not believed.
            self.gauge.ratio = (reported as f64 / self.rough_tokens() as f64).clamp(0.7, 4.0);
        }
    }

    pub(super) fn make_room(&mut self) {
        if self.context_tokens() as f64 > FULL * self.model.context_window as f64 {
            self.prune();
        }
    }

    /// After the server refused the request as too long. Returns whether it is shorter now.
    pub(super) fn recover(&mut self, limit: Option<u64>) -> bool {
        let window = limit.unwrap_or(self.context_tokens());
        self.model.context_window = self.model.context_window.min(window);
        self.prune()
    }

    /// Drops the oldest tool output, in one batch. Returns whether there was any.
    fn prune(&mut self) -> bool {
        let goal = (ROOMY * self.model.context_window as f64) as u64;
        let (mut tokens, mut before) = (self.context_tokens(), None);
        for item in self.session.history().items() {
            let saved = self.gauge.correct(item.prunable());
            if saved > 0 && (tokens > goal || before.is_none()) {
                tokens = tokens.saturating_sub(saved);
                before = Some(item.id + 1);
            }
        }
        let Some(before) = before else { return false };
        self.append(Entry::Prune { before });
        self.frontend.notify(Level::Info, "Dropped old tool output to make room.");
        true
    }
}
