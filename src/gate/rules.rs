//! The rules in force, as the user sees them.

use anyhow::{Result, ensure};

use super::Gate;
use crate::config::Config;
use crate::host::lock;
use crate::policy;
use crate::policy::grants::{self, Granted};

/// Where a grant is kept.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum RuleSource {
    #[strum(to_string = "granted for this session")]
    Session,
    #[strum(to_string = "saved for this project")]
    Saved,
}

impl Gate {
    pub fn grants(&self) -> Result<Vec<(Granted, RuleSource)>> {
        let session = lock(&self.state).grants.clone();
        let saved = grants::saved(&self.controls.config().folders)?;
        let session = session.into_iter().map(|granted| (granted, RuleSource::Session));
        Ok(session.chain(saved.into_iter().map(|granted| (granted, RuleSource::Saved))).collect())
    }

    pub fn remove_grant(&self, rule: &str) -> Result<()> {
        let mut found = self.grants()?;
        found.retain(|(granted, _)| granted.rule == rule);
        ensure!(!found.is_empty(), "No grant is `{rule}`. /permissions lists them.");
        let remove = |all: &mut Vec<Granted>| all.retain(|granted| granted.rule != rule);
        if found.iter().any(|(_, source)| *source == RuleSource::Saved) {
            grants::update(&self.controls.config().folders, remove)?;
        }
        self.change(|state| remove(&mut state.grants));
        Ok(())
    }

    /// Fails if a deny rule would not hold, and warns of other rules that match none of `tools`.
    pub fn check_rules(&self, config: &Config, tools: Option<&[&str]>) -> Result<()> {
        let broken = grants::saved(&config.folders).err().map(|error| format!("{error:#}"));
        self.frontend.warn_once(
            policy::check_rules(config, tools)?.into_iter().chain(broken).collect::<Vec<_>>(),
        );
        Ok(())
    }
}
