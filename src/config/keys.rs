//! API keys: where they are stored, and keeping them out of sight.

use std::path::PathBuf;

use serde_json::Value;

use super::key::SETTINGS;
pub use super::key::{Key, MASK, MAX_KEY_BYTES, issued};
use super::{Config, Profiles, Settings};
use crate::host::{Folders, file};

/// Where the user's key for `owner` is stored.
pub fn path(folders: &Folders, owner: &str) -> PathBuf {
    folders.settings.join("keys").join(file_name(owner))
}

/// Where a project keeps its own key for `owner`.
pub fn project_path(folders: &Folders, owner: &str) -> PathBuf {
    folders.project_settings().join("secrets").join(file_name(owner))
}

/// Every file that the settings or the profiles name as holding a key.
pub fn named_files(config: &Config) -> Vec<PathBuf> {
    let Settings { api_key_file, providers, .. } = &config.settings;
    let providers = providers.custom.values().chain(providers.changed.values());
    let profiles = Profiles::load(config).unwrap_or_default();
    let files = providers
        .map(|provider| &provider.api_key_file)
        .chain(profiles.all.values().map(|profile| &profile.api_key_file));
    let files =
        files.chain([api_key_file]).flatten().map(|path| config.folders.resolve_in_project(path));
    files.chain([Profiles::path(config)]).collect()
}

/// A project that names its own server may keep the key for it in `secrets/openai.key`.
pub(super) fn with_project_key(mut settings: Value, folders: &Folders) -> Value {
    let path = project_path(folders, "openai");
    let names_key = SETTINGS.iter().any(|name| !settings[name].is_null());
    if settings["base_url"].is_string() && !names_key && path.is_file() {
        settings["api_key_file"] = path.to_string_lossy().into();
    }
    settings
}

fn file_name(owner: &str) -> String {
    format!("{}.key", owner.replace(|c: char| !c.is_alphanumeric() && !"-.".contains(c), "_"))
}

/// A typed line as it may be shown and remembered: a command is cut off where a secret starts.
pub fn hide(line: &str) -> String {
    let (command, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line, ""));
    // A slip of the fingers must not be what gives a key away.
    let is_key_command = strsim::damerau_levenshtein(&command.to_lowercase(), "/key") <= 1;
    if !command.starts_with('/') || rest.is_empty() {
        return line.into();
    } else if is_key_command {
        return format!("{command} {MASK}");
    }
    let is_plain = |word: &&str| {
        let field = word.split_once('=').map_or(String::new(), |(name, _)| name.to_lowercase());
        let is_secret = ["key", "token", "secret"].iter().any(|end| field.ends_with(end));
        !is_secret && !field.starts_with("header.") && !word.starts_with("sk-")
    };
    match line.split_inclusive(char::is_whitespace).take_while(is_plain).collect::<String>() {
        plain if plain.len() < line.len() => plain + MASK,
        plain => plain,
    }
}

/// The files in the folder where keys and tokens are stored.
pub fn stored_files(folders: &Folders) -> impl Iterator<Item = PathBuf> + use<> {
    file::entries(&folders.settings.join("keys"))
}

/// The keys that `/key` has stored.
pub fn stored(folders: &Folders) -> Vec<Key> {
    stored_files(folders).filter_map(|path| Key::read(&path).ok()?).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_in_commands_are_hidden() {
        assert_eq!(hide(" /KEY  sk-1"), "/KEY [hidden]");
        assert_eq!(hide("/profile add w model=m api_key='a b'"), "/profile add w model=m [hidden]");
        assert_eq!(hide("/kye abc"), "/kye [hidden]");
        assert_eq!(hide("/profile add w ApiKey=abc"), "/profile add w [hidden]");
        for line in ["/key", "/profile add w api_key_env=K", "why is api_key=1 wrong?"] {
            assert_eq!(hide(line), line);
        }
    }
}
