//! Works out which provider and model the settings and the available keys point to.

use anyhow::Result;

use super::address::Address;
use super::catalog::{self, Billing, CatalogProvider};
use super::choice::Choice;
use super::credential::{AGENT_KEY, Credential};
use crate::config::{Config, Profile, Profiles, variable};

impl Choice {
    /// What the settings choose, else the default profile, else a provider that has a key.
    pub fn from_settings(config: &Config) -> Result<Option<Self>> {
        let settings = &config.settings;
        let names_endpoint = settings.base_url.is_some() || settings.provider.is_some();
        let name = match &settings.profile {
            None if !names_endpoint => Profiles::load(config)?.default,
            name => name.clone(),
        };
        let mut choice = match name {
            Some(name) => Self::named(config, &name)?,
            None => Self { owns_agent_key: names_endpoint, ..Self::default() },
        };
        let profile = &mut choice.profile;
        if names_endpoint && !is_same_server(&settings.base_url, &profile.base_url) {
            // The profile's key and headers are for its own server.
            *profile = Profile { model: profile.model.take(), ..Profile::default() };
        }
        profile.provider = settings.provider.clone().or(profile.provider.take());
        profile.base_url = settings.base_url.clone().or(profile.base_url.take());
        profile.model = settings.model.clone().or(profile.model.take());
        profile.context_window = settings.context_window.or(profile.context_window);
        if choice.name.is_none() {
            profile.api_key_env.clone_from(&settings.api_key_env);
            profile.api_key_file.clone_from(&settings.api_key_file);
            profile.api_key_command.clone_from(&settings.api_key_command);
        }
        if choice.name.is_none() && !names_endpoint && !choice.infer_provider(config) {
            return Ok(None);
        }
        Ok(Some(choice))
    }

    /// Goes by `PROVIDER/ID`, or by the keys at hand. Returns whether there is any provider.
    fn infer_provider(&mut self, config: &Config) -> bool {
        self.is_inferred = true;
        let all = catalog::all(&config.settings);
        let hosted = || all.iter().filter(|entry| entry.billing != Billing::Local);
        let model = self.profile.model.clone().unwrap_or_default();
        let is_redirected =
            |entry: &&CatalogProvider| entry.base_url_env.as_deref().and_then(variable).is_some();
        // Where a variable is the only address, it is set for other programs too, and so is no choice.
        let has_address = |entry: &&CatalogProvider| entry.settings.base_url.is_some();
        let redirected = hosted().filter(has_address).find(is_redirected);
        let prefixed = model
            .split_once('/')
            .and_then(|(name, id)| Some((all.iter().find(|entry| entry.is_called(name))?, id)));
        // Behind OPENAI_BASE_URL, `openai/gpt-oss-20b` is an ID.
        if let Some((entry, id)) = prefixed
            && !hosted().filter(is_redirected).any(|entry| entry.imitated)
        {
            let Profile { api_key_env, api_key_file, api_key_command, .. } = &self.profile;
            let has_own_key = api_key_env.is_some()
                || api_key_file.is_some()
                || api_key_command.is_some()
                || variable(AGENT_KEY).is_some();
            if !has_own_key && let Some(other) = reseller(config, entry, &model) {
                self.profile.provider = Some(other.name);
                return true;
            }
            self.profile.provider = Some(entry.name.clone());
            self.profile.model = Some(id.into());
            self.owns_agent_key = true;
            return true;
        }
        let has_key = |entry: &&CatalogProvider| {
            (has_address(entry) || is_redirected(entry)) && Credential::is_at_hand(config, entry)
        };
        let offers = |entry: &&CatalogProvider| entry.lists(&model);
        let resells = |entry: &&CatalogProvider| entry.resells(&model);
        let entry = hosted()
            .filter(|entry| !model.is_empty() && (has_key(entry) || !entry.packaged))
            .find(offers)
            .or(redirected)
            .or_else(|| hosted().filter(resells).find(has_key))
            .or_else(|| hosted().find(has_key));
        self.owns_agent_key = entry.as_ref().is_some_and(is_redirected);
        self.is_guess =
            !self.owns_agent_key && !entry.as_ref().is_some_and(|it| offers(it) || resells(it));
        self.profile.provider = entry.map(|entry| entry.name.clone());
        entry.is_some()
    }
}

/// The provider to ask for `model`, which is `MAKER/ID`, if the user has a key for that provider and
/// has not set the `maker` up.
pub fn reseller(config: &Config, maker: &CatalogProvider, model: &str) -> Option<CatalogProvider> {
    let is_set_up = maker.billing == Billing::Local
        || !maker.packaged
        || !maker.settings.headers.is_empty()
        || maker.base_url_env.as_deref().and_then(variable).is_some()
        || Credential::is_at_hand(config, maker);
    if is_set_up {
        return None;
    }
    catalog::all(&config.settings).into_iter().find(|entry| {
        Credential::is_at_hand(config, entry) && (entry.resells(model) || entry.lists(model))
    })
}

fn is_same_server(one: &Option<String>, other: &Option<String>) -> bool {
    let parse = |url: &Option<String>| Address::parse(url.as_ref()?).ok();
    parse(one).zip(parse(other)).is_some_and(|(one, other)| one.is_same_server(&other))
}
