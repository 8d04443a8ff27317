//! The engine's side of the connection: events go out, and answers come back.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, mpsc, oneshot};

use super::handle::{Events, OpId, Update};
use super::report::Report;
use crate::host::lock;
use crate::protocol::{Answer, Event, Level, Question, QuestionKind, Reply, Status};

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

/// The answer to [`Frontend::choose`].
#[derive(Debug, PartialEq)]
pub enum Chosen<T> {
    Option(T),
    /// The user answered in their own words.
    Words(String),
    Declined,
    /// Nobody is there to answer.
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
    published_status: Mutex<Status>,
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
            published_status: Mutex::default(),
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

    /// Tells the front end the status, if it has changed.
    pub fn publish_status(&self, status: Status) {
        let mut published = lock(&self.0.published_status);
        if status != *published {
            published.clone_from(&status);
            self.emit(Event::Status(Box::new(status)));
        }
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

    /// Has the user pick one of `options`, which are shown as they display. A program's plain yes
    /// picks the first, and so does one that picks several.
    pub async fn choose<T: Display + Copy>(
        &self,
        text: impl Into<String>,
        options: &[T],
        kind: QuestionKind,
    ) -> Chosen<T> {
        let labels: Vec<_> = options.iter().map(T::to_string).collect();
        let question = Question { text: text.into(), options: labels.clone(), kind };
        let words = match self.ask_questions(vec![question]).await {
            None => return Chosen::Unattended,
            Some(Answer::Choices(choices)) => {
                choices.into_iter().flatten().next().unwrap_or_default()
            }
            Some(Answer::Respond(words)) => words,
            Some(Answer::Yes) => labels.first().cloned().unwrap_or_default(),
            Some(_) => String::new(),
        };
        match options.iter().zip(labels).find(|(_, label)| *label == words) {
            Some((option, _)) => Chosen::Option(*option),
            None if words.is_empty() => Chosen::Declined,
            None => Chosen::Words(words),
        }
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
