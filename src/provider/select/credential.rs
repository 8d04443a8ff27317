//! Finding the key for an endpoint. A key is only ever found for the server it was given for.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;

use super::address::Address;
use super::catalog::{Billing, CatalogProvider};
use super::choice::Choice;
use crate::config::keys::{self, Key};
use crate::config::{Config, variable};

const AGENT_KEY: &str = "AGENT_API_KEY";

/// Where a key comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum Source {
    Entered,
    Profile,
    File(PathBuf),
    Variable(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Entered => f.write_str("this session"),
            Self::Profile => f.write_str("the profile's api_key"),
            Self::File(path) => path.display().fmt(f),
            Self::Variable(name) => write!(f, "${name}"),
        }
    }
}

/// The key for one endpoint, or where it was looked for.
#[derive(Debug, Clone)]
pub struct Credential {
    pub found: Option<(Key, Source)>,
    /// Where a key was expected, if the endpoint cannot do without one.
    pub expected: Option<Source>,
    /// Where `/key` stores one.
    pub file: PathBuf,
    /// The variables that may hold it.
    pub variables: Vec<String>,
}

/// How an address stands to the provider under whose name it is used.
#[derive(Clone, Copy)]
pub enum Ownership<'a> {
    /// It is the provider's own server.
    Own(&'a CatalogProvider),
    /// The provider's URL variable points there, so its key variable is meant for it too.
    Redirected(&'a CatalogProvider),
    Foreign,
}

impl Credential {
    pub fn find(
        config: &Config,
        choice: &Choice,
        address: &Address,
        ownership: Ownership,
    ) -> Result<Self> {
        let folders = &config.folders;
        let profile = &choice.profile;
        let file =
            profile.api_key_file.iter().map(|path| Source::File(folders.resolve_in_project(path)));
        let named: Vec<_> = file.chain(profile.api_key_env.clone().map(Source::Variable)).collect();
        let (provided, owner, needs_key) = match ownership {
            Ownership::Own(entry) => {
                let needs_key = entry.billing != Billing::Local;
                (provider_sources(config, entry), entry.name.clone(), needs_key)
            }
            Ownership::Redirected(entry) => {
                let variables = entry.key_variables().cloned().map(Source::Variable);
                (variables.collect(), address.server(), false)
            }
            Ownership::Foreign => (Vec::new(), address.server(), false),
        };
        let file = keys::path(folders, &owner);
        let expected = named.first().or(provided.first().filter(|_| needs_key)).cloned();

        let owns_agent_key = match variable("AGENT_BASE_URL") {
            Some(url) => Address::parse(&url).is_ok_and(|own| own.is_same_server(address)),
            None => choice.owns_agent_key,
        };
        let mut sources = named;
        sources.extend(owns_agent_key.then(|| Source::Variable(AGENT_KEY.into())));
        sources.extend(provided);
        sources.extend(stored(config, &owner));
        let in_profile =
            profile.api_key.clone().filter(|key| !key.is_empty()).zip(Some(Source::Profile));
        let mut found = choice.entered_key.clone().zip(Some(Source::Entered)).or(in_profile);
        let mut variables = vec![AGENT_KEY.to_owned()];
        for source in sources {
            if let Source::Variable(name) = &source {
                variables.push(name.clone());
            }
            if found.is_none() {
                found = source.read()?.zip(Some(source));
            }
        }
        Ok(Self { found, expected, file, variables })
    }

    /// Whether the user has given a key for `entry`.
    pub fn is_at_hand(config: &Config, entry: &CatalogProvider) -> bool {
        let mut sources =
            provider_sources(config, entry).into_iter().chain(stored(config, &entry.name));
        sources.any(|source| !matches!(source.read(), Ok(None)))
    }

    pub fn key(&self) -> Option<&Key> {
        self.found.as_ref().map(|(key, _)| key)
    }

    /// Fails, saying what to do, if a request could only be refused.
    pub fn check(&self) -> Result<()> {
        match (&self.found, &self.expected) {
            (Some((key, source)), _) => {
                key.check().map_err(|why| anyhow::anyhow!("{why}. Correct {source}, or use /key."))
            }
            (None, Some(source)) => {
                anyhow::bail!("there is no key in {source}. Put one there, or use /key.")
            }
            (None, None) => Ok(()),
        }
    }
}

/// How the endpoint authenticates, without the key itself.
impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.found, &self.expected) {
            (Some((_, source)), _) => write!(f, "key from {source}"),
            (None, Some(source)) => write!(f, "key missing from {source}"),
            (None, None) => f.write_str("no key"),
        }
    }
}

impl Source {
    fn read(&self) -> Result<Option<Key>> {
        match self {
            Self::Entered | Self::Profile => Ok(None),
            Self::File(path) => Key::read(path),
            Self::Variable(name) => Ok(variable(name).map(Key::from)),
        }
    }
}

fn provider_sources(config: &Config, entry: &CatalogProvider) -> Vec<Source> {
    let file =
        entry.settings.api_key_file.iter().map(|path| config.folders.resolve_in_project(path));
    file.map(Source::File).chain(entry.key_variables().cloned().map(Source::Variable)).collect()
}

/// A stranger's key would send the conversation to a stranger's account, hence the need for trust.
fn stored(config: &Config, owner: &str) -> impl Iterator<Item = Source> {
    let project = Some(keys::project_path(&config.folders, owner))
        .filter(|path| path.exists() && config.is_trusted());
    project.into_iter().chain([keys::path(&config.folders, owner)]).map(Source::File)
}
