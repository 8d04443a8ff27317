//! Commands about what the model is told.

use anyhow::Result;

use super::Command;
use crate::engine::Handler::Now;
use crate::engine::{Engine, Response};

pub const COMMANDS: &[Command] =
    &[Command::new("/prompt", "Show the system prompt as it is sent", Now(prompt))];

fn prompt(engine: &mut Engine, _: &str) -> Result<Response> {
    Response::text(engine.request().system)
}
