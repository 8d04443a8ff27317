//! `bash`: run a command to its end, in bounded memory.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{job, pipeline};
use crate::config::Seconds;
use crate::gate::Confinement;
use crate::host::process::{self, Progress, Running};
use crate::host::{OrCancel, capture, clock, file, sandbox};
use crate::protocol::{Event, Intent, Note, Outcome, ShellCommand, ToolKind, ToolSpec};
use crate::secrets;
use crate::text::sanitise;
use crate::text::truncate::HeadTail;
use crate::tool::{Access, Arguments, Context, Output, Prepared, Tool, arguments, budget};

/// The status of a shell that found a program and could not run it.
const NOT_EXECUTABLE: i32 = 126;
const MAX_OUTPUT_BYTES: usize = 30_000;
/// The screen gets at most this much output this often, however much there is.
const LIVE_BYTES: usize = 8192;
const LIVE_INTERVAL: Duration = Duration::from_millis(50);
const NO_SANDBOX: &str = "cannot set the sandbox up";

/// It keeps the default timeout only to tell the model of it.
pub struct Bash {
    pub default_timeout: Seconds,
}

#[derive(Deserialize)]
struct Call {
    command: String,
    timeout: Option<f64>,
    cwd: Option<String>,
    #[serde(default)]
    background: bool,
    outside_sandbox: Option<String>,
}

impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let timeout = format!("Seconds; default {}", self.default_timeout.0.as_secs_f64());
        let mut parameters = json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout": {"type": "number", "description": timeout},
                "cwd": {"type": "string"},
                "background": {"type": "boolean", "description": "For servers and long jobs"},
            },
            "required": ["command"],
        });
        if sandbox::name().is_some() {
            parameters["properties"]["outside_sandbox"] = json!({"type": "string", "description": "Why it must run unconfined; asks the user"});
        }
        let description =
            "Run a shell command, without input. A cd does not last. To view a file, use read.";
        ToolSpec::new("bash", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Shell
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: Call = arguments::parse(arguments)?;
        ensure!(!call.command.trim().is_empty(), "`command` is empty. Give one to run.");
        let timeout = match call.timeout.filter(|seconds| *seconds != 0.0) {
            Some(seconds) => Seconds::try_from(seconds).map_err(|e| anyhow!("`timeout`: {e}."))?,
            None => context.config.settings.bash.timeout_default,
        };
        let cwd = file::real_path(&context.config.folders.resolve(call.cwd.unwrap_or_default()));
        ensure!(cwd.is_dir(), "{} is not a folder. Correct `cwd`, or leave it out.", cwd.display());
        // Some models fill in every parameter.
        let is_reason = |text: &String| {
            !["", "false", "no", "none", "null"].contains(&&*text.trim().to_lowercase())
        };
        let outside_sandbox = call.outside_sandbox.filter(is_reason);
        let must_only_read = context.access != Access::Full;
        let command = ShellCommand {
            outside_sandbox,
            must_only_read,
            ..context.command(&call.command, &cwd)
        };
        let intent =
            Intent { subject: call.command, command: Some(command.clone()), ..Intent::default() };
        if call.background {
            return Ok(Prepared::new(intent, move |context| job::start(command, context)));
        }
        Ok(Prepared::new(intent, move |context| run_script(command, timeout.0, context)))
    }
}

/// Starts `script`, which stands for that of `shell`, as the context confines it.
pub fn start(
    shell: &ShellCommand,
    script: &str,
    context: &Context,
) -> Result<(Running, Option<Confinement>)> {
    let Context { gate, call_id, model, config, .. } = context;
    let confine = |sandbox| Confinement::new(gate, call_id, shell, sandbox);
    let confinement = context.sandbox.clone().map(confine).transpose().context(NO_SANDBOX)?;
    let command = match &confinement {
        Some(confinement) => {
            let command = confinement.command(script, &shell.cwd).context(NO_SANDBOX)?;
            capture::without(command, &secrets::hidden_in_sandbox(model, config))
        }
        None => {
            let command = process::shell(script, &shell.cwd);
            capture::without(command, &secrets::hidden_variables(model, config))
        }
    };
    Ok((Running::start(command).context("cannot start the shell")?, confinement))
}

enum Ending {
    Exited(i32),
    TimedOut(Duration),
    Cancelled,
}

pub async fn run_script(shell: ShellCommand, limit: Duration, context: Context) -> Result<Output> {
    let mut output = run_uncut(shell, limit, &context).await?;
    budget::fit(&mut output, context.budget.min(MAX_OUTPUT_BYTES), &context);
    Ok(output)
}

/// Runs a script, and leaves it to the caller to choose what a model sees of the output.
pub async fn run_uncut(shell: ShellCommand, limit: Duration, context: &Context) -> Result<Output> {
    let (mut running, confinement) = start(&shell, &pipeline::watched(&shell), context)?;
    let mut output = HeadTail::new(budget::MAX_KEPT_BYTES);
    let mut live = Live { unsent: Vec::new(), due: Instant::now() + LIVE_INTERVAL };
    let mut timeout = std::pin::pin!(async {
        match &confinement {
            Some(confinement) => confinement.run_out(limit).await,
            None => clock::run_out(limit).await,
        }
    });
    let (ending, rest) = loop {
        tokio::select! {
            progress = running.next() => match progress? {
                Progress::Output(bytes) => {
                    output.push(&bytes);
                    live.push(&bytes);
                }
                Progress::Exited { code, rest } => break (Ending::Exited(code), rest),
            },
            () = sleep_until(live.due), if !live.unsent.is_empty() => live.send(context),
            () = &mut timeout => break (Ending::TimedOut(limit), running.end().await),
            () = context.cancel.cancelled() => break (Ending::Cancelled, running.end().await),
        }
    };
    output.push(&rest);
    let mut printed = output.text();
    let failed_pipeline = pipeline::take_failure(&mut printed);
    let mut output = Output::text(sanitise::terminal_output(&printed).trim_end());
    output.detail.pipeline = failed_pipeline.unwrap_or_default();
    if let Some(confinement) = &confinement {
        // A program may give up on a connection before the user has answered.
        _ = confinement.settle().or_cancel(&context.cancel).await;
        // A script that lacks its execute bit is "Permission denied" too, with or without a sandbox.
        let evidence =
            if matches!(ending, Ending::Exited(NOT_EXECUTABLE)) { "" } else { &output.text };
        output.notes = confinement.take_notes(evidence, !matches!(ending, Ending::Exited(0)));
    }
    let lacked_approval =
        output.notes.iter().any(|note| matches!(note, Note::ConnectionUnapproved { .. }));
    output.outcome = match ending {
        Ending::Exited(0) => Outcome::Ok,
        Ending::Cancelled => Outcome::Cancelled,
        _ if lacked_approval => Outcome::Blocked,
        _ => Outcome::Failed,
    };
    output.notes.push(match ending {
        Ending::Exited(code) => {
            output.detail.exit_code = Some(code);
            Note::ExitCode { code }
        }
        Ending::TimedOut(limit) => Note::TimedOut { after_ms: limit.as_millis() as u64 },
        Ending::Cancelled => Note::Cancelled,
    });
    Ok(output)
}

/// Output on its way to the screen.
struct Live {
    unsent: Vec<u8>,
    due: Instant,
}

impl Live {
    fn push(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
        self.unsent.drain(..self.unsent.len().saturating_sub(LIVE_BYTES));
    }

    fn send(&mut self, context: &Context) {
        let mut text = String::from_utf8_lossy(&std::mem::take(&mut self.unsent)).into_owned();
        pipeline::take_failure(&mut text);
        let text = context.secrets.mask(text);
        context.frontend.emit(Event::ToolOutput { call_id: context.call_id.clone(), text });
        self.due = Instant::now() + LIVE_INTERVAL;
    }
}
