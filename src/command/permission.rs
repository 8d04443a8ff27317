//! Commands about what may happen without asking.

use anyhow::{Result, anyhow, bail, ensure};
use strum::VariantNames;

use super::definition::{Command, menu, split, typed_path};
use crate::agent::View;
use crate::config::{Mode, remembered};
use crate::engine::Handler::Now;
use crate::engine::Response;
use crate::policy::Origin;
use crate::policy::grants::Granted;
use crate::protocol::MenuItem;
use crate::text::did_you_mean;

pub const COMMANDS: &[Command] = &[
    Command::new("/mode [plan|ask|auto|full]", "Choose how much happens unasked", Now(mode))
        .choices(|_| Mode::VARIANTS.iter().map(ToString::to_string).collect()),
    Command::new(
        "/permissions [remove RULE]",
        "List the rules and grants, or remove a grant",
        Now(permissions),
    )
    .choices(|view| {
        let grants = view.gate().grants().unwrap_or_default();
        grants.iter().map(|(granted, _)| format!("remove {}", granted.rule)).collect()
    }),
    Command::new("/add-dir DIR", "Count another folder as the project", Now(add_dir)),
];

const MODES: [Mode; 4] = [Mode::Plan, Mode::Ask, Mode::Auto, Mode::Full];

/// A switch shows in the status alone, since a key cycles through the modes.
fn mode(view: &View, name: &str) -> Result<Response> {
    if name.is_empty() {
        let items = MODES.map(|mode| MenuItem {
            value: mode.to_string(),
            detail: mode.meaning().into(),
            current: mode == view.config().settings.mode,
        });
        return menu("Mode", "/mode", items.into());
    }
    // Read as the setting is, so that its other spellings work too.
    let mode = serde_json::from_value(name.to_lowercase().into()).map_err(|_| {
        let hint = did_you_mean(name, Mode::VARIANTS.iter().copied());
        anyhow!("There is no mode `{name}`.{hint} The modes are {}.", Mode::VARIANTS.join(", "))
    })?;
    view.gate().set_mode(mode);
    Ok(Response::Nothing)
}

fn permissions(view: &View, arguments: &str) -> Result<Response> {
    match split(arguments) {
        ("" | "list", "") => Response::text(listing(view)?),
        ("remove", "auto") if remembered::starts_in_auto(&view.config().folders) => {
            remembered::forget_auto(&view.config().folders)?;
            Response::text("This project no longer starts in auto.")
        }
        ("remove", rule) if !rule.is_empty() => {
            view.gate().remove_grant(rule)?;
            Response::text(format!("Removed {rule}."))
        }
        _ => bail!("Use /permissions, or /permissions remove RULE."),
    }
}

fn listing(view: &View) -> Result<String> {
    let config = view.config();
    let tools = &config.settings.tools;
    let mut rows: Vec<[String; 3]> = Vec::new();
    for (list, rules) in [("deny", &tools.deny), ("allow", &tools.allow)] {
        let row = |rule: &String| [list.into(), rule.clone(), config.source_of_rule(list, rule)];
        rows.extend(rules.iter().map(row));
    }
    for denial in &config.foreign_deny {
        rows.push(["deny".into(), denial.rule.clone(), config.folders.show(&denial.file)]);
    }
    let starts_in_auto = remembered::starts_in_auto(&config.folders);
    if starts_in_auto {
        rows.push(["mode".into(), "auto".into(), "saved for this project".into()]);
    }
    let grants = view.gate().grants()?;
    for (Granted { rule, origin }, source) in &grants {
        let is_unconfined = *origin != Origin::Answer && rule.starts_with("bash");
        let reach = if is_unconfined { ", outside the sandbox" } else { "" };
        rows.push(["allow".into(), rule.clone(), format!("{source}{reach}")]);
    }
    let mode = config.settings.mode;
    if rows.is_empty() {
        return Ok(format!("The mode is {mode}. There are no rules or grants."));
    }
    let hint = if grants.is_empty() && !starts_in_auto {
        ""
    } else {
        "\n/permissions remove RULE takes a grant back."
    };
    // Rules and paths can both be long, so they do not share a line.
    let mut text = format!("The mode is {mode}.");
    for group in rows.chunk_by(|[.., one], [.., other]| one == other) {
        text += &format!("\n{}:", group[0][2]);
        for [list, rule, _] in group {
            text += &format!("\n  {list:5}  {rule}");
        }
    }
    Ok(text + hint)
}

fn add_dir(view: &View, typed: &str) -> Result<Response> {
    ensure!(!typed.is_empty(), "Name the folder, as in /add-dir ../library.");
    let mut folders = view.config().folders.clone();
    folders.add_root(&typed_path(view, typed))?;
    let roots: Vec<_> = folders.roots.iter().map(|root| folders.show_from_home(root)).collect();
    view.step().installed.servers.set_roots(&folders.roots);
    view.controls().update(|config| config.folders = folders);
    view.gate().warn_of_mode();
    Response::text(format!("The project is now {}.", roots.join(", ")))
}
