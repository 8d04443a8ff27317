//! The tools that run commands.

pub(super) mod bash;
pub(super) mod foreground;
mod job;
mod launch;
pub(super) mod user;
pub(super) mod wait;

use std::time::Duration;

/// No call stays with a command for longer, whatever its timeout. Some models give that in milliseconds.
const MAX_WAIT: Duration = Duration::from_secs(600);
