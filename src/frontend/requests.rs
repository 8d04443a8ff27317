//! Matches a program's requests with their reports.

use std::collections::{BTreeMap, VecDeque};

use super::handle::{Events, Handle, OpId};
use super::report::Report;
use crate::protocol::{Event, Op, Status};

/// Gives the engine a program's prompts and commands one after another, so that a cancel can
/// withdraw those that have not begun. `T` says who is waiting for a report.
pub struct Requests<T> {
    engine: Handle,
    status: Status,
    /// Whether a run has sent a request to the model, and has not ended.
    is_mid_run: bool,
    sent: BTreeMap<OpId, T>,
    waiting: VecDeque<(T, Op)>,
}

impl<T> Requests<T> {
    pub fn new(engine: Handle) -> Self {
        Self {
            engine,
            status: Status::default(),
            is_mid_run: false,
            sent: BTreeMap::new(),
            waiting: VecDeque::new(),
        }
    }

    /// The handle, for ops that have no report.
    pub fn engine(&self) -> &Handle {
        &self.engine
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn is_busy(&self) -> bool {
        !self.sent.is_empty()
    }

    /// Observes the events that the engine has already sent, and returns them.
    pub fn catch_up(&mut self, events: &mut Events) -> Vec<Event> {
        let early: Vec<_> = std::iter::from_fn(|| events.try_recv()).collect();
        early.iter().for_each(|event| self.observe(event));
        early
    }

    /// A command that arrives in the middle of a run goes to the engine at once, as a typed one
    /// does. One that was sent together with the prompt is part of a sequence, and waits its turn.
    pub fn submit(&mut self, ticket: T, op: Op) {
        let is_command = matches!(op, Op::Input { .. });
        if is_command && self.is_mid_run && self.waiting.is_empty() {
            self.send_now(ticket, op);
        } else {
            self.waiting.push_back((ticket, op));
            self.advance();
        }
    }

    /// Sends `op` ahead of the requests that wait.
    pub fn send_now(&mut self, ticket: T, op: Op) {
        self.sent.insert(self.engine.submit(op), ticket);
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Status(status) => self.status.clone_from(status),
            Event::Request { .. } => self.is_mid_run = true,
            Event::Ready => self.is_mid_run = false,
            _ => {}
        }
    }

    /// Returns the ticket of the request that has finished, and starts the next.
    pub fn finish(&mut self, op: OpId) -> Option<T> {
        let ticket = self.sent.remove(&op);
        self.advance();
        ticket
    }

    /// Stops the work under way, whose report is still to come, and returns what had not begun.
    pub fn cancel(&mut self) -> Vec<(T, Report)> {
        self.engine.send(Op::Cancel);
        self.waiting.drain(..).map(|(ticket, _)| (ticket, Report::aborted())).collect()
    }

    fn advance(&mut self) {
        if !self.is_busy()
            && let Some((ticket, op)) = self.waiting.pop_front()
        {
            self.send_now(ticket, op);
        }
    }

    /// Returns the requests that an engine which has ended left unanswered.
    pub fn abandon(&mut self) -> Vec<(T, Report)> {
        let sent = std::mem::take(&mut self.sent).into_values();
        let waiting = self.waiting.drain(..).map(|(ticket, _)| ticket);
        sent.chain(waiting).map(|ticket| (ticket, Report::lost())).collect()
    }
}
