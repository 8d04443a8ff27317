//! Commands that shape a run.

use anyhow::{Result, anyhow};

use super::definition::Command;
use crate::agent::Agent;
use crate::config::Limit;
use crate::engine::Handler::Now;
use crate::engine::Response;

pub const COMMANDS: &[Command] =
    &[Command::new("/max_iterations [N|-1]", "Limit the turns of a run", Now(max_iterations))
        .choices(|_| vec!["-1".into()])];

fn max_iterations(agent: &Agent, count: &str) -> Result<Response> {
    if !count.is_empty() {
        let limit = Limit::try_from(count.parse::<i64>().unwrap_or(0));
        let limit = limit.map_err(|why| anyhow!("`{count}`: {why}."))?;
        agent.controls.update(|config| config.settings.max_iterations = limit);
    }
    Response::text(format!("Turns in a run: {}", agent.config().settings.max_iterations))
}
