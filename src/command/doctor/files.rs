//! What is wrong with, or unused in, the user's and other agents' files.

use std::path::Path;

use crate::agent::ToolSet;
use crate::config::Config;
use crate::context::{Discovery, Library, OWN_PREFIX, foreign};
use crate::mcp;
use crate::policy::{Circumstances, Policy};
use crate::text::human;
use crate::tool::Registry;

const MAX_NAMED: usize = 5;

/// `is_taken` says whether a built-in command wins over the user's of that name.
pub fn notes(config: &Config, is_taken: fn(&str) -> bool) -> Vec<String> {
    let policy = Policy::new(config.clone().into(), Circumstances::default());
    let objection = |path: &Path| policy.objection_to_loading(path);
    let (library, mut notes) = Library::load(config, &Discovery::default(), &objection);
    for note in
        foreign::notes(&config.folders, &library).into_iter().chain(subagents(config, &library))
    {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    for name in library.commands().map(|command| command.line).filter(|name| is_taken(name)) {
        notes.push(format!(
            "The built-in {name} hides your template or skill, which is /{OWN_PREFIX}{}.",
            name.trim_start_matches('/')
        ));
    }
    let (servers, warnings) = mcp::config::load(config);
    notes.extend(warnings);
    for (name, entry) in &servers {
        notes.extend(entry.notes().map(|note| format!("MCP server {name}: {note}")));
    }
    notes
}

fn subagents(config: &Config, library: &Library) -> Vec<String> {
    let tools = Registry::built_in(&config.settings);
    let mut notes = Vec::new();
    let lacking = library.subagents.iter().filter_map(|definition| {
        let mut unknown = ToolSet::of(Some(definition), &tools).unknown;
        // No server is running here, so there is no telling which tools they have.
        unknown.retain(|name| !name.starts_with("mcp__"));
        if unknown.is_empty() {
            return None;
        }
        Some(format!("{} ({})", definition.name, unknown.join(", ")))
    });
    let lacking = human::some_of(lacking, MAX_NAMED);
    if !lacking.is_empty() {
        notes.push(format!(
            "These subagents name tools that are not built in: {lacking}. /agents shows what each \
             gets, and /tools has the names."
        ));
    }
    let vague = library.subagents.iter().filter(|definition| definition.model_family().is_some());
    let vague = human::some_of(vague.map(|definition| definition.name.clone()), MAX_NAMED);
    if !vague.is_empty() {
        notes.push(format!(
            "These subagents name a family of models, and use your model unless your provider has \
             that family: {vague}. Give `model` an id to choose one."
        ));
    }
    notes
}
