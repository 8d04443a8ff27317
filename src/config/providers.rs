//! How providers and their models are described, in `config.toml` and in the packaged catalog.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use strum::Display;

use crate::text::json::merge;

/// The `[providers]` table.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Providers {
    pub custom: BTreeMap<String, ProviderSettings>,
    /// Changes to built-in providers.
    #[serde(flatten)]
    pub changed: BTreeMap<String, ProviderSettings>,
}

/// Serde's own `flatten` reads through a buffer, in which unknown names would go unnoticed.
impl<'de> Deserialize<'de> for Providers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Providers {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a table of providers")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        while let Some(name) = table.next_key::<String>()? {
            if name == "custom" {
                self.custom = table.next_value()?;
            } else {
                self.changed.insert(name, table.next_value()?);
            }
        }
        Ok(self)
    }
}

/// An endpoint and its protocol.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderSettings {
    pub base_url: Option<String>,
    pub adapter: Option<Adapter>,
    pub dialect: Option<Dialect>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    pub api_key_command: Option<String>,
    /// The header that carries the key, if not the protocol's usual one.
    pub api_key_header: Option<String>,
    /// The authorisation server, for a provider that is signed in to.
    pub auth_url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub default_model: Option<String>,
    pub models: Vec<ModelFacts>,
}

/// A wire protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
pub enum Adapter {
    #[serde(rename = "openai-completions")]
    #[strum(to_string = "Chat Completions")]
    Chat,
    #[serde(rename = "openai-responses")]
    Responses,
    #[serde(rename = "anthropic-messages")]
    #[strum(to_string = "Anthropic Messages")]
    Anthropic,
    #[serde(rename = "google-generative-ai")]
    Gemini,
    #[serde(rename = "ollama")]
    Ollama,
}

/// How a server is told how long to think, where that is not its protocol's usual way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Deepseek,
    Zai,
    Openrouter,
    /// A switch for the chat template, as in llama.cpp and vLLM.
    Template,
    /// A number of tokens, as older Claude and Gemini models take.
    Budget,
}

/// A server that keeps the latest prompt in a cache, and charges nothing for reading one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LocalServer {
    LlamaCpp,
    Ollama,
}

/// What one source knows about a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelFacts {
    pub id: String,
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU64>,
    /// The number of weights.
    pub parameters: Option<u64>,
    #[serde(skip)]
    pub server: Option<LocalServer>,
    pub tools: Option<bool>,
    #[serde(alias = "supports_vision")]
    pub vision: Option<bool>,
    pub reasoning: Option<bool>,
    /// Whether it reasons even if no level is asked for.
    pub thinks_unasked: Option<bool>,
    #[serde(alias = "cost")]
    pub price: Option<Price>,
    pub adapter: Option<Adapter>,
    pub dialect: Option<Dialect>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub min_p: Option<f64>,
    pub extra_body: Map<String, Value>,
    /// Whether a local Ollama lists it, but has it run in Ollama's cloud.
    #[serde(skip)]
    pub is_cloud: bool,
}

impl ModelFacts {
    /// Ollama lists `name:latest` for `name`.
    pub fn is_called(&self, id: &str) -> bool {
        self.id.trim_end_matches(":latest") == id.trim_end_matches(":latest")
    }

    /// Ollama tags the models of its cloud like `gpt-oss:120b-cloud` or `glm-5:cloud`.
    pub fn has_cloud_tag(id: &str) -> bool {
        id.split_once(':').is_some_and(|(_, tag)| tag == "cloud" || tag.ends_with("-cloud"))
    }

    pub fn sampling(&self) -> Sampling {
        let Self { temperature, top_p, top_k, min_p, .. } = *self;
        Sampling { temperature, top_p, top_k, min_p, extra_body: self.extra_body.clone() }
    }

    /// These facts, with the gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        let Sampling { temperature, top_p, top_k, min_p, extra_body } =
            self.sampling().or(other.sampling());
        Self {
            temperature,
            top_p,
            top_k,
            min_p,
            extra_body,
            id: self.id,
            is_cloud: self.is_cloud || other.is_cloud,
            context_window: self.context_window.or(other.context_window),
            max_tokens: self.max_tokens.or(other.max_tokens),
            parameters: self.parameters.or(other.parameters),
            server: self.server.or(other.server),
            tools: self.tools.or(other.tools),
            vision: self.vision.or(other.vision),
            reasoning: self.reasoning.or(other.reasoning),
            thinks_unasked: self.thinks_unasked.or(other.thinks_unasked),
            price: self.price.or(other.price),
            adapter: self.adapter.or(other.adapter),
            dialect: self.dialect.or(other.dialect),
        }
    }
}

/// How a model picks its tokens, and any other fields that the user wants in each request.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub min_p: Option<f64>,
    pub extra_body: Map<String, Value>,
}

impl Sampling {
    /// These settings, with the gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        let mut extra_body = other.extra_body;
        for (name, value) in self.extra_body {
            merge(extra_body.entry(name).or_insert(Value::Null), value);
        }
        Self {
            temperature: self.temperature.or(other.temperature),
            top_p: self.top_p.or(other.top_p),
            top_k: self.top_k.or(other.top_k),
            min_p: self.min_p.or(other.min_p),
            extra_body,
        }
    }
}

/// US dollars for a million tokens. A missing cache rate is the input rate.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    /// The price of a request whose prompt has more than `long.above` tokens.
    pub long: Option<Box<Price>>,
    #[serde(default)]
    pub above: u64,
}

/// A sum of money above 0.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(sum: f64) -> Result<Self, Self::Error> {
        if sum > 0.0 && sum.is_finite() {
            Ok(Self(sum))
        } else {
            Err("expected a number of US dollars above 0")
        }
    }
}

/// How tools are offered to the model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Natively, unless the model is known or found to lack that.
    #[default]
    Auto,
    /// Natively, and only if that is verified.
    NativeOpenai,
    /// Through the text protocol.
    Universal,
}

/// A capability: forced on or off, or `"auto"` for whatever is detected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "serde_json::Value")]
pub struct Switch(pub Option<bool>);

impl TryFrom<Value> for Switch {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value.as_bool() {
            None if value != "auto" => Err("expected true, false or \"auto\""),
            forced => Ok(Self(forced)),
        }
    }
}

impl From<Switch> for Value {
    fn from(switch: Switch) -> Self {
        switch.0.map_or("auto".into(), Self::Bool)
    }
}

/// Settings that go together: a model and a key belong to the endpoint they were written for.
/// So a layer that chooses another endpoint takes them out of `below`.
pub(super) fn supersede(below: &mut Value, layer: &Value) {
    const ENDPOINT: [&str; 3] = ["profile", "provider", "base_url"];
    let changes = |name: &str| !layer[name].is_null() && layer[name] != below[name];
    if !ENDPOINT.into_iter().any(changes) {
        return;
    }
    let had_endpoint = ENDPOINT.iter().any(|name| !below[name].is_null());
    let keeps_model = !changes("profile") && (!had_endpoint || !changes("provider"));
    let Some(below) = below.as_object_mut() else { return };
    if had_endpoint {
        let stale = ENDPOINT.into_iter().chain(super::key::SETTINGS);
        for name in stale {
            drop(below.remove(name));
        }
    }
    if !keeps_model {
        below.remove("model");
    }
}
