//! The first run: getting a model with as few questions as can be.

use anyhow::{Context, Result, bail};

use super::dialog::{self, AtTerminal};
use super::examine::examined;
use super::local::{self, Local};
use crate::command::profile;
use crate::config::{Config, Profile, keys};
use crate::host::signal::{Signals, Stop};
use crate::present::console;
use crate::provider::endpoint::discovery;
use crate::provider::login::{self, Account};
use crate::provider::select::catalog;
use crate::provider::select::catalog::{Billing, GENERIC};
use crate::provider::{Choice, ErrorKind, Inspector, Remote};

const CHOICES: &str = "no model is set up. Do one of these:
  - set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY
  - name a server with AGENT_BASE_URL and AGENT_MODEL, or --base-url and --model
  - sign in with a ChatGPT plan, with `agent login`
  - run a model on this computer with `agent local`";

/// How keys start, where that tells the provider. The first that fits counts.
const KEY_PREFIXES: [(&str, &str); 6] = [
    ("sk-ant-", "anthropic"),
    ("sk-or-", "openrouter"),
    ("sk-proj-", "openai"),
    ("AIza", "google"),
    ("gsk_", "groq"),
    ("xai-", "xai"),
];
/// A longer list is asked about by name.
const MAX_MENU_ITEMS: usize = 20;

/// A signal ended the set-up.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted(pub Stop);

/// The model to start with. If there is none, someone at a terminal is taken through the set-up.
pub async fn model(config: &Config) -> Result<Remote> {
    match discovery::find(config).await? {
        Some(remote) => priced(config, remote).await,
        None if dialog::is_possible() => until_signal(welcome(config)).await,
        None => bail!(CHOICES),
    }
}

/// For when nobody can be asked.
pub async fn found(config: &Config) -> Result<Remote> {
    priced(config, discovery::find(config).await?.context(CHOICES)?).await
}

/// A limit on the cost needs a price, which the server may know if we do not.
async fn priced(config: &Config, mut remote: Remote) -> Result<Remote> {
    if remote.require_price(&config.settings).is_err() {
        remote = Inspector::new(&remote).inspect().await;
        remote.require_price(&config.settings)?;
    }
    Ok(remote)
}

/// Ending by an error, and not by the signal itself, restores the terminal and stops our children.
pub async fn until_signal<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut signals = Signals::listen()?;
    tokio::select! {
        outcome = work => outcome,
        stop = signals.next() => Err(Interrupted(stop).into()),
    }
}

async fn welcome(config: &Config) -> Result<Remote> {
    console::err(&format!(
        "Welcome to agent {}. It needs a model, and found none.",
        env!("CARGO_PKG_VERSION")
    ));
    let ways = [
        "Paste an API key      Anthropic, OpenAI, Google, OpenRouter and others",
        "Enter a server's URL  with the OpenAI, Anthropic or Ollama API",
        "Run a local model     on this computer, with no account",
        "Sign in with ChatGPT  for a Plus or Pro plan",
    ];
    loop {
        let outcome = match dialog::choose("How would you like to get one?", &ways, 0).await? {
            0 => by_key(config).await,
            1 => by_url(config).await,
            2 => local::set_up(config, &Local::default(), None).await,
            _ => by_sign_in(config).await,
        };
        match outcome {
            Ok(remote) => return Ok(remote),
            Err(error) => console::err(&format!("\nThat did not work: {error:#}")),
        }
    }
}

async fn by_sign_in(config: &Config) -> Result<Remote> {
    let account = Account::of(config, login::DEFAULT_PROVIDER)?;
    account.sign_in(&AtTerminal { opens_browser: true }).await?;
    console::err(&format!("\n{}", account.welcome(config)));
    Remote::new(config, account.choice())
}

async fn by_key(config: &Config) -> Result<Remote> {
    let key = dialog::key("Key (it stays hidden): ").await?;
    key.check()?;
    let mut hosted = catalog::all(&config.settings);
    hosted.retain(|entry| entry.billing != Billing::Local && !entry.signs_in());
    let by_prefix = KEY_PREFIXES.iter().find(|(prefix, _)| key.expose().starts_with(prefix));
    let position =
        match by_prefix.and_then(|(_, name)| hosted.iter().position(|entry| entry.name == *name)) {
            Some(position) => position,
            None => {
                let titles: Vec<_> = hosted.iter().map(|entry| entry.title.as_str()).collect();
                dialog::choose("Whose key is it?", &titles, 0).await?
            }
        };
    let entry = &hosted[position];
    let profile = Profile { provider: Some(entry.name.clone()), ..Profile::default() };
    let choice = Choice { profile, entered_key: Some(key.clone()), ..Choice::default() };
    let remote = Remote::new(config, choice)?;
    console::err(&format!("Checking it with {}...", entry.title));
    if let Err(error) = Inspector::new(&remote).list().await
        && error.kind == ErrorKind::Auth
    {
        bail!("{} refuses this key. Check that all of it was pasted.", entry.title);
    }
    let path = keys::path(&config.folders, &entry.name);
    key.store(&path)?;
    console::err(&format!("The key is stored in {}.", config.folders.show_from_home(&path)));
    Ok(examined(config, remote.with_some_model(config).await?).await)
}

async fn by_url(config: &Config) -> Result<Remote> {
    let mut choice = Choice::at(&dialog::line("URL, such as http://localhost:8080/v1: ").await?);
    let mut listed = Inspector::new(&Remote::new(config, choice.clone())?).list().await;
    if listed.as_ref().is_err_and(|error| error.kind == ErrorKind::Auth) {
        choice.profile.api_key =
            Some(dialog::key("The server wants a key (it stays hidden): ").await?);
        listed = Inspector::new(&Remote::new(config, choice.clone())?).list().await;
    }
    let models = match listed {
        // Some servers answer requests and keep no list, so the user may still go on.
        Err(error) if error.is_not_found() => {
            console::err(&format!("Listing its models failed: {error}"));
            console::err("If the URL is right, name the model. Otherwise press Enter.");
            Vec::new()
        }
        Ok(models) if models.is_empty() => {
            console::err("The server lists no model.");
            models
        }
        listed => listed.context("listing its models failed")?,
    };
    let ids: Vec<_> = models.iter().map(|model| model.id.as_str()).collect();
    let usual =
        discovery::likeliest(&models).and_then(|best| ids.iter().position(|id| *id == best.id));
    let id = match ids.len() {
        1 => ids[0].into(),
        2..=MAX_MENU_ITEMS => {
            ids[dialog::choose("Which model?", &ids, usual.unwrap_or(0)).await?].into()
        }
        _ => dialog::line("The model's name: ").await?,
    };
    anyhow::ensure!(!id.is_empty(), "no model was named");
    let route = Remote::new(config, choice.clone())?.route;
    let provider = if route.provider.is_none() { Some(GENERIC.into()) } else { None };
    let profile = Profile { provider, model: Some(id), ..choice.profile };
    let name = route.address.server().replace(|c: char| !c.is_alphanumeric() && c != '.', "-");
    let remote = profile::save(config, &name, profile, true)?;
    console::err(&format!("Saved as the profile {name}, which is now the default."));
    Ok(examined(config, remote).await)
}
