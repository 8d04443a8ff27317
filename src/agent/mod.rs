//! The agent: a model, a conversation and tools. It knows nothing of ops or slash commands. Start
//! reading at `run/mod.rs`.

mod activity;
mod budget;
mod call;
mod choices;
mod conversation;
mod fallback;
pub mod guarded;
mod hooks;
mod instructions;
mod limits;
mod model;
pub mod plan;
mod prompt;
mod prove;
mod reload;
mod restore;
mod review;
mod run;
mod services;
mod sessions;
pub mod shell;
mod side_question;
mod start;
mod steering;
mod step;
mod subagent;
#[cfg(test)]
mod testing;
mod text_stream;
mod toolbox;
mod view;
mod warm_up;
pub mod window;

use std::ops::Deref;
use std::sync::Arc;

pub use choices::{Flagged, only_endpoint};
pub use run::RunSpec;
pub use services::Services;
pub use start::Options;
pub use step::StepContext;
pub use subagent::ToolSet;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
pub use view::View;

use self::conversation::Conversation;
use self::fallback::Fallback;
use self::instructions::Instructions;
use self::model::{COMMAND_INSPECTION_TIMEOUT, CurrentModel};
use self::prompt::briefing::Briefing;
use self::step::Step;
use self::subagent::Subagents;
use self::toolbox::Toolbox;
use self::warm_up::WarmUp;
use crate::host::{OrLog, clock};
use crate::mcp::search::Room;
use crate::protocol::{Entry, FileChange, Image};
use crate::provider::Model;

/// Everything that a piece of work may change. The engine moves the agent into the current work and
/// gets it back with the report, so there is only ever one writer. Everyone else has a [`View`].
pub struct Agent {
    view: View,
    conversation: Conversation,
    model: CurrentModel,
    fallback: Option<Fallback>,
    toolbox: Toolbox,
    instructions: Instructions,
    subagents: Subagents,
    warm_up: WarmUp,
    briefing: Briefing,
    /// Gives each new step to the views.
    steps: watch::Sender<Arc<Step>>,
    /// Pictures that go with the next prompt.
    next_images: Vec<Image>,
}

/// Whoever may change the agent may also look at it.
impl Deref for Agent {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl Agent {
    fn new(
        services: Services,
        conversation: Conversation,
        model: Model,
        toolbox: Toolbox,
        instructions: Instructions,
    ) -> Self {
        services.secrets.note_model(&model);
        let (steps, latest_step) = watch::channel(Arc::new(Step::bare(services.config(), &model)));
        Self {
            model: CurrentModel::new(model, services.frontend.clone()),
            view: View::new(services, latest_step, &conversation),
            fallback: None,
            conversation,
            toolbox,
            instructions,
            subagents: Subagents::default(),
            warm_up: WarmUp::default(),
            briefing: Briefing::default(),
            steps,
            next_images: Vec::new(),
        }
    }

    /// Resolves the model, the tools and the system prompt as they are now. The same inputs give
    /// the same bytes, so that the server's cache holds.
    pub fn refresh_step(&mut self) {
        let config = self.config();
        let model = self.model.get().clone();
        let is_guided = model.needs_guidance(&config.settings);
        let room = Room { window: model.context_window, max_tools: model.max_tools() };
        let tools = self.toolbox.offered(&config.settings, room.window, is_guided);
        let tools = tools.preferring_patches(model.knows_patches() && !is_guided);
        let wanted = self.conversation.wanted_tools();
        let mut tools = self.toolbox.fit(tools, self.view.gate(), room, wanted);
        tools.replace(self.subagents.tool(
            self.view.services(),
            &self.instructions,
            &tools,
            self.conversation.mailbox(),
        ));
        let installed = self.toolbox.installed().clone();
        let of_servers = installed.servers.instructions(&tools, room.window);
        self.steps.send_replace(Arc::new(Step {
            preamble: self.instructions.preamble(&config, &model, tools, of_servers),
            library: self.instructions.library().clone(),
            is_bare: self.instructions.is_bare(),
            installed,
            is_guided,
            config,
            model,
        }));
    }

    /// Lends the conversation, with the current step, to one part of the work.
    pub fn context<'a>(&'a mut self, cancel: &'a CancellationToken) -> StepContext<'a> {
        StepContext {
            services: self.view.services(),
            step: self.view.step(),
            conversation: &mut self.conversation,
            cancel,
        }
    }

    pub fn append(&mut self, entry: impl Into<Entry>) {
        self.conversation.append(entry);
    }

    /// Logs what commands that ran beside the work have handed in.
    pub fn take_mail(&mut self) {
        self.conversation.take_mail();
    }

    /// Logs what jobs have done to files since the last call, so that undo takes it back.
    pub async fn log_job_changes(&mut self) -> Vec<FileChange> {
        let changes = self.view.workspace().take_job_changes().await;
        self.conversation.append_changes(changes)
    }

    pub fn attach_image(&mut self, image: Image) {
        self.next_images.push(image);
    }

    /// Has a local server read the prompt ahead of the next request.
    pub fn warm_up(&mut self) {
        self.warm_up.start(&self.view);
    }

    pub fn switch_model(&mut self, model: impl Into<Model>) {
        self.model.set(model.into());
        self.services().secrets.note_model(self.model.get());
        self.conversation.forget_estimate();
        self.refresh_step();
    }

    /// Waits for the server to describe the model. One that was unreachable before is asked again.
    pub async fn inspect_model(&mut self) {
        self.model.start_inspection();
        self.model.wait_for_inspection().await;
        self.adopt_inspection();
    }

    /// Gives the server a moment, so that a command at the very start tells the truth.
    pub async fn inspect_model_briefly(&mut self) {
        let waiting = self.model.wait_for_inspection();
        clock::timeout(COMMAND_INSPECTION_TIMEOUT, waiting).await.or_log("inspect the model");
        self.adopt_inspection();
    }

    /// Switches to the model as its server described it, if that description has arrived.
    pub fn adopt_inspection(&mut self) {
        if let Some(remote) = self.model.inspected() {
            self.switch_model(remote);
        }
    }

    /// Ends the jobs and the MCP servers, and waits until they are gone.
    pub async fn shut_down(mut self) {
        // At the keyboard, the user has been asked.
        if !self.frontend().is_attended() {
            for job in self.jobs().running() {
                self.frontend().warn(format!(
                    "Job {} was killed at the end: {}",
                    job.id(),
                    job.title()
                ));
            }
        }
        tokio::join!(self.view.jobs().end_all(), self.toolbox.stop_servers());
        self.log_job_changes().await;
        guarded::report_changes(self.services()).await;
    }
}
