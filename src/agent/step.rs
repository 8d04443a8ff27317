//! One step: what is resolved for it, and the one door to the model.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::conversation::{Conversation, Log};
use super::instructions::Preamble;
use super::services::Services;
use super::toolbox::Installed;
use crate::config::Config;
use crate::context::Library;
use crate::host::{Cancelled, OrCancel};
use crate::protocol::{AssistantMessage, Entry, Event, ToolKind, Usage};
use crate::provider::http::retry::{self, Retries};
use crate::provider::{Model, ProviderError, Request};
use crate::secrets::Secrets;
use crate::session::History;
use crate::tool::{self, Access};

/// What holds from one request to the end of the calls in its reply, so that those calls meet the
/// tools that were offered. The gate alone looks at the settings anew for each decision.
pub struct Step {
    pub config: Arc<Config>,
    pub model: Model,
    pub preamble: Preamble,
    pub library: Arc<Library>,
    /// Every tool, script and server, whether or not it is offered.
    pub installed: Installed,
    /// Whether the model gets the help for small models.
    pub is_guided: bool,
    /// Whether the agent ignores the user's files altogether.
    pub is_bare: bool,
}

impl Step {
    /// A step with no instructions and no tools.
    pub(super) fn bare(config: Arc<Config>, model: &Model) -> Self {
        Self {
            config,
            model: model.clone(),
            preamble: Preamble::default(),
            library: Arc::default(),
            installed: Installed::default(),
            is_guided: false,
            is_bare: true,
        }
    }

    /// Whether the model is shown the folder's names and the files that a prompt names.
    pub(super) fn shows_files(&self) -> bool {
        self.is_guided && !self.is_bare && self.preamble.tools.has(ToolKind::Read)
    }

    /// What the model would be sent now.
    pub fn request(&self, log: &Log, secrets: &Secrets) -> Request {
        let session = log.session();
        Request {
            conversation: session.id().into(),
            system: secrets.mask(self.preamble.system_prompt.clone()),
            messages: session.history().messages(),
            tools: self.preamble.tools.specs(),
            thinking: self.config.settings.thinking,
            ..Request::default()
        }
    }

    /// Every request goes through here, so that all that it takes is charged to its model. The
    /// entry is for the log, and the reply keeps only the usage that is not in that entry.
    pub(super) async fn ask(
        &self,
        request: &Request,
        purpose: Purpose,
        retries: Retries,
        cancel: &CancellationToken,
        report: impl FnMut(Event) + Send,
    ) -> (Asked, Option<Entry>) {
        let mut usage = Usage::default();
        let replying = retry::reply(&*self.model.provider, request, retries, &mut usage, report);
        let mut asked = replying.or_cancel(cancel).await;
        if let (Ok(Ok(reply)), Purpose::Aside) = (&mut asked, purpose) {
            usage += std::mem::take(&mut reply.usage);
        }
        if usage == Usage::default() {
            return (asked, None);
        }
        (asked, Some(Entry::Usage { model: self.model.id.clone(), usage }))
    }

    pub fn budget(&self, log: &Log) -> Budget {
        let Preamble { system_prompt, tools, .. } = &self.preamble;
        let settings = &self.config.settings;
        let max_tokens = settings.max_preflight_tokens.0.map_or(u64::MAX, u64::from);
        Budget {
            window: self.model.context_window.min(max_tokens),
            fixed: History::tokens_in(system_prompt.len() + tools.size()),
            history: log.session().history().tokens(),
            ratio: log.token_ratio(),
            max_messages: settings.max_history_messages.0.map(|count| count as usize),
        }
    }
}

/// What a part of the work is lent for one step.
pub struct StepContext<'a> {
    pub services: &'a Services,
    pub step: Arc<Step>,
    pub conversation: &'a mut Conversation,
    pub cancel: &'a CancellationToken,
}

/// What came of a request, unless the user stopped it.
pub type Asked = Result<Result<AssistantMessage, ProviderError>, Cancelled>;

/// Why the model is asked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The reply becomes the next message, which carries its usage.
    NextMessage,
    /// The reply is used on the side, as a summary is.
    Aside,
}

impl StepContext<'_> {
    pub fn request(&self) -> Request {
        self.step.request(self.conversation.log(), &self.services.secrets)
    }

    pub fn budget(&self) -> Budget {
        self.step.budget(self.conversation.log())
    }

    pub fn retries(&self) -> Retries {
        Retries::new(self.step.config.settings.retries)
    }

    /// Asks for a reply that stays out of the conversation. The user sees only the waits.
    pub async fn ask_aside(&mut self, request: &Request, retries: Retries) -> Asked {
        let frontend = &self.services.frontend;
        let show_wait = |event| {
            if matches!(event, Event::Retry { .. }) {
                frontend.emit(event);
            }
        };
        self.ask_model(request, Purpose::Aside, retries, show_wait).await
    }

    /// Asks the model, and logs the charge.
    pub(super) async fn ask_model(
        &mut self,
        request: &Request,
        purpose: Purpose,
        retries: Retries,
        report: impl FnMut(Event) + Send,
    ) -> Asked {
        let (asked, charge) = self.step.ask(request, purpose, retries, self.cancel, report).await;
        if let Some(charge) = charge {
            self.conversation.append(charge);
        }
        asked
    }

    /// What one of `calls_in_step` calls has to work with.
    pub(super) fn tool_context(
        &self,
        call_id: &str,
        calls_in_step: usize,
        access: Access,
    ) -> tool::Context {
        let Services { frontend, gate, jobs, secrets, .. } = self.services.clone();
        tool::Context {
            config: self.services.config(),
            model: self.step.model.clone(),
            is_guided: self.step.is_guided,
            can_wait: self.step.preamble.tools.has(ToolKind::Job),
            seen: self.conversation.seen().clone(),
            spill: self.conversation.spill().clone(),
            visits: self.conversation.visits().clone(),
            call_id: call_id.into(),
            cancel: self.cancel.clone(),
            budget: tool::budget::share(self.budget().window, calls_in_step),
            sandbox: None,
            frontend,
            gate,
            jobs,
            secrets,
            access,
        }
    }
}
