//! The tools that run commands.

pub(super) mod bash;
mod job;
mod pipeline;
pub(super) mod wait;
