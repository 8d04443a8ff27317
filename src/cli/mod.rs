//! The program: arguments in, exit status out. This is where the parts are wired together.

mod args;
mod clean;
mod command_line;
mod dialog;
mod examine;
mod init;
mod launch;
mod local;
mod login;
mod mcp;
mod meter;
mod models;
#[cfg(test)]
mod reference;
mod serve;
mod sessions;
mod setup;
mod subcommand;
mod trust;
mod worktrees;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::CommandFactory;
use futures_util::FutureExt;

use self::args::Args;
use self::command_line::CommandLine;
use self::setup::Interrupted;
use self::subcommand::Subcommand;
use crate::channel::Report;
use crate::config::variable;
use crate::headless::print;
use crate::host::{Folders, OrLog, crash, debug_log, exit, process, signal};
use crate::present::console;
use crate::tui;

/// Runs the `agent` program with the process's arguments.
pub fn main() -> ExitCode {
    let CommandLine { subcommand, mut args } = CommandLine::from_process();
    crash::log_panics();
    signal::keep_exit_statuses();
    let status =
        on_runtime(subcommand, &mut args).unwrap_or_else(|error| report_usage_error(error, &args));
    process::end_all();
    if let Some(report) = &crash::report() {
        console::err(report);
    }
    status.into()
}

fn report_usage_error(error: anyhow::Error, args: &Args) -> u8 {
    if let Some(Interrupted(stop)) = error.downcast_ref() {
        console::err("");
        return stop.exit_status();
    }
    let message = format!("{error:#}");
    console::err(&format!("error: {message}"));
    print::report(&Report::failure(message), args.output.style()).or_log("print the report");
    2
}

/// An error means wrong usage or configuration.
fn on_runtime(subcommand: Option<Subcommand>, args: &mut Args) -> Result<u8> {
    if let Some(level) = variable("AGENT_LOG") {
        debug_log::start(&level, &Folders::find(args.input.cwd.as_deref())?)?;
    }
    // One thread starts fastest, and all slow work goes to the blocking pool anyway.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().on_thread_park(tui::wakeups::coalesce_wakeups).build()?;
    let program = async {
        let is_to_work = match &subcommand {
            None => !args.session.list_sessions,
            Some(Subcommand::Acp) if args.input.worktree.is_some() => {
                bail!("-w does not go with acp, where the editor chooses the folder")
            }
            Some(other) => matches!(other, Subcommand::Rpc | Subcommand::Local(_)),
        };
        let _occupied = worktrees::enter(args, is_to_work).await?;
        match subcommand {
            Some(subcommand) => subcommand.run(args, CommandLine::command).await,
            None if args.session.list_sessions => sessions::run(args, None),
            None => launch::launch(args, None).await,
        }
    };
    let status = runtime.block_on(AssertUnwindSafe(program).catch_unwind());
    runtime.block_on(exit::wait());
    runtime.shutdown_background();
    status.unwrap_or(Ok(1))
}
