//! Parses the command line, and hands each subcommand to the code that carries it out.

use std::ffi::OsString;

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use super::args::Args;
use crate::config::Config;
use crate::frontend::console;

/// A terminal coding agent for any model on any server
#[derive(Debug, Parser)]
#[command(name = "agent", version, disable_help_subcommand = true)]
pub struct CommandLine {
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub args: Args,
}

impl CommandLine {
    pub fn from_process() -> Self {
        let mut words: Vec<_> = std::env::args_os().collect();
        if let Some(first) = words.get_mut(1).filter(|first| *first == "yolo") {
            *first = "--mode=full".into();
        }
        let prompt_start = fill_bare_print(&mut words);
        let mut line = Self::from_words(words, prompt_start.unwrap_or(usize::MAX));
        let Args { print, prompt, .. } = &mut line.args;
        match print {
            Some(task) if task.is_empty() => *task = std::mem::take(prompt).join(" "),
            Some(task) if !prompt.is_empty() => {
                let message =
                    format!("-p already has the prompt `{task}`; put all of it in quotes");
                Self::command().error(ErrorKind::ArgumentConflict, message).exit()
            }
            _ => {}
        }
        line
    }

    /// No word from `prompt_start` on is taken for a subcommand.
    fn from_words(words: Vec<OsString>, prompt_start: usize) -> Self {
        // Clap copies each flag into every subcommand, which would be a tenth of a start.
        let mut texts = words.iter().take(prompt_start).filter_map(|word| word.to_str());
        if !texts.any(<Subcommand as clap::Subcommand>::has_subcommand)
            && let Ok(args) = Args::try_parse_from(&words)
        {
            return Self { subcommand: None, args };
        }
        Self::try_parse_from(words).unwrap_or_else(|error| without_dangerous_tip(error).exit())
    }
}

/// Gives `-p` an empty prompt where a flag or nothing follows it. Clap cannot tell that by itself,
/// since a prompt may start with a hyphen. Returns where that was.
fn fill_bare_print(words: &mut Vec<OsString>) -> Option<usize> {
    let is_print = |word: &str| {
        let shorts = word.strip_prefix('-').map(|shorts| shorts.trim_start_matches(['c', 'y']));
        word == "--print" || matches!(shorts, Some("p" | "t"))
    };
    let mut flags = words.iter().take_while(|word| *word != "--");
    let at = 1 + flags.position(|word| word.to_str().is_some_and(is_print))?;
    let is_bare = words.get(at).is_none_or(|next| next.to_str().is_some_and(is_flag));
    is_bare.then(|| words.insert(at, OsString::new())).map(|()| at)
}

fn is_flag(word: &str) -> bool {
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    let is_called = |arg: &clap::Arg| {
        arg.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
            || arg.get_short().is_some_and(|short| name == format!("-{short}"))
    };
    name.starts_with('-') && (name == "--" || Args::command().get_arguments().any(is_called))
}

/// Who mistypes a flag is likely to paste the suggestion without reading what it does.
fn without_dangerous_tip(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::UnknownArgument && error.to_string().contains("allow-dangerous") {
        for tip in [ContextKind::SuggestedArg, ContextKind::Suggested, ContextKind::Usage] {
            error.remove(tip);
        }
    }
    error
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// Run on a model on this computer, with no account
    Local(super::local::Local),
    /// Sign in with a ChatGPT plan
    Login(super::login::Login),
    /// Sign out, and revoke the tokens
    Logout(super::login::Logout),
    /// Manage MCP servers
    Mcp {
        #[command(subcommand)]
        action: super::mcp::Action,
    },
    /// Check the set-up
    Doctor {
        /// Print the checks as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the models that the endpoint offers
    Models,
    /// Open the settings in your editor
    Config,
    /// Set up .agents/ in this project
    Init,
    /// Open the system prompt in your editor
    Instructions,
    /// Show what this project would switch on, and trust it
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// List, adopt or delete stored sessions
    Sessions {
        #[command(subcommand)]
        action: Option<super::sessions::Action>,
    },
    /// Write a session as Markdown, HTML or JSON
    Export(super::sessions::Export),
    /// Total the tokens, cache hits and cost of all sessions
    Usage(super::sessions::Usage),
    /// Serve a program with JSON lines on stdio
    Rpc,
    /// Serve an editor with the Agent Client Protocol on stdio
    Acp,
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
}

impl Subcommand {
    /// Returns the exit status. An error means wrong usage or configuration.
    pub async fn run(&self, args: &Args) -> Result<u8> {
        match self {
            Self::Local(options) => super::launch::launch(args, Some(options)).await,
            Self::Login(login) => login.run(args).await,
            Self::Logout(logout) => logout.run(args).await,
            Self::Mcp { action } => action.run(args).await,
            Self::Doctor { json } => super::models::doctor(args, *json).await,
            Self::Models => super::models::list(args).await,
            Self::Config => super::models::edit_settings(args),
            Self::Init => super::init::init(&Config::load(args.overrides())?),
            Self::Instructions => super::init::instructions(&Config::load(args.overrides())?),
            Self::Trust { revoke } => super::trust::run(args, *revoke),
            Self::Sessions { action } => super::sessions::run(args, action.as_ref()),
            Self::Export(export) => export.run(args),
            Self::Usage(usage) => usage.run(args),
            Self::Rpc => super::serve::rpc(args).await,
            Self::Acp => super::serve::acp(args).await,
            Self::Completions { shell } => print_with(|text| {
                clap_complete::generate(*shell, &mut CommandLine::command(), "agent", text);
                Ok(())
            }),
            Self::Man => {
                print_with(|text| clap_mangen::Man::new(CommandLine::command()).render(text))
            }
        }
    }
}

/// Generators panic on a closed stdout, so they write to memory.
fn print_with(generate: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<u8> {
    let mut text = Vec::new();
    generate(&mut text)?;
    console::out(String::from_utf8_lossy(&text).trim_end())?;
    Ok(0)
}
