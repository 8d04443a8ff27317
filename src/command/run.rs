//! Commands that shape a run.

use anyhow::{Result, anyhow};

use super::definition::Command;
use crate::agent::View;
use crate::config::Limit;
use crate::context::project::test_command;
use crate::engine::Handler::{Careful, Now};
use crate::engine::Response;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/check [COMMAND|off]",
        "Set the command that must pass before a run is done",
        Now(check),
    )
    .choices(|view| {
        test_command(&view.config().folders.cwd)
            .into_iter()
            .chain(["off"])
            .map(String::from)
            .collect()
    }),
    Command::new(
        "/prove",
        "Run the session's new tests on the old code",
        Careful(|agent, _, cancel| {
            Box::pin(async { Response::text(agent.context(cancel).prove().await?) })
        }),
    ),
    Command::new("/max_iterations [N|-1]", "Limit the steps of a run", Now(max_iterations))
        .choices(|_| vec!["-1".into()]),
];

fn check(view: &View, command: &str) -> Result<Response> {
    if !command.is_empty() {
        let check = if command != "off" { Some(command.to_owned()) } else { None };
        view.controls().update(|config| config.settings.check = check);
    }
    let config = view.config();
    Response::text(match config.settings.check_command() {
        Some(command) => format!("A run that changes files is done only when `{command}` passes."),
        None => {
            let example = test_command(&config.folders.cwd).unwrap_or("COMMAND");
            format!("There is no check. `/check {example}` sets one.")
        }
    })
}

fn max_iterations(view: &View, count: &str) -> Result<Response> {
    if !count.is_empty() {
        let limit = Limit::try_from(count.parse::<i64>().unwrap_or(0));
        let limit = limit.map_err(|why| anyhow!("`{count}`: {why}."))?;
        view.controls().update(|config| config.settings.max_iterations = limit);
    }
    Response::text(format!("Steps in a run: {}", view.config().settings.max_iterations))
}
