//! The rules in force, as the user sees them.

use anyhow::{Result, ensure};

use super::Gate;
use crate::host::lock;
use crate::policy::Policy;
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

    /// Tells the user about rules that cannot be read, or that name none of `tools`.
    pub fn warn_of_rules(&self, tools: &[&str]) {
        let config = self.controls.config();
        let broken = grants::saved(&config.folders).err().map(|error| format!("{error:#}"));
        for warning in Policy::check_rules(&config, tools).into_iter().chain(broken) {
            self.frontend.warn(warning);
        }
    }
}
