//! Commands that shape a run.

use anyhow::{Result, anyhow};

use super::Command;
use crate::config::Limit;
use crate::engine::Handler::Now;
use crate::engine::{Engine, Response};

pub const COMMANDS: &[Command] =
    &[Command::new("/max_iterations [N|-1]", "Limit the turns of a run", Now(max_iterations))
        .choices(|_| vec!["-1".into()])];

fn max_iterations(engine: &mut Engine, count: &str) -> Result<Response> {
    if !count.is_empty() {
        let limit = Limit::try_from(count.parse::<i64>().unwrap_or(0));
        engine.settings_mut().max_iterations = limit.map_err(|why| anyhow!("`{count}`: {why}."))?;
    }
    Response::text(format!("Turns in a run: {}", engine.config.settings.max_iterations))
}
