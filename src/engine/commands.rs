//! What the engine needs to know about slash commands, which live a layer above.

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, View};
use crate::protocol::{Reply, Suggestion};

/// A table of slash commands.
pub trait Commands: Send + Sync {
    /// Returns the handler for `line` and its arguments, or `None` if the line is a prompt.
    fn find<'a>(&self, view: &View, line: &'a str) -> Option<(Handler, &'a str)>;

    fn complete(&self, view: &View, line: &str) -> Vec<Suggestion>;
}

/// A command's reply to come.
pub type Pending<'a> = BoxFuture<'a, Result<Response>>;

/// A command's code. What it takes says when it may run.
#[derive(Clone, Copy)]
pub enum Handler {
    /// It runs at once, even during a run.
    Now(fn(&View, &str) -> Result<Response>),
    /// It takes a while, so it runs beside whatever is under way.
    Look(for<'a> fn(&'a View, &'a str) -> Pending<'a>),
    /// It waits until all earlier work is done. Cancelling drops it.
    Idle(for<'a> fn(&'a mut Agent, &'a str) -> Pending<'a>),
    /// It waits like `Idle`, but it must not be dropped half way, so it watches the token itself.
    Careful(for<'a> fn(&'a mut Agent, &'a str, &'a CancellationToken) -> Pending<'a>),
}

/// What a command has to show.
pub enum Response {
    Reply(Reply),
    Nothing,
}

impl Response {
    pub fn text(text: impl Into<String>) -> Result<Self> {
        Ok(Self::Reply(Reply::text(text)))
    }
}
