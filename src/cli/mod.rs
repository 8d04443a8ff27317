//! The program: arguments in, exit status out. This is where the parts are wired together.

mod args;
mod dialog;
mod init;
mod local;
mod models;
#[cfg(test)]
mod reference;
mod serve;
mod sessions;
mod setup;
mod subcommand;
mod trust;

use std::io::{self, IsTerminal};
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;

use anyhow::Result;
use futures_util::FutureExt;

use self::args::{Args, CommandLine};
use self::local::Local;
use self::setup::Interrupted;
use self::subcommand::Subcommand;
use crate::command;
use crate::config::{Config, variable};
use crate::engine::{Engine, Events, Handle, Options};
use crate::headless::print::{self, Report};
use crate::headless::trace::Recorder;
use crate::headless::{console, line, stdin};
use crate::host::{crash, process};
use crate::protocol::{Op, Status};
use crate::provider::{self, Remote};
use crate::session::prompts::Prompts;
use crate::tui;

/// Runs the `agent` program with the process's arguments.
pub fn main() -> ExitCode {
    let CommandLine { subcommand, args } = CommandLine::from_process();
    crash::log_panics();
    let status = on_runtime(subcommand, &args).unwrap_or_else(|error| misused(error, &args));
    provider::local::stop();
    process::end_strays();
    crash::report().iter().for_each(|report| console::err(report));
    status.into()
}

fn misused(error: anyhow::Error, args: &Args) -> u8 {
    if let Some(Interrupted(stop)) = error.downcast_ref() {
        console::err("");
        return stop.exit_status();
    }
    let message = format!("{error:#}");
    console::err(&format!("error: {message}"));
    _ = Report::failure(message).print(args.output.style());
    2
}

/// An error means wrong usage or configuration.
fn on_runtime(subcommand: Option<Subcommand>, args: &Args) -> Result<u8> {
    // One thread starts fastest, and all slow work goes to the blocking pool anyway.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().on_thread_park(tui::doze::if_requested).build()?;
    let program = async {
        match subcommand {
            Some(subcommand) => subcommand.run(args).await,
            None if args.session.list_sessions => sessions::run(args, None),
            None => launch(args, None).await,
        }
    };
    let status = runtime.block_on(AssertUnwindSafe(program).catch_unwind());
    runtime.shutdown_background();
    status.unwrap_or(Ok(1))
}

/// Finds a model, or sets up the `local` one, and puts it to work.
async fn launch(args: &Args, local: Option<&Local>) -> Result<u8> {
    let is_attended = args.print.is_none();
    let config =
        if is_attended { trust::load_asking(args)? } else { Config::load(args.overrides())? };
    let remote = match local {
        Some(options) => {
            setup::until_signal(local::set_up(&config, options, args.model.base_url.as_deref()))
                .await?
        }
        None if is_attended => setup::model(&config).await?,
        None => setup::found(&config).await?,
    };
    match &args.print {
        Some(task) => do_task(config, args, remote, task).await,
        None => converse(config, args, remote).await,
    }
}

async fn do_task(config: Config, args: &Args, remote: Remote, task: &str) -> Result<u8> {
    let task = Op::task(stdin::task(task)?);
    if matches!(task, Op::Prompt { .. }) {
        // Nobody is there to give a key later.
        remote.route.credential.check()?;
    }
    let options = args.options(&config)?;
    let (handle, events) = start(config, options, remote, args)?;
    Ok(print::run(handle, events, task, args.output.style()).await.unwrap_or_else(failed))
}

async fn converse(config: Config, args: &Args, remote: Remote) -> Result<u8> {
    let first = (!args.prompt.is_empty()).then(|| Op::task(args.prompt.join(" ")));
    let prompts = Prompts::of(&config.folders);
    let prompts = if args.session.no_session { prompts.read_only() } else { prompts };
    let (handle, events) = start(config.clone(), args.options(&config)?, remote, args)?;
    let ended = match args.output.no_tui || !has_screen() {
        true => line::run(handle, events, first, prompts).await,
        false => tui::run(handle, events, first, config, prompts).await,
    };
    Ok(ended.map_or_else(failed, farewell))
}

fn has_screen() -> bool {
    let is_dumb = variable("TERM").is_some_and(|term| term == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

fn start(
    config: Config,
    options: Options,
    remote: Remote,
    args: &Args,
) -> Result<(Handle, Events)> {
    let recorder = Recorder::open(args.output.trace.as_deref(), args.output.metrics.as_deref())?;
    let (handle, events) = Engine::start(config, options, remote.into(), &command::Table)?;
    Ok((handle, recorder.tap(events)))
}

fn farewell((exit_status, status): (u8, Status)) -> u8 {
    if status.session_path.is_some() {
        console::err(&format!("To go on: agent --resume {}", status.session_id));
    }
    exit_status
}

/// Reports a failure that came after a good start.
fn failed(error: anyhow::Error) -> u8 {
    console::err(&format!("error: {error:#}"));
    1
}
