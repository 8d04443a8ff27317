//! The log of a conversation. It is the only truth: the next request and the transcript are both
//! derived from it, and nothing in it is ever rewritten.

mod history;
mod log;
pub mod prompts;
mod store;
pub mod transcript;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

pub use history::History;
pub use store::latest;

use self::log::{Header, Log};
use crate::host::{self, Folders};
use crate::protocol::{Entry, Message, Record, Usage};

/// Which session to start in.
#[derive(Debug, Clone, Default)]
pub enum Choice {
    #[default]
    New,
    /// A new one that is never written to disk.
    Unsaved,
    Resume(PathBuf),
}

#[derive(Debug)]
pub struct Session {
    id: String,
    log: Option<Log>,
    records: Vec<Arc<Record>>,
    history: History,
    usage: Usage,
    /// Trouble with the file that the user has not been told of yet.
    warnings: Vec<String>,
}

impl Session {
    pub fn start(choice: &Choice, folders: &Folders) -> Result<Self> {
        let id = host::random_id();
        match choice {
            Choice::Unsaved => Ok(Self::empty(id, None)),
            Choice::New => {
                let log = Log::new(store::path_of(folders, &id), &Header::new(&id, &folders.cwd));
                Ok(Self::empty(id, Some(log)))
            }
            Choice::Resume(path) => {
                let (log, contents) = Log::open(path)?;
                let mut session = Self::empty(contents.header.id, Some(log));
                contents.records.into_iter().for_each(|record| session.apply(Arc::new(record)));
                session.warnings = contents.warnings;
                Ok(session)
            }
        }
    }

    fn empty(id: String, log: Option<Log>) -> Self {
        let (records, history, usage, warnings) = Default::default();
        Self { id, log, records, history, usage, warnings }
    }

    /// Never fails: if the disk does, the conversation goes on in memory, with a warning.
    pub fn append(&mut self, entry: Entry) -> Arc<Record> {
        let id = self.records.last().map_or(1, |last| last.id.saturating_add(1));
        let record = Arc::new(Record { id, time: Timestamp::now(), entry });
        if let Some(log) = &mut self.log {
            self.warnings.extend(log.append(&record));
        }
        self.apply(record.clone());
        record
    }

    fn apply(&mut self, record: Arc<Record>) {
        self.usage += record.message().map(Message::usage).unwrap_or_default();
        self.history.apply(&record);
        self.records.push(record);
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_saved(&self) -> bool {
        self.log.is_some()
    }

    /// The log file, once it exists.
    pub fn path(&self) -> Option<&Path> {
        self.log.as_ref().and_then(Log::path)
    }

    pub fn records(&self) -> &[Arc<Record>] {
        &self.records
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}
