//! Every setting, with its type and default. Validation and the `AGENT_*` variables are derived
//! from these structs, so adding a field is all it takes.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString, VariantNames};

use super::providers::{Dollars, Providers, Sampling, Strategy, Switch};
use super::{Fetch, Hook, Limit, Seconds, UserTools, WebSearch};

/// Everything that `config.toml`, variables and flags can set.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    // The model.
    pub profile: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    /// The models to go on with, in order.
    pub fallback_models: Vec<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_file: Option<PathBuf>,
    pub api_key_command: Option<String>,
    pub context_window: Option<NonZeroU64>,
    pub thinking: Option<Thinking>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u32>,
    pub min_p: Option<f64>,
    pub extra_body: Map<String, Value>,
    pub retries: Option<u32>,
    pub request_timeout: Option<Seconds>,
    pub model_profiles_path: Option<PathBuf>,
    pub providers: Providers,
    /// Where to look for a server when none is chosen.
    pub discover: Vec<String>,
    pub execution_strategy: Strategy,
    pub native_tools: Switch,
    pub reasoning_channel: Switch,
    pub parallel_tool_calls: Switch,
    pub capability_probe: bool,
    /// A folder in which to save every exchange with the server.
    pub record: Option<PathBuf>,

    // Permissions.
    pub mode: Mode,
    /// What counts as the project, if not the git root.
    pub sandbox_root: Option<PathBuf>,
    pub additional_dirs: Vec<PathBuf>,
    /// More folders that sandboxed commands may write to.
    pub sandbox_writable: Vec<PathBuf>,
    pub bash: Bash,
    pub tools: Tools,

    // Single tools.
    pub fetch: Fetch,
    pub web_search: WebSearch,

    // The user's own additions.
    pub system_prompt_path: Option<PathBuf>,
    pub append_system_prompt: Option<String>,
    pub max_attachment_bytes: usize,
    pub user_tools: UserTools,
    pub hooks: Vec<Hook>,
    /// The command that readies a new worktree.
    pub worktree_setup: Option<String>,

    // The loop.
    /// The command that must pass before a run counts as done.
    pub check: Option<String>,
    pub check_retries: u32,
    pub check_timeout: Seconds,
    pub attempts: NonZeroU32,
    /// Whether the new tests are also run on the old code.
    pub prove: bool,
    pub syntax_check: bool,
    pub guidance: Switch,
    pub max_iterations: Limit,
    pub auto_compact: bool,
    /// Past this many messages, the older ones are summarised.
    pub max_history_messages: Limit,
    /// Requests are kept below this, even if the model's window is larger.
    pub max_preflight_tokens: Limit,
    /// US dollars for one run.
    pub max_cost: Option<Dollars>,

    // The screen.
    pub user_display_name: String,
    pub theme: String,
    pub stream_batch_interval: Seconds,
    pub update_check: bool,
}

impl Settings {
    pub fn sampling(&self) -> Sampling {
        let Self { temperature, top_p, top_k, min_p, .. } = *self;
        Sampling { temperature, top_p, top_k, min_p, extra_body: self.extra_body.clone() }
    }

    /// The check, unless it is blank. A blank one switches off that of an earlier layer.
    pub fn check_command(&self) -> Option<&str> {
        self.check.as_deref().map(str::trim).filter(|command| !command.is_empty())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profile: None,
            provider: None,
            model: None,
            fallback_models: Vec::new(),
            base_url: None,
            api_key_env: None,
            api_key_file: None,
            api_key_command: None,
            context_window: None,
            thinking: None,
            temperature: None,
            top_p: None,
            top_k: None,
            min_p: None,
            extra_body: Map::new(),
            retries: None,
            request_timeout: None,
            model_profiles_path: None,
            providers: Providers::default(),
            // Ollama, llama.cpp on its new and its old port, LM Studio and vLLM.
            discover: [11434, 9931, 8080, 1234, 8000]
                .map(|port| format!("http://127.0.0.1:{port}"))
                .into(),
            execution_strategy: Strategy::Auto,
            native_tools: Switch(None),
            reasoning_channel: Switch(None),
            parallel_tool_calls: Switch(None),
            capability_probe: true,
            record: None,

            mode: Mode::Ask,
            sandbox_root: None,
            additional_dirs: Vec::new(),
            sandbox_writable: Vec::new(),
            bash: Bash::default(),
            tools: Tools::default(),

            fetch: Fetch::default(),
            web_search: WebSearch::default(),

            system_prompt_path: None,
            append_system_prompt: None,
            max_attachment_bytes: 100_000,
            user_tools: UserTools::default(),
            hooks: Vec::new(),
            worktree_setup: None,

            check: None,
            check_retries: 3,
            check_timeout: Seconds(Duration::from_secs(600)),
            attempts: NonZeroU32::MIN,
            prove: false,
            syntax_check: true,
            guidance: Switch(None),
            max_iterations: Limit(None),
            auto_compact: true,
            max_history_messages: Limit(None),
            max_preflight_tokens: Limit(None),
            max_cost: None,

            user_display_name: "you".into(),
            theme: "default".into(),
            stream_batch_interval: Seconds(Duration::from_millis(33)),
            update_check: true,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Bash {
    pub enabled: bool,
    /// Refuses all but read-only commands, in every mode.
    pub readonly_mode: bool,
    /// More commands to count as read-only.
    pub readonly_prefixes: Vec<String>,
    pub blocked_substrings: Vec<String>,
    /// When a command is killed, unless the model says.
    pub timeout_default: Option<Seconds>,
    /// When a command with no timeout goes on as a job.
    pub background_after: Seconds,
    /// Variables that reach commands although they hold a key.
    pub keep_env: Vec<String>,
}

impl Default for Bash {
    fn default() -> Self {
        Self {
            enabled: true,
            readonly_mode: false,
            readonly_prefixes: Vec::new(),
            blocked_substrings: Vec::new(),
            timeout_default: None,
            background_after: Seconds(Duration::from_secs(60)),
            keep_env: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Tools {
    pub enabled: bool,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl Default for Tools {
    fn default() -> Self {
        Self { enabled: true, allow: Vec::new(), deny: Vec::new() }
    }
}

/// How much the agent may do without asking.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// The agent only reads.
    Plan,
    /// Ask before every change.
    #[default]
    #[serde(alias = "sandbox")]
    Ask,
    /// Change the project unasked, and run commands in the sandbox.
    Auto,
    /// The agent never asks.
    #[serde(alias = "yolo")]
    Full,
}

impl Mode {
    /// What it means, in a few words.
    pub(crate) fn meaning(self) -> &'static str {
        match self {
            Self::Plan => "only read",
            Self::Ask => "ask before every change",
            Self::Auto => "edit the project, and run commands in the sandbox",
            Self::Full => "never ask",
        }
    }
}

/// How long a model may reason before it answers.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Thinking {
    Off,
    Low,
    Medium,
    High,
    Max,
}
