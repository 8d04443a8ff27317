//! Finding the key for an endpoint. A key is only ever found for the server it was given for.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;

use super::address::Address;
use super::catalog::{Billing, CatalogProvider};
use super::choice::Choice;
use super::issuer::{Issuer, SIGN_IN_ADVICE};
use crate::config::keys::{self, Key};
use crate::config::{Config, variable};
use crate::oauth::TokenStore;

pub(super) const AGENT_KEY: &str = "AGENT_API_KEY";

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
    /// What gives out the key, if it is not a fixed one.
    pub issuer: Option<Issuer>,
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
        let (entry, provided, owner) = match ownership {
            Ownership::Own(entry) => {
                (Some(entry), provider_sources(config, entry), entry.name.clone())
            }
            Ownership::Redirected(entry) => {
                let variables = entry.key_variables().cloned().map(Source::Variable);
                (Some(entry), variables.collect(), address.server())
            }
            Ownership::Foreign => (None, Vec::new(), address.server()),
        };
        let file = keys::path(folders, &owner);
        let needs_key = matches!(ownership, Ownership::Own(entry) if needs_key(entry));
        let token = entry.and_then(|entry| entry.token_env.clone()).map(Source::Variable);
        let usual = provided.iter().find(|source| needs_key && Some(*source) != token.as_ref());
        let expected = named.first().or(usual).cloned();

        let owns_agent_key = match variable("AGENT_BASE_URL") {
            Some(url) => Address::parse(&url).is_ok_and(|own| own.is_same_server(address)),
            None => choice.owns_agent_key,
        };
        let mut implied = Vec::new();
        if owns_agent_key {
            implied.push(Source::Variable(AGENT_KEY.into()));
        }
        implied.extend(provided);
        implied.extend(stored(config, &owner));
        let mut variables = vec![AGENT_KEY.to_owned()];
        variables.extend(named.iter().chain(&implied).filter_map(|source| match source {
            Source::Variable(name) => Some(name.clone()),
            _ => None,
        }));

        let script = profile.api_key_command.as_ref();
        let script = script.or(entry.and_then(|entry| entry.settings.api_key_command.as_ref()));
        let issuer = match entry.filter(|entry| entry.signs_in()) {
            Some(entry) => Some(Issuer::SignIn(TokenStore::new(folders, &entry.name))),
            None => script.filter(|script| !script.trim().is_empty()).map(|script| {
                Issuer::Command { script: script.clone(), cwd: folders.project.clone() }
            }),
        };
        let in_profile =
            profile.api_key.clone().filter(|key| !key.is_empty()).zip(Some(Source::Profile));
        let mut found = choice.entered_key.clone().zip(Some(Source::Entered)).or(in_profile);
        // An issuer gives way only to a key that the user has named for this endpoint.
        if issuer.is_some() {
            implied.clear();
        }
        for source in named.into_iter().chain(implied) {
            if found.is_none() {
                found = source.read()?.zip(Some(source));
            }
        }
        let issuer = if found.is_none() { issuer } else { None };
        let expected = if issuer.is_none() { expected } else { None };
        Ok(Self { found, issuer, expected, file, variables })
    }

    /// Whether the user has given a key for `entry`, or has signed in to it.
    pub fn is_at_hand(config: &Config, entry: &CatalogProvider) -> bool {
        if entry.signs_in() {
            return TokenStore::new(&config.folders, &entry.name).is_signed_in();
        }
        let mut sources =
            provider_sources(config, entry).into_iter().chain(stored(config, &entry.name));
        entry.settings.api_key_command.is_some()
            || sources.any(|source| !matches!(source.read(), Ok(None)))
    }

    /// Whether requests carry a key.
    pub fn has_key(&self) -> bool {
        self.found.is_some() || self.issuer.is_some()
    }

    /// What to do when the server refuses the key, or the lack of one.
    pub fn advice(&self) -> String {
        match (&self.found, &self.issuer) {
            (Some((_, source)), _) => {
                format!("The key is from {source}; replace it there, or with /key.")
            }
            (_, Some(Issuer::SignIn(_))) => SIGN_IN_ADVICE.into(),
            (_, Some(issuer)) => format!("The key is from {issuer}; check what that prints."),
            _ => "No key is set for this server. Give one with /key, or in AGENT_API_KEY.".into(),
        }
    }

    fn is_signed_out(&self) -> bool {
        matches!(&self.issuer, Some(Issuer::SignIn(store)) if !store.is_signed_in())
    }

    /// The key, if it is a fixed one.
    pub fn key(&self) -> Option<&Key> {
        self.found.as_ref().map(|(key, _)| key)
    }

    /// Fails, saying what to do, if a request could only be refused.
    pub fn check(&self) -> Result<()> {
        anyhow::ensure!(!self.is_signed_out(), "you are not signed in. {SIGN_IN_ADVICE}");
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
            (None, None) => match &self.issuer {
                _ if self.is_signed_out() => f.write_str("not signed in"),
                Some(issuer) => write!(f, "key from {issuer}"),
                None => f.write_str("no key"),
            },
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

/// The user may have put the key in a header of their own.
fn needs_key(entry: &CatalogProvider) -> bool {
    let own = entry.settings.api_key_header.as_deref().unwrap_or("authorization");
    entry.billing != Billing::Local
        && !entry.settings.headers.keys().any(|name| name.eq_ignore_ascii_case(own))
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
