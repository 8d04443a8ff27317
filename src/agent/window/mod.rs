//! Keeps the conversation inside the model's context window.

pub mod compaction;
pub mod handoff;
mod plan;
mod summary;
