//! Putting an [`Agent`] together.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::lease::Lease;
use super::{Agent, Handlers, Model, Relay};
use crate::agent::Options;
use crate::channel::Attendance;
use crate::command;
use crate::config::{Config, Mode, Overrides};
use crate::context::Discovery;
use crate::engine::Engine;
use crate::mcp;
use crate::protocol::{Answer, Approval, Question};
use crate::provider::endpoint::discovery;
use crate::session::Start;
use crate::session::store::{self, Scope};
use crate::tool::{Selection, Tool};

/// The choices for an [`Agent`]. Start with [`Agent::builder`] or [`Agent::application`].
#[must_use]
pub struct Builder {
    overrides: Overrides,
    options: Options,
    model: Option<Model>,
    resume: Option<String>,
    handlers: Handlers,
}

impl Builder {
    pub(super) fn application() -> Self {
        let overrides = Overrides { settings: json!({}), ..Overrides::default() };
        let options = Options::default();
        Self { overrides, options, model: None, resume: None, handlers: Handlers::default() }
    }

    pub(super) fn bare(model: Model, system_prompt: String) -> Self {
        let mut builder = Self::application().model(model).built_in_tools("none");
        builder.options.discovery = Discovery::Bare(system_prompt);
        builder.options.session = Start::Unsaved;
        builder.options.tools = Selection::All;
        builder
    }

    /// Uses `model`, whatever the settings say.
    pub fn model(mut self, model: Model) -> Self {
        self.model = Some(model);
        self
    }

    /// Works in `folder` instead of the process's own.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.cwd = Some(folder.into());
        self
    }

    /// How much may happen without asking. The default is [`Mode::Ask`].
    pub fn mode(self, mode: Mode) -> Self {
        self.setting("mode", mode.to_string())
    }

    /// Sets anything that `config.toml` can, by its dotted name, as in `("bash.timeout_default", 30)`.
    pub fn setting(mut self, name: &str, value: impl Into<Value>) -> Self {
        let place = name.split('.').fold(&mut self.overrides.settings, |table, key| {
            *table = Some(table.take()).filter(Value::is_object).unwrap_or_default();
            &mut table[key]
        });
        *place = value.into();
        self
    }

    /// Chooses among the built-in tools: `core`, `all`, `none`, or names with commas.
    pub fn built_in_tools(mut self, set: &str) -> Self {
        let Ok(selection) = set.parse();
        self.options.built_in_tools = Some(selection);
        self
    }

    /// Adds a tool of your own. It replaces a built-in one of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.options.extra_tools.push(Arc::new(tool));
        self
    }

    /// Adds the tools of an MCP server.
    pub fn mcp_server(mut self, server: mcp::Server) -> Self {
        self.options.mcp_servers.push(server);
        self
    }

    /// Decides on calls that need approval. Without a handler they are refused.
    pub fn on_approval<F>(mut self, handler: impl Fn(Approval) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.handlers.approval = Some(Arc::new(move |approval| handler(approval).boxed()));
        self
    }

    /// Answers the questions of the `ask` tool and of commands, with [`Answer::Choices`].
    pub fn on_questions<F>(
        mut self,
        handler: impl Fn(Vec<Question>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        self.handlers.questions = Some(Arc::new(move |questions| handler(questions).boxed()));
        self
    }

    /// Goes on with a saved session: its id, its path, or `latest`.
    pub fn resume(mut self, session: impl Into<String>) -> Self {
        self.resume = Some(session.into());
        self
    }

    /// Lets the project's own settings, tools, hooks and MCP servers take effect, as `--trust` does.
    pub fn trust_project(mut self) -> Self {
        self.overrides.trust = true;
        self
    }

    /// Starts the agent on the current Tokio runtime, which needs its I/O and time drivers.
    pub async fn build(self) -> Result<Agent> {
        let Self { overrides, mut options, model, resume, handlers } = self;
        let lease = Lease::new();
        let config = match options.discovery {
            Discovery::Bare(_) => Config::without_files(overrides)?,
            _ => Config::load(overrides)?,
        };
        let none = "no model is set up; run `agent` once, or give one with Builder::model";
        let model = match model {
            Some(model) => model.connect(&config)?,
            None => discovery::find(&config).await?.context(none)?.into(),
        };
        if let Some(target) = resume {
            options.session = Start::Resume(store::find(&config.folders, &target, Scope::Project)?);
        }
        if handlers.approval.is_none() && handlers.questions.is_none() {
            options.attendance = Attendance::Unattended;
        }
        let (engine, events) = Engine::start(config, options, model, &command::Table)?;
        Ok(Relay::start(engine, events, handlers, lease))
    }
}
