//! Which provider and model the user means.

use anyhow::Result;

use crate::config::keys::Key;
use crate::config::{Config, Profile, Profiles};

/// A profile, named or put together from the settings.
#[derive(Debug, Clone, Default)]
pub struct Choice {
    pub name: Option<String>,
    pub profile: Profile,
    /// Whether this is the endpoint that `AGENT_API_KEY` was set for.
    pub owns_agent_key: bool,
    /// Whether the provider was only inferred, so that `PROVIDER/ID` may name another.
    pub is_inferred: bool,
    /// Whether nothing named the endpoint, which was picked for a key or a server that was at hand.
    pub is_guess: bool,
    /// A key that was typed in this session, which beats every other.
    pub entered_key: Option<Key>,
}

impl Choice {
    pub fn named(config: &Config, name: &str) -> Result<Self> {
        let profile = Profiles::load(config)?.get(name)?.clone();
        Ok(Self { name: Some(name.into()), profile, ..Self::default() })
    }

    /// The server at `url`, with no model yet.
    pub fn at(url: &str) -> Self {
        Self {
            profile: Profile { base_url: Some(url.into()), ..Profile::default() },
            ..Self::default()
        }
    }
}
