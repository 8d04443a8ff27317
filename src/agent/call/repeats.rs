//! Notices a model that repeats the same calls with the same results.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::protocol::ToolCall;

/// The model is warned from this round of a cycle on.
const WARN_AT: usize = 3;
const STOP_AT: usize = 5;
const MAX_WARNINGS: usize = 3;
/// A cycle with a wait in it is polling, which may rightly see no change for this many more rounds.
const POLLING_ROUNDS: usize = 100;
/// A cycle may have this many different calls in it.
const MAX_CYCLE_CALLS: usize = 3;
const MAX_RECENT_CALLS: usize = (STOP_AT + POLLING_ROUNDS) * MAX_CYCLE_CALLS;

/// The latest calls of a run.
#[derive(Debug, Default)]
pub struct Repeats {
    recent: Vec<Made>,
    warnings: usize,
}

#[derive(Debug, PartialEq)]
struct Made {
    /// The call is hashed with its result.
    hash: u64,
    sleeps: bool,
}

impl Repeats {
    /// Returns a warning for the model if it has been here before.
    pub fn note(&mut self, call: &ToolCall, result: &str) -> Option<&'static str> {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments, result).hash(&mut hasher);
        self.recent.push(Made { hash: hasher.finish(), sleeps: sleeps(call) });
        self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT_CALLS));
        let is_repeat = self.rounds() >= WARN_AT;
        self.warnings += usize::from(is_repeat);
        is_repeat.then_some(
            "[You keep making this call and getting this result. Do not repeat it: \
             try something else, or give your answer now.]",
        )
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
        let of_length = |length| {
            let latest = self.recent.rchunks_exact(length).next()?;
            let rounds = self.recent.rchunks_exact(length).take_while(|round| *round == latest);
            let allowed = if latest.iter().any(|made| made.sleeps) { POLLING_ROUNDS } else { 0 };
            Some(rounds.count().saturating_sub(allowed))
        };
        (1..=MAX_CYCLE_CALLS).filter_map(of_length).max().unwrap_or(0)
    }
}

/// Whether `call` is a command with a wait such as `sleep 2` or `time.sleep(0.5)` in it.
fn sleeps(call: &ToolCall) -> bool {
    let command = call.arguments.get("command").and_then(|command| command.as_str());
    let is_time = |rest: &str| {
        let seconds = rest.trim_start_matches([' ', '(', '0', '.']);
        seconds.starts_with(|c: char| c.is_ascii_digit() || c == '$')
    };
    command.is_some_and(|command| command.split("sleep").skip(1).any(is_time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounds_until_stuck(cycle: &[&str]) -> usize {
        let mut repeats = Repeats::default();
        let mut is_stuck_after_a_round = || {
            for command in cycle {
                let arguments = [("command".into(), (*command).into())].into_iter().collect();
                repeats.note(&ToolCall::new("bash", arguments), "pending");
            }
            repeats.is_stuck()
        };
        (1..1000).find(|_| is_stuck_after_a_round()).unwrap()
    }

    #[test]
    fn polling_gets_many_more_rounds_than_a_loop() {
        for cycle in [&["check"][..], &["sleep 0; check"], &["grep sleep a.py"]] {
            assert_eq!(rounds_until_stuck(cycle), STOP_AT, "{cycle:?}");
        }
        for cycle in [&["sleep 2; check"][..], &["check && sleep 0.5"], &["sleep 9", "check"]] {
            assert_eq!(rounds_until_stuck(cycle), STOP_AT + POLLING_ROUNDS, "{cycle:?}");
        }
    }
}
