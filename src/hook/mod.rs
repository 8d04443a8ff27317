//! The user's own commands, run at fixed points with the event as JSON on stdin.

use std::path::Path;

use anyhow::Result;
use globset::GlobBuilder;
use serde_json::Value;

use crate::config::{Hook, HookEvent};
use crate::host::capture::{self, Captured};
use crate::host::process;
use crate::protocol::tool_name;
use crate::text::{glob, truncate};

/// This much is kept of each of a hook's two streams.
const MAX_OUTPUT_BYTES: usize = 10_000;
const EXIT_BLOCKS: i32 = 2;

/// What the hooks of one event said.
#[derive(Debug, Default)]
pub struct HookOutcome {
    /// What the hooks printed for the model.
    pub context: Vec<String>,
    /// The reason, if one of them said no.
    pub block: Option<String>,
    /// A line for the user about each hook that crashed or timed out.
    pub failures: Vec<String>,
}

/// The hooks that `event` sets off. `tool` is the tool that it is about, if any.
pub fn matching(hooks: &[Hook], event: HookEvent, tool: Option<&str>) -> Vec<Hook> {
    let applies = |hook: &&Hook| match (&hook.tool, tool) {
        _ if hook.event != event => false,
        (Some(patterns), Some(tool)) => patterns.split(['|', ',']).any(|p| names(p.trim(), tool)),
        _ => true,
    };
    hooks.iter().filter(applies).cloned().collect()
}

/// A pattern that is not valid matches, so that a slip never switches a guard off.
fn names(pattern: &str, tool: &str) -> bool {
    let pattern = pattern.to_lowercase();
    let tool = tool.to_lowercase();
    let glob = glob::compile(&GlobBuilder::new(tool_name::canonical(&pattern)));
    tool_name::is_server_of(&pattern, &tool) || glob.ok().is_none_or(|glob| glob.is_match(tool))
}

/// Runs `hooks` in order until one blocks. They do not see the `hidden` variables.
pub async fn run(hooks: &[Hook], event: &Value, cwd: &Path, hidden: &[String]) -> HookOutcome {
    let mut outcome = HookOutcome::default();
    // A hook knows one file, so it runs for each file of a patch.
    let files = match event["paths"].as_array() {
        Some(paths) if !paths.is_empty() => paths.as_slice(),
        _ => &[Value::Null],
    };
    let runs: Vec<_> =
        hooks.iter().flat_map(|hook| files.iter().map(move |it| (hook, it))).collect();
    for (hook, file) in runs {
        match run_one(hook, event, file, cwd, hidden).await {
            Ok(Captured { code: 0, stdout, .. }) => {
                outcome.context.extend(Some(stdout).filter(|text| !text.is_empty()));
            }
            Ok(Captured { code: EXIT_BLOCKS, stdout, stderr }) => {
                let reason = [stderr, stdout].into_iter().find(|text| !text.is_empty());
                outcome.block = Some(reason.unwrap_or(format!("the {hook} gave no reason")));
                break;
            }
            Ok(Captured { code, stderr, .. }) => {
                let last = stderr.lines().last().map(|line| format!(" ({line})"));
                let last = truncate::head(last.as_deref().unwrap_or_default(), 300);
                outcome.failures.push(format!("{hook} failed with exit code {code}{last}"));
            }
            Err(error) => outcome.failures.push(format!("{hook} failed: {error:#}")),
        }
    }
    outcome
}

async fn run_one(
    hook: &Hook,
    event: &Value,
    file: &Value,
    cwd: &Path,
    hidden: &[String],
) -> Result<Captured> {
    let mut command = capture::without(process::shell(&hook.command, cwd), hidden);
    command.stdin(capture::input(format!("{event}\n").as_bytes())?);
    // Most hooks want only this, and should not need a JSON parser for it.
    command.env("AGENT_FILE", file.as_str().unwrap_or_default());
    capture::run(command, hook.timeout.0, MAX_OUTPUT_BYTES).await
}

#[test]
fn a_server_names_its_tools_as_it_does_in_a_rule() {
    assert!(names("mcp__Files", "mcp__files__read"));
    assert!(!names("mcp__files", "mcp__files2__read"));
}
