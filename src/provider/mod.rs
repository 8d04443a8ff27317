//! Talks to models. A request goes in; deltas and exactly one outcome come out.
//!
//! A [`Choice`] is resolved to a [`Route`], which a [`Remote`] sends requests along in one of the
//! protocols in `wire/`. What a server does differently is data: see `quirks/` and `error/`.

pub mod endpoint;
mod error;
pub mod http;
mod interface;
pub mod local;
pub mod login;
mod model;
mod preflight;
mod quirks;
pub mod select;
pub mod text_protocol;
mod wire;

pub use endpoint::{Inspector, Remote};
pub use error::{ErrorKind, ProviderError};
pub use interface::{Delta, Provider, Request, Sink, ToolChoice};
pub use model::Model;
pub use select::{Choice, Route, Source};
