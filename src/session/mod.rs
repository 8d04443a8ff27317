//! The log of a conversation. It is the only truth: the next request and the transcript are both
//! derived from it, and nothing in it is ever rewritten.

mod bookmark;
pub mod choices;
pub mod export;
mod history;
mod log;
mod moving;
pub mod prompts;
pub mod store;
#[cfg(test)]
mod tests;
mod timeline;
pub mod transcript;
pub mod usage;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
pub use bookmark::Bookmark;
pub use history::{History, Item};
use jiff::Timestamp;
pub use log::is_in_use;
pub use timeline::{Timeline, Turn};

use self::log::{Contents, Header, Log};
use crate::host::{self, Folders, OrLog, file};
use crate::protocol::{Entry, Message, Record, Source, Usage};
use crate::text::{sanitise, truncate};

const MAX_NAME_LENGTH: usize = 80;

/// Which session to start in.
#[derive(Debug, Clone, Default)]
pub enum Start {
    #[default]
    New,
    /// A new one that is never written to disk.
    Unsaved,
    Resume(PathBuf),
    /// A new one that starts as a copy of this.
    Fork(PathBuf),
}

/// One conversation: its log, and the timeline and history derived from that.
#[derive(Debug)]
pub struct Session {
    header: Header,
    name: String,
    log: Option<Log>,
    /// The file that it was loaded from.
    source: Option<PathBuf>,
    /// The header is in the log.
    begun: bool,
    /// Everything, undone or not.
    all: Vec<Arc<Record>>,
    last_id: u64,
    timeline: Timeline,
    history: History,
    usage: Usage,
    /// Problems with the file that the user has not been told of yet.
    warnings: Vec<String>,
}

impl Session {
    pub fn start(start: &Start, folders: &Folders) -> Result<Self> {
        Ok(match start {
            Start::Unsaved => Self::unsaved(folders),
            Start::New => Self::new(folders),
            Start::Resume(path) => {
                let (log, contents) = Log::open(path)?;
                Self { log: Some(log), ..Self::of(contents, path) }
            }
            Start::Fork(path) => Self::read(path)?.fork(folders, true),
        })
    }

    pub fn unsaved(folders: &Folders) -> Self {
        Self::empty(Header::new(host::random_id(), Some(folders)), None)
    }

    /// A session to look at. What is appended to it is not saved.
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::of(log::read(path)?, path))
    }

    fn new(folders: &Folders) -> Self {
        let id = store::unused_id(folders);
        let log = Log::new(store::path_of(folders, &id));
        Self::empty(Header::new(id, Some(folders)), Some(log))
    }

    fn empty(header: Header, log: Option<Log>) -> Self {
        Self {
            name: header.name.clone(),
            header,
            log,
            source: None,
            begun: false,
            all: Vec::new(),
            last_id: 0,
            timeline: Timeline::default(),
            history: History::default(),
            usage: Usage::default(),
            warnings: Vec::new(),
        }
    }

    fn of(Contents { header, records, warnings, .. }: Contents, path: &Path) -> Self {
        let source = Some(path.into());
        let mut session = Self { begun: true, warnings, source, ..Self::empty(header, None) };
        session.replay(records);
        session
    }

    fn replay(&mut self, records: Vec<Arc<Record>>) {
        for record in records {
            self.take(record);
        }
        self.history = History::of(self.timeline.records());
    }

    /// A new session with the same log so far.
    pub fn fork(&self, folders: &Folders, saved: bool) -> Self {
        let mut fork = Self::new(folders);
        fork.log = if saved { fork.log } else { None };
        fork.header.parent = Some(self.header.id.clone());
        fork.header.project = self.project(folders);
        fork.name.clone_from(&self.name);
        fork.warnings.clone_from(&self.warnings);
        fork.replay(self.all.clone());
        if !self.all.is_empty() {
            fork.save(&self.all);
        }
        fork
    }

    /// Never fails: if the disk does, the conversation goes on in memory, with a warning.
    pub fn append(&mut self, entry: Entry) -> Arc<Record> {
        let id = self.last_id.saturating_add(1);
        let record = Arc::new(Record { id, time: Timestamp::now(), entry });
        if self.take(record.clone()) {
            self.history = History::of(self.timeline.records());
        } else {
            self.history.apply(&record);
        }
        self.save(std::slice::from_ref(&record));
        record
    }

    /// Names a session that is about to start with words of our own. The header is written with those.
    pub fn name_after(&mut self, prompt: &str) {
        if self.name.is_empty() {
            self.name = name_from(prompt);
        }
    }

    /// Returns whether the history must be built anew.
    fn take(&mut self, record: Arc<Record>) -> bool {
        match (&record.entry, record.message()) {
            (Entry::Name { name }, _) => self.name = name_from(name),
            (Entry::ProjectMoved { from, to }, _) => self.move_paths(from, to),
            (_, Some(Message::User(user)))
                if self.name.is_empty() && user.source != Source::Agent =>
            {
                self.name = name_from(&user.text)
            }
            _ => {}
        }
        self.usage += record.usage();
        self.last_id = self.last_id.max(record.id);
        let rewound = self.timeline.apply(&record);
        let has_moved = matches!(record.entry, Entry::ProjectMoved { .. });
        self.all.push(record);
        rewound || has_moved
    }

    fn save(&mut self, records: &[Arc<Record>]) {
        let Some(log) = &mut self.log else { return };
        if !std::mem::replace(&mut self.begun, true) {
            self.header.name.clone_from(&self.name);
            log.add(&self.header);
        }
        for record in records.iter() {
            log.add(record);
        }
        self.warnings.extend(log.flush());
        // The files beside the log follow from it, and it has warned if the disk is failing.
        let text: String = records.iter().map(|record| transcript::plain(record)).collect();
        if log.exists() && !text.is_empty() {
            let transcript = file::append_private(&transcript::path_beside(log.path()));
            transcript
                .and_then(|mut file| file.write_all(text.as_bytes()))
                .or_log("write the transcript");
        }
        let is_renamed = records.iter().any(|record| matches!(record.entry, Entry::Name { .. }));
        // The header may have been written before there was a name.
        if is_renamed || (self.header.name.is_empty() && !self.name.is_empty()) {
            self.header.name.clone_from(&self.name);
            store::note_name(log.path(), &self.name);
        }
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    /// The session that this is a fork of.
    pub fn parent(&self) -> Option<&str> {
        self.header.parent.as_deref()
    }

    /// Keeps a new session out of the picker. It has no effect on one that is on disk already.
    pub fn mark_headless(&mut self) {
        self.header.headless |= !self.begun;
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder in which it began.
    pub fn cwd(&self) -> &Path {
        self.header.cwd.as_ref()
    }

    pub fn is_saved(&self) -> bool {
        self.log.is_some()
    }

    /// The log file, once it exists.
    pub fn path(&self) -> Option<&Path> {
        self.log.as_ref().filter(|log| log.exists()).map(Log::path)
    }

    /// The conversation as it stands, without what was undone.
    pub fn records(&self) -> &[Arc<Record>] {
        self.timeline.records()
    }

    /// The whole log.
    pub fn all_records(&self) -> &[Arc<Record>] {
        &self.all
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.saturating_add(1)
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// What the records from the id `since` on have taken.
    pub fn usage_since(&self, since: u64) -> Usage {
        let mut usage = Usage::default();
        for record in self.all.iter().rev().take_while(|record| record.id >= since) {
            usage += record.usage();
        }
        usage
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

fn name_from(text: &str) -> String {
    sanitise::strip(&truncate::one_line(text, MAX_NAME_LENGTH)).into()
}
