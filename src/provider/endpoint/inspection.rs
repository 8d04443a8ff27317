//! Asking a server about its models. These are quick look-ups: no model is run.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::remote::{Remote, ollama_window};
use crate::config::{Adapter, Dialect, LocalServer, ModelFacts, Price};
use crate::host::clock::timeout;
use crate::provider::ProviderError;
use crate::provider::quirks::Quirk;
use crate::provider::wire::count;

const LISTING_TIMEOUT: Duration = Duration::from_secs(15);
/// A request waits for this, so a slow answer is done without.
const INSPECTION_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a local server to load its model.
pub(super) const LOADING_TIMEOUT: Duration = Duration::from_secs(180);
/// Lets the first request go ahead of a question that will probably get no answer.
const START_DELAY: Duration = Duration::from_millis(50);
const LOADING_POLL_INTERVAL: Duration = Duration::from_millis(250);
/// What Ollama gives a model that is reached through one of its compatible APIs.
const OLLAMA_DEFAULT_WINDOW: u64 = 4096;
/// Where servers put the window in their listings.
const WINDOW_FIELDS: [&str; 8] = [
    "/loaded_context_length",
    "/meta/n_ctx",
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
    "/inputTokenLimit",
];

enum ServerAnswer {
    Facts(Box<ModelFacts>),
    /// llama.cpp answers nothing else until it has its model in memory.
    Loading,
    Unlisted,
    Unreachable,
}

/// Asks the server of a [`Remote`] about its models. The remote itself only exchanges messages.
#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub(super) remote: &'a Remote,
}

impl<'a> Inspector<'a> {
    pub fn new(remote: &'a Remote) -> Self {
        Self { remote }
    }

    /// The models that the endpoint offers.
    pub async fn list(&self) -> Result<Vec<ModelFacts>, ProviderError> {
        self.remote.wake().await.map_err(|error| self.remote.advise(error))?;
        let late = |_| {
            ProviderError::transient(format!(
                "{} did not list its models in time",
                self.remote.route.address
            ))
        };
        let rows = timeout(LISTING_TIMEOUT, self.rows()).await.map_err(late)?;
        let rows = rows.map_err(|error| {
            if error.is_not_found() {
                self.remote.with_advice(error, "Check the base URL. Some servers list no models.")
            } else {
                self.remote.advise(error)
            }
        })?;
        let mut models: Vec<_> = rows.iter().map(|row| self.with_catalog(describe(row))).collect();
        // Ollama names every model with a tag, and only its own listing says where each one runs.
        if self.remote.adapter() != Adapter::Ollama
            && models.iter().all(|model| model.id.contains(':'))
        {
            let own = timeout(INSPECTION_TIMEOUT, self.ask("api/tags", None)).await;
            let own = own.ok().flatten().unwrap_or_default();
            for row in own["models"].as_array().into_iter().flatten().filter(|row| is_cloud(row)) {
                let same = models.iter_mut().filter(|model| model.is_called(id_of(row)));
                for model in same {
                    model.is_cloud = true;
                }
            }
        }
        Ok(models)
    }

    fn with_catalog(&self, model: ModelFacts) -> ModelFacts {
        let mut packaged =
            self.remote.route.provider.iter().flat_map(|entry| entry.packaged_models());
        let known = packaged.find(|known| known.id == model.id);
        model.or(known.unwrap_or_default())
    }

    async fn rows(&self) -> Result<Vec<Value>, ProviderError> {
        let path = match self.remote.adapter() {
            Adapter::Ollama => "api/tags",
            Adapter::Anthropic => "models?limit=1000",
            Adapter::Gemini => "models?pageSize=1000",
            Adapter::Chat | Adapter::Responses => "models",
        };
        let quirks = self.remote.quirks();
        let url = self.remote.url(path, &quirks);
        let other = self.remote.url(path, &quirks.with(Quirk::OtherPrefix));
        let listing = match self.remote.transport.fetch(url.clone(), None).await {
            Err(error) if error.is_not_found() && other != url => {
                self.remote.transport.fetch(other, None).await.or(Err(error))
            }
            listing => listing,
        }?;
        let rows =
            [&listing["data"], &listing["models"], &listing].into_iter().find_map(Value::as_array);
        let can_chat = |row: &&Value| {
            let methods = row["supportedGenerationMethods"].as_array();
            !id_of(row).is_empty()
                && row["visibility"] != "hide"
                && methods.is_none_or(|methods| methods.contains(&json!("generateContent")))
        };
        Ok(rows.into_iter().flatten().filter(can_chat).cloned().collect())
    }

    /// The same model with what its server knows of it. A server that tells nothing is no failure.
    pub async fn inspect(&self) -> Remote {
        // The request that follows reports the failure.
        if let Err(error) = self.remote.wake().await {
            tracing::debug!("could not reach the model: {error}");
            return self.remote.clone();
        }
        if self.remote.is_unlisted {
            sleep(START_DELAY).await;
        }
        let began = Instant::now();
        let (reported, is_unlisted) = loop {
            match timeout(INSPECTION_TIMEOUT, self.report()).await {
                Ok(ServerAnswer::Facts(facts)) => break (*facts, false),
                Ok(ServerAnswer::Unlisted) => break (ModelFacts::default(), true),
                Ok(ServerAnswer::Loading) if began.elapsed() < LOADING_TIMEOUT => {
                    sleep(LOADING_POLL_INTERVAL).await
                }
                Ok(ServerAnswer::Loading | ServerAnswer::Unreachable) => {
                    return self.remote.clone();
                }
                Err(_) => break (ModelFacts::default(), false),
            }
        };
        // A local server is asked every time, as it may have been restarted with other options.
        let lasts = !reported.id.is_empty() && !self.remote.route.address.is_nearby();
        self.remote.cache.update(|learned| {
            learned.is_unlisted = is_unlisted;
            learned.reported = if lasts { Some(reported.clone()) } else { None };
        });
        self.remote.clone().knowing(reported)
    }

    async fn report(&self) -> ServerAnswer {
        if self.remote.adapter() == Adapter::Ollama {
            return self
                .ask_ollama()
                .await
                .map(Box::new)
                .map_or(ServerAnswer::Unreachable, ServerAnswer::Facts);
        }
        match self.rows().await.map_err(|error| error.refusal) {
            Ok(rows) => ServerAnswer::Facts(self.identify(&rows).await.unwrap_or_default().into()),
            Err(Some(refusal)) if refusal.status == 503 && refusal.words.contains("loading") => {
                ServerAnswer::Loading
            }
            Err(Some(refusal)) if matches!(refusal.status, 404 | 405) => ServerAnswer::Unlisted,
            Err(Some(_)) => ServerAnswer::Facts(Box::default()),
            Err(None) => ServerAnswer::Unreachable,
        }
    }

    /// Finds the model in a listing, and asks the kinds of server that can tell more.
    async fn identify(&self, rows: &[Value]) -> Option<ModelFacts> {
        let is_it = |row: &&Value| describe(row).is_called(&self.remote.facts.id);
        // llama.cpp serves its one model under any name.
        let only = rows.first().filter(|row| rows.len() == 1 && row["owned_by"] == "llamacpp");
        let row = rows.iter().find(is_it).or(only)?;
        let is_nearby = self.remote.route.address.is_nearby();
        let local = ModelFacts {
            price: if is_nearby { Some(Price::default()) } else { None },
            ..ModelFacts::default()
        };
        let template = ModelFacts { dialect: Some(Dialect::Template), ..local.clone() };
        let own = match row["owned_by"].as_str() {
            Some("llamacpp") => Some(self.ask_llama().await.unwrap_or_default().or(template)),
            Some("vllm") => Some(template),
            Some("organization_owner") => self.ask_lm_studio().await.map(|facts| facts.or(local)),
            _ if id_of(row).contains(':') && describe(row).context_window.is_none() => {
                self.ask_ollama().await
            }
            _ => None,
        };
        Some(ModelFacts { id: id_of(row).into(), ..own.unwrap_or_default().or(describe(row)) })
    }

    pub(in crate::provider) async fn ask(&self, path: &str, body: Option<&Value>) -> Option<Value> {
        self.remote.transport.fetch(self.remote.route.address.root_url(path), body).await.ok()
    }

    async fn ask_llama(&self) -> Option<ModelFacts> {
        let props = self.ask("props", None).await?;
        Some(ModelFacts {
            context_window: tokens(&props["default_generation_settings"]["n_ctx"]),
            tools: props["chat_template_caps"]["supports_tools"].as_bool(),
            vision: props["modalities"]["vision"].as_bool(),
            server: Some(LocalServer::LlamaCpp),
            ..ModelFacts::default()
        })
    }

    async fn ask_lm_studio(&self) -> Option<ModelFacts> {
        let listing = self.ask("api/v0/models", None).await?;
        let row =
            listing["data"].as_array()?.iter().find(|row| id_of(row) == self.remote.facts.id)?;
        Some(ModelFacts { vision: row["type"].as_str().map(|kind| kind == "vlm"), ..describe(row) })
    }

    async fn ask_ollama(&self) -> Option<ModelFacts> {
        let shown = self.ask("api/show", Some(&json!({"model": self.remote.facts.id}))).await?;
        let info = &shown["model_info"];
        let trained =
            count(&info[format!("{}.context_length", info["general.architecture"].as_str()?)]);
        let mut parameters = shown["parameters"].as_str().unwrap_or_default().lines();
        let own = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        // Its own API is used unless another was asked for, as the others cut long prompts silently.
        let is_native = self.remote.facts.adapter.is_none_or(|adapter| adapter == Adapter::Ollama);
        let window = match own {
            Some(window) => window,
            None if is_cloud(&shown) => trained?,
            None if is_native => ollama_window(),
            None => self.ask_ollama_loaded().await.unwrap_or(OLLAMA_DEFAULT_WINDOW),
        };
        let is_here = !is_cloud(&shown) && !ModelFacts::has_cloud_tag(&self.remote.facts.id);
        let can = |what: &str| Some(shown["capabilities"].as_array()?.contains(&json!(what)));
        Some(ModelFacts {
            context_window: NonZeroU64::new(window.min(trained.unwrap_or(window))),
            parameters: count(&info["general.parameter_count"]),
            server: if is_here { Some(LocalServer::Ollama) } else { None },
            tools: can("tools"),
            vision: can("vision"),
            reasoning: can("thinking"),
            price: Some(Price::default()),
            adapter: if is_native { Some(Adapter::Ollama) } else { None },
            ..ModelFacts::default()
        })
    }

    async fn ask_ollama_loaded(&self) -> Option<u64> {
        let loaded = self.ask("api/ps", None).await?;
        let row = loaded["models"]
            .as_array()?
            .iter()
            .find(|row| describe(row).is_called(&self.remote.facts.id))?;
        count(&row["context_length"])
    }
}

fn id_of(row: &Value) -> &str {
    let id = ["id", "slug", "name"].into_iter().find_map(|field| row[field].as_str());
    id.unwrap_or_default().trim_start_matches("models/")
}

/// Whether Ollama passes the requests for this model on to another computer.
pub fn is_cloud(row: &Value) -> bool {
    row["remote_host"].as_str().is_some_and(|host| !host.is_empty())
        || ModelFacts::has_cloud_tag(id_of(row))
}

fn tokens(value: &Value) -> Option<NonZeroU64> {
    NonZeroU64::new(count(value)?)
}

/// What one row of a listing says.
fn describe(row: &Value) -> ModelFacts {
    let lists = |list: &Value, item: &str| Some(list.as_array()?.contains(&json!(item)));
    let rate = |name: &str| {
        let per_token: f64 = row["pricing"][name].as_str()?.parse().ok()?;
        if per_token >= 0.0 { Some(per_token * 1e6) } else { None }
    };
    let price = rate("prompt").zip(rate("completion")).map(|(input, output)| Price {
        input,
        output,
        cache_read: rate("input_cache_read"),
        cache_write: rate("input_cache_write"),
        ..Price::default()
    });
    let can = &row["capabilities"];
    ModelFacts {
        id: id_of(row).into(),
        context_window: WINDOW_FIELDS.iter().find_map(|field| tokens(row.pointer(field)?)),
        parameters: count(&row["meta"]["n_params"]),
        tools: lists(&row["supported_parameters"], "tools")
            .or(can["function_calling"].as_bool())
            .or(lists(can, "tool_use").filter(|has| *has)),
        vision: lists(&row["architecture"]["input_modalities"], "image")
            .or(can["vision"].as_bool()),
        // Elsewhere than in Anthropic's listing, `max_tokens` may mean the window.
        max_tokens: if row["type"] == "model" { tokens(&row["max_tokens"]) } else { None },
        price,
        is_cloud: is_cloud(row),
        ..ModelFacts::default()
    }
}
