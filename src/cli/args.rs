//! The command line as typed, and what it means for the settings and the engine.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;
use strum::VariantNames;

use crate::agent::{Flagged, Options};
use crate::channel::Attendance;
use crate::config::{Config, Dollars, Mode, Overrides, Thinking};
use crate::context::Discovery;
use crate::headless::print::Style;
use crate::host::image;
use crate::tool::Selection;

#[derive(Debug, Parser)]
pub struct Args {
    /// The first thing to ask
    pub prompt: Vec<String>,
    /// Do one task without the interface; with `-` or no prompt, read it from stdin
    #[arg(
        short,
        long,
        short_alias = 't',
        value_name = "PROMPT",
        allow_hyphen_values = true,
        global = true
    )]
    pub print: Option<String>,

    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub permission: PermissionArgs,
    #[command(flatten)]
    pub session: SessionArgs,
    #[command(flatten)]
    pub input: InputArgs,
    #[command(flatten)]
    pub check: CheckArgs,
    #[command(flatten)]
    pub limits: LimitArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A profile from models.json
    #[arg(long, value_name = "NAME", global = true)]
    pub profile: Option<String>,
    /// The model to use: ID, or PROVIDER/ID
    #[arg(short, long, value_name = "ID", global = true)]
    pub model: Option<String>,
    /// The server's address, such as http://localhost:8080/v1
    #[arg(long, value_name = "URL", global = true)]
    pub base_url: Option<String>,
    /// How long the model may reason
    #[arg(long, value_name = "LEVEL", global = true, value_parser = one_of::<Thinking>())]
    pub thinking: Option<Thinking>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Permissions")]
pub struct PermissionArgs {
    /// How much may happen without asking
    #[arg(long, global = true, value_parser = one_of::<Mode>())]
    pub mode: Option<Mode>,
    /// The same as --mode full
    #[arg(short, long, global = true, conflicts_with_all = ["mode", "read_only"])]
    pub yes: bool,
    /// The same as --mode plan
    #[arg(long, global = true, conflicts_with = "mode")]
    pub read_only: bool,
    /// Allow calls that match this rule, for this run; can be repeated
    #[arg(long, value_name = "RULE", global = true)]
    pub allow: Vec<String>,
    /// Refuse calls that match this rule, for this run; can be repeated
    #[arg(long, value_name = "RULE", global = true)]
    pub deny: Vec<String>,
    /// Count another folder as the project; can be repeated
    #[arg(long, value_name = "DIR", global = true)]
    pub add_dir: Vec<PathBuf>,
    /// Let catastrophic commands through, such as removing the home folder
    #[arg(long, global = true)]
    pub allow_dangerous: bool,
    /// Trust this project's settings, hooks, servers and tools for this run
    #[arg(long, global = true)]
    pub trust: bool,
    /// The tools to offer: core, all, none, or names with commas
    #[arg(long, value_name = "SET", global = true)]
    pub tools: Option<Selection>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sessions")]
pub struct SessionArgs {
    /// Go on with this project's latest session
    #[arg(short, long = "continue", global = true, conflicts_with = "no_session")]
    pub continue_latest: bool,
    /// Go on with a session; the latest if none is named
    #[arg(long, value_name = "ID|PATH|latest", num_args = 0..=1, default_missing_value = "latest")]
    #[arg(global = true, conflicts_with_all = ["continue_latest", "no_session"])]
    pub resume: Option<String>,
    /// Go on in a copy of that session, and leave it as it is
    #[arg(long, global = true, conflicts_with = "no_session")]
    pub fork: bool,
    /// List this project's sessions
    #[arg(long)]
    pub list_sessions: bool,
    /// Look among the sessions of every project
    #[arg(long, global = true)]
    pub all_projects: bool,
    /// Write nothing of this conversation to disk
    #[arg(long, global = true)]
    pub no_session: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// Work in this folder
    #[arg(long, value_name = "DIR", global = true)]
    pub cwd: Option<PathBuf>,
    /// Work in the git worktree of this name, which is made if need be
    #[arg(short, long, value_name = "NAME", global = true)]
    pub worktree: Option<String>,
    /// With -p, always wait for standard input to end
    #[arg(long, requires = "print", global = true)]
    pub stdin: bool,
    /// Attach a picture to the first prompt; can be repeated
    #[arg(long, value_name = "PATH", global = true)]
    pub image: Vec<PathBuf>,
    /// Add this after the system prompt
    #[arg(long, value_name = "TEXT", global = true, allow_hyphen_values = true)]
    pub append_system_prompt: Option<String>,
    /// Leave out AGENTS.md and CLAUDE.md
    #[arg(long, global = true)]
    pub no_context_files: bool,
    /// Leave out skills
    #[arg(long, global = true)]
    pub no_skills: bool,
    /// Start no MCP server from mcp.json
    #[arg(long, global = true)]
    pub no_mcp: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Checking")]
pub struct CheckArgs {
    /// A run is done only when this command passes
    #[arg(id = "check_command", long = "check", value_name = "COMMAND", global = true)]
    pub command: Option<String>,
    /// While the check fails, put the files back and start afresh, for up to N attempts in all
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u32).range(1..))]
    pub attempts: Option<u32>,
    /// With a check, also run the new tests on the old code
    #[arg(long, global = true)]
    pub prove: bool,
    /// The answer must be JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE", global = true)]
    pub output_schema: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// Stop a run after this many replies from the model
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_turns: Option<u32>,
    /// Stop a run once it has cost this many US dollars
    #[arg(long, value_name = "USD", global = true, value_parser = dollars)]
    pub max_cost: Option<Dollars>,
    /// Try a failed request again this many times
    #[arg(long, value_name = "N", global = true)]
    pub retries: Option<u32>,
    /// Never drop or summarise old messages unasked
    #[arg(long, global = true)]
    pub no_auto_compact: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print JSON; with -p, the result as one object
    #[arg(long, global = true)]
    pub json: bool,
    /// With -p, print every event as a line of JSON
    #[arg(long, requires = "print", conflicts_with = "json", global = true)]
    pub stream_json: bool,
    /// Append steps, requests, tool calls and timings to this file
    #[arg(long, value_name = "FILE", global = true)]
    pub trace: Option<PathBuf>,
    /// Append a line of counts for each run to this file
    #[arg(long, value_name = "FILE", global = true)]
    pub metrics: Option<PathBuf>,
    /// The colours: default, mono, or a file in the themes folder
    #[arg(long, value_name = "NAME", global = true)]
    pub theme: Option<String>,
    /// Converse in plain lines instead of on a full screen
    #[arg(long, global = true)]
    pub no_tui: bool,
}

/// Parses an enum so that help and shell completion can list its values.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}

fn dollars(text: &str) -> Result<Dollars, &'static str> {
    text.trim_start_matches('$').parse().unwrap_or(0.0).try_into()
}

impl Args {
    pub fn overrides(&self) -> Overrides {
        let settings = json!({
            "profile": self.model.profile,
            "model": self.model.model,
            "base_url": self.model.base_url,
            "thinking": self.model.thinking,
            "mode": self.permission.mode(),
            "tools": {"allow": self.permission.allow, "deny": self.permission.deny},
            "append_system_prompt": self.input.append_system_prompt,
            "check": self.check.command,
            "attempts": self.check.attempts,
            "prove": if self.check.prove { Some(true) } else { None },
            "max_iterations": self.limits.max_turns,
            "max_cost": self.limits.max_cost,
            "auto_compact": if self.limits.no_auto_compact { Some(false) } else { None },
            "retries": self.limits.retries,
            "theme": self.output.theme,
        });
        let PermissionArgs { trust, allow_dangerous, .. } = self.permission;
        let add_dirs = self.permission.add_dir.clone();
        let output_schema = self.check.output_schema.clone();
        let cwd = self.input.cwd.clone();
        Overrides { cwd, add_dirs, settings, trust, allow_dangerous, output_schema }
    }

    pub fn flagged(&self) -> Flagged {
        let ModelArgs { profile, model, base_url, .. } = &self.model;
        Flagged {
            model: profile.is_some() || model.is_some() || base_url.is_some(),
            mode: self.permission.mode().is_some(),
            check: self.check.command.is_some(),
        }
    }

    pub fn options(&self, config: &Config) -> Result<Options> {
        ensure!(
            self.check.attempts.unwrap_or(1) == 1 || config.settings.check_command().is_some(),
            "--attempts needs a check that tells which attempt to keep. Add --check COMMAND."
        );
        ensure!(
            !self.check.prove || config.settings.check_command().is_some(),
            "--prove needs a check that runs the tests. Add --check COMMAND."
        );
        let picture = |path| image::load(&config.folders.resolve(path)).map(Into::into);
        Ok(Options {
            images: self.input.image.iter().map(picture).collect::<Result<_>>()?,
            session: self.session.choice(&config.folders, self.print.is_none())?,
            attendance: match self.print {
                Some(_) => Attendance::Unattended,
                None => Attendance::Attended,
            },
            tools: self.permission.tools.clone().unwrap_or_default(),
            discovery: Discovery::Files {
                context_files: !self.input.no_context_files,
                skills: !self.input.no_skills,
                mcp: !self.input.no_mcp,
            },
            ..Options::default()
        })
    }
}

impl PermissionArgs {
    fn mode(&self) -> Option<Mode> {
        match self.mode {
            None if self.yes => Some(Mode::Full),
            None if self.read_only => Some(Mode::Plan),
            mode => mode,
        }
    }
}

impl OutputArgs {
    pub fn style(&self) -> Style {
        match self {
            Self { json: true, .. } => Style::Json,
            Self { stream_json: true, .. } => Style::Events,
            _ => Style::Text,
        }
    }
}
