//! Noticing a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::protocol::ToolCall;

const NUDGE_AT: usize = 3;
const STOP_AT: usize = 5;
/// A circle may have this many different calls in it.
const LONGEST_CYCLE: usize = 3;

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
        self.recent.drain(..self.recent.len().saturating_sub(STOP_AT * LONGEST_CYCLE));
        (self.rounds() >= NUDGE_AT).then_some(
            "[You keep making this call and getting this result. Do not repeat it: \
             try something else, or give your answer now.]",
        )
    }

    pub fn is_stuck(&self) -> bool {
        self.rounds() >= STOP_AT
    }

    /// How many times running the latest calls have come round.
    fn rounds(&self) -> usize {
        let of_length = |length| {
            let latest = self.recent.rchunks_exact(length).next();
            self.recent.rchunks_exact(length).take_while(|round| Some(*round) == latest).count()
        };
        (1..=LONGEST_CYCLE).map(of_length).max().unwrap_or(0)
    }
}
