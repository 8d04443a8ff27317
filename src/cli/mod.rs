//! The program: arguments in, exit status out. This is where the parts are wired together.

mod args;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use self::args::Args;
use crate::command;
use crate::config::Config;
use crate::engine::{Engine, Events, Handle};
use crate::headless::print::{self, Report};
use crate::headless::{console, stdin};
use crate::host::process;
use crate::protocol::Op;

/// Runs the `agent` program with the process's arguments.
pub fn main() -> ExitCode {
    let args = Args::parse();
    let status = on_runtime(&args).unwrap_or_else(|error| {
        let message = format!("{error:#}");
        console::err(&format!("error: {message}"));
        _ = Report::failure(message).print(args.output.style());
        2
    });
    process::end_strays();
    status.into()
}

fn on_runtime(args: &Args) -> Result<u8> {
    // One thread starts fastest, and all slow work goes to the blocking pool anyway.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(run(args));
    runtime.shutdown_background();
    status
}

/// An error means wrong usage or configuration.
async fn run(args: &Args) -> Result<u8> {
    let config = Config::load(args.overrides())?;
    let task = args.print.as_deref().context("give a task with -p")?;
    let text = stdin::task(task)?;
    // Only a `/` is interpreted: a script that passes text on must not find it run as `!command`.
    let task = if text.starts_with('/') {
        Op::Input { text }
    } else {
        Op::Prompt { text, images: vec![] }
    };
    let (handle, events) = start(config, args)?;
    Ok(print::run(handle, events, task, args.output.style()).await.unwrap_or_else(failed))
}

fn start(config: Config, args: &Args) -> Result<(Handle, Events)> {
    let options = args.options(&config)?;
    Engine::start(config, options, &command::Table)
}

/// Reports a failure that came after a good start.
fn failed(error: anyhow::Error) -> u8 {
    console::err(&format!("error: {error:#}"));
    1
}
