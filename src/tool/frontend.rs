//! The line to whoever is watching: events go out, and answers come back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, mpsc, oneshot};

use crate::host::lock;
use crate::protocol::{Answer, Event, Level};

/// Whether anyone can answer.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Attendance {
    #[default]
    Attended,
    Unattended,
}

#[derive(Debug, Clone)]
pub struct Frontend {
    events: mpsc::UnboundedSender<Event>,
    attendance: Attendance,
    waiting: Arc<Mutex<Waiting>>,
    /// Calls that run side by side ask one at a time.
    floor: Arc<tokio::sync::Mutex<()>>,
    changes: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Waiting {
    last_id: u64,
    askers: HashMap<u64, oneshot::Sender<Answer>>,
}

impl Frontend {
    pub fn new(events: mpsc::UnboundedSender<Event>, attendance: Attendance) -> Self {
        let (waiting, floor, changes) = Default::default();
        Self { events, attendance, waiting, floor, changes }
    }

    /// Has the engine look at its status again, after something changed behind its back.
    pub fn status_changed(&self) {
        self.changes.notify_one();
    }

    pub async fn next_change(&self) {
        self.changes.notified().await;
    }

    pub fn attendance(&self) -> Attendance {
        self.attendance
    }

    pub fn is_attended(&self) -> bool {
        self.attendance == Attendance::Attended
    }

    pub fn emit(&self, event: Event) {
        _ = self.events.send(event);
    }

    pub fn notify(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::Notice { level, text: text.into() });
    }

    /// Sends the event that `question` makes of a fresh id, and waits. `None` if nobody is there.
    pub async fn ask(&self, question: impl FnOnce(u64) -> Event) -> Option<Answer> {
        if !self.is_attended() {
            return None;
        }
        let _floor = self.floor.lock().await;
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut waiting = lock(&self.waiting);
            waiting.askers.retain(|_, asker| !asker.is_closed());
            waiting.last_id += 1;
            let id = waiting.last_id;
            waiting.askers.insert(id, sender);
            id
        };
        self.emit(question(id));
        answer.await.ok()
    }

    /// An answer that comes too late is ignored.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(asker) = lock(&self.waiting).askers.remove(&id) {
            _ = asker.send(answer);
        }
    }
}
