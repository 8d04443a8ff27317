//! The tools that read, search and change files.

pub(super) mod edit;
pub(super) mod notebook;
pub(super) mod page;
mod placeholder;
pub(super) mod read;
pub(super) mod screen;
pub(super) mod search;
pub(super) mod target;
pub(super) mod write;
