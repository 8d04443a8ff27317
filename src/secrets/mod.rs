//! Keeps keys from commands, and out of everything that is logged or sent to a model.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::keys::{self, Key};
use crate::config::{Config, Controls, Profiles, variable};
use crate::host::lock;
use crate::oauth;
use crate::protocol::{Entry, Message, ToolResult, UserMessage};
use crate::provider::Model;
use crate::provider::select::catalog;

/// The key variables that no provider in the catalog names.
const OTHERS: [&str; 4] =
    ["AGENT_API_KEY", "ANTHROPIC_AUTH_TOKEN", "TAVILY_API_KEY", "BRAVE_API_KEY"];
/// Shorter values are placeholders, such as `lm-studio`, that files may well mention.
const MIN_MASKED_BYTES: usize = 16;

/// The variables that hold the model's key, which nothing that we start may see.
pub fn hidden_variables(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(model.key_variables.iter().cloned(), config)
}

/// The variables that a sandboxed command may not see. An unconfined one keeps the other providers'
/// keys, since the user's own programs need them.
pub fn hidden_in_sandbox(model: &Model, config: &Config) -> Vec<String> {
    unless_kept(known_variables(config).into_iter().chain(model.key_variables.clone()), config)
}

fn unless_kept(names: impl Iterator<Item = String>, config: &Config) -> Vec<String> {
    names.filter(|name| !config.settings.bash.keep_env.contains(name)).collect()
}

fn known_variables(config: &Config) -> BTreeSet<String> {
    let profiles = Profiles::load(config).unwrap_or_default().all.into_values();
    let named =
        profiles.map(|profile| profile.api_key_env).chain([config.settings.api_key_env.clone()]);
    let in_catalog = catalog::key_variables(&config.settings).cloned();
    in_catalog.chain(named.flatten()).chain(OTHERS.map(String::from)).collect()
}

/// The values that must be masked. Clones share them, and none is ever forgotten.
#[derive(Clone)]
pub struct Secrets {
    controls: Controls,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    keys: Vec<Key>,
    /// Whether the files and variables have been read since [`Secrets::refresh`].
    is_fresh: bool,
}

impl Known {
    fn add(&mut self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            if key.expose().len() >= MIN_MASKED_BYTES && !self.keys.contains(&key) {
                self.keys.push(key);
            }
        }
    }
}

impl Secrets {
    pub fn new(controls: Controls) -> Self {
        Self { controls, known: Arc::default() }
    }

    /// Has the next masking read the disk again, where a key may have been stored.
    pub fn refresh(&self) {
        lock(&self.known).is_fresh = false;
    }

    pub fn note_model(&self, model: &Model) {
        let key = model.remote.as_ref().and_then(|remote| remote.route.credential.key());
        lock(&self.known).add(key.cloned());
    }

    /// `text` without any key that we know of.
    pub fn mask(&self, mut text: String) -> String {
        let mut known = lock(&self.known);
        if !std::mem::replace(&mut known.is_fresh, true) {
            let config = self.controls.config();
            let values = known_variables(&config).into_iter().filter_map(|name| variable(&name));
            known.add(values.map(Key::from));
            known.add(keys::stored(&config.folders));
            known.add(oauth::stored_secrets(&config.folders));
        }
        known.add(keys::issued());
        for key in &known.keys {
            if text.contains(key.expose()) {
                text = key.mask(&text);
            }
        }
        text
    }

    /// Masks whatever in `entry` came from outside. A model can only repeat what it was sent.
    pub fn mask_entry(&self, entry: &mut Entry) {
        match entry {
            Entry::Message(message) => match Arc::make_mut(message) {
                Message::User(user) => self.mask_message(user),
                Message::Tool(result) => self.mask_result(result),
                Message::Assistant(_) => {}
            },
            Entry::Revert { text, .. } | Entry::Name { name: text } => self.mask_in_place(text),
            Entry::Compact(compaction) => self.mask_strings_in(compaction),
            Entry::RunEnd(run) => self.mask_strings_in(run),
            _ => {}
        }
    }

    fn mask_message(&self, message: &mut UserMessage) {
        self.mask_in_place(&mut message.text);
        self.mask_strings_in(&mut message.notes);
        for attachment in &mut message.attachments {
            self.mask_in_place(&mut attachment.text);
        }
    }

    fn mask_result(&self, result: &mut ToolResult) {
        let output = self.mask(result.output().into());
        let mut notes = std::mem::take(&mut result.notes);
        self.mask_strings_in(&mut notes);
        result.set_text(&output, notes);
        self.mask_strings_in(&mut result.detail);
    }

    fn mask_in_place(&self, text: &mut String) {
        *text = self.mask(std::mem::take(text));
    }

    /// Going by the JSON form reaches every string, also in a field that is added later.
    fn mask_strings_in<T: Serialize + DeserializeOwned>(&self, data: &mut T) {
        let Ok(mut json) = serde_json::to_value(&*data) else { return };
        if self.mask_json(&mut json)
            && let Ok(masked) = serde_json::from_value(json)
        {
            *data = masked;
        }
    }

    /// Returns whether it masked anything.
    fn mask_json(&self, json: &mut Value) -> bool {
        let inner: Vec<_> = match json {
            Value::String(text) => {
                let masked = self.mask(text.clone());
                return std::mem::replace(text, masked) != *text;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => return false,
        };
        let mut has_masked = false;
        for value in inner {
            has_masked |= self.mask_json(value);
        }
        has_masked
    }
}
