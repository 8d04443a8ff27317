//! The agent itself. One task owns the session and always listens: whenever it waits, it does so
//! in [`Engine::attend`], which takes ops meanwhile. Front ends reach it only through a [`Handle`].

mod admit;
mod compact;
mod custom;
mod dispatch;
mod handle;
mod handoff;
mod hooks;
mod inbox;
mod model;
mod permit;
mod repeats;
mod request;
mod run;
mod settings;
mod shell;
mod small_model;
mod subagent;
mod summary;
mod watch;
mod work;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use handle::{Events, Handle};
pub use handoff::{HANDOFF_INSTRUCTIONS, RELAY_INSTRUCTIONS};
pub use inbox::{Commands, Handler, Response};

use crate::config::Config;
use crate::context::{Discovery, Part};
use crate::protocol::{
    Entry, Event, Image, Level, Message, Op, Record, Status, TodoItem, UserMessage,
};
use crate::provider::Model;
use crate::session::{Choice, Session};
use crate::tool::{self, Attendance, Frontend, Origin, Registry, Seen, Selection, Shared, Tool};

/// Choices for one start of the program, which no settings file holds.
#[derive(Clone, Default)]
pub struct Options {
    pub session: Choice,
    pub attendance: Attendance,
    pub tools: Selection,
    /// The built-in tools that exist at all, if not every one.
    pub built_in_tools: Option<Selection>,
    /// From the embedding program. One with the name of a built-in takes its place.
    pub extra_tools: Vec<Arc<dyn Tool>>,
    /// From the caller. One with the name of a server in `mcp.json` takes its place.
    pub mcp_servers: Vec<tool::mcp::Server>,
    pub discovery: Discovery,
    /// They go with the next prompt.
    pub images: Vec<Image>,
}

pub struct Engine {
    pub config: Arc<Config>,
    pub options: Options,
    pub model: Model,
    /// Every tool there is. See [`Engine::offered_tools`].
    pub tools: Registry,
    pub system_prompt: String,
    /// What the system prompt is made of.
    pub prompt_parts: Vec<Part>,
    pub custom: custom::Custom,
    pub session: Session,
    pub frontend: Frontend,
    pub shared: Shared,
    pub todo: Vec<TodoItem>,
    tasks: subagent::Tasks,
    is_subagent: bool,
    seen: Seen,
    gauge: compact::Gauge,
    watching: watch::Watching,
    inspection: Option<model::Inspection>,

    commands: &'static dyn Commands,
    ops: mpsc::UnboundedReceiver<Op>,
    /// Ops that came while something else was going on.
    deferred: VecDeque<Op>,
    steering: Vec<UserMessage>,
    /// Renewed for each op, and cancelled by [`Op::Cancel`].
    cancel: CancellationToken,
    last_status: Status,
}

impl Engine {
    /// Starts the engine's task. An error here is one of configuration.
    pub fn start(
        config: Config,
        options: Options,
        model: Model,
        commands: &'static dyn Commands,
    ) -> Result<(Handle, Events)> {
        let (mut engine, handle, events) = Self::new(config, options, model, commands)?;
        if engine.is_bare() {
            engine.settings_mut().hooks.clear();
        }
        let mut tools = Registry::built_in();
        tools.add(Arc::new(engine.tasks.clone()), Origin::BuiltIn);
        if let Some(wanted) = &engine.options.built_in_tools {
            tools.check(wanted)?;
            tools = tools.select(wanted, engine.model.context_window);
        }
        for tool in &engine.options.extra_tools {
            tools.add(tool.clone(), Origin::Program);
        }
        engine.set_fixed_tools(tools);
        engine.start_tools();
        // A script that has never been asked may turn out to have any name.
        if engine.custom.scripts.pending().is_none() {
            engine.tools.check(&engine.options.tools)?;
            engine.warn_of_rules();
        }
        engine.warn_of_mode();
        engine.start_inspection();
        engine.publish_status();
        tokio::spawn(engine.serve());
        Ok((handle, events))
    }

    /// An engine with no tools yet.
    fn new(
        config: Config,
        options: Options,
        model: Model,
        commands: &'static dyn Commands,
    ) -> Result<(Self, Handle, Events)> {
        let (op_sender, ops) = mpsc::unbounded_channel();
        let (event_sender, events) = mpsc::unbounded_channel();
        let session = Session::start(&options.session, &config.folders)?;
        let mut engine = Self {
            model,
            tools: Registry::default(),
            system_prompt: String::new(),
            prompt_parts: Vec::new(),
            custom: custom::Custom::default(),
            shared: Shared::new(&config.folders),
            todo: Vec::new(),
            tasks: subagent::Tasks::default(),
            is_subagent: false,
            session: Session::start(&Choice::Unsaved, &config.folders)?,
            frontend: Frontend::new(event_sender, options.attendance),
            seen: Seen::default(),
            gauge: compact::Gauge::default(),
            watching: watch::Watching::default(),
            inspection: None,
            config: Arc::new(config),
            options,
            commands,
            ops,
            deferred: VecDeque::new(),
            steering: Vec::new(),
            cancel: CancellationToken::new(),
            last_status: Status::default(),
        };
        engine.switch_session(session);
        for warning in &engine.config.warnings {
            engine.frontend.notify(Level::Warning, warning);
        }
        Ok((engine, Handle::new(op_sender), events))
    }

    /// Makes `session` the conversation. The old one stays on disk.
    pub fn switch_session(&mut self, session: Session) {
        self.session = session;
        self.gauge.forget();
        self.shared.grants = Default::default();
        self.begin_session();
        self.replay_session();
        let began_in = self.session.cwd();
        if began_in != self.config.folders.cwd && began_in.is_absolute() {
            let warning =
                format!("This session began in {}, and goes on here.", began_in.display());
            self.frontend.notify(Level::Warning, warning);
        }
    }

    /// Starts an empty conversation.
    pub fn new_session(&mut self) -> Result<()> {
        let choice = if self.session.is_saved() { Choice::New } else { Choice::Unsaved };
        self.switch_session(Session::start(&choice, &self.config.folders)?);
        Ok(())
    }

    /// Derives all state from the log anew, and has the front end do the same.
    pub fn replay_session(&mut self) {
        self.seen = Seen::default();
        self.forget_work();
        let records = self.session.records().to_vec();
        records.iter().for_each(|record| self.learn_from(record));
        self.frontend.emit(Event::Session { records });
        let interrupted = self.session.history().missing_results();
        self.note_unwatched(&interrupted);
        interrupted.into_iter().for_each(|result| self.append(Message::Tool(result)));
        self.report_session_trouble();
        self.publish_status();
    }

    /// Logs `entry` and tells the front end.
    pub fn append(&mut self, entry: impl Into<Entry>) {
        let record = self.session.append(entry.into());
        self.learn_from(&record);
        self.frontend.emit(Event::Entry { record });
        self.report_session_trouble();
    }

    /// State that follows from the log is updated here, so that resuming restores it.
    fn learn_from(&mut self, record: &Record) {
        if let Some(message) = record.message() {
            self.learn_work(message);
        }
        if let Entry::Compact(compaction) = &record.entry
            && let Some(todo) = &compaction.todo
        {
            self.todo.clone_from(todo);
        }
        if let Some(Message::Tool(result)) = record.message()
            && let Some(version) = &result.detail.seen
        {
            self.seen.note(version);
        }
    }

    fn report_session_trouble(&mut self) {
        for warning in self.session.take_warnings() {
            self.frontend.notify(Level::Warning, warning);
        }
    }

    /// The tools that the model is told about and may call.
    pub fn offered_tools(&self) -> Registry {
        if !self.config.settings.tools.enabled {
            return Registry::default();
        }
        let tools = self.tools.select(&self.options.tools, self.model.context_window);
        tools.filter(|tool| self.config.settings.bash.enabled || tool.spec.name != "bash")
    }

    fn tool_context(&self, call_id: &str, calls_in_reply: usize) -> tool::Context {
        tool::Context {
            config: self.config.clone(),
            model: self.model.clone(),
            frontend: self.frontend.clone(),
            seen: self.seen.clone(),
            shared: self.shared.clone(),
            tools: self.offered_tools(),
            call_id: call_id.into(),
            cancel: self.cancel.clone(),
            budget: tool::budget::share(self.window(), calls_in_reply),
            sandbox: None,
        }
    }

    fn mask_keys(&self, text: String) -> String {
        self.model.mask_keys(&self.config.folders, text)
    }

    pub fn status(&self) -> Status {
        Status {
            model: self.model.id.clone(),
            mode: self.config.settings.mode,
            sandbox: self.sandbox_label(),
            cwd: self.config.folders.cwd.clone(),
            context_tokens: self.context_tokens(),
            context_window: self.window(),
            usage: self.session.usage(),
            session_id: self.session.id().into(),
            session_path: self.session.path().map(Into::into),
            todo: self.todo.clone(),
            work: self.work(),
        }
    }

    /// Tells the front end the status, if it has changed.
    fn publish_status(&mut self) {
        let status = self.status();
        if status != self.last_status {
            self.last_status = status.clone();
            self.frontend.emit(Event::Status(Box::new(status)));
        }
    }
}
