//! Running a model on this computer, through Ollama.

mod choose;
pub mod hub;
mod library;

pub use library::Library;

/// How far a long step is. `total` is 0 where that is unknown.
#[derive(Debug, Clone, Copy)]
pub struct Progress<'a> {
    pub step: &'a str,
    pub done: u64,
    pub total: u64,
}

pub type ProgressSink<'a> = dyn FnMut(Progress) + 'a;

const GB: u64 = 1_000_000_000;

/// The memory that each needs, best first. The first two, and their figures, are what Ollama
/// recommends for coding; the others are smaller versions of the first.
const DEFAULTS: [(u64, &str); 4] =
    [(14 * GB, "qwen3.5"), (12 * GB, "gemma4"), (8 * GB, "qwen3.5:4b"), (0, "qwen3.5:2b")];

/// The best coding model for a computer with `memory` bytes.
pub fn default_model(memory: u64) -> &'static str {
    DEFAULTS.iter().find(|(needed, _)| memory >= *needed).map_or("", |(_, name)| name)
}
