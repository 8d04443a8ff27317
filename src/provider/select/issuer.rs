//! Keys that expire, and so are asked for when they are needed.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::Mutex;

use crate::config::keys::{Key, MAX_KEY_BYTES};
use crate::host::{capture, process};
use crate::oauth::{TokenError, TokenStore};
use crate::provider::error::{ErrorKind, ProviderError};
use crate::text::truncate;

/// A password manager may have to be unlocked first.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
pub const SIGN_IN_ADVICE: &str = "Run `agent login`, or use /login.";

/// What each command last printed. A change of model must not ask for a password again.
static PRINTED: Mutex<BTreeMap<(String, PathBuf), Key>> = Mutex::const_new(BTreeMap::new());

/// Gives out keys.
#[derive(Debug, Clone)]
pub enum Issuer {
    Command { script: String, cwd: PathBuf },
    SignIn(TokenStore),
}

impl Issuer {
    /// The current key. If that is the `refused` one, a new one is asked for.
    pub async fn key(&self, refused: Option<&Key>) -> Result<Key, ProviderError> {
        let key = match self {
            Self::Command { script, cwd } => printed(script, cwd, refused).await.map_err(|error| {
                ProviderError::fatal(format!("api_key_command: {error:#}. Try it in a shell."))
            }),
            Self::SignIn(store) => store.access_token(refused).await.map_err(|error| match error {
                TokenError::Unavailable(_) => ProviderError::transient(error.to_string()),
                TokenError::Other(_) => ProviderError::fatal(error.to_string()),
                _ => ProviderError::new(ErrorKind::Auth, error.to_string()),
            }),
        };
        key.inspect(Key::note_issued)
    }
}

/// The command is left out, since it may have a secret in it.
impl fmt::Display for Issuer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Command { .. } => "api_key_command",
            Self::SignIn(_) => "your sign-in",
        })
    }
}

async fn printed(script: &str, cwd: &Path, refused: Option<&Key>) -> Result<Key> {
    let mut printed = PRINTED.lock().await;
    let command = (script.to_owned(), cwd.to_owned());
    if let Some(key) = printed.get(&command).filter(|key| Some(*key) != refused) {
        return Ok(key.clone());
    }
    let output =
        capture::run(process::shell(script, cwd), COMMAND_TIMEOUT, 4 * MAX_KEY_BYTES).await?;
    let complaint = truncate::one_line(truncate::tail(output.stderr.trim(), 300), 300);
    ensure!(output.code == 0, "it ended with status {} ({complaint})", output.code);
    // Password managers print their notes after the first line.
    let line = output.stdout.trim_start().lines().next().context("it printed no key")?;
    let key = Key::from(line.to_owned());
    key.check()?;
    printed.insert(command, key.clone());
    Ok(key)
}
