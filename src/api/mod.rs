//! The library's front door: the engine as an object with methods.

mod builder;
mod lease;
mod model;

use std::sync::Arc;

pub use builder::Builder;
use futures_util::future::BoxFuture;
pub use model::Model;
use tokio::sync::{mpsc, oneshot};

use self::lease::Lease;
use crate::channel::{Events, Handle, Report, Requests, Update};
use crate::protocol::{Answer, Approval, Event, Op, Question};

type Asker<T> = Arc<dyn Fn(T) -> BoxFuture<'static, Answer> + Send + Sync>;

/// A conversation with a model that can use tools.
///
/// Clones share the conversation, so one task can steer or cancel what another waits for. It ends
/// with [`Agent::shutdown`], or when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct Agent {
    orders: mpsc::UnboundedSender<Order>,
    _lease: Arc<Lease>,
}

/// The events of an [`Agent`], from the moment of subscribing.
#[derive(Debug)]
pub struct Subscription(mpsc::UnboundedReceiver<Event>);

impl Subscription {
    /// The next event, or `None` once the agent has ended. Safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        self.0.recv().await
    }
}

#[derive(Debug)]
enum Order {
    Work(Op, oneshot::Sender<Report>),
    Steer(String),
    Cancel,
    Subscribe(mpsc::UnboundedSender<Event>),
    Shutdown,
}

impl Agent {
    /// An agent made only of what you give it. It reads no settings or instructions, saves no
    /// session, and has no tools until you add some.
    pub fn builder(model: Model, system_prompt: impl Into<String>) -> Builder {
        Builder::bare(model, system_prompt.into())
    }

    /// The agent as the `agent` program runs it: with the user's settings, model, instructions,
    /// skills, tools, hooks, MCP servers and saved sessions.
    pub fn application() -> Builder {
        Builder::application()
    }

    /// Runs a task to its end. A prompt given during another waits its turn.
    pub async fn prompt(&self, text: impl Into<String>) -> Report {
        self.work(Op::prompt(text.into())).await
    }

    /// Runs a slash command, such as `/compact` or `/undo`. Its reply is the report's text.
    pub async fn command(&self, line: &str) -> Report {
        self.work(Op::task(format!("/{}", line.trim_start_matches('/')))).await
    }

    /// Gives the model `text` at its next step. If nothing is running, that starts a run.
    pub fn steer(&self, text: impl Into<String>) {
        _ = self.orders.send(Order::Steer(text.into()));
    }

    /// Stops the run and any prompts that wait. The conversation is kept.
    pub fn cancel(&self) {
        _ = self.orders.send(Order::Cancel);
    }

    /// Every event from now on. The first subscriber also gets those of the start, such as warnings.
    pub fn subscribe(&self) -> Subscription {
        let (sender, events) = mpsc::unbounded_channel();
        _ = self.orders.send(Order::Subscribe(sender));
        Subscription(events)
    }

    /// Stops the run, background jobs and MCP servers, and waits until they are gone.
    pub async fn shutdown(self) {
        _ = self.orders.send(Order::Shutdown);
        self.orders.closed().await;
    }

    async fn work(&self, op: Op) -> Report {
        let (sender, report) = oneshot::channel();
        _ = self.orders.send(Order::Work(op, sender));
        report.await.unwrap_or_else(|_| Report::failure("the agent has shut down".into()))
    }
}

/// The task that stands between the [`Agent`]s and the engine.
struct Relay {
    requests: Requests<Option<oneshot::Sender<Report>>>,
    subscribers: Vec<mpsc::UnboundedSender<Event>>,
    /// The events of the start, until someone subscribes or work begins.
    early: Vec<Event>,
    handlers: Handlers,
}

#[derive(Default)]
struct Handlers {
    approval: Option<Asker<Approval>>,
    questions: Option<Asker<Vec<Question>>>,
}

impl Relay {
    fn start(engine: Handle, mut events: Events, handlers: Handlers, lease: Lease) -> Agent {
        let (orders, inbox) = mpsc::unbounded_channel();
        let mut requests = Requests::new(engine);
        let early = requests.catch_up(&mut events);
        tokio::spawn(
            Self { requests, subscribers: Vec::new(), early, handlers }.serve(events, inbox),
        );
        Agent { orders, _lease: Arc::new(lease) }
    }

    async fn serve(mut self, mut events: Events, mut orders: mpsc::UnboundedReceiver<Order>) {
        let mut is_open = true;
        loop {
            tokio::select! {
                biased;
                update = events.next_update() => match update {
                    Some(Update::Event(event)) => self.relay(event),
                    Some(Update::Done(op, report)) => {
                        deliver((self.requests.finish(op).flatten(), *report));
                    }
                    None => {
                        for unanswered in self.requests.abandon() {
                            deliver(unanswered);
                        }
                        return;
                    }
                },
                order = orders.recv(), if is_open => {
                    is_open = !matches!(order, None | Some(Order::Shutdown));
                    self.obey(order.unwrap_or(Order::Shutdown));
                }
            }
        }
    }

    fn obey(&mut self, order: Order) {
        let early = std::mem::take(&mut self.early);
        match order {
            Order::Work(op, report) => self.requests.submit(Some(report), op),
            Order::Steer(text) if self.requests.is_busy() => {
                self.requests.engine().send(Op::Steer { text })
            }
            Order::Steer(text) => self.requests.submit(None, Op::prompt(text)),
            Order::Cancel => self.requests.cancel(),
            Order::Subscribe(subscriber) => {
                for event in early {
                    _ = subscriber.send(event);
                }
                self.subscribers.push(subscriber);
            }
            Order::Shutdown => {
                self.requests.cancel();
                self.requests.engine().send(Op::Shutdown);
            }
        }
    }

    fn relay(&mut self, event: Event) {
        self.subscribers.retain(|subscriber| subscriber.send(event.clone()).is_ok());
        self.requests.observe(&event);
        let Handlers { approval: approve, questions: answer } = &self.handlers;
        let (id, asking) = match event {
            Event::Approval { id, approval } => (id, approve.as_ref().map(|ask| ask(*approval))),
            Event::Questions { id, questions } => (id, answer.as_ref().map(|ask| ask(questions))),
            _ => return,
        };
        let engine = self.requests.engine().clone();
        let asking = asking.map(tokio::spawn);
        tokio::spawn(async move {
            // A handler that is missing or that panics has said no.
            let answer = if let Some(asking) = asking { asking.await.ok() } else { None };
            engine.send(Op::Answer { id, answer: answer.unwrap_or(Answer::No) });
        });
    }
}

fn deliver((waiting, report): (Option<oneshot::Sender<Report>>, Report)) {
    if let Some(waiting) = waiting {
        _ = waiting.send(report);
    }
}
