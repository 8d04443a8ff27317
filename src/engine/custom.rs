//! What the user has added by files: finding it, finding it again, and keeping the tools and the
//! system prompt in step with it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::Engine;
use super::inbox::Cancelled;
use crate::context::{Audience, Discovery, Library, Part, Reader, Scope, instructions};
use crate::protocol::{Attachment, Event, Level, Message, Source, UserMessage};
use crate::tool::script::Scripts;
use crate::tool::{Launch, Origin, Registry, hidden_variables, mcp};

/// How long someone at the keyboard is kept waiting for tools. Later ones join at a later step.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Custom {
    pub library: Library,
    pub scripts: Scripts,
    pub servers: mcp::Servers,
    /// The tools that do not come from files.
    fixed: Registry,
    stale: Arc<AtomicBool>,
    /// What calls and attachments have named since the last step.
    pub(super) touched: Vec<PathBuf>,
    /// The session that the instructions were read for.
    session: String,
    /// Whether its `session_start` hooks have run.
    pub(super) greeted: bool,
    /// Warnings about files are given once, and again only after a reload.
    warned: BTreeSet<String>,
}

impl Engine {
    pub(super) fn set_fixed_tools(&mut self, tools: Registry) {
        self.custom.fixed = tools;
        self.custom.stale.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_bare(&self) -> bool {
        matches!(self.options.discovery, Discovery::Bare(_))
    }

    /// A new conversation gets the instructions as they are now.
    pub(super) fn begin_session(&mut self) {
        if self.custom.session != self.session.id() {
            (self.custom.session, self.custom.greeted) = (self.session.id().into(), false);
            self.load_library();
        }
    }

    fn load_library(&mut self) {
        let (library, warnings) = Library::load(&self.config, &self.options.discovery);
        let own = library.skills.iter().filter(|skill| skill.scope == Scope::User);
        let links =
            own.flat_map(|skill| [skill.home(), &skill.path]).filter(|path| path.is_symlink());
        self.shared.skills = links.map(PathBuf::from).collect();
        self.custom.library = library;
        self.warn_once(warnings);
        self.refresh();
    }

    pub(super) fn warn_once(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings.into_iter().filter(|w| self.custom.warned.insert(w.clone())) {
            self.frontend.notify(Level::Warning, warning);
        }
    }

    fn launch(&self) -> Launch {
        let hidden = hidden_variables(&self.model, &self.config);
        let (config, stale) = (self.config.clone(), self.custom.stale.clone());
        // Whatever is launched takes the place of what was there.
        stale.store(true, Ordering::Relaxed);
        Launch { config, hidden, frontend: self.frontend.clone(), stale }
    }

    fn find_scripts(&mut self, afresh: bool) {
        if !self.is_bare() && self.config.settings.user_tools.enabled {
            let reserved = self.custom.fixed.names().into_iter().map(String::from).collect();
            self.custom.scripts = Scripts::find(self.launch(), reserved, afresh);
        }
    }

    fn start_servers(&mut self, delay: Duration) {
        let from_files = matches!(self.options.discovery, Discovery::Files { mcp: true, .. });
        let (supplied, launch) = (&self.options.mcp_servers, self.launch());
        self.custom.servers = mcp::Servers::start(supplied, from_files, &launch, delay);
    }

    /// Waits for nothing.
    pub(super) fn start_tools(&mut self) {
        self.find_scripts(false);
        self.start_servers(mcp::HEAD_START);
        self.refresh();
    }

    /// Brings the tools and the system prompt up to date. With nothing new, they stay as they are.
    pub fn refresh(&mut self) {
        if self.custom.stale.swap(false, Ordering::Relaxed) {
            self.tools = self.custom.fixed.clone();
            self.custom.scripts.register(&mut self.tools);
            self.custom.servers.register(&mut self.tools);
        }
        let offered = self.offered_tools();
        let specs: Vec<_> = offered.iter().map(|tool| &tool.spec).collect();
        let has_native_tools = !self.model.uses_text_protocol();
        let model = Audience { window: self.model.context_window, has_native_tools };
        self.prompt_parts = match &self.options.discovery {
            Discovery::Bare(prompt) => vec![Part::built_in("system prompt", prompt)],
            _ => self.custom.library.prompt(&self.config, &specs, model),
        };
        let texts: Vec<_> = self.prompt_parts.iter().map(|part| part.text.as_str()).collect();
        self.system_prompt = texts.join("\n\n");
    }

    /// Gives failed servers another try, and waits for tools that are not known yet.
    pub(super) async fn await_tools(&mut self) -> Result<(), Cancelled> {
        self.custom.servers.retry();
        let (scripts, servers) = (self.custom.scripts.pending(), self.custom.servers.unknown());
        let wanted =
            self.config.settings.tools.enabled && !self.custom.fixed.covers(&self.options.tools);
        if !wanted || (scripts.is_none() && servers.is_none()) {
            return Ok(());
        }
        let what =
            if servers.is_some() { "Connecting to MCP servers" } else { "Loading user tools" };
        self.frontend.emit(Event::Working { what: what.into() });
        let both = async { tokio::join!(OptionFuture::from(scripts), OptionFuture::from(servers)) };
        let limit = if self.frontend.is_attended() { PATIENCE } else { Duration::MAX };
        self.attend(tokio::time::timeout(limit, both)).await.map(drop)
    }

    pub async fn await_scripts(&mut self) -> Result<(), Cancelled> {
        self.attend(OptionFuture::from(self.custom.scripts.pending())).await?;
        self.refresh();
        Ok(())
    }

    pub async fn await_servers(&mut self) -> Result<(), Cancelled> {
        _ = self.attend(tokio::time::timeout(PATIENCE, self.custom.servers.settled())).await?;
        self.refresh();
        Ok(())
    }

    pub fn reload_library(&mut self) {
        self.custom.warned.clear();
        self.load_library();
    }

    /// `afresh` asks even the scripts that have not changed.
    pub async fn reload_scripts(&mut self, afresh: bool) -> Result<(), Cancelled> {
        self.find_scripts(afresh);
        self.await_scripts().await
    }

    pub async fn reload_servers(&mut self) -> Result<(), Cancelled> {
        self.end_servers().await;
        self.start_servers(Duration::ZERO);
        self.await_servers().await
    }

    pub(super) async fn end_servers(&mut self) {
        std::mem::take(&mut self.custom.servers).end().await;
    }

    /// A name for each thing that comes from files.
    pub fn inventory(&self) -> BTreeSet<String> {
        let tools = self.tools.iter().filter(|tool| matches!(tool.origin, Origin::Script(_)));
        let tools = tools.map(|tool| format!("tool {}", tool.spec.name));
        let servers = self.custom.servers.names().map(|name| format!("MCP server {name}"));
        let hooks = self.config.settings.hooks.iter().map(ToString::to_string);
        let rules = &self.config.settings.tools;
        let allowed = rules.allow.iter().map(|rule| format!("allow rule {rule}"));
        let rules = allowed.chain(rules.deny.iter().map(|rule| format!("deny rule {rule}")));
        let texts = self.custom.library.inventory(&self.config);
        texts.into_iter().chain(tools).chain(servers).chain(hooks).chain(rules).collect()
    }

    /// Passes on the AGENTS.md of each folder that the model has just touched, unless the
    /// conversation holds it already.
    pub(super) fn give_nested_instructions(&mut self) {
        let touched = std::mem::take(&mut self.custom.touched);
        if !matches!(self.options.discovery, Discovery::Files { context_files: true, .. }) {
            return;
        }
        let config = self.config.clone();
        let mut reader = Reader::new(&config);
        let mut message = UserMessage::new(Source::Agent, "Follow these within their folders.");
        for file in touched.iter().flat_map(|path| instructions::nested(&mut reader, path)) {
            let attachment = Attachment { name: config.folders.show(&file.path), text: file.text };
            let holds = |user: &UserMessage| user.attachments.contains(&attachment);
            let mut history = self.session.history().items().iter();
            let given =
                history.any(|item| matches!(&*item.message, Message::User(user) if holds(user)));
            if !given && !holds(&message) {
                message.attachments.push(attachment);
            }
        }
        self.warn_once(reader.warnings);
        if !message.attachments.is_empty() {
            self.append(Message::User(message));
        }
    }
}
