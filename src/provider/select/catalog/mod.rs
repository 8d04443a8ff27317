//! The providers that are known by name: the packaged ones, and those in the settings.
//!
//! `providers.json` is written by hand, and `models.json` by `refresh.py`.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::{Adapter, ModelFacts, ProviderSettings, Seconds, Settings, variable};
use crate::provider::quirks::Quirk;
use crate::text::did_you_mean;

/// The provider name for a server that is known only by its address.
pub const GENERIC: &str = "openai_compatible";
/// This stands for the user's region in a packaged address.
const AWS_REGION: &str = "{AWS_REGION}";

/// A provider that is known by name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct CatalogProvider {
    pub name: String,
    pub title: String,
    aliases: Vec<String>,
    #[serde(flatten)]
    pub settings: ProviderSettings,
    /// Whether all sorts of other servers get set up under its name and variables.
    pub imitated: bool,
    other_key_env: Option<String>,
    /// A variable whose value is sent as a bearer token, whatever the protocol.
    pub token_env: Option<String>,
    pub base_url_env: Option<String>,
    /// Where newer versions of a local server listen.
    pub newer_base_url: Option<String>,
    /// Where a cloud serves each family of models. The first that fits counts.
    pub families: Vec<Family>,
    pub model_env: Option<String>,
    /// A variable with further headers, one `Name: value` to a line.
    headers_env: Option<String>,
    /// Headers, and the variables that give their values.
    pub header_variables: BTreeMap<String, String>,
    /// The makers whose models it sells as `MAKER/ID`.
    makers: Vec<String>,
    pub billing: Billing,
    /// What to do when its quota is spent.
    pub quota_advice: Option<String>,
    /// A header that must name the conversation.
    pub session_header: Option<String>,
    /// The silence to allow, where its models think for longer than most.
    pub request_timeout: Option<Seconds>,
    pub quirks: Vec<Quirk>,
    /// Whether it is packaged, and so certain to want a key unless it is local.
    #[serde(skip)]
    pub packaged: bool,
}

/// Models of a cloud that share a path and a protocol.
#[derive(Debug, Clone, Deserialize)]
pub struct Family {
    /// How their ids start.
    pub prefix: String,
    pub path: String,
    pub adapter: Adapter,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Billing {
    #[default]
    Tokens,
    Subscription,
    Local,
}

/// Windows and prices. A provider's rows are parsed only when it is used.
#[derive(Deserialize)]
pub struct PriceList {
    pub source: &'static str,
    pub date: &'static str,
    models: HashMap<&'static str, &'static RawValue>,
}

pub static PRICE_LIST: LazyLock<PriceList> = LazyLock::new(|| {
    serde_json::from_str(include_str!("models.json")).expect("a test reads the packaged models")
});

static PACKAGED: LazyLock<Vec<CatalogProvider>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("providers.json")).expect("a test reads the providers")
});

impl CatalogProvider {
    pub fn is_called(&self, name: &str) -> bool {
        let names = std::iter::once(&self.name).chain(&self.aliases);
        names
            .into_iter()
            .any(|own| own.replace('_', "-").eq_ignore_ascii_case(&name.replace('_', "-")))
    }

    pub fn key_variables(&self) -> impl Iterator<Item = &String> {
        self.token_env.iter().chain(&self.settings.api_key_env).chain(&self.other_key_env)
    }

    /// The headers that its variables give.
    pub fn headers_from_environment(&self) -> BTreeMap<String, String> {
        let mut headers = BTreeMap::new();
        let lines = self.headers_env.as_deref().and_then(variable).unwrap_or_default();
        for (name, value) in lines.lines().filter_map(|line| line.split_once(':')) {
            headers.insert(name.trim().to_lowercase(), value.trim().into());
        }
        for (name, source) in &self.header_variables {
            headers.extend(variable(source).map(|value| (name.clone(), value)));
        }
        headers
    }

    /// Whether it is known to offer a model of this id.
    pub fn lists(&self, id: &str) -> bool {
        self.settings.models.iter().chain(&self.packaged_models()).any(|facts| facts.id == id)
    }

    /// Whether `id` names a maker whose models it sells.
    pub fn resells(&self, id: &str) -> bool {
        id.split_once('/').is_some_and(|(maker, _)| self.makers.iter().any(|it| it == maker))
    }

    /// Whether it is signed in to, and takes no key.
    pub fn signs_in(&self) -> bool {
        self.settings.auth_url.is_some()
    }

    pub fn packaged_models(&self) -> Vec<ModelFacts> {
        let rows = if self.packaged { PRICE_LIST.models.get(self.name.as_str()) } else { None };
        rows.and_then(|rows| serde_json::from_str(rows.get()).ok()).unwrap_or_default()
    }

    fn changed_by(mut self, change: &ProviderSettings) -> Self {
        let old = self.settings;
        let new = change.clone();
        if new.base_url.is_some() {
            self.base_url_env = None;
            self.newer_base_url = None;
        }
        if new.api_key_env.is_some() {
            self.token_env = None;
        }
        // A cloud serves only what the account has deployed, so the user's own list goes first.
        let deployed = if !self.families.is_empty() { new.models.first() } else { None };
        let deployed = deployed.map(|model| model.id.clone());
        self.settings = ProviderSettings {
            base_url: new.base_url.or(old.base_url),
            adapter: new.adapter.or(old.adapter),
            dialect: new.dialect.or(old.dialect),
            api_key_env: new.api_key_env.or(old.api_key_env),
            api_key_header: new.api_key_header.or(old.api_key_header),
            auth_url: new.auth_url.or(old.auth_url),
            default_model: new.default_model.or(deployed).or(old.default_model),
            ..new
        };
        self
    }
}

/// The user's own providers, then the packaged ones.
pub fn all(settings: &Settings) -> Vec<CatalogProvider> {
    let providers = &settings.providers;
    let is_new = |name: &str| !PACKAGED.iter().any(|entry| entry.is_called(name));
    let own = providers.custom.iter().chain(providers.changed.iter().filter(|(n, _)| is_new(n)));
    let own = own.map(|(name, settings)| {
        let mut settings = settings.clone();
        settings.default_model =
            settings.default_model.or(settings.models.first().map(|model| model.id.clone()));
        CatalogProvider {
            name: name.clone(),
            title: name.clone(),
            settings,
            ..CatalogProvider::default()
        }
    });
    let packaged = PACKAGED.iter().map(|entry| {
        let changes = providers.changed.iter().filter(|(name, _)| entry.is_called(name));
        let mut entry = CatalogProvider { packaged: true, ..entry.clone() };
        if let Some(url) = entry.settings.base_url.as_mut().filter(|url| url.contains(AWS_REGION)) {
            let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
            *url = url.replace(AWS_REGION, region.as_deref().unwrap_or("us-east-1"));
        }
        changes.fold(entry, |entry, (_, change)| entry.changed_by(change))
    });
    own.chain(packaged).collect()
}

/// A warning for each `[providers.NAME]` that neither names a provider nor gives an address.
pub fn warnings(settings: &Settings) -> Vec<String> {
    let tables = settings.providers.changed.iter().filter(|(_, table)| table.base_url.is_none());
    let unknown = tables.filter(|(name, _)| !PACKAGED.iter().any(|entry| entry.is_called(name)));
    let warning = |(name, _): (&String, _)| {
        let hint = did_you_mean(name, PACKAGED.iter().map(|entry| entry.name.as_str()));
        format!("[providers.{name}] names no known provider, and has no base_url.{hint}")
    };
    unknown.map(warning).collect()
}

/// The variables that may hold the key of any provider.
pub fn key_variables(settings: &Settings) -> impl Iterator<Item = &String> {
    let own = settings.providers.custom.values().chain(settings.providers.changed.values());
    let packaged = PACKAGED.iter().flat_map(CatalogProvider::key_variables);
    own.flat_map(|provider| &provider.api_key_env).chain(packaged)
}

pub fn find(settings: &Settings, name: &str) -> Result<CatalogProvider> {
    let all = all(settings);
    if let Some(entry) = all.iter().find(|entry| entry.is_called(name)) {
        return Ok(entry.clone());
    }
    let names: Vec<_> = all.iter().map(|entry| entry.name.as_str()).chain([GENERIC]).collect();
    let hint = did_you_mean(name, names.iter().copied());
    bail!("there is no provider `{name}`.{hint} The providers are: {}.", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_hosted_default_model_has_a_window_and_a_price() {
        for entry in all(&Settings::default()) {
            let default = entry.settings.default_model.clone().unwrap();
            if entry.billing != Billing::Local {
                let model = entry.packaged_models().into_iter().find(|model| model.id == default);
                let model = model.unwrap_or_else(|| panic!("{default} is not listed"));
                assert!(model.context_window.is_some());
                assert_eq!(entry.key_variables().count() > 0, !entry.signs_in());
                assert_eq!(model.price.is_some(), entry.billing == Billing::Tokens, "{default}");
            }
        }
    }
}
