//! What all front ends share: words for people, progress lines, the console and the clipboard.

pub mod clipboard;
pub mod console;
pub mod notes;
pub mod paste;
pub mod plain;
pub mod progress;
mod quit;

pub use quit::QuitGuard;
