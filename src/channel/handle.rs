//! A front end's side of the connection: ops go in, and updates come out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::mpsc;

use super::report::Report;
use crate::protocol::{Event, Op};

/// Ties an [`Update::Done`] to the op that it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct OpId(u64);

/// The ops that the engine has yet to take.
pub type Inbox = mpsc::UnboundedReceiver<(OpId, Op)>;

/// Sends ops to the engine, which ends when the last handle is dropped.
#[derive(Debug, Clone)]
pub struct Handle {
    ops: mpsc::UnboundedSender<(OpId, Op)>,
    next_id: Arc<AtomicU64>,
}

impl Handle {
    pub fn new() -> (Self, Inbox) {
        let (ops, inbox) = mpsc::unbounded_channel();
        (Self { ops, next_id: Arc::default() }, inbox)
    }

    /// An engine that has ended ignores the op. Its closed [`Events`] tell the front end so.
    pub fn send(&self, op: Op) {
        self.submit(op);
    }

    /// Sends a prompt or a command, and returns the id under which its report will come.
    pub fn submit(&self, op: Op) -> OpId {
        let id = OpId(self.next_id.fetch_add(1, Ordering::Relaxed));
        _ = self.ops.send((id, op));
        id
    }
}

/// Something that the engine tells a front end.
#[derive(Debug)]
pub enum Update {
    Event(Event),
    /// A prompt or a command has finished. All of its events came before this.
    Done(OpId, Box<Report>),
}

/// The engine's updates, in order. The stream closes when the engine has ended.
#[derive(Debug)]
pub struct Events(mpsc::UnboundedReceiver<Update>);

impl Events {
    pub fn new() -> (mpsc::UnboundedSender<Update>, Self) {
        let (sender, updates) = mpsc::unbounded_channel();
        (sender, Self(updates))
    }

    pub async fn next_update(&mut self) -> Option<Update> {
        self.0.recv().await
    }

    /// The next event, for a front end that has no use for reports. It is safe to cancel.
    pub async fn recv(&mut self) -> Option<Event> {
        loop {
            if let Update::Event(event) = self.0.recv().await? {
                return Some(event);
            }
        }
    }

    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<Event> {
        loop {
            if let Update::Event(event) = self.0.try_recv().ok()? {
                return Some(event);
            }
        }
    }
}
