//! Commands about what the model is told.

use std::collections::BTreeSet;

use anyhow::Result;

use super::definition::Command;
use crate::agent::{Agent, reload};
use crate::engine::Handler::{Idle, Now};
use crate::engine::Response;

pub const COMMANDS: &[Command] = &[
    Command::new("/prompt", "Show the system prompt as it is sent", Now(prompt)),
    Command::new(
        "/reload",
        "Find instructions, skills, templates, tools, rules, hooks and MCP servers again",
        Idle(|agent, _| Box::pin(reload_all(agent))),
    ),
    Command::new(
        "/reload_context",
        "Read the instructions, skills and templates again",
        Idle(|agent, _| Box::pin(reload_context(agent))),
    ),
];

fn prompt(agent: &Agent, _: &str) -> Result<Response> {
    Response::text(agent.model().system_prompt(&agent.request()))
}

async fn reload_all(agent: &Agent) -> Result<Response> {
    let before = reload::inventory(agent);
    reload::everything(agent).await?;
    Response::text(changes(&before, agent))
}

async fn reload_context(agent: &Agent) -> Result<Response> {
    let before = reload::inventory(agent);
    reload::instructions(agent);
    Response::text(changes(&before, agent))
}

/// What a reload has done to the inventory.
pub fn changes(before: &BTreeSet<String>, agent: &Agent) -> String {
    let after = reload::inventory(agent);
    let added = after.difference(before).map(|name| format!("\nAdded {name}"));
    let removed = before.difference(&after).map(|name| format!("\nRemoved {name}"));
    match added.chain(removed).collect::<String>().as_str() {
        "" => "Reloaded. Nothing was added or removed.".into(),
        changes => format!("Reloaded.{changes}"),
    }
}
