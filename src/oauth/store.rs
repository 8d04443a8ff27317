//! Tokens on disk. They lie beside the keys, so that no tool can read them.
//!
//! A refresh token may be good for one use only. So every change is made under a lock that holds
//! across processes, by whoever still finds the old token there once it has the lock.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::client::{TokenError, Tokens};
use crate::config::keys::{self, Key};
use crate::host::{Folders, exit, file};

const EXTENSION: &str = "tokens";
/// This is longer than the request that another process may be making under the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The tokens of one sign-in.
#[derive(Debug, Clone, PartialEq)]
pub struct TokenStore {
    path: PathBuf,
}

impl TokenStore {
    /// `owner` names what was signed in to, such as a provider.
    pub fn new(folders: &Folders, owner: &str) -> Self {
        Self { path: keys::path(folders, owner).with_extension(EXTENSION) }
    }

    pub fn is_signed_in(&self) -> bool {
        self.path.exists()
    }

    pub async fn save(&self, tokens: &Tokens) -> Result<()> {
        let _lock = self.lock().await?;
        // There is usually none to remove.
        _ = fs::remove_file(self.refused_client_path());
        self.write(tokens)
    }

    /// Whether the last sign-in ended because the server no longer knew the client `id`.
    pub fn was_refused(&self, id: &str) -> bool {
        file::read_text(&self.refused_client_path()).ok().flatten().is_some_and(|it| it == id)
    }

    fn refused_client_path(&self) -> PathBuf {
        self.path.with_extension("refused")
    }

    /// Signs out. Returns the tokens, if they could be read, so that they can be revoked.
    pub async fn remove(&self) -> Result<Option<Tokens>> {
        let _lock = self.lock().await?;
        let tokens = read(&self.path).ok();
        self.delete()?;
        Ok(tokens)
    }

    /// A token to send now. It is refreshed if it is about to expire, or is the `refused` one.
    pub async fn access_token(&self, refused: Option<&Key>) -> Result<Key, TokenError> {
        let tokens = read(&self.path)?;
        let token = tokens.access_token();
        if !tokens.is_expiring() && refused != Some(&token) {
            return Ok(token);
        }
        // A task of its own stores the new refresh token even if the caller is cancelled.
        let refreshing = tokio::spawn(self.clone().replace(token));
        refreshing.await.context("the refresh was cut off")?
    }

    async fn replace(self, stale: Key) -> Result<Key, TokenError> {
        let _lock = self.lock().await?;
        let tokens = read(&self.path)?;
        if tokens.access_token() != stale {
            return Ok(tokens.access_token());
        }
        let client_id = tokens.client_id().to_owned();
        let _unfinished = exit::delay().await;
        let fresh = tokens.refresh().await;
        match &fresh {
            Ok(tokens) => self.write(tokens)?,
            Err(TokenError::InvalidGrant(_)) => self.delete()?,
            Err(TokenError::InvalidClient(_)) => {
                self.delete()?;
                let path = self.refused_client_path();
                file::replace_private(&path, client_id.as_bytes())
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Err(_) => {}
        }
        Ok(fresh?.access_token())
    }

    fn write(&self, tokens: &Tokens) -> Result<()> {
        file::replace_private(&self.path, &serde_json::to_vec_pretty(tokens)?)
            .with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn delete(&self) -> Result<()> {
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot delete {}", self.path.display()))
    }

    /// The tokens' file is replaced by renaming, so the lock is on a file that stays.
    async fn lock(&self) -> Result<File> {
        let path = self.path.with_extension("lock");
        let cannot = || format!("cannot lock {}", path.display());
        let lock = file::append_private(&path).with_context(cannot)?;
        let began = Instant::now();
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_TIMEOUT => {
                    bail!("{}: another process holds it. Resume or end that one.", cannot())
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL_INTERVAL).await,
            }
        }
    }
}

fn read(path: &Path) -> Result<Tokens, TokenError> {
    let text = file::read_text(path)?.ok_or(TokenError::SignedOut)?;
    serde_json::from_str(&text)
        .map_err(|_| TokenError::InvalidGrant(format!("{} is damaged", path.display())))
}

/// Every stored token, for masking.
pub fn stored_secrets(folders: &Folders) -> impl Iterator<Item = Key> {
    let is_ours = |path: &PathBuf| path.extension().is_some_and(|end| end == EXTENSION);
    let files = keys::stored_files(folders).filter(is_ours);
    files.filter_map(|path| read(&path).ok()).flat_map(Tokens::secrets)
}
