//! The table of all commands, and the commands that list them.

use std::path::Path;

use anyhow::{Result, bail};

use super::definition::{Command, split};
use super::{
    commit, context, doctor, general, login, merge, model, permission, profile, review, run,
    screen, session, tools, undo, window,
};
use crate::agent::View;
use crate::context::{OWN_PREFIX, Scope, Skill, templates};
use crate::engine::Handler::Now;
use crate::engine::{Commands, Handler, Response};
use crate::mcp::PROMPT_PREFIX;
use crate::protocol::{Reply, Suggestion};
use crate::text::{human, nearest, truncate};

const LISTINGS: &[Command] = &[
    Command::new("/help", "List the commands and keys", Now(help)),
    Command::new("/skills", "List the skills and templates", Now(skills)),
];

/// The headings of `/help`, and the commands under each.
const TOPICS: &[(&str, &[&[Command]])] = &[
    ("General", &[LISTINGS, general::COMMANDS]),
    ("Model", &[model::COMMANDS, profile::COMMANDS, login::COMMANDS, doctor::COMMANDS]),
    ("Permissions and limits", &[permission::COMMANDS, run::COMMANDS]),
    ("Context and tools", &[context::COMMANDS, window::COMMANDS, tools::COMMANDS]),
    ("Sessions", &[session::COMMANDS]),
    ("Changes", &[undo::COMMANDS, review::COMMANDS, commit::COMMANDS, merge::COMMANDS]),
    ("Screen", &[screen::COMMANDS]),
];

/// A bare `/` lists these first.
const MOST_USED: [&str; 8] =
    ["/model", "/mode", "/diff", "/undo", "/sessions", "/clear", "/compact", "/help"];

fn all() -> impl Iterator<Item = &'static Command> {
    TOPICS.iter().flat_map(|(_, files)| files.iter().copied().flatten())
}

fn named(name: &str) -> Option<&'static Command> {
    all().find(|command| command.names().any(|known| known.eq_ignore_ascii_case(name)))
}

/// Whether a built-in command has the name of a template or a skill. The built-in always wins,
/// so that no repository can put its own prompt behind `/key` or `/mode`.
pub fn hides_own(name: &str) -> bool {
    named(name).is_some()
}

/// Every command's usage and help.
pub fn rows() -> impl Iterator<Item = [String; 2]> {
    let commands = all().map(|command| {
        let also = command.aliases.iter().map(|alias| format!(" (also {alias})"));
        [command.usage.into(), format!("{}{}", command.help, also.collect::<String>())]
    });
    let templates = templates::built_in().map(|template| {
        [format!("/{} {}", template.name, template.hint).trim().into(), template.description]
    });
    commands.chain(templates)
}

/// The built-in commands.
pub struct Table;

impl Commands for Table {
    fn find<'a>(&self, view: &View, line: &'a str) -> Option<(Handler, &'a str)> {
        let (name, arguments) = split(line.trim());
        // The engine expands templates and skills, as it does in any prompt.
        if own(view).any(|own| own.line == name) {
            return None;
        }
        if let Some(command) = named(name) {
            let renamed = with_own_prefix(name);
            if own(view).any(|own| own.line == renamed) {
                view.frontend().warn_once([format!("{name} is built in. Yours is {renamed}.")]);
            }
            return Some((command.handler, arguments));
        }
        // A server may not have listed its prompts yet.
        let bare = name.strip_prefix('/')?;
        if bare.starts_with(PROMPT_PREFIX) || view.step().library.template(bare).is_some() {
            return None;
        }
        // `/etc/hosts is wrong` and `/tmp is full` start with a path.
        let is_path =
            bare.contains(['/', '.']) || (!arguments.is_empty() && Path::new(name).exists());
        if is_path { None } else { Some((Handler::Now(unknown), line.trim())) }
    }

    fn complete(&self, view: &View, line: &str) -> Vec<Suggestion> {
        let Some((name, start)) = line.split_once(' ') else {
            let suggest = |command: &Command| {
                let name = command.names().find(|name| name.starts_with(line))?;
                Some(Suggestion::new(name, command.help))
            };
            let own: Vec<_> = own(view).filter(|own| own.line.starts_with(line)).collect();
            let mut found: Vec<_> = all().filter_map(suggest).collect();
            if line == "/" {
                let rank = |name: &str| MOST_USED.iter().position(|known| *known == name);
                found.sort_by_key(|command| rank(&command.line).unwrap_or(usize::MAX));
            }
            return [found, own].concat();
        };
        let choices = named(name).map(|command| (command.choices)(view)).unwrap_or_default();
        let choices = choices.into_iter().filter(|choice| choice.contains(start));
        choices.map(|c| Suggestion::new(format!("{name} {c}"), "")).collect()
    }
}

/// Lists the user's templates and skills, each under a name that reaches it.
fn own(view: &View) -> impl Iterator<Item = Suggestion> + use<> {
    let mut own: Vec<_> = view.step().library.commands().collect();
    own.extend(view.step().installed.servers.commands());
    for own in own.iter_mut().filter(|own| hides_own(&own.line)) {
        own.line = with_own_prefix(&own.line);
    }
    own.into_iter()
}

fn with_own_prefix(name: &str) -> String {
    name.replacen('/', &format!("/{OWN_PREFIX}"), 1)
}

fn unknown(view: &View, line: &str) -> Result<Response> {
    let own: Vec<_> = own(view).collect();
    let built_in = all().flat_map(Command::names);
    let (name, _) = split(line);
    match nearest(
        name,
        own.iter().map(|own| own.line.as_str()).chain(built_in.map(|name| -> &str { name })),
    ) {
        Some(near) => bail!("There is no command {name}. Did you mean {near}?"),
        None => bail!("There is no command {name}. /help lists them."),
    }
}

fn help(_: &View, _: &str) -> Result<Response> {
    let mut rows = rows();
    let mut sections = Vec::new();
    for (heading, files) in TOPICS {
        let count = files.iter().map(|commands| commands.len()).sum();
        sections.push(format!("{heading}\n{}", human::columns(rows.by_ref().take(count))));
    }
    let prompts = human::columns(rows);
    sections.push(format!("Prompts\n{prompts}"));
    Ok(Response::Reply(Reply::Help { commands: sections.join("\n\n") }))
}

fn skills(view: &View, _: &str) -> Result<Response> {
    let library = view.step().library.clone();
    let folders = &view.config().folders;
    let row = |name: &str, scope: String, sort: String, description: &str| {
        let name = format!("/{name}");
        let name = if hides_own(&name) { with_own_prefix(&name) } else { name };
        [name, scope, sort, truncate::one_line(description, 80)]
    };
    let skills = Skill::presences(&library.skills, view.model().context_window);
    let skills = skills.map(|(skill, presence)| {
        row(&skill.name, skill.scope.to_string(), presence.to_string(), &skill.description)
    });
    let templates = library.templates.iter().filter(|template| template.scope != Scope::BuiltIn);
    let templates = templates.map(|template| {
        row(&template.name, template.scope.to_string(), "template".into(), &template.description)
    });
    let mut listing = human::columns(skills.chain(templates));
    if listing.is_empty() {
        let path = folders.show(&folders.settings.join("skills/NAME/SKILL.md"));
        listing = format!("There are no skills. Write one as {path}, then /reload.");
    }
    Response::text(listing)
}
