//! The last row of the screen.

use super::render::{Look, Row, wrap};
use super::theme::Role;
use crate::config::Mode;
use crate::protocol::Status;
use crate::text::{human, sanitise, truncate};

const SEPARATOR: &str = " · ";

/// Where the work is, in the forms that people know it by.
#[derive(Debug, Default)]
pub struct Location {
    pub folder: String,
    pub branch: Option<String>,
}

struct Item {
    /// The wordings, from the longest. Each has the rank at which it is given up.
    wordings: Vec<(u8, String)>,
    role: Role,
}

pub fn row(status: &Status, place: &Location, width: usize, look: &Look) -> Row {
    let mut items = items(status, place, width);
    for rank in 0..=u8::MAX {
        let shown = items.iter().filter_map(|item| item.wordings.first());
        let used: usize = shown.map(|(_, text)| wrap::width(text) + wrap::width(SEPARATOR)).sum();
        if used <= width + wrap::width(SEPARATOR) {
            break;
        }
        for item in items.iter_mut() {
            item.wordings.retain(|(until, _)| *until != rank);
        }
    }
    let shown =
        items.iter().filter_map(|item| Some(look.span(item.role, &item.wordings.first()?.1)));
    shown.flat_map(|span| [look.span(Role::Muted, SEPARATOR), span]).skip(1).collect()
}

fn items(status: &Status, place: &Location, width: usize) -> Vec<Item> {
    let item = |role, wordings: &[(u8, String)]| Item { wordings: wordings.into(), role };
    let model = sanitise::strip(&status.model);
    let mode = status.mode.to_string();
    let confined = status.sandbox.as_ref().map_or(mode.clone(), |how| format!("{mode} ({how})"));
    let branch = place.branch.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let name = place.folder.rsplit('/').next().unwrap_or_default();
    let percent = status.context_tokens.saturating_mul(100) / status.context_window.max(1);
    let window = human::count(status.context_window).replace(".0", "");
    let has_tokens = status.usage.prompt() > 0 || status.usage.output > 0;
    let cost = if has_tokens && status.usage.cost.is_some() {
        Some((7, human::cost(status.usage.cost)))
    } else {
        None
    };
    let running = status.running_jobs();
    let jobs = if running > 0 { Some((10, human::plural(running, "job"))) } else { None };
    let check = status.check.as_ref().map(|command| {
        [(4, format!("check: {}", truncate::one_line(command, 24))), (11, "check".into())]
    });
    vec![
        item(Role::Name, &[(5, model.to_string()), (u8::MAX, wrap::clip(&model, width / 3))]),
        item(
            if status.mode == Mode::Full { Role::Warning } else { Role::Accent },
            &[(6, confined), (u8::MAX, mode)],
        ),
        item(Role::Success, check.as_slice().as_flattened()),
        item(
            Role::Muted,
            &[
                (0, format!("{}{branch}", place.folder)),
                (4, format!("{name}{branch}")),
                (8, name.into()),
            ],
        ),
        item(
            if percent >= 80 { Role::Warning } else { Role::Muted },
            &[(2, format!("{percent}% of {window}")), (9, format!("{percent}%"))],
        ),
        item(Role::Accent, jobs.as_slice()),
        item(Role::Muted, cost.as_slice()),
        item(Role::Muted, &[(3, status.session_id.clone())]),
    ]
}
