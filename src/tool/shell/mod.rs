//! The tools that run commands.

pub(super) mod bash;
mod job;
pub(super) mod wait;
