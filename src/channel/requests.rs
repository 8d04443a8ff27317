//! Matches a program's requests with their reports.

use std::collections::BTreeMap;

use super::handle::{Events, Handle, OpId};
use super::report::Report;
use crate::protocol::{Entry, Event, Op, Status};

/// Remembers who is waiting for each report. `T` says who that is.
pub struct Requests<T> {
    engine: Handle,
    status: Status,
    /// Whether a run has sent a request to the model, and has not ended.
    is_mid_run: bool,
    sent: BTreeMap<OpId, T>,
}

impl<T> Requests<T> {
    pub fn new(engine: Handle) -> Self {
        Self { engine, status: Status::default(), is_mid_run: false, sent: BTreeMap::new() }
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
        for event in &early {
            self.observe(event);
        }
        early
    }

    /// A command that arrives in the middle of a run goes to the engine at once, as a typed one
    /// does. One that was sent together with the prompt is part of a sequence, and waits its turn.
    pub fn submit(&mut self, ticket: T, op: Op) {
        let op = match op {
            Op::Command { text } if self.is_mid_run && self.sent.len() == 1 => Op::Input { text },
            op => op,
        };
        self.sent.insert(self.engine.submit(op), ticket);
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Status(status) => self.status.clone_from(status),
            Event::Request { .. } => self.is_mid_run = true,
            Event::Entry { record } if matches!(record.entry, Entry::RunEnd(_)) => {
                self.is_mid_run = false;
            }
            _ => {}
        }
    }

    /// Returns the ticket of the request that has finished.
    pub fn finish(&mut self, op: OpId) -> Option<T> {
        self.sent.remove(&op)
    }

    /// Stops the work under way and withdraws the rest. Their reports are still to come.
    pub fn cancel(&self) {
        self.engine.send(Op::CancelAll);
    }

    /// Returns the requests that an engine which has ended left unanswered.
    pub fn abandon(&mut self) -> Vec<(T, Report)> {
        let sent = std::mem::take(&mut self.sent).into_values();
        sent.map(|ticket| (ticket, Report::lost())).collect()
    }
}
