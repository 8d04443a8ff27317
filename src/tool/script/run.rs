//! The two calls that a script answers.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Config;
use crate::context::Scope;
use crate::host::capture::{self, Captured};
use crate::host::child::Command;
use crate::host::process;
use crate::protocol::Note;
use crate::protocol::{Intent, Outcome, Tier, ToolSpec};
use crate::secrets::hidden_variables;
use crate::text::{json, truncate};
use crate::tool::{Arguments, Context, Launch, Output, Prepared, Tool, budget, schema};

const MAX_MANIFEST_BYTES: usize = 200_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub spec: ToolSpec,
    #[serde(default)]
    version: Value,
    #[serde(default)]
    read_only: bool,
}

impl Manifest {
    pub fn version(&self) -> Option<String> {
        let version = json::as_text(&self.version);
        if self.version.is_null() {
            return None;
        }
        Some(format!("version {}", truncate::one_line(&version, 40)))
    }
}

pub fn is_python(script: &Path) -> bool {
    script.extension().is_some_and(|end| end == "py")
}

pub fn runner(config: &Config) -> Result<PathBuf> {
    let name = &config.settings.user_tools.runner;
    let found = if name.contains('/') {
        Some(config.folders.resolve(name)).filter(|path| path.is_file())
    } else {
        process::find_program(name)
    };
    let missing = || format!("Python tools need `{name}`; install it, or set user_tools.runner");
    found.with_context(missing)
}

fn command(script: &Path, cwd: &Path, config: &Config, hidden: &[String]) -> Result<Command> {
    if !is_python(script) {
        return Ok(capture::program(script, cwd, hidden));
    }
    let mut command = capture::program(runner(config)?, cwd, hidden);
    // Neither install the project around it, nor leave a cache among trusted files.
    command.env("UV_NO_PROJECT", "1").env("PYTHONDONTWRITEBYTECODE", "1").arg("run").arg(script);
    Ok(command)
}

pub async fn describe(script: &Path, launch: &Launch) -> Result<Manifest> {
    // The project may be untrusted, and a runner reads settings from the folder that it is in.
    let config = &launch.config;
    let folder = script.parent().unwrap_or(script);
    let mut command = command(script, folder, config, &launch.hidden)?;
    command.arg("describe");
    let limit = config.settings.user_tools.describe_timeout.0;
    let ran =
        capture::run(command, limit, MAX_MANIFEST_BYTES).await.context("`describe` failed")?;
    if ran.code != 0 {
        let last = truncate::one_line(ran.stderr.lines().last().unwrap_or("no message"), 300);
        bail!("`describe` failed with exit code {}: {last}", ran.code);
    }
    let mut manifest: Manifest = serde_json::from_str(&ran.stdout).context(
        "`describe` must print just {name, description, parameters} as JSON, within 200 KB",
    )?;
    let ToolSpec { name, description, parameters, .. } = &manifest.spec;
    manifest.spec = schema::spec(name, description, parameters)?;
    Ok(manifest)
}

pub struct ScriptTool {
    pub path: PathBuf,
    pub scope: Scope,
    pub manifest: Manifest,
}

impl Tool for ScriptTool {
    fn spec(&self) -> ToolSpec {
        self.manifest.spec.clone()
    }

    fn tier(&self) -> Tier {
        if self.manifest.read_only { Tier::Read } else { Tier::Exec }
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        ensure!(
            self.scope != Scope::Project || context.config.is_trusted(),
            "the project's tools have changed. Ask the user to run `agent trust`, then /reload."
        );
        let script = self.path.clone();
        let json = Value::Object(arguments).to_string();
        Ok(Prepared::new(Intent::about(&json), async move |context| {
            let ran = context.cancel.run_until_cancelled(invoke(&script, &json, &context)).await;
            let Some(ran) = ran else { return Ok(Output::cancelled()) };
            Ok(report(ran.context("the tool failed, so try another way")?))
        }))
    }
}

async fn invoke(script: &Path, arguments: &str, context: &Context) -> Result<Captured> {
    let mut file = tempfile::Builder::new().prefix("agent-").suffix(".json").tempfile()?;
    file.write_all(arguments.as_bytes())?;
    let config = &context.config;
    let mut command =
        command(script, &config.folders.cwd, config, &hidden_variables(&context.model, config))?;
    command.args(["invoke", "--args-file"]).arg(file.path());
    capture::run(command, config.settings.user_tools.timeout.0, budget::MAX_KEPT_BYTES / 2).await
}

fn report(Captured { code, stdout, stderr }: Captured) -> Output {
    if code == 0 {
        return Output::text(if stdout.is_empty() { "(no output)".into() } else { stdout });
    }
    let said = format!("{stdout}\n{stderr}");
    let mut output = Output::with_outcome(Outcome::Failed, said.trim());
    output.notes.push(Note::ExitCode { code });
    output.detail.exit_code = Some(code);
    output
}
