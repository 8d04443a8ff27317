//! Notices a model that repeats the same calls with the same results.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::protocol::ToolCall;

/// The model is warned from this round of a cycle on.
const WARN_AT: usize = 3;
const STOP_AT: usize = 5;
const MAX_WARNINGS: usize = 3;
/// A cycle that takes this long in every round is waiting for something.
const MIN_POLLING_ROUND: Duration = Duration::from_millis(500);
/// Such a cycle may rightly see no change for this many more rounds, within this time.
const MAX_POLLING_ROUNDS: usize = 100;
const MAX_POLLING_TIME: Duration = Duration::from_secs(600);
/// A cycle may have this many different calls in it.
const MAX_CYCLE_CALLS: usize = 3;
const MAX_RECENT_CALLS: usize = (STOP_AT + MAX_POLLING_ROUNDS) * MAX_CYCLE_CALLS;

/// The latest calls of a run.
#[derive(Debug, Default)]
pub struct Repeats {
    recent: Vec<Made>,
    warnings: usize,
}

#[derive(Debug)]
struct Made {
    /// The call is hashed with its result.
    hash: u64,
    duration: Duration,
}

impl Repeats {
    /// Returns whether the model is to be warned that it has been here before.
    pub fn note(&mut self, call: &ToolCall, result: &str, duration: Duration) -> bool {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments, result).hash(&mut hasher);
        self.recent.push(Made { hash: hasher.finish(), duration });
        self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT_CALLS));
        let is_repeat = self.rounds() >= WARN_AT;
        self.warnings += usize::from(is_repeat);
        is_repeat
    }

    pub fn is_stuck(&self) -> bool {
        self.rounds() >= STOP_AT
    }

    /// Whether the model has been warned several times, in one loop or in several.
    pub fn ignores_warnings(&self) -> bool {
        self.warnings >= MAX_WARNINGS
    }

    /// How many times in a row the latest cycle of calls has occurred, less those allowed for polling.
    fn rounds(&self) -> usize {
        (1..=MAX_CYCLE_CALLS).map(|length| self.rounds_of(length)).max().unwrap_or(0)
    }

    fn rounds_of(&self, length: usize) -> usize {
        let Some(latest) = self.recent.rchunks_exact(length).next() else { return 0 };
        let mut rounds: usize = 0;
        let mut shortest_wait = Duration::MAX;
        for round in self.recent.rchunks_exact(length) {
            if round.iter().zip(latest).any(|(one, other)| one.hash != other.hash) {
                break;
            }
            rounds += 1;
            // The wait is one call. Several quick ones do not add up to it.
            let wait = round.iter().map(|made| made.duration).max().unwrap_or_default();
            shortest_wait = shortest_wait.min(wait);
        }
        if shortest_wait < MIN_POLLING_ROUND {
            return rounds;
        }
        let in_time = MAX_POLLING_TIME.div_duration_f64(shortest_wait) as usize;
        rounds.saturating_sub(in_time.min(MAX_POLLING_ROUNDS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `cycle` has the milliseconds that each of its calls takes.
    fn rounds_until_stuck(cycle: &[u64]) -> usize {
        let mut repeats = Repeats::default();
        let mut is_stuck_after_a_round = || {
            for ms in cycle {
                let call = ToolCall::new(format!("sleep {ms}"), Default::default());
                repeats.note(&call, "pending", Duration::from_millis(*ms));
            }
            repeats.is_stuck()
        };
        (1..1000).find(|_| is_stuck_after_a_round()).unwrap()
    }

    #[test]
    fn a_cycle_that_takes_time_gets_more_rounds_than_a_loop() {
        assert_eq!(rounds_until_stuck(&[300]), STOP_AT);
        assert_eq!(rounds_until_stuck(&[2000]), STOP_AT + MAX_POLLING_ROUNDS);
        assert_eq!(rounds_until_stuck(&[500, 3]), STOP_AT + MAX_POLLING_ROUNDS);
        assert_eq!(rounds_until_stuck(&[60_000]), STOP_AT + 10);
    }
}
