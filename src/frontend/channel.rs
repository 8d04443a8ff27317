//! The engine's side of the connection: events go out, and answers come back.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, mpsc, oneshot};

use super::handle::{Events, OpId, Update};
use super::report::Report;
use crate::host::lock;
use crate::protocol::{Answer, Event, Level, Question, Reply};

/// Whether anyone can answer a question.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Attendance {
    /// A person types the prompts, at a terminal or in an editor.
    AtKeyboard,
    /// A program or a pipe answers, and may not expect a question of our own.
    #[default]
    Attended,
    Unattended,
}

/// Tells the user things and asks them questions, whichever front end they use.
#[derive(Debug, Clone)]
pub struct Frontend(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    updates: mpsc::UnboundedSender<Update>,
    attendance: Attendance,
    questions: Mutex<OpenQuestions>,
    /// Calls that run side by side hold this, so that they ask one at a time.
    asking: tokio::sync::Mutex<()>,
    status_changed: Notify,
    warned: Mutex<BTreeSet<String>>,
}

#[derive(Debug, Default)]
struct OpenQuestions {
    last_id: u64,
    /// Only one question is open at a time.
    open: Option<(Event, oneshot::Sender<Answer>)>,
}

impl Frontend {
    pub fn new(attendance: Attendance) -> (Self, Events) {
        let (updates, events) = Events::new();
        let shared = Shared {
            updates,
            attendance,
            questions: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
            status_changed: Notify::new(),
            warned: Mutex::default(),
        };
        (Self(Arc::new(shared)), events)
    }

    /// Has the engine publish its status again, after a change that a background task made.
    pub fn status_changed(&self) {
        self.0.status_changed.notify_one();
    }

    pub async fn next_status_change(&self) {
        self.0.status_changed.notified().await;
    }

    pub fn attendance(&self) -> Attendance {
        self.0.attendance
    }

    pub fn is_attended(&self) -> bool {
        self.0.attendance != Attendance::Unattended
    }

    /// A front end that has gone also drops its handle, which ends the engine.
    pub fn emit(&self, event: Event) {
        _ = self.0.updates.send(Update::Event(event));
    }

    pub fn done(&self, op: OpId, report: Report) {
        _ = self.0.updates.send(Update::Done(op, Box::new(report)));
    }

    pub fn notify(&self, level: Level, text: impl Into<String>) {
        self.emit(Event::Notice { level, text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.notify(Level::Warning, text);
    }

    /// Gives each of `warnings` unless it has been given since [`Frontend::forget_warnings`].
    pub fn warn_once(&self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if lock(&self.0.warned).insert(warning.clone()) {
                self.warn(warning);
            }
        }
    }

    pub fn forget_warnings(&self) {
        lock(&self.0.warned).clear();
    }

    /// Says that something slow is under way.
    pub fn working(&self, what: impl Into<String>) {
        self.emit(Event::Working { what: what.into() });
    }

    /// Puts `text` in the prompt, for the user to edit or send again.
    pub fn draft(&self, text: impl Into<String>) {
        self.emit(Event::Reply { reply: Reply::Draft { text: text.into() } });
    }

    /// Returns `None` if nobody is there to answer.
    pub async fn ask_questions(&self, questions: Vec<Question>) -> Option<Answer> {
        self.ask(|id| Event::Questions { id, questions }).await
    }

    /// Sends the event that `question` makes of a fresh id, and waits for the answer. Returns
    /// `None` if nobody is there to answer.
    pub async fn ask(&self, question: impl FnOnce(u64) -> Event) -> Option<Answer> {
        if !self.is_attended() {
            return None;
        }
        let _asking = self.0.asking.lock().await;
        let (sender, answer) = oneshot::channel();
        let event = {
            let mut questions = lock(&self.0.questions);
            questions.last_id += 1;
            let event = question(questions.last_id);
            questions.open = Some((event.clone(), sender));
            event
        };
        self.emit(event);
        answer.await.ok()
    }

    /// An answer that comes too late is ignored.
    pub fn answer(&self, id: u64, answer: Answer) {
        let mut questions = lock(&self.0.questions);
        let is_latest = id == questions.last_id;
        if let Some((_, asker)) = questions.open.take_if(|_| is_latest) {
            _ = asker.send(answer);
        }
    }

    pub fn decline_open_question(&self) {
        let id = lock(&self.0.questions).last_id;
        self.answer(id, Answer::No);
    }

    /// A front end closes its dialogs when work ends, but a job's question is still open then.
    pub fn repeat_open_question(&self) {
        let questions = lock(&self.0.questions);
        if let Some((event, _)) = questions.open.as_ref().filter(|(_, asker)| !asker.is_closed()) {
            self.emit(event.clone());
        }
    }
}
