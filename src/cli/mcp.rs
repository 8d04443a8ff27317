//! `agent mcp`.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use url::Url;

use super::args::Args;
use super::dialog::AtTerminal;
use super::{launch, setup};
use crate::config::Config;
use crate::context::Scope;
use crate::mcp::config::{self, Configured};
use crate::mcp::{Account, edit};
use crate::present::console;
use crate::secrets::Secrets;
use crate::text::{credentials, human, truncate};

const RETRUST: &str = "The project's servers have changed, so run `agent trust`.";

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// List the MCP servers, without starting them
    List,
    /// Add an MCP server: a URL, or a command after `--`
    Add(Add),
    /// Remove an MCP server
    Remove {
        /// The server
        name: String,
    },
    /// Sign in to an MCP server
    Login {
        /// The server
        name: String,
        /// Only print the link, as for a browser on another computer
        #[arg(long)]
        no_browser: bool,
    },
    /// Sign out of an MCP server
    Logout {
        /// The server
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct Add {
    /// What to call it
    name: String,
    /// Its address
    #[arg(required_unless_present = "program", conflicts_with_all = ["program", "env"])]
    url: Option<String>,
    /// A variable for the command
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// A header for the URL
    #[arg(long, value_name = "NAME:VALUE", conflicts_with = "program")]
    header: Vec<String>,
    /// Add it to the project's file instead of yours
    #[arg(long)]
    project: bool,
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    program: Vec<String>,
}

impl Action {
    pub async fn run(&self, args: &Args) -> Result<u8> {
        let config = Config::load(args.overrides())?;
        let folders = &config.folders;
        let (verb, name, path, scope) = match self {
            Self::List => return list(&config),
            Self::Login { name, no_browser } => return login(&config, name, !no_browser).await,
            Self::Logout { name } => {
                console::err(&account(&config, name)?.sign_out().await?);
                return Ok(0);
            }
            Self::Add(add) => {
                let scope = if add.project { Scope::Project } else { Scope::User };
                let entry = add.entry()?;
                if add.project {
                    refuse_secrets(&config, &entry)?;
                }
                ("Added", &add.name, edit::add(folders, scope, &add.name, entry)?, scope)
            }
            Self::Remove { name } => {
                let (path, scope) = edit::remove(folders, name)?;
                ("Removed", name, path, scope)
            }
        };
        console::out(&format!("{verb} {name} in {}.", folders.show(&path)))?;
        if scope == Scope::Project && Config::load(args.overrides())?.awaits_trust {
            console::err(RETRUST);
        }
        Ok(0)
    }
}

impl Add {
    /// The entry has the form that other programs read too.
    fn entry(&self) -> Result<Value> {
        let mut entry = match (&self.url, self.program.split_first()) {
            (Some(url), _) => {
                ensure!(
                    Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())),
                    "`{url}` is not an http(s) address. For a program, put `--` before it."
                );
                json!({"type": "http", "url": url})
            }
            // Without `args`, a program with a space in its path would be taken for several words.
            (None, Some((program, []))) if program.contains(' ') => json!({"command": [program]}),
            (None, words) => {
                let (program, arguments) = words.context("give a URL, or a command after `--`")?;
                json!({"command": program, "args": arguments})
            }
        };
        for (field, pairs, separator) in [("env", &self.env, '='), ("headers", &self.header, ':')] {
            let split = |pair: &String| {
                let (name, value) = pair.split_once(separator)?;
                Some((name.trim().to_owned(), Value::from(value.trim())))
            };
            let table: Option<Map<_, _>> = pairs.iter().map(split).collect();
            let table =
                table.with_context(|| format!("write each of {field} as NAME{separator}VALUE"))?;
            if !table.is_empty() {
                entry[field] = table.into();
            }
        }
        Ok(entry)
    }
}

/// A project's file is shared, so a token in it would be committed.
fn refuse_secrets(config: &Config, entry: &Value) -> Result<()> {
    let tables = ["env", "headers"].into_iter().filter_map(|field| entry[field].as_object());
    let mut settings: Vec<(String, String)> = Vec::new();
    for (name, value) in tables.flatten() {
        settings.push((name.clone(), value.as_str().unwrap_or_default().into()));
    }
    if let Some(url) = entry["url"].as_str().and_then(|url| Url::parse(url).ok()) {
        settings.extend(url.query_pairs().map(|(name, value)| (format!("-{name}"), value.into())));
    }
    let words = entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // An argument may be a whole header or variable, as after `--header` or `-e`.
    let has_setting = words.clone().any(|word| !credentials::named_in(word).is_empty());
    let words: Vec<_> = words.flat_map(|word| word.splitn(2, '=')).collect();
    let options =
        words.windows(2).filter(|pair| pair[0].starts_with('-') && !pair[1].starts_with('-'));
    settings.extend(options.map(|pair| (pair[0].into(), pair[1].into())));
    let is_named =
        settings.iter().any(|(name, value)| credentials::in_setting(name, value).is_some());
    ensure!(
        !is_named && !has_setting && !Secrets::of(config).mask_json(&mut entry.clone()),
        "this server's entry holds a secret, which git would take with the project's file. Write \
         '${{NAME}}' in its place and set that variable, or leave out --project."
    );
    Ok(())
}

fn list(config: &Config) -> Result<u8> {
    let (entries, warnings) = config::load(config);
    let warnings = config.warnings.iter().chain(&warnings);
    for warning in warnings {
        console::err(&format!("warning: {warning}"));
    }
    if entries.is_empty() {
        console::out("No MCP servers are loaded. `agent mcp add` adds one.")?;
        return Ok(0);
    }
    let row = |(name, entry): (&String, &Configured)| {
        let state = match entry.server.as_ref().map(|server| Account::of(server, &config.folders)) {
            Err(error) => format!("invalid: {}", error.root_cause()),
            Ok(account) if account.as_ref().is_ok_and(Account::is_signed_in) => "signed in".into(),
            Ok(_) => String::new(),
        };
        [name.clone(), target(&entry.written), config.folders.show(&entry.file), state]
    };
    console::out(&human::columns(entries.iter().map(row)))?;
    Ok(0)
}

/// The command, or the address without its query, which may be a key.
fn target(written: &Value) -> String {
    let parts = ["url", "serverUrl", "httpUrl", "command", "args"].map(|field| &written[field]);
    let words = parts
        .into_iter()
        .flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    let words = words.filter_map(|word| word.as_str()?.split('?').next());
    truncate::one_line(&words.collect::<Vec<_>>().join(" "), 60)
}

fn account(config: &Config, name: &str) -> Result<Account> {
    let advice =
        if config.awaits_trust { "A project's need `agent trust`" } else { "See `agent mcp list`" };
    let entry = config::load(config).0.remove(name);
    let entry = entry.with_context(|| format!("there is no MCP server `{name}`. {advice}."))?;
    Account::of(&entry.server?, &config.folders)
}

async fn login(config: &Config, name: &str, opens_browser: bool) -> Result<u8> {
    let account = account(config, name)?;
    let signing_in = async { Ok(account.sign_in(&AtTerminal { opens_browser }).await) };
    if let Err(error) = setup::until_signal(signing_in).await? {
        return Ok(launch::failed(error));
    }
    console::err(&format!("\nSigned in to {name}."));
    Ok(0)
}
