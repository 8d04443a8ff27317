//! An agent as it can be seen at any time, also during a run.

use std::ops::Deref;
use std::sync::Arc;

use tokio::sync::watch;

use super::budget::Budget;
use super::choices::ChoiceKeeper;
use super::conversation::{Conversation, Log, Mailbox};
use super::services::Services;
use super::step::Step;
use crate::channel::Frontend;
use crate::config::{Config, Controls};
use crate::gate::Gate;
use crate::jobs::Jobs;
use crate::protocol::{Overview, Status};
use crate::provider::{Model, Request};
use crate::session::Session;
use crate::workspace::Workspace;

/// Follows an agent. It can change settings, but not the conversation, the model or the tools.
#[derive(Clone)]
pub struct View {
    services: Services,
    step: watch::Receiver<Arc<Step>>,
    log: Log,
    pub(super) mailbox: Mailbox,
    pub(super) choices: ChoiceKeeper,
}

impl View {
    pub(super) fn new(
        services: Services,
        step: watch::Receiver<Arc<Step>>,
        conversation: &Conversation,
    ) -> Self {
        let (log, mailbox) = (conversation.log().clone(), conversation.mailbox());
        Self { services, step, log, mailbox, choices: ChoiceKeeper::default() }
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    pub fn controls(&self) -> &Controls {
        &self.services.controls
    }

    pub fn frontend(&self) -> &Frontend {
        &self.services.frontend
    }

    pub fn gate(&self) -> &Gate {
        &self.services.gate
    }

    pub fn workspace(&self) -> &Workspace {
        &self.services.workspace
    }

    pub fn jobs(&self) -> &Jobs {
        &self.services.jobs
    }

    /// The settings as they are now.
    pub fn config(&self) -> Arc<Config> {
        self.services.config()
    }

    /// The current step, or between runs the next.
    pub fn step(&self) -> Arc<Step> {
        self.step.borrow().clone()
    }

    pub fn model(&self) -> Model {
        self.step().model.clone()
    }

    pub fn session(&self) -> impl Deref<Target = Session> + '_ {
        self.log.session()
    }

    /// What the model would be sent now.
    pub fn request(&self) -> Request {
        self.step().request(&self.log, &self.services.secrets)
    }

    pub fn budget(&self) -> Budget {
        self.step().budget(&self.log)
    }

    pub fn status(&self) -> Status {
        let config = self.config();
        let budget = self.budget();
        let session = self.session();
        Status {
            model: self.step().model.id.clone(),
            mode: config.settings.mode,
            sandbox: self.gate().sandbox_label(),
            check: config.settings.check_command().map(String::from),
            cwd: config.folders.cwd.clone(),
            context_tokens: budget.used(),
            context_window: budget.window,
            usage: session.usage(),
            session_id: session.id().into(),
            session_path: session.path().map(Into::into),
            todo: self.log.todo(),
            work: [self.jobs().items(), self.log.tasks()].concat(),
        }
    }

    pub fn overview(&self) -> Overview {
        let folders = &self.config().folders;
        let Step { model, library, installed, .. } = &*self.step();
        Overview {
            endpoint: model.endpoint.clone(),
            instructions: library.instruction_files().map(|path| folders.show(path)).collect(),
            skills: library.skills.iter().map(|skill| skill.name.clone()).collect(),
            servers: installed.servers.names().map(String::from).collect(),
        }
    }

    /// Tells the front end the status, if it has changed.
    pub fn publish_status(&self) {
        let status = self.status();
        if let Some(log) = &status.session_path {
            self.choices.save(log, &self.config().settings, &self.step().model);
        }
        self.frontend().publish_status(status);
    }
}
