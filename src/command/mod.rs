//! Slash commands. One table, with a part in each topic's file, drives parsing, help, completion
//! and the reference page.

mod context;
pub mod doctor;
mod general;
pub mod model;
mod permission;
pub mod profile;
mod run;
mod screen;
mod session;
mod tools;
mod undo;
mod window;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::engine::{Commands, Engine, Handler, Response};
use crate::protocol::{Menu, MenuItem, Reply, Suggestion};
use crate::text::{nearest, truncate};

const TOPICS: &[&[Command]] = &[
    general::COMMANDS,
    model::COMMANDS,
    permission::COMMANDS,
    run::COMMANDS,
    context::COMMANDS,
    window::COMMANDS,
    tools::COMMANDS,
    session::COMMANDS,
    undo::COMMANDS,
    screen::COMMANDS,
];

#[derive(Clone, Copy)]
pub struct Command {
    /// The name and what may follow it: `/model [list|NAME]`.
    usage: &'static str,
    help: &'static str,
    handler: Handler,
    aliases: &'static [&'static str],
    /// What its argument can be.
    choices: fn(&Engine) -> Vec<String>,
}

impl Command {
    const fn new(usage: &'static str, help: &'static str, handler: Handler) -> Self {
        Self { usage, help, handler, aliases: &[], choices: |_| Vec::new() }
    }

    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn choices(self, choices: fn(&Engine) -> Vec<String>) -> Self {
        Self { choices, ..self }
    }

    fn name(&self) -> &'static str {
        split(self.usage).0
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(self.aliases.iter().copied())
    }
}

fn all() -> impl Iterator<Item = &'static Command> {
    TOPICS.iter().copied().flatten()
}

fn named(name: &str) -> Option<&'static Command> {
    all().find(|command| command.names().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The first word, and the rest.
fn split(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

/// A path as someone typed it. A file that is dropped on the terminal comes quoted or escaped.
fn typed_path(engine: &Engine, text: &str) -> PathBuf {
    let as_typed = engine.config.folders.resolve(text);
    match shlex::split(text).as_deref() {
        Some([word]) if !as_typed.exists() => engine.config.folders.resolve(word),
        _ => as_typed,
    }
}

/// Offers `items`, and runs `command` with the one that is chosen.
fn menu(title: impl Into<String>, command: &str, items: Vec<MenuItem>) -> Result<Response> {
    let (title, command) = (title.into(), format!("{command} {{}}"));
    Ok(Response::Reply(Reply::Menu(Menu { title, items, command, actions: Vec::new() })))
}

/// Every command's usage and help.
pub fn rows() -> impl Iterator<Item = [String; 2]> {
    all().map(|command| {
        let also = command.aliases.iter().map(|alias| format!(" (also {alias})"));
        [command.usage.into(), format!("{}{}", command.help, also.collect::<String>())]
    })
}

/// The built-in commands.
pub struct Table;

impl Commands for Table {
    fn find<'a>(&self, engine: &Engine, line: &'a str) -> Option<(Handler, &'a str)> {
        let (name, arguments) = split(line.trim());
        if let Some(command) = named(name) {
            return Some((command.handler, arguments));
        }
        // The engine expands templates and skills, as it does in any prompt.
        if own(engine).any(|own| own.line == name) {
            return None;
        }
        // `/etc/hosts is wrong` and `/tmp is full` start with a path.
        let is_path = name.strip_prefix('/')?.contains(['/', '.'])
            || (!arguments.is_empty() && Path::new(name).exists());
        (!is_path).then_some((Handler::Now(unknown), line.trim()))
    }

    fn complete(&self, engine: &Engine, line: &str) -> Vec<Suggestion> {
        let Some((name, start)) = line.split_once(' ') else {
            let suggest = |command: &Command| {
                let name = command.names().find(|name| name.starts_with(line))?;
                Some(Suggestion { line: name.into(), help: command.help.into() })
            };
            let own = own(engine).filter(|own| own.line.starts_with(line));
            return all().filter_map(suggest).chain(own).collect();
        };
        let choices = named(name).map(|command| (command.choices)(engine)).unwrap_or_default();
        let choices = choices.into_iter().filter(|choice| choice.contains(start));
        choices.map(|c| Suggestion { line: format!("{name} {c}"), help: String::new() }).collect()
    }
}

/// The user's templates and skills, but for those that a built-in hides.
fn own(engine: &Engine) -> impl Iterator<Item = Suggestion> {
    let suggestion =
        |(name, help)| Suggestion { line: format!("/{name}"), help: truncate::one_line(help, 80) };
    engine.custom.library.commands().map(suggestion).filter(|own| named(&own.line).is_none())
}

fn unknown(engine: &mut Engine, line: &str) -> Result<Response> {
    let own: Vec<_> = own(engine).collect();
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
