//! Starts the engine, and connects it to the front end that the flags and the terminal call for.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};

use super::args::Args;
use super::local::{self, Local};
use super::{setup, trust};
use crate::agent::{self, Flagged, Options};
use crate::channel::{Attendance, Events, Handle};
use crate::config::{self, Config, Mode, variable};
use crate::engine::Engine;
use crate::headless::trace::Recorder;
use crate::headless::{line, print, stdin};
use crate::present::console;
use crate::protocol::{Op, Status};
use crate::provider::Remote;
use crate::secrets::Secrets;
use crate::session::prompts::Prompts;
use crate::tool::Visits;
use crate::{command, tui};

/// Finds a model, or sets up the `local` one, and puts it to work.
pub async fn launch(args: &Args, local: Option<&Local>) -> Result<u8> {
    let is_attended = args.print.is_none();
    let config =
        if is_attended { trust::load_asking(args)? } else { Config::load(args.overrides())? };
    let options = args.options(&config)?;
    let remote = match (local, agent::only_endpoint(&config, &options.session)?) {
        (Some(options), _) => {
            setup::until_signal(local::set_up(&config, options, args.model.base_url.as_deref()))
                .await?
        }
        (None, Some(remote)) => remote,
        (None, None) if is_attended => setup::model(&config).await?,
        (None, None) => setup::found(&config).await?,
    };
    match &args.print {
        Some(task) => do_task(config, options, args, remote, task).await,
        None => {
            let mut flagged = args.flagged();
            flagged.model |= local.is_some();
            converse(config, options, args, remote, flagged).await
        }
    }
}

async fn do_task(
    config: Config,
    options: Options,
    args: &Args,
    remote: Remote,
    prompt: &str,
) -> Result<u8> {
    let wait = if args.input.stdin { stdin::Wait::Always } else { stdin::Wait::IfWritten };
    let text = stdin::task(prompt, wait)?;
    let piped = if prompt.is_empty() { None } else { text.strip_prefix(prompt).map(String::from) };
    let mut task = Op::task(text);
    if let (Op::Prompt(message), "" | "-") = (&mut task, prompt) {
        message.untyped_links.extend(Visits::links_in(&message.text));
    }
    if matches!(task, Op::Prompt(_)) {
        // Nobody is there to give a key later.
        remote.route.credential.check()?;
        require_projects_check(&config, args)?;
    }
    let (handle, events) = start(config, options, remote, args)?;
    if let Some(text) = piped {
        handle.send(Op::NotTyped { text });
    }
    let running = print::run(handle, events, task, args.output.style());
    Ok(console::without_blocking(running).await.unwrap_or_else(failed))
}

/// A run that left the project's check out would report success without it.
fn require_projects_check(config: &Config, args: &Args) -> Result<()> {
    let is_replaced = args.check.command.is_some() || std::env::var_os("AGENT_CHECK").is_some();
    if is_replaced || config.settings.mode == Mode::Plan || config.is_trusted() {
        return Ok(());
    }
    match config::trust::projects_check(&config.folders) {
        Some(check) => bail!(
            "this project's check `{check}` cannot run, because the project is not trusted. Add \
             --trust, run `agent trust`, or go without a check with --check ''."
        ),
        None => Ok(()),
    }
}

async fn converse(
    config: Config,
    mut options: Options,
    args: &Args,
    remote: Remote,
    flagged: Flagged,
) -> Result<u8> {
    let first = if args.prompt.is_empty() { None } else { Some(Op::task(args.prompt.join(" "))) };
    let secrets = Secrets::of(&config);
    let prompts =
        Prompts::of(&config.folders).unless(move |line| secrets.mask(line.into()) != line);
    let prompts = if args.session.no_session { prompts.read_only() } else { prompts };
    if io::stdin().is_terminal() {
        options.attendance = Attendance::AtKeyboard;
        options.keeps_choices = Some(flagged);
    }
    let (handle, events) = start(config.clone(), options, remote, args)?;
    let ended = if args.output.no_tui || !has_screen() {
        console::without_blocking(line::run(handle, events, first, prompts)).await
    } else {
        tui::run(handle, events, first, config, prompts).await
    };
    Ok(ended.map_or_else(failed, |ended| print_resume_hint(args, ended)))
}

fn has_screen() -> bool {
    let is_dumb = variable("TERM").is_some_and(|term| term == "dumb");
    io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb
}

pub fn start(
    config: Config,
    options: Options,
    remote: Remote,
    args: &Args,
) -> Result<(Handle, Events)> {
    let recorder = Recorder::open(
        args.output.trace.as_deref(),
        args.output.metrics.as_deref(),
        Secrets::of(&config),
    )?;
    let (handle, events) = Engine::start(config, options, remote.into(), &command::Table)?;
    Ok((handle, recorder.tap(events)))
}

fn print_resume_hint(args: &Args, (exit_status, status): (u8, Status)) -> u8 {
    if status.session_path.is_some() {
        let worktree = args.input.worktree.as_ref().map(|name| format!(" -w {name}"));
        console::err(&format!(
            "To go on: agent{} --resume {}",
            worktree.unwrap_or_default(),
            status.session_id
        ));
    }
    exit_status
}

/// Reports a failure that came after a good start.
pub fn failed(error: anyhow::Error) -> u8 {
    console::err(&format!("error: {error:#}"));
    1
}
