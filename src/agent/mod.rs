//! The agent: a model, a conversation, tools, and a gate that decides what they may do. It knows
//! nothing of ops or slash commands. Start reading at `run.rs`.

mod activity;
mod attempts;
mod call;
mod check;
mod choices;
mod conversation;
mod environment;
mod guarded;
mod hooks;
mod instructions;
mod limits;
mod model;
mod named_files;
mod nudges;
mod output;
pub mod plan;
mod prompt;
pub mod reload;
mod restore;
mod run;
pub mod shell;
mod spec;
mod start;
mod steering;
mod subagent;
mod syntax;
mod text_stream;
mod toolbox;
mod warm_up;
pub mod window;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
pub use choices::Flagged;
pub use run::run;
pub use spec::Options;
pub use start::start;
pub use subagent::Equipment;
use tokio_util::sync::CancellationToken;

use self::choices::ChoiceKeeper;
use self::conversation::{Conversation, TokenEstimate};
use self::instructions::{Instructions, Preamble};
use self::limits::Allowance;
use self::model::{COMMAND_INSPECTION_TIMEOUT, CurrentModel};
use self::spec::{AgentSpec, Role};
use self::steering::Steering;
use self::toolbox::Toolbox;
use self::warm_up::WarmUp;
use self::window::budget::Budget;
use crate::config::{Config, Controls};
use crate::context::attach::Untyped;
use crate::frontend::Frontend;
use crate::gate::Gate;
use crate::guidance;
use crate::host::{OrLog, lock};
use crate::protocol::{Event, Image, Level, Overview, Status};
use crate::provider::{Model, Request};
use crate::session::{Choice, History, Session};
use crate::tool;
use crate::tool::mcp::search::Room;
use crate::workspace::Workspace;

/// Holds the parts of one agent together. Each part guards its own state and takes `&self`, so a
/// command can look at it, or change a setting, while a run is waiting.
pub struct Agent {
    pub controls: Controls,
    pub frontend: Frontend,
    pub gate: Gate,
    pub workspace: Arc<Workspace>,
    pub conversation: Conversation,
    pub toolbox: Toolbox,
    pub instructions: Instructions,
    pub steering: Steering,
    pub untyped: Untyped,
    role: Role,
    /// Whether the current run may change nothing, whatever the mode.
    is_read_only: AtomicBool,
    model: CurrentModel,
    subagent_allowance: Allowance,
    warm_up: WarmUp,
    choices: ChoiceKeeper,
    /// This is rebuilt only between steps, so a step's calls meet the tools that were offered.
    preamble: Mutex<Arc<Preamble>>,
    /// Pictures that go with the next prompt.
    images: Mutex<Vec<Image>>,
    /// The session whose `session_start` hooks have run.
    greeted_session: Mutex<String>,
    published_status: Mutex<Status>,
}

impl Agent {
    fn new(spec: AgentSpec) -> Self {
        let frontend = spec.frontend;
        Self {
            controls: spec.controls,
            gate: spec.gate.clone(),
            workspace: spec.workspace,
            conversation: spec.conversation,
            toolbox: spec.toolbox,
            instructions: Instructions::new(spec.discovery, frontend.clone(), spec.gate),
            steering: Steering::new(frontend.clone()),
            untyped: Untyped::default(),
            role: spec.role,
            is_read_only: AtomicBool::new(false),
            model: CurrentModel::new(spec.model, frontend.clone()),
            subagent_allowance: Allowance::default(),
            warm_up: WarmUp::default(),
            choices: ChoiceKeeper::default(),
            preamble: Mutex::default(),
            images: Mutex::default(),
            greeted_session: Mutex::default(),
            published_status: Mutex::default(),
            frontend,
        }
    }

    /// The settings as they are now.
    pub fn config(&self) -> Arc<Config> {
        self.controls.config()
    }

    pub fn model(&self) -> Model {
        self.model.get()
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only.load(Ordering::Relaxed)
    }

    /// This lasts until the end of the run.
    fn set_read_only(&self, is_read_only: bool) {
        self.is_read_only.store(is_read_only, Ordering::Relaxed);
    }

    /// Whether the model gets the help for small models.
    fn is_guided(&self) -> bool {
        self.model().needs_guidance(&self.config().settings)
    }

    /// Whether the model is shown the folder's names and the files that a prompt names.
    fn is_shown_files(&self) -> bool {
        self.is_guided()
            && !self.instructions.is_bare()
            && self.preamble().tools.find("read").is_ok()
    }

    /// Has a local server read the prompt ahead of the next request.
    pub fn warm_up(&self) {
        self.warm_up.start(self);
    }

    pub fn switch_model(&self, model: impl Into<Model>) {
        self.model.set(model.into());
        self.conversation.update_estimate(|estimate| *estimate = TokenEstimate::default());
        self.rebuild_preamble();
    }

    /// Waits for the server to describe the model. One that was unreachable before is asked again.
    pub async fn inspect_model(&self) {
        self.model.start_inspection();
        self.model.wait_for_inspection().await;
        self.adopt_inspection();
    }

    /// Gives the server a moment, so that a command at the very start tells the truth.
    pub async fn inspect_model_briefly(&self) {
        let waiting = self.model.wait_for_inspection();
        tokio::time::timeout(COMMAND_INSPECTION_TIMEOUT, waiting).await.or_log("inspect the model");
        self.adopt_inspection();
    }

    /// Switches to the model as its server described it, if that description has arrived.
    pub fn adopt_inspection(&self) {
        if let Some(remote) = self.model.inspected() {
            self.switch_model(remote);
        }
    }

    pub fn attach_image(&self, image: Image) {
        lock(&self.images).push(image);
    }

    pub fn preamble(&self) -> Arc<Preamble> {
        lock(&self.preamble).clone()
    }

    /// Brings the tools and the system prompt up to date. The same inputs give the same bytes.
    pub fn rebuild_preamble(&self) {
        let config = self.config();
        let model = self.model();
        let tools = self.toolbox.offered(&config.settings, model.context_window, self.is_guided());
        let room = Room { window: model.context_window, max_tools: model.max_tools() };
        let tools = self.toolbox.fit(tools, &self.gate, room, &self.conversation.wanted_tools());
        let of_servers = self.toolbox.servers().instructions(&tools, room.window);
        let preamble = self.instructions.preamble(&config, &model, tools, of_servers);
        *lock(&self.preamble) = Arc::new(preamble);
    }

    /// What the model would be sent now.
    pub fn request(&self) -> Request {
        let preamble = self.preamble();
        let conversation = self.conversation.session().id().into();
        let mut messages = self.conversation.session().history().messages();
        messages.retain(|message| !guidance::is_stand_in(message));
        Request {
            conversation,
            system: preamble.system_prompt.clone(),
            messages,
            tools: preamble.tools.specs(),
            thinking: self.config().settings.thinking,
            ..Request::default()
        }
    }

    pub fn budget(&self) -> Budget {
        let preamble = self.preamble();
        let settings = &self.config().settings;
        let max_tokens = settings.max_preflight_tokens.0.map_or(u64::MAX, u64::from);
        Budget {
            window: self.model().context_window.min(max_tokens),
            fixed: History::tokens_in(preamble.system_prompt.len() + preamble.tools.size()),
            history: self.conversation.session().history().tokens(),
            ratio: self.conversation.estimate().ratio,
            max_messages: settings.max_history_messages.0.map(|count| count as usize),
        }
    }

    /// Makes `session` the conversation, with the instructions as they are now.
    pub fn switch_session(&self, session: Session) {
        self.conversation.switch_to(session);
        self.gate.forget_grants();
        self.model.forget_guesses();
        self.open_session();
    }

    /// Starts an empty conversation. The old one stays on disk.
    pub fn new_session(&self) -> Result<()> {
        let is_saved = self.conversation.session().is_saved();
        let choice = if is_saved { Choice::New } else { Choice::Unsaved };
        self.switch_session(Session::start(&choice, &self.config().folders)?);
        Ok(())
    }

    /// Starts an empty conversation, and tells the user the way back.
    pub fn clear(&self) -> Result<()> {
        let Status { session_id, session_path, .. } = self.status();
        self.new_session()?;
        if session_path.is_some() {
            let way_back = format!("Cleared. `/resume {session_id}` brings the conversation back.");
            self.frontend.notify(Level::Info, way_back);
        }
        Ok(())
    }

    fn open_session(&self) {
        self.load_instructions();
        let moved = self.conversation.session().move_into(&self.config().folders);
        moved.into_iter().for_each(|entry| self.conversation.append(entry));
        self.conversation.replay();
        self.choices.restore(self);
        self.publish_status();
        let began_in = self.conversation.session().cwd().to_owned();
        // The log has the folder's name as text.
        if began_in.to_string_lossy() != self.config().folders.cwd.to_string_lossy()
            && began_in.is_absolute()
        {
            let began_in = began_in.display();
            self.frontend.warn(format!("This session began in {began_in}, and goes on here."));
        }
    }

    fn load_instructions(&self) {
        self.instructions.load(&self.config());
        let mut readable = self.instructions.linked_skills();
        readable.push(self.conversation.spill().folder());
        self.gate.set_readable(readable);
        self.toolbox.note_changed();
        self.rebuild_preamble();
    }

    fn tool_context(
        &self,
        call_id: &str,
        calls_in_step: usize,
        cancel: &CancellationToken,
    ) -> tool::Context {
        // The user knows a subagent's calls only by the `task` call that it works for.
        let call_id = match &self.role {
            Role::Main => call_id,
            Role::Subagent { call_id, .. } => call_id,
        };
        tool::Context {
            config: self.config(),
            model: self.model(),
            frontend: self.frontend.clone(),
            seen: self.conversation.seen(),
            spill: self.conversation.spill(),
            visits: self.conversation.visits(),
            jobs: self.workspace.jobs().clone(),
            gate: self.gate.clone(),
            call_id: call_id.into(),
            cancel: cancel.clone(),
            budget: tool::budget::share(self.budget().window, calls_in_step),
            sandbox: None,
        }
    }

    pub fn mask_keys(&self, text: String) -> String {
        tool::keys::mask(&self.model(), &self.config(), text)
    }

    pub fn status(&self) -> Status {
        let config = self.config();
        let budget = self.budget();
        let session = self.conversation.session();
        Status {
            model: self.model().id,
            mode: config.settings.mode,
            sandbox: self.gate.sandbox_label(),
            cwd: config.folders.cwd.clone(),
            context_tokens: budget.used(),
            context_window: budget.window,
            usage: session.usage(),
            session_id: session.id().into(),
            session_path: session.path().map(Into::into),
            todo: self.conversation.todo(),
            work: [self.workspace.jobs().items(), self.conversation.tasks()].concat(),
        }
    }

    pub fn overview(&self) -> Overview {
        let folders = &self.config().folders;
        let library = self.instructions.library();
        Overview {
            endpoint: self.model().endpoint,
            instructions: library.instruction_files().map(|path| folders.show(path)).collect(),
            skills: library.skills.iter().map(|skill| skill.name.clone()).collect(),
            servers: self.toolbox.server_names(),
        }
    }

    /// Tells the front end the status, if it has changed.
    pub fn publish_status(&self) {
        self.choices.save(self);
        let status = self.status();
        let mut published = lock(&self.published_status);
        if status != *published {
            published.clone_from(&status);
            self.frontend.emit(Event::Status(Box::new(status)));
        }
    }

    /// Ends the jobs and the MCP servers, and waits until they are gone.
    pub async fn shut_down(&self) {
        tokio::join!(self.workspace.jobs().end(), self.toolbox.stop_servers());
        guarded::report_changes(self).await;
    }
}
