//! Keeping keys from commands, and out of what tools return.

use std::collections::BTreeSet;

use crate::config::keys::{self, Key};
use crate::config::{Config, Profiles, variable};
use crate::oauth;
use crate::provider::Model;
use crate::provider::select::catalog;

/// The key variables that no provider in the catalog names.
const OTHERS: [&str; 4] =
    ["AGENT_API_KEY", "ANTHROPIC_AUTH_TOKEN", "TAVILY_API_KEY", "BRAVE_API_KEY"];
/// Shorter values are placeholders, such as `lm-studio`, that files may well mention.
const MIN_MASKED_BYTES: usize = 16;

/// The variables that hold the model's key, which nothing that we start may see.
pub fn hidden_variables(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(model.key_variables.iter().cloned(), config)
}

/// The variables that a sandboxed command may not see. An unconfined one keeps the other providers'
/// keys, since the user's own programs need them.
pub fn hidden_in_sandbox(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(known_variables(config).into_iter().chain(model.key_variables.clone()), config)
}

fn unless_kept(names: impl Iterator<Item = String>, config: &Config) -> Vec<String> {
    names.filter(|name| !config.settings.bash.keep_env.contains(name)).collect()
}

fn known_variables(config: &Config) -> BTreeSet<String> {
    let profiles = Profiles::load(config).unwrap_or_default().all.into_values();
    let named =
        profiles.map(|profile| profile.api_key_env).chain([config.settings.api_key_env.clone()]);
    let in_catalog = catalog::key_variables(&config.settings).cloned();
    in_catalog.chain(named.flatten()).chain(OTHERS.map(String::from)).collect()
}

/// `text` without any key that we know of. Keys must reach neither the disk nor a model.
pub fn mask(model: &Model, config: &Config, text: String) -> String {
    let values = known_variables(config).into_iter().filter_map(|name| variable(&name));
    let current = model.remote.as_ref().and_then(|remote| remote.route.credential.key().cloned());
    let known = keys::stored(&config.folders)
        .into_iter()
        .chain(keys::issued())
        .chain(oauth::stored_secrets(&config.folders))
        .chain(current)
        .chain(values.map(Key::from));
    known
        .filter(|key| key.expose().len() >= MIN_MASKED_BYTES)
        .fold(text, |text, key| key.mask(&text))
}
