//! Notices a model that repeats the same calls with the same results.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::protocol::ToolCall;

const NUDGE_AT: usize = 3;
const STOP_AT: usize = 5;
/// A cycle may have this many different calls in it.
const MAX_CYCLE_CALLS: usize = 3;

/// The latest calls of a run, each hashed with its result.
#[derive(Debug, Default)]
pub struct Repeats {
    recent: Vec<u64>,
}

impl Repeats {
    /// Returns a nudge for the model if it has been here before.
    pub fn note(&mut self, call: &ToolCall, result: &str) -> Option<&'static str> {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments, result).hash(&mut hasher);
        self.recent.push(hasher.finish());
        self.recent.drain(..self.recent.len().saturating_sub(STOP_AT * MAX_CYCLE_CALLS));
        (self.rounds() >= NUDGE_AT).then_some(
            "[You keep making this call and getting this result. Do not repeat it: \
             try something else, or give your answer now.]",
        )
    }

    pub fn is_stuck(&self) -> bool {
        self.rounds() >= STOP_AT
    }

    /// How many times in a row the latest cycle of calls has occurred.
    fn rounds(&self) -> usize {
        let of_length = |length| {
            let latest = self.recent.rchunks_exact(length).next();
            self.recent.rchunks_exact(length).take_while(|round| Some(*round) == latest).count()
        };
        (1..=MAX_CYCLE_CALLS).map(of_length).max().unwrap_or(0)
    }
}
