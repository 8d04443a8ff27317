//! `models.json`: named choices of provider and model.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::keys::Key;
use super::{Adapter, Config, Sampling};
use crate::host::{file, json_file};
use crate::text::did_you_mean;

/// A choice of provider and model. Unknown fields are let be, as other agents read this file too.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub adapter: Option<Adapter>,
    /// Read where a person put one, and never written: ours go into key files.
    #[serde(skip_serializing)]
    pub api_key: Option<Key>,
    pub api_key_file: Option<PathBuf>,
    pub api_key_env: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub min_p: Option<f64>,
    pub extra_body: Map<String, Value>,
    /// Starts Ollama at `base_url` when it is not running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub autostart: bool,
}

impl Profile {
    pub fn sampling(&self) -> Sampling {
        let Self { temperature, top_p, top_k, min_p, .. } = *self;
        Sampling { temperature, top_p, top_k, min_p, extra_body: self.extra_body.clone() }
    }
}

/// The named profiles in `models.json`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Profiles {
    #[serde(rename = "default_profile")]
    pub default: Option<String>,
    #[serde(rename = "profiles")]
    pub all: BTreeMap<String, Profile>,
}

impl Profiles {
    pub fn path(config: &Config) -> PathBuf {
        match &config.settings.model_profiles_path {
            Some(path) => config.folders.resolve(path),
            None => config.folders.settings.join("models.json"),
        }
    }

    pub fn load(config: &Config) -> Result<Self> {
        let path = Self::path(config);
        let mut profiles: Self = json_file::read(&path)?.unwrap_or_default();
        // A profile is used from any folder, so a relative path starts at the file.
        for key_file in
            profiles.all.values_mut().filter_map(|profile| profile.api_key_file.as_mut())
        {
            let beside = path.with_file_name("").join(&key_file);
            *key_file = config.folders.resolve(if key_file.starts_with("~") {
                &*key_file
            } else {
                &beside
            });
        }
        Ok(profiles)
    }

    pub fn get(&self, name: &str) -> Result<&Profile> {
        let names = || self.all.keys().map(String::as_str);
        match self.all.get(name) {
            Some(profile) => Ok(profile),
            None if self.all.is_empty() => {
                bail!("there is no profile `{name}`, nor any other. Make one with /profile add.")
            }
            None => bail!(
                "there is no profile `{name}`.{} The profiles are: {}.",
                did_you_mean(name, names()),
                names().collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Adds or replaces one profile, and leaves the rest of the file as it is.
    pub fn save(config: &Config, name: &str, profile: &Profile, default: bool) -> Result<()> {
        // Whatever loads has the shape that the indexing below needs.
        Self::load(config)?;
        let path = Self::path(config);
        let mut document = Value::Object(json_file::read(&path)?.unwrap_or_default());
        let mut fields = json!(profile);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != json!({}));
        }
        if default {
            document["default_profile"] = name.into();
        }
        document["profiles"][name] = fields;
        file::replace_private(&file::real_path(&path), format!("{document:#}\n").as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
