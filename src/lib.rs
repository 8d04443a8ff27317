//! A coding agent as a library: the engine of the `agent` program, for your own.
//!
//! ```no_run
//! use agent::{Agent, Mode, Model};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let agent = Agent::builder(Model::at("http://localhost:8080/v1", "coder"), "Be brief.")
//!     .built_in_tools("core")
//!     .mode(Mode::Auto)
//!     .build().await?;
//! println!("{}", agent.prompt("Make the tests pass").await.text);
//! # Ok(())
//! # }
//! ```
//!
//! - [`Agent::builder`] starts from nothing, and [`Agent::application`] from the user's set-up.
//! - [`Agent::subscribe`] gives every [`Event`]; [`Builder::on_approval`] decides on calls.
//! - Bring your own [`Tool`], [`Provider`] or [`McpServer`].
//!
//! With `default-features = false`, the terminal interface and the argument parser are left out.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "the program's share"))]

// From the top layer down: a module imports only those listed after it.
#[cfg(feature = "cli")]
mod cli;

#[cfg(feature = "cli")]
mod tui;

mod api;

mod headless;

mod command;

mod engine;

mod agent;

mod mcp;

mod tool;

mod gate;

mod workspace;

mod jobs;

mod secrets;

mod present;

mod channel;

mod provider;

mod session;

mod policy;

mod context;

mod guidance;

mod hook;

mod oauth;

mod protocol;

mod shell;

mod config;

mod host;

mod text;

#[cfg(test)]
mod testing;

pub use api::{Agent, Builder, Model, Subscription};
/// Needed on an `impl` of [`Provider`].
pub use async_trait::async_trait;
pub use channel::Report;
#[cfg(feature = "cli")]
pub use cli::main;
pub use config::{Mode, Thinking};
pub use host::sandbox::SandboxHint;
pub use mcp::{Server as McpServer, Transport as McpTransport};
pub use protocol::*;
pub use provider::{Delta, ErrorKind, Provider, ProviderError, Request, Sink};
pub use text::diff::{Diff, Hunks};
pub use tool::{Arguments, Context, Output, Prepared, Tool};
