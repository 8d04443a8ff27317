//! The tools that run commands.

pub(super) mod bash;
pub(super) mod wait;
