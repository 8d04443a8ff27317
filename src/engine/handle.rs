//! The front end's side of the engine.

use tokio::sync::mpsc;

use crate::protocol::Op;

/// What the engine says. It closes when the engine has ended.
pub type Events = mpsc::UnboundedReceiver<crate::protocol::Event>;

/// Sends ops to the engine, which ends when the last handle is dropped.
#[derive(Debug, Clone)]
pub struct Handle {
    ops: mpsc::UnboundedSender<Op>,
}

impl Handle {
    pub(super) fn new(ops: mpsc::UnboundedSender<Op>) -> Self {
        Self { ops }
    }

    /// An engine that has ended ignores it; the closed event stream says so.
    pub fn send(&self, op: Op) {
        _ = self.ops.send(op);
    }
}
