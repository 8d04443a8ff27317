//! Taking ops, both when idle and in the middle of other work.

use std::pin::pin;

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::config::keys;
use crate::protocol::{Answer, Event, Level, Op, Question, Reply, Source, Suggestion, UserMessage};

/// The slash commands, which live a layer above.
pub trait Commands: Send + Sync {
    /// The handler for `line` and the text to give it. `None` if the line is a prompt after all.
    fn find<'a>(&self, engine: &Engine, line: &'a str) -> Option<(Handler, &'a str)>;

    fn complete(&self, engine: &Engine, line: &str) -> Vec<Suggestion>;
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs at once, even during a run. It must leave the conversation alone.
    Now(fn(&mut Engine, &str) -> Result<Response>),
    /// Waits for the run to end. It waits for things of its own with [`Engine::attend`].
    Idle(for<'a> fn(&'a mut Engine, &'a str) -> BoxFuture<'a, Result<Response>>),
}

/// What a command comes to.
pub enum Response {
    Reply(Reply),
    Nothing,
}

impl Response {
    pub fn text(text: impl Into<String>) -> Result<Self> {
        Ok(Self::Reply(Reply::text(text)))
    }
}

/// The user stopped the work.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

impl Engine {
    pub(super) async fn serve(mut self) {
        loop {
            let op = match self.deferred.pop_front() {
                Some(op) => op,
                None => tokio::select! {
                    op = self.ops.recv() => op.unwrap_or(Op::Shutdown),
                    () = self.frontend.next_change() => {
                        self.adopt_inspection();
                        self.refresh();
                        self.publish_status();
                        continue;
                    }
                },
            };
            self.cancel = CancellationToken::new();
            match op {
                Op::Shutdown => {
                    let jobs = self.shared.jobs.clone();
                    tokio::join!(jobs.end(), self.end_servers());
                    return;
                }
                Op::Input { text } => self.interpret(text).await,
                Op::Prompt { text, images } => {
                    self.run(UserMessage { text, images, ..UserMessage::default() }).await;
                }
                op => {
                    self.take_at_once(op);
                    continue;
                }
            }
            self.settle_steering();
            self.publish_status();
            if self.deferred.is_empty() {
                self.frontend.emit(Event::Ready);
            }
        }
    }

    async fn interpret(&mut self, line: String) {
        self.glance_at_model().await;
        if let Some(script) = line.strip_prefix('!') {
            return self.run_for_user(script).await;
        }
        let response = match self.commands.find(self, &line) {
            Some((Handler::Now(handler), arguments)) => handler(self, arguments),
            Some((Handler::Idle(handler), arguments)) => handler(self, arguments).await,
            None => return self.run(UserMessage::new(Source::Prompt, line)).await,
        };
        self.respond(response);
    }

    fn respond(&mut self, response: Result<Response>) {
        match response {
            Ok(Response::Reply(reply)) => self.frontend.emit(Event::Reply { reply }),
            Ok(Response::Nothing) => {}
            Err(error) if error.is::<Cancelled>() => self.frontend.notify(Level::Info, "Stopped."),
            Err(error) => self.frontend.notify(Level::Error, format!("{error:#}")),
        }
        self.publish_status();
    }

    /// Waits for `work` while taking ops. Cancelling drops it.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Cancelled> {
        let cancel = self.cancel.clone();
        self.attend_to_end(cancel.run_until_cancelled(work)).await.ok_or(Cancelled)
    }

    /// Puts `questions` to the user. `None` if nobody is there.
    pub async fn ask(&mut self, questions: Vec<Question>) -> Result<Option<Answer>, Cancelled> {
        let frontend = self.frontend.clone();
        self.attend(frontend.ask(|id| Event::Questions { id, questions })).await
    }

    /// Waits for `work` while taking ops, for work that sees to its own cancelling.
    pub(super) async fn attend_to_end<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let closing = self.deferred.front() == Some(&Op::Shutdown);
            tokio::select! {
                biased;
                op = self.ops.recv(), if !closing => self.take_at_once(op.unwrap_or(Op::Shutdown)),
                output = &mut work => return output,
                () = self.frontend.next_change() => self.publish_status(),
            }
        }
    }

    fn take_at_once(&mut self, op: Op) {
        match op {
            Op::Cancel => self.cancel.cancel(),
            Op::Shutdown => {
                self.cancel.cancel();
                self.deferred.push_front(Op::Shutdown);
            }
            Op::Answer { id, answer } => self.frontend.answer(id, answer),
            Op::Unqueue => self.return_steering(),
            Op::Complete { line } => {
                let items = self.commands.complete(self, &line);
                self.frontend.emit(Event::Suggestions { line, items });
            }
            Op::Prompt { text, images } => {
                self.steering
                    .push(UserMessage { images, ..UserMessage::new(Source::Steering, text) });
                self.publish_queue();
            }
            Op::Input { text } => match self.commands.find(self, &text) {
                Some((Handler::Now(handler), arguments)) => {
                    let response = handler(self, arguments);
                    self.respond(response);
                }
                None if !text.starts_with('!') => {
                    self.take_at_once(Op::Prompt { text, images: Vec::new() });
                }
                _ => {
                    self.frontend
                        .notify(Level::Info, format!("{} will run after this.", keys::hide(&text)));
                    self.deferred.push_back(Op::Input { text });
                }
            },
        }
    }

    /// Empties the queue of steering.
    pub(super) fn take_steering(&mut self) -> Vec<UserMessage> {
        let steering = std::mem::take(&mut self.steering);
        if !steering.is_empty() {
            self.publish_queue();
        }
        steering
    }

    fn publish_queue(&self) {
        let texts = self.steering.iter().map(|message| message.text.clone()).collect();
        self.frontend.emit(Event::Queue { texts });
    }

    fn return_steering(&mut self) {
        let texts: Vec<_> = self.take_steering().into_iter().map(|message| message.text).collect();
        if !texts.is_empty() {
            self.frontend.emit(Event::Reply { reply: Reply::Draft { text: texts.join("\n") } });
        }
    }

    /// Steering that no run took is never lost: it starts one, or after a cancel is handed back.
    fn settle_steering(&mut self) {
        if self.cancel.is_cancelled() {
            return self.return_steering();
        }
        for UserMessage { text, images, .. } in self.take_steering() {
            self.deferred.push_back(Op::Prompt { text, images });
        }
    }
}
