//! Getting the model's next reply.

use std::collections::HashSet;

use super::Engine;
use super::inbox::Cancelled;
use super::run::Halt;
use crate::host;
use crate::protocol::{AssistantMessage, Event, Message, StopReason, Termination};
use crate::provider::{ErrorKind, ProviderError, Request, retry};

impl Engine {
    /// What the model would be sent now.
    pub fn request(&self) -> Request {
        Request {
            system: self.system_prompt.clone(),
            messages: self.session.history().messages(),
            tools: self.offered_tools().specs(),
            thinking: self.config.settings.thinking,
        }
    }

    pub(super) async fn next_reply(&mut self, turn: u32) -> Result<AssistantMessage, Halt> {
        loop {
            self.make_room().await?;
            self.publish_status();
            let error = match self.stream(turn).await? {
                Ok(mut reply) => {
                    self.calibrate(reply.usage.prompt());
                    self.make_ids_unique(&mut reply);
                    self.mend_paths(&mut reply);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            if !matches!(error.kind, ErrorKind::Overflow { limit } if self.recover(limit).await?) {
                return Err(Halt::new(Termination::Error, error.message));
            }
        }
    }

    async fn stream(
        &mut self,
        turn: u32,
    ) -> Result<Result<AssistantMessage, ProviderError>, Cancelled> {
        let request = self.request();
        if let Err(fault) = self.model.preflight(&request) {
            return Ok(Err(ProviderError::new(ErrorKind::Fatal, fault.to_string())));
        }
        let (messages, tokens) = (request.messages.len(), self.context_tokens());
        self.frontend.emit(Event::Request { turn, messages, tokens });
        let (frontend, mut text) = (self.frontend.clone(), String::new());
        let report = |event: Event| {
            match &event {
                Event::Text { text: more } => text.push_str(more),
                Event::Retry { .. } => text.clear(),
                _ => {}
            }
            frontend.emit(event);
        };
        let (model, retries) = (self.model.clone(), self.config.settings.retries);
        let outcome = self.attend(retry::reply(&*model.provider, &request, retries, report)).await;
        // What the user has read stays part of the conversation.
        if outcome.is_err() && !text.trim().is_empty() {
            let (model, stop) = (model.id, StopReason::Aborted);
            let reply = AssistantMessage { text, model, stop, ..AssistantMessage::default() };
            self.append(Message::Assistant(reply));
        }
        outcome
    }

    /// Some servers leave ids out or number them from 0 in every reply.
    fn make_ids_unique(&self, reply: &mut AssistantMessage) {
        let mut used = HashSet::new();
        for call in &mut reply.calls {
            let taken = self.session.history().has_call(&call.id) || !used.insert(call.id.clone());
            if taken || call.id.is_empty() {
                call.id = format!("c{}", host::random_id());
            }
        }
    }
}
