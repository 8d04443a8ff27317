//! Commands about what the model is told.

use std::collections::BTreeSet;

use anyhow::Result;

use super::definition::Command;
use crate::agent::{Agent, View};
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

fn prompt(view: &View, _: &str) -> Result<Response> {
    Response::text(view.model().system_prompt(&view.request()))
}

async fn reload_all(agent: &mut Agent) -> Result<Response> {
    let before = agent.inventory();
    agent.reload().await?;
    Response::text(changes(&before, agent))
}

async fn reload_context(agent: &mut Agent) -> Result<Response> {
    let before = agent.inventory();
    agent.reload_instructions();
    Response::text(changes(&before, agent))
}

/// What a reload has done to the inventory.
pub fn changes(before: &BTreeSet<String>, agent: &mut Agent) -> String {
    let after = agent.inventory();
    let added = after.difference(before).map(|name| format!("\nAdded {name}"));
    let removed = before.difference(&after).map(|name| format!("\nRemoved {name}"));
    match added.chain(removed).collect::<String>().as_str() {
        "" => "Reloaded. Nothing was added or removed.".into(),
        changes => format!("Reloaded.{changes}"),
    }
}
