//! Commands about what the model is told.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Command;
use crate::context::Skill;
use crate::engine::Handler::{Idle, Now};
use crate::engine::{Engine, Response};
use crate::text::{human, truncate};

pub const COMMANDS: &[Command] = &[
    Command::new("/prompt", "Show the system prompt as it is sent", Now(prompt)),
    Command::new("/skills", "List the skills and templates", Now(skills)),
    Command::new(
        "/reload",
        "Find instructions, skills, templates, tools, rules, hooks and MCP servers again",
        Idle(|engine, _| Box::pin(reload(engine))),
    ),
    Command::new(
        "/reload_context",
        "Read the instructions, skills and templates again",
        Idle(|engine, _| Box::pin(reload_context(engine))),
    ),
];

fn prompt(engine: &mut Engine, _: &str) -> Result<Response> {
    engine.refresh();
    Response::text(engine.model.system_prompt(&engine.request()))
}

fn skills(engine: &mut Engine, _: &str) -> Result<Response> {
    let (library, folders) = (&engine.custom.library, &engine.config.folders);
    let row = |name: &str, scope: String, sort: String, description: &str| {
        let name = format!("/{name}");
        let hidden = if super::named(&name).is_some() { " (the built-in wins)" } else { "" };
        [format!("{name}{hidden}"), scope, sort, truncate::one_line(description, 80)]
    };
    let skills = Skill::presences(&library.skills, engine.model.context_window);
    let skills = skills.map(|(skill, presence)| {
        row(&skill.name, skill.scope.to_string(), presence.to_string(), &skill.description)
    });
    let templates = library.templates.iter().map(|template| {
        row(&template.name, template.scope.to_string(), "template".into(), &template.description)
    });
    let mut listing = human::columns(skills.chain(templates));
    if listing.is_empty() {
        let path = folders.show(&folders.settings.join("skills/NAME/SKILL.md"));
        listing = format!("There are no skills. Write one as {path}, then /reload.");
    }
    Response::text(listing)
}

async fn reload(engine: &mut Engine) -> Result<Response> {
    let before = engine.inventory();
    engine.reload_library();
    engine.reload_settings().await?;
    engine.reload_scripts(true).await?;
    engine.reload_servers().await?;
    engine.warn_of_rules();
    Response::text(changes(&before, engine))
}

async fn reload_context(engine: &mut Engine) -> Result<Response> {
    let before = engine.inventory();
    engine.reload_library();
    Response::text(changes(&before, engine))
}

/// What a reload has done to the inventory.
pub fn changes(before: &BTreeSet<String>, engine: &Engine) -> String {
    let after = engine.inventory();
    let added = after.difference(before).map(|name| format!("\nAdded {name}"));
    let removed = before.difference(&after).map(|name| format!("\nRemoved {name}"));
    match added.chain(removed).collect::<String>().as_str() {
        "" => "Reloaded. Nothing was added or removed.".into(),
        changes => format!("Reloaded.{changes}"),
    }
}
