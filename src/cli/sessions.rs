//! Choosing a session to start in, and the subcommands about stored ones.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;

use super::args::{Args, SessionArgs, one_of};
use super::dialog::{self, DefaultAnswer};
use crate::config::Config;
use crate::host::{Folders, file};
use crate::present::console;
use crate::secrets::Secrets;
use crate::session::export::Format;
use crate::session::store::{self, Scope, Stored};
use crate::session::usage::Ledger;
use crate::session::{self, Session, Start};

const DEFAULT_COUNT: usize = 50;

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// List the latest sessions
    List {
        /// How many
        #[arg(short = 'n', long, value_name = "N", default_value_t = DEFAULT_COUNT)]
        limit: usize,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Move a session file into this project
    Adopt {
        /// The .jsonl file
        path: PathBuf,
    },
    /// Move a session to the trash folder
    Delete {
        /// Its id
        id: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Export {
    /// The session
    #[arg(value_name = "ID|latest", default_value = "latest")]
    session: String,
    /// The format, if the name of the file does not say
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct Usage {
    /// Count from this day, written as 2026-01-31
    #[arg(long, value_name = "DATE")]
    since: Option<Date>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn folders(args: &Args) -> Result<Folders> {
    Folders::find(args.input.cwd.as_deref())
}

impl SessionArgs {
    fn scope(&self) -> Scope {
        if self.all_projects { Scope::Everywhere } else { Scope::Project }
    }

    /// With `may_ask`, a session that another agent has open is offered as a fork.
    pub fn choice(&self, folders: &Folders, may_ask: bool) -> Result<Start> {
        let latest = if self.continue_latest || self.fork { Some("latest") } else { None };
        let Some(target) = self.resume.as_deref().or(latest) else {
            return Ok(if self.no_session { Start::Unsaved } else { Start::New });
        };
        let path = store::find(folders, target, self.scope())?;
        let may_ask = may_ask && io::stdin().is_terminal();
        if !self.fork && may_ask && session::is_in_use(&path) {
            let question = "That session is open in another agent. Go on in a copy?";
            ensure!(
                dialog::agrees(question, DefaultAnswer::Yes)?,
                "quit the other agent, then resume"
            );
            return Ok(Start::Fork(path));
        }
        Ok(if self.fork { Start::Fork(path) } else { Start::Resume(path) })
    }
}

/// Lists the sessions if no action is given.
pub fn run(args: &Args, action: Option<&Action>) -> Result<u8> {
    let folders = folders(args)?;
    let scope = args.session.scope();
    match action.unwrap_or(&Action::List { limit: DEFAULT_COUNT, json: args.output.json }) {
        Action::List { limit, json: true } => {
            let found = store::list(&folders, scope);
            console::json(&found.iter().take(*limit).map(Stored::to_json).collect::<Vec<_>>())?;
        }
        Action::List { limit, .. } => list(&folders, scope, *limit)?,
        Action::Adopt { path } => {
            let id = store::adopt(&folders, &folders.resolve(path))?;
            console::out(&format!("Adopted. To go on: agent --resume {id}"))?;
        }
        Action::Delete { id } => {
            let trashed = store::delete(&folders, &store::find(&folders, id, scope)?)?;
            console::out(&format!("Moved to {}", trashed.display()))?;
        }
    }
    Ok(0)
}

fn list(folders: &Folders, scope: Scope, limit: usize) -> Result<()> {
    let found = store::list(folders, scope);
    for stored in found.iter().take(limit) {
        console::out(&format!("{}  {}", stored.id(), stored.describe(scope, folders)))?;
    }
    match found.len() {
        0 => console::err("There are no sessions here yet."),
        count if count > limit => {
            console::err(&format!("`agent sessions list -n {count}` shows them all."))
        }
        _ => {}
    }
    Ok(())
}

impl Export {
    pub fn run(&self, args: &Args) -> Result<u8> {
        let folders = folders(args)?;
        let mut session =
            Session::read(&store::find(&folders, &self.session, args.session.scope())?)?;
        for text in session.take_warnings().iter() {
            console::err(&format!("warning: {text}"));
        }
        let output = self.output.as_deref().filter(|path| *path != Path::new("-"));
        let text = self.format.or_else(|| Format::of(output?)).unwrap_or_default().render(&session);
        // Broken settings must not stand in the way of an export.
        let bare = |_| Config::bare(folders.clone(), Default::default());
        let text = Secrets::of(&Config::load(args.overrides()).unwrap_or_else(bare)).mask(text);
        match output {
            Some(path) => {
                let shown = path.display();
                let path = folders.resolve(path);
                ensure!(
                    !path.is_file(),
                    "{shown} exists already. Name another file, or remove it first."
                );
                file::replace(&path, text.as_bytes())
                    .with_context(|| format!("cannot write {shown}"))?;
            }
            None => console::out(text.trim_end())?,
        }
        Ok(0)
    }
}

impl Usage {
    pub fn run(&self, args: &Args) -> Result<u8> {
        let ledger = Ledger::of_all(&folders(args)?, self.since);
        console::out(&if self.json { ledger.json().to_string() } else { ledger.table() })?;
        Ok(0)
    }
}
