//! The conversation on screen: which cells the engine's events make.

mod call;
mod cell;
mod selection;
mod viewport;
mod welcome;

use std::collections::HashMap;
use std::sync::Arc;

pub use call::todo_mark;
pub use cell::Content;
pub use selection::Selection;
pub use viewport::{Place, Stretch, Viewport};
pub use welcome::{LatestSession, Welcome};

use super::render::markdown::Document;
use crate::present::notes;
use crate::protocol::{AssistantMessage, Event, Message, Outcome, Record, Source};
use crate::session::transcript;
use crate::text::truncate;

/// How much of a running call's output is kept.
const LIVE_BYTES: usize = 16_000;

/// The conversation as the screen shows it.
#[derive(Debug)]
pub struct Transcript {
    pub viewport: Viewport,
    pub selection: Selection,
    /// Whether something came while the view was pinned.
    pub has_unseen: bool,
    /// The cells of the reply that is streaming.
    reasoning: Option<usize>,
    answer: Option<usize>,
    /// The cells of running calls, by call id.
    running: HashMap<String, usize>,
    /// The cell of this turn's todo list.
    checklist: Option<usize>,
    /// Whether the conversation has a message.
    pub has_begun: bool,
}

impl Transcript {
    pub fn new(records: &[Arc<Record>]) -> Self {
        let mut viewport = Viewport::default();
        viewport.cells.push(Content::Welcome(Box::default()).into());
        let mut transcript = Self {
            viewport,
            has_unseen: false,
            reasoning: None,
            answer: None,
            running: HashMap::new(),
            selection: Selection::default(),
            checklist: None,
            has_begun: false,
        };
        for record in records.iter() {
            transcript.add_record(record);
        }
        transcript
    }

    /// Brings the first cell up to date.
    pub fn greet(&mut self, welcome: Welcome) {
        if !matches!(self.viewport.cells[0].content(), Content::Welcome(old) if **old == welcome) {
            self.put(Some(0), Content::Welcome(Box::new(welcome)));
        }
    }

    /// The model's last words, unless the user has said something since.
    pub fn last_answer(&self) -> Option<&str> {
        let found = self.viewport.cells.iter().rev().find_map(|cell| match cell.content() {
            Content::Answer(document) => Some(Some(document.source().trim())),
            Content::Record(record) => match record.message()? {
                Message::User(user) if user.source == Source::Prompt => Some(None),
                _ => None,
            },
            _ => None,
        });
        found.flatten()
    }

    /// Returns the cell's index.
    pub fn push(&mut self, content: Content) -> usize {
        let cells = &mut self.viewport.cells;
        let previous = cells.last().map(|cell| cell.content());
        let belongs = match previous {
            _ if matches!(content, Content::Raw(_)) => true,
            Some(Content::Command(_)) => {
                matches!(content, Content::Text(..) | Content::Diffs(_) | Content::Notice(..))
            }
            Some(Content::Notice(..)) => matches!(content, Content::Notice(..)),
            _ => false,
        };
        if !belongs {
            cells.push(Content::Gap.into());
        }
        cells.push(content.into());
        self.has_unseen = true;
        cells.len() - 1
    }

    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Session { records } => *self = Self::new(records),
            Event::Entry { record } => self.add_record(record),
            Event::Notice { level, text } => _ = self.push(Content::Notice(*level, text.clone())),
            Event::Request { .. } | Event::Retry { .. } => {
                for c in [self.reasoning.take(), self.answer.take()] {
                    self.erase(c);
                }
            }
            Event::Text { text } => match self.answer.map(|cell| self.content(cell)) {
                Some(Content::Answer(document)) => document.push(text),
                _ if text.trim().is_empty() => {}
                _ => self.answer = Some(self.push(Content::Answer(Document::new(text.clone())))),
            },
            Event::Reasoning { text: more } => {
                match self.reasoning.map(|cell| self.content(cell)) {
                    Some(Content::Reasoning { text, .. }) => text.push_str(more),
                    _ if more.trim().is_empty() => {}
                    _ => {
                        let cell = self.push(Content::Reasoning { text: more.clone(), live: true });
                        self.reasoning = Some(cell);
                    }
                }
            }
            Event::ToolStart { call_id, intent } => {
                let content = Content::Running { intent: intent.clone(), output: String::new() };
                let cell = self.push(content);
                self.running.insert(call_id.clone(), cell);
            }
            Event::ToolOutput { call_id, text } => {
                let cell = self.running.get(call_id).copied();
                if let Some(Content::Running { output, .. }) = cell.map(|cell| self.content(cell)) {
                    output.push_str(text);
                    *output = truncate::tail(output, LIVE_BYTES).into();
                }
            }
            Event::Ready => {
                self.reasoning = None;
                self.answer = None;
                for c in std::mem::take(&mut self.running).into_values() {
                    self.erase(Some(c));
                }
            }
            _ => {}
        }
    }

    fn content(&mut self, cell: usize) -> &mut Content {
        self.has_unseen = true;
        self.viewport.cells[cell].content_mut()
    }

    /// Replaces `cell`, or adds one.
    fn put(&mut self, cell: Option<usize>, content: Content) -> usize {
        let Some(cell) = cell else { return self.push(content) };
        self.viewport.cells[cell] = content.into();
        cell
    }

    fn erase(&mut self, cell: Option<usize>) {
        let Some(cell) = cell else { return };
        self.put(Some(cell), Content::Nothing);
        if matches!(self.viewport.cells[cell - 1].content(), Content::Gap) {
            self.put(Some(cell - 1), Content::Nothing);
        }
    }

    fn add_record(&mut self, record: &Arc<Record>) {
        self.has_begun |= record.message().is_some();
        let cell = match record.message() {
            Some(Message::Assistant(reply)) => return self.add_reply(reply),
            Some(Message::Tool(result)) => {
                let cell = self.running.remove(&result.call_id);
                match result.outcome {
                    Outcome::Ok if call::is_lookup(result) => return self.add_lookup(cell, record),
                    Outcome::Ok if result.detail.todo.is_some() => {
                        return self.add_checklist(cell, record);
                    }
                    _ => cell,
                }
            }
            Some(Message::User(user))
                if user.source == Source::Agent && notes::of_message(user).is_empty() =>
            {
                return;
            }
            Some(Message::User(user)) if user.shell_output().is_some() => {
                self.running.drain().next().map(|(_, cell)| cell)
            }
            Some(Message::User(user)) if user.source == Source::Prompt => {
                self.checklist = None;
                None
            }
            None if transcript::event_line(&record.entry).is_none() => return,
            _ => None,
        };
        self.put(cell, Content::Record(record.clone()));
    }

    /// A read or a search joins those that came just before it.
    fn add_lookup(&mut self, cell: Option<usize>, record: &Arc<Record>) {
        let cells = &mut self.viewport.cells;
        let end = cell.unwrap_or(cells.len());
        let mut earlier = cells[..end].iter_mut().rev();
        let previous = earlier.find(|it| !matches!(it.content(), Content::Nothing | Content::Gap));
        let run = previous.filter(|previous| matches!(previous.content(), Content::Lookups(_)));
        if let Some(Content::Lookups(records)) = run.map(|run| run.content_mut()) {
            records.push(record.clone());
            self.erase(cell);
        } else {
            self.put(cell, Content::Lookups(vec![record.clone()]));
        }
    }

    /// A todo list takes over from the one before it in the same turn.
    fn add_checklist(&mut self, cell: Option<usize>, record: &Arc<Record>) {
        self.erase(self.checklist);
        self.checklist = Some(self.put(cell, Content::Record(record.clone())));
    }

    fn add_reply(&mut self, reply: &AssistantMessage) {
        let reasoning = self.reasoning.take();
        let answer = self.answer.take();
        if reply.reasoning.trim().is_empty() {
            self.erase(reasoning);
        } else {
            self.put(reasoning, Content::Reasoning { text: reply.reasoning.clone(), live: false });
        }
        match answer.map(|cell| self.viewport.cells[cell].content()) {
            _ if reply.text.trim().is_empty() => self.erase(answer),
            // Keeping the streamed cell keeps its layout and its colours.
            Some(Content::Answer(streamed)) if streamed.source().trim() == reply.text.trim() => {}
            _ => _ = self.put(answer, Content::Answer(Document::new(reply.text.clone()))),
        }
        if !reply.raw.is_empty() {
            self.push(Content::Raw(reply.raw.clone()));
        }
    }
}
