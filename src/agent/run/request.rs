//! Gets one reply for the loop: streams it, and asks again after a refusal that can be got past.

use std::time::Instant;

use super::Run;
use crate::agent::Agent;
use crate::agent::limits::Halt;
use crate::agent::step::{Asked, Purpose};
use crate::agent::text_stream::TextStream;
use crate::agent::window::compaction;
use crate::host::OrCancel;
use crate::protocol::{
    AssistantMessage, Entry, Event, Message, Shortfall, StopReason, Termination,
};
use crate::provider::{ErrorKind, ProviderError, Request};
use crate::tool::Access;

impl Run<'_> {
    /// Gets the model's next reply, and makes room in the window as often as that takes.
    pub(super) async fn next_reply(&mut self) -> Result<AssistantMessage, Halt> {
        let Agent { warm_up, view, .. } = self.agent;
        let warmed = warm_up.finish(view).or_cancel(self.cancel).await;
        warmed.inspect_err(|_| warm_up.abandon())?;
        loop {
            let room = compaction::make_room(&mut self.agent.context(self.cancel)).await;
            room.inspect_err(|halt| self.is_too_long = halt.termination == Termination::Error)?;
            self.agent.publish_status();
            match self.request().await? {
                Ok(reply) => {
                    compaction::calibrate(
                        &mut self.agent.context(self.cancel),
                        reply.usage.prompt(),
                    );
                    return Ok(reply);
                }
                Err(error) if self.shorten_after(error.kind).await? => {}
                Err(error) if self.agent.get_past(&error).or_cancel(self.cancel).await? => {}
                Err(error) => {
                    let was_filtered = error.is_filtered();
                    return Err(Halt { was_filtered, ..Halt::error(error.message) });
                }
            }
        }
    }

    /// Makes the request smaller if its size is why it was refused. Returns whether it did.
    async fn shorten_after(&mut self, refusal: ErrorKind) -> Result<bool, Halt> {
        let shortened = self.shorten(refusal).await;
        self.is_too_long = matches!(refusal, ErrorKind::Overflow { .. } | ErrorKind::TooLarge)
            && !matches!(shortened, Ok(true) | Err(Halt { termination: Termination::Aborted, .. }));
        shortened
    }

    /// A prompt that is too long would have every later one refused too, so it goes back to the draft.
    pub(super) fn withdraw_prompt(&mut self) {
        let latest = self
            .agent
            .session()
            .timeline()
            .turns()
            .last()
            .map(|it| (it.id(), it.prompt().to_owned()));
        if let Some((turn, text)) = latest {
            self.agent.append(Entry::Undo {
                turn,
                conversation: true,
                files: true,
                changes: Vec::new(),
            });
            self.agent.replay();
            self.agent.frontend().draft(text);
        }
    }

    async fn shorten(&mut self, refusal: ErrorKind) -> Result<bool, Halt> {
        let refused = self.agent.budget();
        match refusal {
            ErrorKind::Overflow { limit } => {
                if self.agent.config().settings.auto_compact {
                    self.agent.model.learn_window(limit, refused.used());
                    self.agent.refresh_step();
                }
                compaction::recover(&mut self.agent.context(self.cancel), refused).await
            }
            ErrorKind::TooLarge => {
                Ok(compaction::shorten(&mut self.agent.context(self.cancel)).await?)
            }
            _ => Ok(false),
        }
    }

    async fn request(&mut self) -> Asked {
        let cut = self.cancel.child_token();
        let mut work = self.agent.context(&cut);
        let step = work.step.clone();
        let frontend = &work.services.frontend;
        let review = &mut self.attempt.reviews.small_model;
        let request = Request {
            tool_choice: review.take_tool_choice(&work),
            accepts_empty: step.is_guided,
            ..work.request()
        };
        if let Err(fault) = step.model.preflight(&request) {
            return Ok(Err(ProviderError::new(ErrorKind::Fatal, fault.to_string())));
        }
        frontend.emit(Event::Request {
            turn: self.steps + 1,
            messages: request.messages.len(),
            tokens: work.budget().used(),
        });
        let mut stream = TextStream::new(frontend, step.is_guided);
        let may_cut = self.spec.access == Access::Full && review.may_cut_listing(&work);
        let mut is_in_loop = false;
        let relay = |event| {
            stream.relay(event);
            is_in_loop |= step.is_guided && stream.is_in_slow_loop(Instant::now());
            if is_in_loop || (may_cut && stream.is_in_slow_listing(Instant::now())) {
                cut.cancel();
            }
        };
        let mut asked = work.ask_model(&request, Purpose::NextMessage, work.retries(), relay).await;
        if let Ok(Ok(reply)) = &mut asked {
            review.repair(&work, reply, false);
            stream.finish(&reply.text);
        }
        let text = stream.into_shown();
        // The run goes on, so it was a loop or a slow listing that stopped the request.
        if asked.is_err() && !self.cancel.is_cancelled() {
            let mut reply = AssistantMessage { model: step.model.id.clone(), ..Default::default() };
            if is_in_loop {
                reply.fault = Some(Shortfall::Repetition);
                reply.raw = text;
            } else {
                reply.text = format!("{text}\n```");
            }
            review.repair(&work, &mut reply, !is_in_loop);
            return Ok(Ok(reply));
        }
        // What the user has read stays part of the conversation.
        if asked.is_err() && !text.trim().is_empty() {
            self.answer.clone_from(&text);
            let model = step.model.id.clone();
            let reply =
                AssistantMessage { text, model, stop: StopReason::Aborted, ..Default::default() };
            work.conversation.append(Message::Assistant(reply));
        }
        asked
    }
}
