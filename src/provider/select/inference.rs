//! Works out which provider and model the settings and the available keys point to.

use anyhow::Result;

use super::address::Address;
use super::catalog::{self, Billing, CatalogProvider};
use super::choice::Choice;
use super::credential::Credential;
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
            self.profile.provider = Some(entry.name.clone());
            self.profile.model = Some(id.into());
            self.owns_agent_key = true;
            return true;
        }
        let has_key = |entry: &&CatalogProvider| {
            (has_address(entry) || is_redirected(entry)) && Credential::is_at_hand(config, entry)
        };
        let offers = |entry: &&CatalogProvider| {
            let packaged = entry.packaged_models();
            entry.settings.models.iter().chain(&packaged).any(|facts| facts.id == model)
        };
        let entry = hosted()
            .filter(|entry| !model.is_empty() && (has_key(entry) || !entry.packaged))
            .find(offers)
            .or(redirected)
            .or_else(|| hosted().find(has_key));
        self.owns_agent_key = entry.as_ref().is_some_and(is_redirected);
        self.is_guess = !self.owns_agent_key && !entry.as_ref().is_some_and(offers);
        self.profile.provider = entry.map(|entry| entry.name.clone());
        entry.is_some()
    }
}

fn is_same_server(one: &Option<String>, other: &Option<String>) -> bool {
    let parse = |url: &Option<String>| Address::parse(url.as_ref()?).ok();
    parse(one).zip(parse(other)).is_some_and(|(one, other)| one.is_same_server(&other))
}
