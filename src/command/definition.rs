//! What a command is, and the helpers that handlers share.

use std::path::PathBuf;

use anyhow::Result;

use crate::agent::View;
use crate::engine::{Handler, Response};
use crate::protocol::{Menu, MenuItem, Reply};

/// One row of the command table.
#[derive(Clone, Copy)]
pub struct Command {
    /// The name and what may follow it: `/model [list|NAME]`.
    pub usage: &'static str,
    pub help: &'static str,
    pub handler: Handler,
    pub aliases: &'static [&'static str],
    /// What its argument can be.
    pub choices: fn(&View) -> Vec<String>,
}

impl Command {
    pub const fn new(usage: &'static str, help: &'static str, handler: Handler) -> Self {
        Self { usage, help, handler, aliases: &[], choices: |_| Vec::new() }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn choices(self, choices: fn(&View) -> Vec<String>) -> Self {
        Self { choices, ..self }
    }

    pub fn name(&self) -> &'static str {
        split(self.usage).0
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name()).chain(self.aliases.iter().copied())
    }
}

/// The first word, and the rest.
pub fn split(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

/// A path as someone typed it. A file that is dropped on the terminal comes quoted or escaped.
pub fn typed_path(view: &View, text: &str) -> PathBuf {
    let as_typed = view.config().folders.resolve(text);
    match shlex::split(text).as_deref() {
        Some([word]) if !as_typed.exists() => view.config().folders.resolve(word),
        _ => as_typed,
    }
}

/// Offers `items`, and runs `command` with the one that is chosen.
pub fn menu(title: impl Into<String>, command: &str, items: Vec<MenuItem>) -> Result<Response> {
    let title = title.into();
    let command = format!("{command} {{}}");
    Ok(Response::Reply(Reply::Menu(Menu { title, items, command, actions: Vec::new() })))
}
