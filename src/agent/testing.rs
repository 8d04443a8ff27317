//! What the parts of an agent need in a unit test, without the agent.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::services::Services;
use super::step::{Step, StepContext};
use crate::channel::{Attendance, Frontend};
use crate::protocol::{AssistantMessage, Usage};
use crate::provider::{Model, Provider, ProviderError, Request, Sink};
use crate::session::Session;
use crate::testing::TestProject;
use crate::workspace::Retention;

/// Gives these replies in order. Each takes one token.
struct Scripted(Mutex<VecDeque<String>>);

#[async_trait]
impl Provider for Scripted {
    async fn reply(
        &self,
        _: &Request,
        _: &mut Sink<'_>,
    ) -> Result<AssistantMessage, ProviderError> {
        let text = self.0.lock().unwrap().pop_front().expect("the script has ended");
        let usage = Usage { output: 1, ..Usage::default() };
        Ok(AssistantMessage { text, usage, ..AssistantMessage::default() })
    }
}

pub struct Rig {
    pub project: TestProject,
    pub services: Services,
    pub step: Arc<Step>,
    pub conversation: Conversation,
    cancel: CancellationToken,
}

impl Rig {
    pub fn new(settings: Value, replies: &[&str]) -> Self {
        let mut project = TestProject::new();
        project.config.settings = serde_json::from_value(settings).unwrap();
        let (frontend, _) = Frontend::new(Attendance::Unattended);
        let services = Services::new(project.config.clone(), frontend, Retention::Temporary);
        let provider = Scripted(Mutex::new(replies.iter().map(ToString::to_string).collect()));
        let model = Model::custom("m", Arc::new(provider), 100_000);
        Self {
            step: Arc::new(Step::bare(services.config(), &model)),
            conversation: Conversation::new(Session::unsaved(&project.config.folders), &services),
            cancel: CancellationToken::new(),
            services,
            project,
        }
    }

    pub fn context(&mut self) -> StepContext<'_> {
        StepContext {
            services: &self.services,
            step: self.step.clone(),
            conversation: &mut self.conversation,
            cancel: &self.cancel,
        }
    }
}
