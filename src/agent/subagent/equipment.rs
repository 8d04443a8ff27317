//! The tools and the model that a subagent's definition comes to.

use anyhow::{Context, Result, ensure};

use crate::config::Config;
use crate::context::{Definition, Scope};
use crate::protocol::{Tier, tool_name};
use crate::provider::{Model, Remote};
use crate::tool::{Origin, Registered, Registry};

/// These tools only read, but they belong to the main conversation.
const WITHHELD: [&str; 3] = ["task", "ask", "todo"];
/// Other agents' names for those, and for what comes with `bash` here.
const NEEDLESS: [&str; 6] =
    ["Task", "Agent", "AskUserQuestion", "TodoRead", "BashOutput", "KillShell"];

/// The tools of one subagent.
pub struct Equipment {
    pub tools: Registry,
    /// Whether its definition gives it a tool that can change things.
    pub may_write: bool,
    /// Whether it gives it `bash`. Every subagent may run commands that only read.
    pub may_run: bool,
    /// The names in its definition that mean no tool.
    pub unknown: Vec<String>,
}

impl Equipment {
    /// Picks from the tools that are `available` to its parent.
    pub fn of(definition: Option<&Definition>, available: &Registry) -> Self {
        let listed = definition.map_or(&[][..], |definition| &definition.tools);
        let disallowed = definition.map_or(&[][..], |definition| &definition.disallowed_tools);
        let names = available.names();
        let means = |written: &str, tool: &str| means(written, tool, &names);
        let is_listed = |tool: &str| listed.iter().any(|written| means(written, tool));
        let is_allowed = |tool: &str| {
            // A part of a tool cannot be taken away here, so all of it is.
            let covers =
                |written: &String| means(written.split('(').next().unwrap_or(written), tool);
            !WITHHELD.contains(&tool) && !disallowed.iter().any(covers)
        };
        let is_given = |tool: &str| is_listed(tool) && is_allowed(tool);
        let may_write = available
            .iter()
            .any(|tool| tool.tool.tier() != Tier::Read && is_given(&tool.spec.name));
        let tools = available.filter(|Registered { spec, tool, origin, .. }| {
            let is_built_in = *origin == Origin::BuiltIn;
            let is_wanted = match spec.name.as_str() {
                "bash" if is_built_in => true,
                "wait" if is_built_in => is_given("bash"),
                _ if listed.is_empty() => tool.tier() == Tier::Read,
                name => is_listed(name),
            };
            is_wanted && is_allowed(&spec.name)
        });
        let is_known = |written: &String| {
            NEEDLESS.contains(&written.as_str()) || names.iter().any(|tool| means(written, tool))
        };
        let unknown = listed.iter().filter(|written| !is_known(written)).cloned().collect();
        Self { tools, may_write, may_run: is_given("bash"), unknown }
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
    let mut model = Model::from(remote);
    model.key_variables.extend(parent.key_variables);
    Ok(model)
}
