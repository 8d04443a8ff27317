//! The subcommands, each handed to the code that carries it out.

use anyhow::Result;

use super::args::Args;
use crate::config::Config;
use crate::present::console;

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
    /// List or remove the project's worktrees
    Worktrees {
        #[command(subcommand)]
        action: Option<super::worktrees::Action>,
    },
    /// Show what the data folder holds, and free what is no longer needed
    Clean(super::clean::Clean),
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
    /// Whether `--json` means something to it.
    pub fn prints_json(&self) -> bool {
        use super::sessions::Action::List;
        matches!(
            self,
            Self::Doctor { .. }
                | Self::Usage(_)
                | Self::Sessions { action: None | Some(List { .. }) }
        )
    }

    /// Returns the exit status. An error means wrong usage or configuration. `program` describes
    /// the whole command line, for the manual and for completions.
    pub async fn run(&self, args: &Args, program: fn() -> clap::Command) -> Result<u8> {
        match self {
            Self::Local(options) => super::launch::launch(args, Some(options)).await,
            Self::Login(login) => login.run(args).await,
            Self::Logout(logout) => logout.run(args).await,
            Self::Mcp { action } => action.run(args).await,
            Self::Doctor { json } => super::models::doctor(args, *json).await,
            Self::Models => super::models::list(args).await,
            Self::Config => super::init::edit_settings(args),
            Self::Init => super::init::init(&Config::load(args.overrides())?),
            Self::Instructions => super::init::instructions(&Config::load(args.overrides())?),
            Self::Trust { revoke } => super::trust::run(args, *revoke),
            Self::Sessions { action } => super::sessions::run(args, action.as_ref()),
            Self::Export(export) => export.run(args),
            Self::Usage(usage) => usage.run(args),
            Self::Worktrees { action } => super::worktrees::run(args, action.as_ref()),
            Self::Clean(clean) => clean.run(args),
            Self::Rpc => super::serve::rpc(args).await,
            Self::Acp => super::serve::acp(args).await,
            Self::Completions { shell } => print_with(|text| {
                clap_complete::generate(*shell, &mut program(), "agent", text);
                Ok(())
            }),
            Self::Man => print_with(|text| clap_mangen::Man::new(program()).render(text)),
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
