//! Giving the engine one piece of work at a time, so that each gets a report of its own.

use std::collections::VecDeque;

use super::print::Report;
use crate::engine::{Events, Handle};
use crate::protocol::{Event, Op, Status, Termination};

/// `T` says who is waiting for a report.
pub struct Turns<T> {
    pub engine: Handle,
    pub status: Status,
    current: Option<(T, Report)>,
    waiting: VecDeque<(T, Op)>,
}

impl<T> Turns<T> {
    pub fn new(engine: Handle) -> Self {
        Self { engine, status: Status::default(), current: None, waiting: VecDeque::new() }
    }

    /// Takes in what the engine has said already, and returns that.
    pub fn catch_up(&mut self, events: &mut Events) -> Vec<Event> {
        let early: Vec<_> = std::iter::from_fn(|| events.try_recv().ok()).collect();
        early.iter().for_each(|event| drop(self.observe(event)));
        early
    }

    pub fn is_busy(&self) -> bool {
        self.current.is_some()
    }

    /// `op` must be one that ends in [`Event::Ready`].
    pub fn submit(&mut self, ticket: T, op: Op) {
        self.waiting.push_back((ticket, op));
        self.advance();
    }

    /// Returns the work that `event` has finished, if any.
    pub fn observe(&mut self, event: &Event) -> Option<(T, Report)> {
        if let Event::Status(status) = event {
            self.status = (**status).clone();
        }
        self.current.as_mut()?.1.observe(event);
        let (ticket, mut report) = self.current.take_if(|_| *event == Event::Ready)?;
        report.session_id = Some(self.status.session_id.clone());
        self.advance();
        Some((ticket, report))
    }

    /// Stops the work under way, whose report is still to come, and returns what had not begun.
    pub fn cancel(&mut self) -> Vec<(T, Report)> {
        self.engine.send(Op::Cancel);
        let aborted = Report { termination: Termination::Aborted, ..Report::default() };
        self.waiting.drain(..).map(|(ticket, _)| (ticket, aborted.clone())).collect()
    }

    fn advance(&mut self) {
        if !self.is_busy()
            && let Some((ticket, op)) = self.waiting.pop_front()
        {
            self.engine.send(op);
            self.current = Some((ticket, Report::default()));
        }
    }
}
