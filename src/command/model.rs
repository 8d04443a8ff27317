//! Commands that choose the model.

use anyhow::Result;

use super::Command;
use crate::engine::Handler::Now;
use crate::engine::{Engine, Response};
use crate::provider;

pub const COMMANDS: &[Command] =
    &[Command::new("/model [NAME]", "Show the model, or switch for this session", Now(model))];

fn model(engine: &mut Engine, name: &str) -> Result<Response> {
    if !name.is_empty() {
        engine.settings_mut().model = Some(name.into());
        engine.model = provider::connect(&engine.config)?;
    }
    Response::text(format!("{} at {}", engine.model.id, engine.model.endpoint))
}
