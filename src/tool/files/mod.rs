//! The tools that read, search and change files.

mod change;
pub(super) mod edit;
pub(super) mod notebook;
pub(super) mod page;
pub(super) mod patch;
mod placeholder;
pub(super) mod read;
pub(super) mod screen;
pub(super) mod search;
pub(super) mod seen;
mod target;
pub(super) mod write;
