//! The tools and the model that a subagent's definition comes to.

use anyhow::{Context, Result, ensure};

use crate::config::Config;
use crate::context::{Definition, Scope};
use crate::protocol::{Tier, ToolKind, tool_name};
use crate::provider::{Model, Remote};
use crate::tool::{Registered, Registry};

/// These tools only read, but they belong to the main conversation.
const WITHHELD: [ToolKind; 3] = [ToolKind::Subagent, ToolKind::Ask, ToolKind::Todo];
/// Other agents' names for those, and for what comes with `bash` here.
const NEEDLESS: [&str; 6] =
    ["Task", "Agent", "AskUserQuestion", "TodoRead", "BashOutput", "KillShell"];

/// The tools of one subagent.
pub struct ToolSet {
    pub tools: Registry,
    /// Whether its definition gives it a tool that can change things.
    pub may_write: bool,
    /// Whether it gives it `bash`. Every subagent may run commands that only read.
    pub may_run: bool,
    /// The names in its definition that mean no tool.
    pub unknown: Vec<String>,
}

impl ToolSet {
    /// Picks from the tools that are `available` to its parent.
    pub fn of(definition: Option<&Definition>, available: &Registry) -> Self {
        let listed = definition.map_or(&[][..], |definition| &definition.tools);
        let disallowed = definition.map_or(&[][..], |definition| &definition.disallowed_tools);
        let names = available.names();
        let means = |written: &str, tool: &str| means(written, tool, &names);
        let is_listed = |tool: &Registered| listed.iter().any(|it| means(it, &tool.spec.name));
        let is_allowed = |tool: &Registered| {
            // A part of a tool cannot be taken away here, so all of it is.
            let covers = |it: &String| means(it.split('(').next().unwrap_or(it), &tool.spec.name);
            !WITHHELD.contains(&tool.kind()) && !disallowed.iter().any(covers)
        };
        let given = available.filter(|tool| is_listed(tool) && is_allowed(tool));
        let may_write = given.iter().any(|tool| tool.tool.tier() != Tier::Read);
        let may_run = given.has(ToolKind::Shell);
        let tools = available.filter(|tool| {
            let is_wanted = match tool.kind() {
                ToolKind::Shell => true,
                ToolKind::Job => may_run,
                _ if listed.is_empty() => tool.tool.tier() == Tier::Read,
                _ => is_listed(tool),
            };
            is_wanted && is_allowed(tool)
        });
        let is_known = |written: &String| {
            NEEDLESS.contains(&written.as_str()) || names.iter().any(|tool| means(written, tool))
        };
        let unknown = listed.iter().filter(|written| !is_known(written)).cloned().collect();
        Self { tools, may_write, may_run, unknown }
    }
}

/// Whether `tool` is what a definition means by `written`, which may be a whole MCP server.
fn means(written: &str, tool: &str, all: &[&str]) -> bool {
    match written.strip_suffix('*') {
        Some(start) => tool.starts_with(start),
        None if tool_name::is_server_of(written, tool) => true,
        None => tool_name::meant(written, all.iter().copied()) == Some(tool),
    }
}

/// The model that `definition` asks for, at its parent's provider.
pub fn model_for(definition: Option<&Definition>, parent: Model, config: &Config) -> Result<Model> {
    let (Some(definition), Some(current)) = (definition, &parent.remote) else { return Ok(parent) };
    let wanted = match definition.model_family() {
        Some(family) if parent.id.contains(family) => None,
        Some(family) => {
            let known = current.route.provider.iter().flat_map(|entry| entry.packaged_models());
            known.map(|model| model.id).find(|id| id.contains(family))
        }
        None => definition.model.clone(),
    };
    let Some(id) = wanted.filter(|id| *id != parent.id) else { return Ok(parent) };
    let remote = Remote::new(config, current.route.choice_of(config, &id));
    let remote = remote.with_context(|| format!("the subagent's model {id} cannot be used"))?;
    ensure!(
        definition.scope == Scope::User
            || remote.route.provider_name() == current.route.provider_name(),
        "a project's subagent cannot switch to another provider, as {id} would. Leave `agent` out."
    );
    remote.require_price(&config.settings)?;
    let mut model = Model::from(remote);
    model.key_variables.extend(parent.key_variables);
    Ok(model)
}
