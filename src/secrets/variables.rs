//! The variables that hold the keys of models and search services, which commands do not get.

use std::collections::BTreeSet;

use crate::config::{Config, Profiles};
use crate::provider::Model;
use crate::provider::select::catalog;

/// The key variables that no provider in the catalog names.
const OTHERS: [&str; 4] =
    ["AGENT_API_KEY", "ANTHROPIC_AUTH_TOKEN", "TAVILY_API_KEY", "BRAVE_API_KEY"];

/// The variables that hold the model's key, which nothing that we start may see.
pub fn hidden_variables(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(model.key_variables.iter().cloned(), config)
}

/// The variables that a sandboxed command may not see. An unconfined one keeps the other providers'
/// keys, since the user's own programs need them.
pub fn hidden_in_sandbox(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(known_variables(config).into_iter().chain(model.key_variables.clone()), config)
}

/// The variables that are hidden from what runs before a model is chosen.
pub fn hidden_at_start(config: &Config) -> Vec<String> {
    unless_kept(known_variables(config).into_iter(), config)
}

fn unless_kept(names: impl Iterator<Item = String>, config: &Config) -> Vec<String> {
    names.filter(|name| !config.settings.bash.keep_env.contains(name)).collect()
}

pub(super) fn known_variables(config: &Config) -> BTreeSet<String> {
    let profiles = Profiles::load(config).unwrap_or_default().all.into_values();
    let named =
        profiles.map(|profile| profile.api_key_env).chain([config.settings.api_key_env.clone()]);
    let in_catalog = catalog::key_variables(&config.settings).cloned();
    in_catalog.chain(named.flatten()).chain(OTHERS.map(String::from)).collect()
}
