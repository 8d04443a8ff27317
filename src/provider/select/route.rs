//! A choice, worked out: where requests go, in which protocol, with which key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::address::Address;
use super::catalog::{self, Billing, CatalogProvider, GENERIC};
use super::choice::Choice;
use super::credential::{Credential, Ownership, Source};
use super::inference::reseller;
use super::lineage;
use crate::config::{Adapter, Config, ModelFacts, Price, Sampling, variable};
use crate::host;

/// Where requests go, in which protocol and with which key.
#[derive(Debug, Clone)]
pub struct Route {
    pub choice: Choice,
    /// This is `None` for a server that is known only by its address.
    pub provider: Option<CatalogProvider>,
    pub address: Address,
    pub headers: BTreeMap<String, String>,
    pub credential: Credential,
    /// The header that carries the key, if not the protocol's usual one.
    pub key_header: Option<String>,
    /// What the settings say of the model, which nothing overrules. The id may still be empty.
    pub stated: ModelFacts,
    /// What the catalog says of it.
    pub packaged: ModelFacts,
    pub sampling: Sampling,
}

impl Route {
    pub fn new(config: &Config, choice: Choice) -> Result<Self> {
        let profile = &choice.profile;
        let given = profile.base_url.as_deref().map(Address::parse).transpose()?;
        let mut provider = match profile.provider.as_deref() {
            Some(name) if name.replace('-', "_") != GENERIC => {
                Some(catalog::find(&config.settings, name)?)
            }
            _ => given.as_ref().and_then(|address| provider_at(config, address)),
        };
        let own = provider.as_ref().and_then(|entry| entry.settings.base_url.as_deref());
        let own = own.map(Address::parse).transpose()?;
        let redirected = provider.as_ref().and_then(redirection).transpose()?;
        let mut address = given.or(redirected.clone()).or(own.clone()).with_context(|| {
            match provider.as_ref().and_then(|entry| entry.base_url_env.as_ref()) {
                Some(name) => format!("the provider has no address. Set {name}"),
                None => {
                    "the provider has no base_url. Add one, such as http://localhost:8080/v1".into()
                }
            }
        })?;
        let newer = provider.as_ref().and_then(|entry| entry.newer_base_url.as_deref());
        let newer = newer.map(Address::parse).transpose()?;
        let model = model_id(&choice, provider.as_ref());
        let mut families = provider.iter().flat_map(|entry| &entry.families);
        if let Some(family) = families.find(|family| model.starts_with(&family.prefix)) {
            address.complete(&family.path, family.adapter);
        }
        let is_here =
            |other: &Option<Address>| other.as_ref().is_some_and(|o| o.is_same_server(&address));
        let ownership = match &provider {
            Some(entry) if is_here(&own) || is_here(&newer) => Ownership::Own(entry),
            Some(entry) if is_here(&redirected) => Ownership::Redirected(entry),
            _ => Ownership::Foreign,
        };
        let credential = Credential::find(config, &choice, &address, ownership)?;
        let mut headers = match ownership {
            Ownership::Own(entry) => entry.settings.headers.clone(),
            _ => BTreeMap::new(),
        };
        headers.extend(profile.headers.clone());
        // The variables are meant for the server in the provider's URL variable, if that is set.
        if let Ownership::Own(entry) | Ownership::Redirected(entry) = ownership
            && (redirected.is_none() || is_here(&redirected))
        {
            for (name, value) in entry.headers_from_environment() {
                if !headers.keys().any(|stated| stated.eq_ignore_ascii_case(&name)) {
                    headers.insert(name, value);
                }
            }
        }
        let key_header = provider.as_ref().and_then(|entry| key_header(entry, &credential));
        if let Some(entry) = &mut provider {
            // This names the requests that belong to no conversation, such as a listing.
            static PROCESS: LazyLock<String> =
                LazyLock::new(|| host::random_id() + &host::random_id());
            headers.extend(entry.session_header.clone().map(|name| (name, PROCESS.clone())));
            if !is_here(&own) && entry.imitated {
                // Some other server, which may well lack the maker's newest protocol and models.
                entry.settings.adapter = None;
                entry.settings.default_model = None;
                entry.quirks.clear();
            }
        }
        let (stated, packaged) = facts(model, &choice, provider.as_ref(), &address);
        let sampling = profile.sampling().or(stated.sampling()).or(config.settings.sampling());
        Ok(Self {
            choice,
            provider,
            address,
            headers,
            credential,
            key_header,
            stated,
            packaged,
            sampling,
        })
    }

    pub fn model(&self) -> &str {
        &self.stated.id
    }

    /// Whether the server should be asked which model to use.
    pub fn lacks_model(&self) -> bool {
        self.model().is_empty() || (self.choice.profile.model.is_none() && self.is_local())
    }

    fn is_local(&self) -> bool {
        self.provider.as_ref().is_some_and(|entry| entry.billing == Billing::Local)
    }

    /// The protocol, as far as it is known before the server has been asked.
    pub fn adapter(&self) -> Adapter {
        self.stated.adapter.or(self.packaged.adapter).unwrap_or(Adapter::Chat)
    }

    /// The choice that `/model NAME` makes from here.
    pub fn choice_of(&self, config: &Config, name: &str) -> Choice {
        // Where ids have slashes of their own, or any server may be behind the URL, it is an id.
        let may_name_provider = self.choice.is_inferred
            && !self.model().contains('/')
            && self.provider.as_ref().is_some_and(|entry| entry.settings.default_model.is_some());
        if may_name_provider { self.choice_of_any(config, name) } else { self.choice_here(name) }
    }

    /// The choice of `name`, which is `PROVIDER/ID` or else an id at this server.
    pub fn choice_of_any(&self, config: &Config, name: &str) -> Choice {
        let Some((prefix, mut id)) = name.split_once('/') else { return self.choice_here(name) };
        let Ok(mut entry) = catalog::find(&config.settings, prefix) else {
            return self.choice_here(name);
        };
        if entry.name != self.provider_name()
            && let Some(other) = reseller(config, &entry, name)
        {
            (entry, id) = (other, name);
        }
        let mut choice = self.choice_here(id);
        if entry.name != self.provider_name() {
            choice = Choice { is_inferred: true, ..Choice::default() };
            choice.profile.model = Some(id.into());
        }
        choice.profile.provider = Some(entry.name);
        choice
    }

    fn choice_here(&self, id: &str) -> Choice {
        let mut choice = self.choice.clone();
        choice.profile.model = Some(id.into());
        choice
    }

    pub fn provider_name(&self) -> &str {
        self.provider.as_ref().map_or(GENERIC, |entry| &entry.name)
    }
}

/// The provider whose own server `address` is. Anything may listen on a local server's usual port.
fn provider_at(config: &Config, address: &Address) -> Option<CatalogProvider> {
    let is_at = |entry: &CatalogProvider| {
        let own = entry.settings.base_url.as_deref().and_then(|url| Address::parse(url).ok());
        entry.billing != Billing::Local
            && !entry.signs_in()
            && own.is_some_and(|own| own.root_url("") == address.root_url(""))
    };
    catalog::all(&config.settings).into_iter().find(is_at)
}

/// Where the provider's URL variable points, if it is set.
fn redirection(entry: &CatalogProvider) -> Option<Result<Address>> {
    let name = entry.base_url_env.as_ref()?;
    let mut text = variable(name)?;
    // OLLAMA_HOST is often a bare host.
    let usual_port =
        entry.settings.base_url.as_ref().and_then(|url| url::Url::parse(url).ok()?.port());
    if let Some(port) = usual_port
        && !text.contains([':', '/'])
    {
        text = format!("{text}:{port}");
    }
    Some(Address::parse(&text).with_context(|| format!("{name} is wrong")))
}

fn key_header(entry: &CatalogProvider, credential: &Credential) -> Option<String> {
    match &credential.found {
        Some((_, Source::Variable(name))) if entry.token_env.as_ref() == Some(name) => {
            Some("authorization".into())
        }
        _ => entry.settings.api_key_header.clone(),
    }
}

/// This is empty if nothing names a model.
fn model_id(choice: &Choice, provider: Option<&CatalogProvider>) -> String {
    let named = choice.profile.model.clone().or_else(|| variable(provider?.model_env.as_ref()?));
    named.or_else(|| provider?.settings.default_model.clone()).unwrap_or_default()
}

fn facts(
    id: String,
    choice: &Choice,
    provider: Option<&CatalogProvider>,
    address: &Address,
) -> (ModelFacts, ModelFacts) {
    let profile = &choice.profile;
    let entry = provider.cloned().unwrap_or_default();
    let find = |models: &[ModelFacts]| {
        // `claude-haiku-4-5-20251001` is a dated name of `claude-haiku-4-5`.
        let is_date =
            |end: &str| end.len() > 8 && end.bytes().all(|b| b == b'-' || b.is_ascii_digit());
        let is_it = |model: &&ModelFacts| {
            id.strip_prefix(&model.id).is_some_and(|end| end.is_empty() || is_date(end))
        };
        models.iter().filter(is_it).max_by_key(|model| model.id.len()).cloned()
    };
    let stated = ModelFacts {
        id: id.clone(),
        context_window: profile.context_window,
        max_tokens: profile.max_tokens,
        adapter: profile.adapter.or(address.implied_adapter),
        ..ModelFacts::default()
    };
    let of_provider = ModelFacts {
        adapter: entry.settings.adapter.or(address.usual_adapter),
        dialect: entry.settings.dialect,
        price: if entry.billing == Billing::Tokens { None } else { Some(Price::default()) },
        ..ModelFacts::default()
    };
    let known = entry.packaged_models();
    let packaged = find(&known).or_else(|| lineage::inherited(&id, &known)).unwrap_or_default();
    (stated.or(find(&entry.settings.models).unwrap_or_default()), packaged.or(of_provider))
}
