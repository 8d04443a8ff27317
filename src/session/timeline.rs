//! Which records of the log are the conversation, once undo and redo have had their say.

use std::sync::Arc;

use crate::protocol::{Coverage, Entry, FileChange, Message, Record, Source};

/// The records that make up the conversation, and the turns that can be undone or redone.
#[derive(Debug, Default)]
pub struct Timeline {
    records: Vec<Arc<Record>>,
    turns: Vec<Turn>,
    /// What redo would bring back, the latest last.
    undone: Vec<Undone>,
}

/// A prompt and all that followed it, up to the next.
#[derive(Debug, Clone)]
pub struct Turn {
    prompt: Arc<Record>,
    changes: Vec<Arc<Record>>,
    /// Its messages are part of the conversation.
    pub in_conversation: bool,
    /// It ran something that changes files, and that has not been undone.
    pub in_files: bool,
}

#[derive(Debug)]
struct Undone {
    record: Arc<Record>,
    /// The turn's place, and the turn as it was.
    turn: (usize, Turn),
    removed: Vec<Arc<Record>>,
}

impl Turn {
    pub fn id(&self) -> u64 {
        self.prompt.id
    }

    pub fn prompt(&self) -> &str {
        match self.prompt.message() {
            Some(Message::User(user)) => &user.text,
            _ => "",
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.changes.iter().flat_map(|record| record.entry.changes())
    }

    /// The weakest undo coverage among the turn's calls.
    pub fn coverage(&self) -> Coverage {
        let coverage = |record: &Arc<Record>| match record.entry {
            Entry::Changes { coverage, .. } => coverage,
            _ => Coverage::Named,
        };
        self.changes.iter().map(coverage).max().unwrap_or_default()
    }
}

impl Timeline {
    /// Returns whether the conversation was changed in some other way than by adding `record`.
    pub fn apply(&mut self, record: &Arc<Record>) -> bool {
        match &record.entry {
            Entry::Name { .. } => return false,
            Entry::Undo { turn, conversation, files, .. } => {
                return self.undo(record, *turn, *conversation, *files);
            }
            Entry::Redo { .. } => return self.redo(),
            Entry::Changes { .. } => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.changes.push(record.clone());
                    turn.in_files = true;
                }
            }
            _ => {}
        }
        if matches!(record.message(), Some(Message::User(user)) if user.source == Source::Prompt) {
            let prompt = record.clone();
            let changes = Vec::new();
            self.turns.push(Turn { prompt, changes, in_conversation: true, in_files: false });
        }
        self.undone.clear();
        self.records.push(record.clone());
        matches!(record.entry, Entry::Attempt { .. })
    }

    fn undo(&mut self, record: &Arc<Record>, id: u64, conversation: bool, files: bool) -> bool {
        // The prompt may have been on a damaged line.
        let Some(at) = self.turns.iter().rposition(|turn| turn.id() == id) else { return true };
        let turn = &mut self.turns[at];
        let mut undone =
            Undone { record: record.clone(), turn: (at, turn.clone()), removed: Vec::new() };
        turn.in_conversation &= !conversation;
        turn.in_files &= !files;
        if !conversation {
            self.records.push(record.clone());
        } else if let Some(start) = self.records.iter().rposition(|record| record.id == id) {
            undone.removed = self.records.split_off(start);
        }
        self.undone.push(undone);
        true
    }

    fn redo(&mut self) -> bool {
        if let Some(Undone { record, turn: (at, turn), removed }) = self.undone.pop() {
            self.records.pop_if(|last| Arc::ptr_eq(last, &record));
            self.records.extend(removed);
            self.turns[at] = turn;
        }
        true
    }

    pub fn records(&self) -> &[Arc<Record>] {
        &self.records
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The undo that a redo would reverse.
    pub fn last_undo(&self) -> Option<&Record> {
        self.undone.last().map(|undone| &*undone.record)
    }
}
