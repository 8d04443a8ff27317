//! A terminal coding agent.

// From the top layer down: a module imports only those listed after it.
#[cfg(feature = "cli")]
mod cli;

#[cfg(feature = "cli")]
mod tui;

mod headless;

mod command;

mod engine;

mod tool;

mod provider;

mod session;

mod checkpoint;

mod policy;

mod context;

mod hook;

mod protocol;

mod config;

mod host;

mod text;

#[cfg(test)]
mod testing;

#[cfg(feature = "cli")]
pub use cli::main;
