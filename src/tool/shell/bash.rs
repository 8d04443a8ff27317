//! `bash`: runs a command.

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::json;

use super::launch::Typist;
use super::{foreground, job};
use crate::config::Seconds;
use crate::host::{file, sandbox};
use crate::protocol::{Intent, ShellCommand, ToolKind, ToolSpec};
use crate::tool::{Access, Arguments, Context, Prepared, Tool, arguments};

/// It keeps the default timeout only to tell the model of it.
pub struct Bash {
    pub default_timeout: Option<Seconds>,
}

#[derive(Deserialize)]
struct Call {
    command: String,
    timeout: Option<f64>,
    cwd: Option<String>,
    #[serde(default)]
    background: bool,
    #[serde(default)]
    tty: bool,
    outside_sandbox: Option<String>,
}

impl Tool for Bash {
    fn spec(&self) -> ToolSpec {
        let timeout = match self.default_timeout {
            Some(default) => format!("Seconds; default {}", default.0.as_secs_f64()),
            None => "Seconds until it is killed".into(),
        };
        let mut parameters = json!({
            "type": "object",
            "properties": {
                "command": {"type": "string"},
                "timeout": {"type": "number", "description": timeout},
                "cwd": {"type": "string"},
                "background": {"type": "boolean", "description": "For servers"},
                "tty": {"type": "boolean", "description": "On a terminal, to type into with wait"},
            },
            "required": ["command"],
        });
        if sandbox::name().is_some() {
            parameters["properties"]["outside_sandbox"] = json!({"type": "string", "description": "Why it must run unconfined; asks the user"});
        }
        let description =
            "Run a shell command. Variables and cd do not last. To view a file, use read.";
        ToolSpec::new("bash", description, parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Shell
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: Call = arguments::parse(arguments)?;
        ensure!(!call.command.trim().is_empty(), "`command` is empty. Give one to run.");
        let timeout = call.timeout.filter(|seconds| *seconds != 0.0).map(Seconds::try_from);
        let timeout = timeout.transpose().map_err(|e| anyhow!("`timeout`: {e}."))?;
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
        if call.tty || call.background {
            let typist = if call.tty { Typist::Model } else { Typist::Nobody };
            return Ok(Prepared::new(intent, move |context| job::start(command, typist, context)));
        }
        let timeout = timeout.or(context.config.settings.bash.timeout_default).map(|it| it.0);
        Ok(Prepared::new(intent, move |context| foreground::run(command, timeout, context)))
    }
}
