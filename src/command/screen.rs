//! Commands about what is on the screen. The front end does the showing.

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::definition::{Command, menu};
use crate::agent::View;
use crate::config::themes;
use crate::engine::Handler::Now;
use crate::engine::Response;
use crate::protocol::{MenuItem, Message, Reply, ScreenCommand};
use crate::session::prompts::Prompts;
use crate::text::truncate;

const HISTORY_SHOWN: usize = 20;

pub const COMMANDS: &[Command] = &[
    Command::new("/history [search TEXT]", "List earlier prompts", Now(history))
        .choices(|_| vec!["search".into()]),
    Command::new("/find TEXT", "Search the transcript", Now(find)),
    Command::new("/copy [code]", "Copy the last answer, or its last code block", Now(copy))
        .choices(|_| vec!["code".into()]),
    Command::new("/theme [NAME]", "Choose the colours", Now(theme))
        .choices(|view| themes::all(&view.config().folders)),
    Command::new(
        "/mouse [on|off]",
        "Capture the mouse, or leave it to the terminal",
        Now(|_, state| switch(ScreenCommand::Mouse, state)),
    )
    .choices(on_or_off),
    Command::new(
        "/debug [on|off]",
        "Show requests, events and timings",
        Now(|_, state| switch(ScreenCommand::Debug, state)),
    )
    .choices(on_or_off),
];

fn screen(command: ScreenCommand, argument: &str) -> Result<Response> {
    Ok(Response::Reply(Reply::Screen { command, argument: argument.into() }))
}

fn on_or_off(_: &View) -> Vec<String> {
    vec!["on".into(), "off".into()]
}

fn switch(command: ScreenCommand, state: &str) -> Result<Response> {
    ensure!(matches!(state, "" | "on" | "off"), "`{state}` is neither on nor off.");
    screen(command, state)
}

fn history(view: &View, arguments: &str) -> Result<Response> {
    let needle = arguments.strip_prefix("search ").unwrap_or(arguments).trim().to_lowercase();
    let mut prompts = Prompts::of(&view.config().folders).load();
    prompts.retain(|line| !line.starts_with("/history") && line.to_lowercase().contains(&needle));
    let latest = prompts.iter().skip(prompts.len().saturating_sub(HISTORY_SHOWN));
    match latest.map(|prompt| truncate::one_line(prompt, 200)).collect::<Vec<_>>().join("\n") {
        none if none.is_empty() => Response::text("No earlier prompts match."),
        lines => Response::text(lines),
    }
}

fn find(_: &View, text: &str) -> Result<Response> {
    ensure!(!text.is_empty(), "Say what to look for: /find TEXT");
    screen(ScreenCommand::Find, text)
}

fn copy(view: &View, what: &str) -> Result<Response> {
    let session = view.session();
    let mut answers = session.records().iter().rev().filter_map(|r| match r.message()? {
        Message::Assistant(reply) if !reply.text.trim().is_empty() => Some(reply.text.trim()),
        _ => None,
    });
    let text = match what {
        "" => answers.next().context("There is no answer to copy yet.")?.into(),
        "code" => answers.find_map(last_code).context("No answer has a code block yet.")?,
        _ => bail!("Use /copy for the last answer, or /copy code for its last code block."),
    };
    screen(ScreenCommand::Copy, &text)
}

fn last_code(markdown: &str) -> Option<String> {
    let mut open = None;
    let mut last = None;
    for event in Parser::new(markdown) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(code)) => code.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => last = open.take(),
            _ => {}
        }
    }
    last.map(|code| code.trim_end().into())
}

fn theme(view: &View, name: &str) -> Result<Response> {
    let names = themes::all(&view.config().folders);
    if name.is_empty() {
        let current = &view.config().settings.theme;
        let item = |value| MenuItem { current: value == *current, value, detail: String::new() };
        return menu("Theme", "/theme", names.into_iter().map(item).collect());
    }
    themes::check(&view.config().folders, name)?;
    view.controls().update(|config| config.settings.theme = name.into());
    screen(ScreenCommand::Theme, name)
}
