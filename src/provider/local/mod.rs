//! Running a model on this computer, through Ollama.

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

/// Models with native tools, best first: the memory needed with a window of 32K, and the name.
const DEFAULTS: [(u64, &str); 5] = [
    (30 * GB, "qwen3-coder:30b"),
    (20 * GB, "gpt-oss:20b"),
    (14 * GB, "qwen3:8b"),
    (8 * GB, "qwen3:4b"),
    (0, "qwen3:1.7b"),
];

/// The best coding model for a computer with `memory` bytes.
pub fn default_model(memory: u64) -> &'static str {
    DEFAULTS.iter().find(|(needed, _)| memory >= *needed).map_or("", |(_, name)| name)
}
