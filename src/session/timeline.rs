//! Which records of the log are the conversation, once undo and redo have had their say.

use std::sync::Arc;

use crate::protocol::{Coverage, Entry, FileChange, GitChange, GitHead, Message, Record, Source};

/// The records that make up the conversation, and the turns that can be undone or redone.
#[derive(Debug, Default)]
pub struct Timeline {
    records: Vec<Arc<Record>>,
    turns: Vec<Turn>,
    /// What redo would bring back, the latest last.
    undone: Vec<Undone>,
}

/// A prompt and all that followed it, up to the next. A revert counts as a turn of files alone.
#[derive(Debug, Clone)]
pub struct Turn {
    prompt: Arc<Record>,
    changes: Vec<Arc<Record>>,
    /// Its messages are part of the conversation.
    pub in_conversation: bool,
    /// It ran something that changes files, and that has not been undone.
    pub in_files: bool,
    /// Where git's `HEAD` was at first, if the turn moved it.
    pub head: Option<GitHead>,
}

#[derive(Debug)]
struct Undone {
    record: Arc<Record>,
    /// The turns from the undone one on, as they were.
    turns: Vec<Turn>,
    /// The records that left the conversation, and the place where they stood.
    removed: Vec<Arc<Record>>,
    position: usize,
    /// What it did to git's state.
    git: Vec<GitChange>,
}

impl Turn {
    pub fn id(&self) -> u64 {
        self.prompt.id
    }

    pub fn prompt(&self) -> &str {
        match (&self.prompt.entry, self.prompt.message()) {
            (Entry::Revert { text, .. }, _) => text.lines().next().unwrap_or_default(),
            (_, Some(Message::User(user))) => &user.text,
            _ => "",
        }
    }

    pub fn is_revert(&self) -> bool {
        matches!(self.prompt.entry, Entry::Revert { .. })
    }

    pub fn changes(&self) -> impl Iterator<Item = &FileChange> {
        self.changes.iter().flat_map(|record| record.entry.changes())
    }

    pub fn git_changes(&self) -> impl Iterator<Item = &GitChange> {
        self.changes.iter().flat_map(|record| record.entry.git_changes())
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
            Entry::Unrestored { can_retry: true, .. } => {
                self.reopen(record.id);
                return false;
            }
            Entry::Name { .. } | Entry::Unrestored { .. } | Entry::ProjectMoved { .. } => {
                return false;
            }
            Entry::GitRestored { changes } => {
                if let Some(undone) = self.undone.last_mut() {
                    undone.git.clone_from(changes);
                }
                return false;
            }
            Entry::HeadMoved { from } => {
                if let Some(turn) =
                    self.turns.iter_mut().rfind(|turn| turn.in_files && !turn.is_revert())
                {
                    turn.head.get_or_insert_with(|| from.clone());
                }
                return false;
            }
            Entry::Revert { .. } => self.begin_turn(record, vec![record.clone()]),
            Entry::Undo { turn, conversation, files, .. } => {
                return self.undo(record, *turn, *conversation, *files);
            }
            Entry::Redo { .. } => return self.redo(),
            Entry::Changes { .. } | Entry::GitChanged { .. } => {
                if let Some(turn) = self.turns.last_mut() {
                    turn.changes.push(record.clone());
                    turn.in_files = true;
                }
                self.undone.clear();
            }
            _ => {}
        }
        if matches!(record.message(), Some(Message::User(user)) if user.source == Source::Prompt) {
            self.begin_turn(record, Vec::new());
        }
        self.records.push(record.clone());
        matches!(record.entry, Entry::Attempt { .. })
    }

    fn begin_turn(&mut self, record: &Arc<Record>, changes: Vec<Arc<Record>>) {
        let in_files = !changes.is_empty();
        let prompt = record.clone();
        self.turns.push(Turn { prompt, changes, in_conversation: !in_files, in_files, head: None });
        self.undone.clear();
    }

    fn undo(&mut self, record: &Arc<Record>, id: u64, conversation: bool, files: bool) -> bool {
        // The prompt may have been on a damaged line.
        let Some(at) = self.turns.iter().rposition(|turn| turn.id() == id) else { return true };
        let turns = self.turns[at..].to_vec();
        for turn in &mut self.turns[at..] {
            turn.in_conversation &= !conversation;
            turn.in_files &= !files;
        }
        let first = turns.iter().find(|turn| conversation && turn.in_conversation);
        let start = first.and_then(|turn| self.records.iter().rposition(|it| it.id == turn.id()));
        let position = start.unwrap_or(self.records.len());
        let removed = self.records.split_off(position);
        // The model must hear of it if it still knows of changes that are gone.
        let is_known =
            |turn: &Turn| turn.is_revert() && self.records.iter().any(|it| it.id == turn.id());
        if !conversation || (files && turns.iter().any(is_known)) {
            self.records.push(record.clone());
        }
        self.undone.push(Undone {
            record: record.clone(),
            turns,
            removed,
            position,
            git: Vec::new(),
        });
        true
    }

    /// If the record before `id` is an undo, its files count as not undone, so that the next undo
    /// tries them again.
    fn reopen(&mut self, id: u64) {
        let Some(undone) = self.undone.last().filter(|undone| undone.record.id + 1 == id) else {
            return;
        };
        let changed = undone.turns.iter().filter(|turn| turn.in_files);
        let at = self.turns.len().saturating_sub(undone.turns.len());
        if let Some(first) = self.turns.get_mut(at) {
            first.changes = changed.flat_map(|turn| turn.changes.clone()).collect();
            first.in_files = true;
        }
    }

    fn redo(&mut self) -> bool {
        if let Some(Undone { record, turns, removed, position, .. }) = self.undone.pop() {
            let mut since = self.records.split_off(position.min(self.records.len()));
            // A summary that was made meanwhile would hide what comes back, and not cover it.
            since.retain(|later| {
                !Arc::ptr_eq(later, &record)
                    && !matches!(later.entry, Entry::Compact(_) | Entry::Prune { .. })
            });
            self.records.extend(removed.into_iter().chain(since));
            self.turns.truncate(self.turns.len() - turns.len());
            self.turns.extend(turns);
        }
        true
    }

    pub fn records(&self) -> &[Arc<Record>] {
        &self.records
    }

    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// The undo that a redo would reverse, and what it did to git's state.
    pub fn last_undo(&self) -> Option<(&Record, &[GitChange])> {
        self.undone.last().map(|undone| (&*undone.record, &undone.git[..]))
    }
}
