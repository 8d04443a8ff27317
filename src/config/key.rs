//! An API key, which is kept out of sight.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::host::{file, lock};

/// The settings that say where a key is.
pub(super) const SETTINGS: [&str; 3] = ["api_key_env", "api_key_file", "api_key_command"];
pub const MAX_KEY_BYTES: usize = 16_384;
/// Anything shorter is a placeholder, and masking it would garble ordinary words.
const MIN_SECRET_BYTES: usize = 8;
pub const MASK: &str = "[hidden]";

/// The keys that commands and sign-ins have given this process. They are in no key file.
static ISSUED: Mutex<Vec<Key>> = Mutex::new(Vec::new());

/// A key. It cannot be printed or serialised by accident.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct Key(String);

impl From<String> for Key {
    /// Takes the key as people paste it: with space or quotes around it.
    fn from(text: String) -> Self {
        Self(text.trim().trim_matches(['"', '\'']).to_owned())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(MASK)
    }
}

impl Key {
    /// Placeholders such as `none` are left alone, since they occur in ordinary words.
    pub fn hide_from_log(&self) {
        if self.0.len() >= MIN_SECRET_BYTES {
            crate::host::debug_log::hide(&self.0);
        }
    }

    /// Has this key masked from now on, also after it has been replaced.
    pub fn note_issued(&self) {
        self.hide_from_log();
        let mut issued = lock(&ISSUED);
        if !issued.contains(self) {
            issued.push(self.clone());
        }
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if no server could accept it.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_empty(), "the key is empty");
        ensure!(self.0.len() <= MAX_KEY_BYTES, "the key is longer than {MAX_KEY_BYTES} bytes");
        ensure!(
            self.0.bytes().all(|byte| byte.is_ascii_graphic()),
            "the key has a space, a line break or a character outside ASCII in it"
        );
        Ok(())
    }

    /// `text` without this key.
    pub fn mask(&self, text: &str) -> String {
        if self.0.len() < MIN_SECRET_BYTES { text.into() } else { text.replace(&self.0, MASK) }
    }

    /// Returns `None` if the file is absent or blank.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Ok(file::read_text(path)?.map(Self::from).filter(|key| !key.is_empty()))
    }

    pub fn store(&self, path: &Path) -> Result<()> {
        self.check()?;
        file::replace_private(path, format!("{}\n", self.0).as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

/// See [`Key::note_issued`].
pub fn issued() -> Vec<Key> {
    lock(&ISSUED).clone()
}
