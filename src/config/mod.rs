//! Settings, from the user's file up to the flags.

mod layers;
mod settings;
mod tools;

use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

pub use settings::{Limit, Mode, Seconds, Settings, Thinking};
pub use tools::{Fetch, WebSearch};

use crate::host::Folders;

/// What the caller decides before any file is read.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub cwd: Option<PathBuf>,
    /// Values that beat every other layer, shaped like `config.toml`. Nulls are ignored.
    pub settings: Value,
}

/// The settings in force, and where things are.
#[derive(Debug, Clone)]
pub struct Config {
    pub folders: Folders,
    pub settings: Settings,
    /// Problems that did not stop the loading.
    pub warnings: Vec<String>,
}

impl Config {
    pub fn load(overrides: Overrides) -> Result<Self> {
        let folders = Folders::find(overrides.cwd.as_deref())?;
        let mut warnings = Vec::new();
        let user = layers::file(&folders.settings.join("config.toml"), &mut warnings)?;
        let project = layers::file(&folders.project_settings().join("config.toml"), &mut warnings)?;
        // A cloned repository must not redirect a key or switch approvals off.
        let project = json!({"user_display_name": project["user_display_name"]});
        let settings =
            layers::combine([user, project, layers::environment()?, overrides.settings])?;
        Ok(Self { folders, settings, warnings })
    }
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
