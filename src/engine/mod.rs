//! Puts ops in order. The engine polls its inbox beside the work under way, so it always listens.

mod commands;
#[cfg(test)]
mod tests;
mod work;

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;
pub use commands::{Commands, Handler, Response};
use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use self::work::Work;
use crate::agent::{self, Agent, Options};
use crate::config::{Config, keys};
use crate::frontend::{Events, Handle, Inbox, OpId, Report};
use crate::protocol::{Event, Level, Op, UserMessage};
use crate::provider::Model;
use crate::text::truncate;

/// Owns the inbox, the queue and the current work. Everything else belongs to the [`Agent`].
pub struct Engine {
    agent: Arc<Agent>,
    commands: &'static dyn Commands,
    inbox: Inbox,
    /// The work that waits for the current work to end, in the order it was sent.
    queue: VecDeque<(OpId, Op)>,
    current: Option<Current>,
    /// Commands that only look, running beside the current work.
    looks: FuturesUnordered<BoxFuture<'static, (OpId, Report)>>,
    is_closing: bool,
}

struct Current {
    id: OpId,
    cancel: CancellationToken,
    report: BoxFuture<'static, Report>,
}

impl Engine {
    /// Starts the engine's task. An error means that the configuration is wrong.
    pub fn start(
        config: Config,
        options: Options,
        model: Model,
        commands: &'static dyn Commands,
    ) -> Result<(Handle, Events)> {
        let (agent, events) = agent::start(config, options, model)?;
        let (handle, inbox) = Handle::new();
        let engine = Self {
            agent,
            commands,
            inbox,
            queue: VecDeque::new(),
            current: None,
            looks: FuturesUnordered::new(),
            is_closing: false,
        };
        tokio::spawn(engine.serve());
        Ok((handle, events))
    }

    async fn serve(mut self) {
        while !self.is_closing || self.current.is_some() {
            let current = OptionFuture::from(self.current.as_mut().map(|work| &mut work.report));
            tokio::select! {
                biased;
                op = self.inbox.recv(), if !self.is_closing => match op {
                    Some((id, op)) => self.take(id, op),
                    None => self.close(),
                },
                Some(report) = current => self.finish_current(report),
                Some((id, report)) = self.looks.next() => self.finish(id, report),
                () = self.agent.frontend.next_status_change() => self.publish_status(),
            }
        }
        for (id, _) in self.queue.drain(..) {
            self.agent.frontend.done(id, Report::aborted());
        }
        self.agent.shut_down().await;
    }

    fn take(&mut self, id: OpId, op: Op) {
        let agent = &self.agent;
        match op {
            Op::Cancel => self.cancel(),
            Op::Shutdown => self.close(),
            Op::Answer { id, answer } => agent.frontend.answer(id, answer),
            Op::NotTyped { text } => agent.untyped.note(&text),
            Op::Describe => agent.frontend.emit(Event::Overview(Box::new(agent.overview()))),
            Op::Unqueue => agent.steering.hand_back(),
            Op::Complete { line } => {
                let items = self.commands.complete(agent, &line);
                agent.frontend.emit(Event::Suggestions { line, items });
            }
            Op::SetMode(mode) => {
                agent.gate.set_mode(mode);
                agent.publish_status();
            }
            op if self.current.is_none() => self.begin(id, op),
            Op::Input { text } => self.take_line_while_busy(id, text),
            Op::Steer { text } => self.steer(id, text),
            op @ (Op::Prompt { .. } | Op::Clear) => self.queue.push_back((id, op)),
        }
    }

    fn take_line_while_busy(&mut self, id: OpId, line: String) {
        match self.interpret(&line) {
            Work::Command(Handler::Now(handler), arguments) => {
                let report = work::respond(&self.agent, handler(&self.agent, &arguments));
                self.finish(id, report);
            }
            work @ Work::Command(Handler::Look(_), _) => {
                let report = work.perform(self.agent.clone(), CancellationToken::new());
                self.looks.push(report.map(move |report| (id, report)).boxed());
            }
            Work::Prompt(_) => self.steer(id, line),
            _ => {
                self.announce_wait(&line);
                self.queue.push_back((id, Op::Input { text: line }));
            }
        }
    }

    /// Words that follow a waiting command are meant for after it, so they cannot steer.
    fn steer(&mut self, id: OpId, text: String) {
        if self.queue.is_empty() {
            self.agent.steering.push(text);
            self.finish(id, Report::success());
        } else {
            self.announce_wait(&text);
            self.queue.push_back((id, Op::prompt(text)));
        }
    }

    fn announce_wait(&self, line: &str) {
        let line = truncate::one_line(&keys::hide(line), 80);
        self.agent.frontend.notify(Level::Info, format!("{line} will run after this."));
    }

    fn interpret(&self, line: &str) -> Work {
        if let Some(script) = line.strip_prefix('!') {
            return Work::Shell(script.into());
        }
        match self.commands.find(&self.agent, line) {
            Some((handler, arguments)) => Work::Command(handler, arguments.into()),
            None => Work::prompt(line.into()),
        }
    }

    /// A line is interpreted only now, because a reload before it may have added a template.
    fn begin(&mut self, id: OpId, op: Op) {
        let work = match op {
            Op::Input { text } => self.interpret(&text),
            Op::Steer { text } => Work::prompt(text),
            Op::Prompt { text, images } => {
                Work::Prompt(UserMessage { text, images, ..UserMessage::default() })
            }
            Op::Clear => Work::Clear,
            other => return self.take(id, other),
        };
        self.perform(id, work);
    }

    fn perform(&mut self, id: OpId, work: Work) {
        let agent = self.agent.clone();
        let cancel = CancellationToken::new();
        let token = cancel.clone();
        let report = async move {
            if !matches!(work, Work::Prompt(_)) {
                agent.inspect_model_briefly().await;
            }
            work.perform(agent, token).await
        };
        self.current = Some(Current { id, cancel, report: report.boxed() });
    }

    fn finish_current(&mut self, report: Report) {
        let Some(Current { id, cancel, .. }) = self.current.take() else { return };
        // Steering that no step took is never lost. It starts a run, or is handed back.
        if cancel.is_cancelled() {
            self.agent.steering.hand_back();
        } else if !self.agent.steering.is_empty() {
            let text = self.agent.steering.take().join("\n\n");
            return self.perform(id, Work::prompt(text));
        }
        self.publish_status();
        let next = if self.is_closing { None } else { self.queue.pop_front() };
        if next.is_none() {
            self.agent.frontend.emit(Event::Ready);
            self.agent.frontend.repeat_open_question();
        }
        self.finish(id, report);
        if let Some((id, op)) = next {
            self.begin(id, op);
        }
    }

    fn finish(&self, id: OpId, mut report: Report) {
        self.agent.publish_status();
        report.session_id = Some(self.agent.conversation.session().id().into());
        self.agent.frontend.done(id, report);
    }

    /// The model and the tools are brought up to date only between pieces of work.
    fn publish_status(&self) {
        if self.current.is_none() {
            self.agent.adopt_inspection();
            self.agent.rebuild_preamble();
            if self.queue.is_empty() && !self.is_closing {
                self.agent.warm_up();
            }
        }
        self.agent.publish_status();
    }

    fn cancel(&self) {
        match &self.current {
            Some(current) => current.cancel.cancel(),
            None => self.agent.frontend.decline_open_question(),
        }
    }

    /// The current work still gets to log how far it came.
    fn close(&mut self) {
        self.is_closing = true;
        self.cancel();
    }
}
