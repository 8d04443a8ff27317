//! Where secret values are collected from: variables, the project's files and the home's logins.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use super::finder::Finder;
use super::{forms, variables};
use crate::config::keys::{self, Key};
use crate::config::{Config, variable};
use crate::host::unix::Stat;
use crate::host::{Folders, file};
use crate::oauth;
use crate::policy::secret_files;
use crate::text::credentials::{self, Credential};

/// The look for secret files ends after this many names. It takes the shallowest first.
const MAX_NAMES: usize = 20_000;
const MAX_FILES_IN_A_LOGIN: usize = 50;
/// These hold other people's files, or what a build has made.
const SKIPPED_FOLDERS: &[&str] =
    &[".git", "node_modules", "vendor", "target", "__pycache__", ".venv", "venv", "site-packages"];
/// Shorter keys are placeholders, such as `lm-studio`, that files may well mention.
const MIN_KEY_BYTES: usize = 16;

/// The files that have been read, as they were then.
#[derive(Default)]
pub struct Sources(HashMap<PathBuf, Stat>);

impl Sources {
    pub fn collect(&mut self, config: &Config, finder: &mut Finder) {
        let folders = &config.folders;
        for name in variables::known_variables(config) {
            add_key(finder, &name, variable(&name).map(Key::from));
        }
        add_key(finder, "API key", keys::stored(folders));
        add_key(finder, "sign-in token", oauth::stored_secrets(folders));
        for (name, value) in std::env::vars_os() {
            if let Some(found) =
                credentials::in_setting(&name.to_string_lossy(), &value.to_string_lossy())
            {
                finder.add(found);
            }
        }
        let logins = folders.home.iter().flat_map(|home| secret_files::logins(home));
        let ours = keys::named_files(config).into_iter().chain([folders.settings.join("mcp.json")]);
        for login in logins.chain(ours) {
            for path in file::entries(&login).take(MAX_FILES_IN_A_LOGIN).chain([login.clone()]) {
                self.read(&path, finder);
            }
        }
        for path in secret_files_in(folders) {
            self.read(&path, finder);
        }
    }

    /// Reads the secret files that a call may have made or changed.
    pub fn look_again(&mut self, paths: impl Iterator<Item = PathBuf>, finder: &mut Finder) {
        let known: Vec<_> = self.0.keys().cloned().collect();
        for path in paths.filter(|path| secret_files::is_secret(path)).chain(known) {
            self.read(&path, finder);
        }
    }

    pub fn read(&mut self, path: &Path, finder: &mut Finder) {
        let Ok(metadata) = path.metadata() else { return };
        let stat = Stat::from(&metadata);
        if self.0.insert(path.into(), stat) == Some(stat) {
            return;
        }
        let Some(text) = secret_files::read(path) else { return };
        for credential in secret_files::credentials_in(path, &text) {
            finder.add(credential);
        }
        // A line of a key may be shown without the header that gives it away.
        for (span, name) in forms::find(&text) {
            finder.add(Credential {
                name: name.into(),
                value: text.get(span).unwrap_or_default().into(),
            });
        }
    }
}

pub fn add_key(finder: &mut Finder, name: &str, keys: impl IntoIterator<Item = Key>) {
    for key in keys.into_iter().filter(|key| key.expose().len() >= MIN_KEY_BYTES) {
        finder.add_own(Credential { name: name.into(), value: key.expose().into() });
    }
}

/// Ignore files do not count here, since the secrets are just what they list.
fn secret_files_in(folders: &Folders) -> Vec<PathBuf> {
    let mut waiting: VecDeque<_> = folders.roots.iter().cloned().collect();
    if !waiting.contains(&folders.cwd) {
        waiting.push_front(folders.cwd.clone());
    }
    let mut found = Vec::new();
    let mut room = MAX_NAMES;
    while room > 0
        && let Some(folder) = waiting.pop_front()
    {
        for entry in folder.read_dir().into_iter().flatten().flatten().take(room) {
            room -= 1;
            let path = entry.path();
            if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if secret_files::is_secret(&path) {
                    found.push(path);
                }
            } else if !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                waiting.push_back(path);
            }
        }
    }
    found
}
