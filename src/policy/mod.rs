//! Whether a call may run: a pure function of what it would do and of the mode.

use crate::config::Mode;
use crate::protocol::{Intent, Tier};

/// Each decision carries its reason, which both the user and the model see.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    Allow,
    Ask(String),
    Deny(String),
}

pub fn decide(intent: &Intent, mode: Mode) -> Decision {
    match (mode, intent.tier) {
        (Mode::Full, _) => Decision::Allow,
        (_, Tier::Read) => intent.caution.clone().map_or(Decision::Allow, Decision::Ask),
        (Mode::Plan, _) => Decision::Deny("plan mode only reads".into()),
        (_, Tier::Write) => Decision::Ask("it changes a file".into()),
        (_, Tier::Exec) => Decision::Ask("it runs a command".into()),
    }
}
