//! `models.json`: named choices of provider and model.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::key::Key;
use super::{Adapter, Config, Sampling};
use crate::host::json_file;
use crate::text::did_you_mean;

/// A choice of provider and model. An unknown field is only a warning, as other agents read this
/// file too.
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
    pub api_key_command: Option<String>,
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
    #[serde(flatten, skip_serializing)]
    pub unknown: BTreeMap<String, IgnoredAny>,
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
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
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

    /// A warning for each unknown field. A file that does not load is reported where it is needed.
    pub(super) fn warnings(config: &Config) -> Vec<String> {
        let profiles = Self::load(config).unwrap_or_default();
        let path = Self::path(config);
        let warning = |place: String, name: &str, hint: String| {
            format!("{}: unknown field `{name}`{place} is ignored.{hint}", path.display())
        };
        let outer = profiles.unknown.keys().filter(|name| *name != "$schema").map(|name| {
            warning(String::new(), name, did_you_mean(name, ["default_profile", "profiles"]))
        });
        let mut warnings: Vec<_> = outer.collect();
        for (owner, profile) in &profiles.all {
            for name in profile.unknown.keys() {
                let written = json!(Profile { autostart: true, ..Profile::default() });
                let known = written.as_object().into_iter().flat_map(Map::keys);
                let hint = did_you_mean(name, known.map(String::as_str).chain(["api_key"]));
                warnings.push(warning(format!(" of the profile `{owner}`"), name, hint));
            }
        }
        warnings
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
        // A file that does not load is for the user to repair, and not for us to overwrite.
        Self::load(config)?;
        let path = Self::path(config);
        let mut fields = json!(profile);
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != json!({}));
        }
        let document = json_file::Document::open(&path)?;
        if default {
            document.set(&[], "default_profile", name.into());
        }
        document.set(&["profiles"], name, fields);
        document.save_private()
    }
}
