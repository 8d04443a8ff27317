//! Turns a command's reply into plain text, for front ends that have no screen.

use crate::protocol::{Menu, Reply};
use crate::text::human;

/// What a bare `/debug` says.
pub fn debug_state(is_on: bool) -> &'static str {
    if is_on {
        "Debugging is on. `/debug off` hides it."
    } else {
        "Debugging is off. `/debug on` shows requests, events and timings."
    }
}

/// A command's reply as plain text, if it is the sort that is read.
pub fn reply_text(reply: &Reply) -> Option<String> {
    match reply {
        Reply::Text { text, .. } | Reply::Job { text, .. } | Reply::Help { commands: text } => {
            Some(text.clone())
        }
        Reply::Diffs { diffs } => Some(diffs.iter().map(ToString::to_string).collect()),
        Reply::Menu(menu) => Some(menu_text(menu)),
        _ => None,
    }
}

fn menu_text(menu: &Menu) -> String {
    let rows = menu.items.iter().map(|item| {
        let current = if item.current { "(current) " } else { "" };
        [format!("  {}", item.value), format!("{current}{}", item.detail)]
    });
    let actions = menu.actions.iter().map(|action| (action.label.as_str(), &action.command));
    let hints = std::iter::once(("choose", &menu.command)).chain(actions);
    let hints = hints.map(|(label, command)| {
        let rest = if command.ends_with(' ') { "..." } else { "" };
        format!("\n{label}: {}{rest}", command.replace("{}", "NAME"))
    });
    format!("{}\n{}{}", menu.title, human::columns(rows), hints.collect::<String>())
}
