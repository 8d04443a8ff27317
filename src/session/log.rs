//! The session file: a header line, then a record a line, appended and never changed.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::{Folders, OrLog, file, parallel};
use crate::protocol::{Coverage, Entry, FileChange, Message, Record};
use crate::text::human;

const VERSION: u32 = 1;
const MAX_LOG_BYTES: u64 = 2_000_000_000;
const MAX_HEADER_LENGTH: u64 = 16_384;
/// The file is parsed in pieces of this size, so that it is never in memory twice.
const PIECE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session")]
pub struct Header {
    pub version: u32,
    pub id: String,
    pub created: Timestamp,
    pub cwd: String,
    /// The project's root. Version 0.1 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::protocol::path")]
    pub project: Option<PathBuf>,
    /// The name comes from the first prompt. It is here so that a listing needs only this line.
    #[serde(default)]
    pub name: String,
    /// The session that this is a fork of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// Whether it began with nobody there, as with `-p`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub headless: bool,
}

impl Header {
    pub fn new(id: String, folders: Option<&Folders>) -> Self {
        Self {
            version: VERSION,
            id,
            created: Timestamp::now(),
            cwd: folders.map(|folders| folders.cwd.display().to_string()).unwrap_or_default(),
            project: folders.map(|folders| folders.project.clone()),
            name: String::new(),
            parent: None,
            headless: false,
        }
    }

    pub fn read(path: &Path) -> Option<Self> {
        let mut line = Vec::new();
        let start = File::open(path).ok()?.take(MAX_HEADER_LENGTH);
        BufReader::with_capacity(512, start).read_until(b'\n', &mut line).ok()?;
        parse(&line)
    }
}

pub struct Contents {
    pub header: Header,
    pub records: Vec<Arc<Record>>,
    pub warnings: Vec<String>,
    /// The last line lacks its end.
    torn: bool,
}

/// A session's file, which is locked while it is open.
#[derive(Debug)]
pub struct Log {
    path: PathBuf,
    /// Opened and locked at the first append, so that merely starting leaves nothing behind.
    file: Option<File>,
    /// What the disk has not taken yet. It goes first at the next append.
    unwritten: Vec<u8>,
    failing: bool,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, unwritten: Vec::new(), failing: false }
    }

    pub fn open(path: &Path) -> Result<(Self, Contents)> {
        ensure!(path.is_file(), "there is no session file at {}", path.display());
        // One that cannot be written can still be read, and the first append says so.
        let file = file::append_private(path).ok();
        if let Some(Err(TryLockError::WouldBlock)) = file.as_ref().map(File::try_lock) {
            bail!("{} is in use by another agent; --fork goes on in a copy", path.display());
        }
        let contents = read(path)?;
        // A torn line is closed off, or it would take the next record with it.
        let unwritten = if contents.torn { b"\n".to_vec() } else { Vec::new() };
        Ok((Self { path: path.into(), file, unwritten, failing: false }, contents))
    }

    /// Where it is, or will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    pub fn add(&mut self, line: &impl Serialize) {
        serde_json::to_writer(&mut self.unwritten, line).or_log("encode a record");
        self.unwritten.push(b'\n');
    }

    /// Writes what was added. Returns a warning when the disk starts to fail.
    pub fn flush(&mut self) -> Option<String> {
        let error = self.write().err();
        let was_failing = std::mem::replace(&mut self.failing, error.is_some());
        if was_failing {
            return None;
        }
        error.map(|error| {
            format!(
                "Cannot save the session to {}: {error}. The conversation goes on, and is saved \
                 whole once that file can be written.",
                self.path.display()
            )
        })
    }

    fn write(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let file = file::append_private(&self.path)?;
                // Some network file systems have no locks, and a session there is still worth having.
                file.try_lock().or_log("lock the session");
                closed.insert(file)
            }
        };
        while !self.unwritten.is_empty() {
            match file.write(&self.unwritten)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => drop(self.unwritten.drain(..written)),
            }
        }
        self.unwritten = Vec::new();
        Ok(())
    }
}

/// Whether a running agent has the session at `path` open.
pub fn is_in_use(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// Reads a log without taking it over.
pub fn read(path: &Path) -> Result<Contents> {
    read_lines(path).with_context(|| format!("cannot load {}", path.display()))
}

fn read_lines(path: &Path) -> Result<Contents> {
    let metadata = path.metadata()?;
    ensure!(
        metadata.is_file() && metadata.len() <= MAX_LOG_BYTES,
        "it is not a file of at most 2 GB"
    );
    let header = Header::read(path);
    ensure!(
        header.as_ref().is_none_or(|header| header.version <= VERSION),
        "a newer version of agent wrote it; upgrade to open it"
    );
    let mut reader = BufReader::new(File::open(path)?);
    let mut records = Vec::new();
    let mut damaged = Vec::new();
    let mut piece = Vec::new();
    let mut number = 0;
    let mut torn = false;
    while reader.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? > 0 {
        if !piece.ends_with(b"\n") {
            reader.read_until(b'\n', &mut piece)?;
        }
        torn = !piece.ends_with(b"\n");
        let ends = memchr::memchr_iter(b'\n', &piece);
        let mut start = 0;
        let torn_end = if torn { Some(piece.len()) } else { None };
        let ends = ends.chain(torn_end);
        let lines: Vec<_> =
            ends.map(|end| &piece[std::mem::replace(&mut start, end + 1)..end]).collect();
        let parsed = parallel::map(&lines, piece.len() / 200, |line| {
            parse_large(line).or_else(|| parse(line)).map(Arc::new)
        });
        for (line, record) in lines.iter().zip(parsed) {
            number += 1;
            match record {
                Some(record) => records.push(record),
                None if line.trim_ascii().is_empty() || (number == 1 && header.is_some()) => {}
                None => damaged.push(number),
            }
        }
        piece.clear();
    }
    ensure!(header.is_some() || !records.is_empty(), "it is not a session");
    let id = path.file_stem().unwrap_or_default().to_string_lossy().into();
    let header = header.unwrap_or_else(|| Header::new(id, None));
    let warnings = damaged.first().map(|first| {
        let count = human::plural(damaged.len(), "damaged line");
        format!("Skipped {count} of the session, from line {first}.")
    });
    Ok(Contents { header, records, warnings: warnings.into_iter().collect(), torn })
}

fn parse<T: serde::de::DeserializeOwned>(line: &[u8]) -> Option<T> {
    // An editor may have added a byte-order mark.
    serde_json::from_str(str::from_utf8(line).ok()?.trim_start_matches('\u{feff}')).ok()
}

/// A shortcut for what most of a log is. Serde copies a value for each tag that it must look for,
/// but as we write a record, its tags come straight after the id and the time.
fn parse_large(line: &[u8]) -> Option<Record> {
    const TYPE: &[u8] = br#","type":""#;
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Place {
        id: u64,
        time: Timestamp,
    }
    #[derive(Deserialize)]
    struct Changes {
        changes: Vec<FileChange>,
        coverage: Coverage,
    }
    #[derive(Deserialize)]
    struct Undo {
        turn: u64,
        conversation: bool,
        files: bool,
        changes: Vec<FileChange>,
    }
    let at = line.windows(TYPE.len()).take(80).position(|window| window == TYPE)?;
    let Place { id, time } = parse(&[&line[..at], b"}"].concat())?;
    let tags: Vec<_> = line[at + TYPE.len()..].split(|byte| *byte == b'"').take(5).collect();
    let entry = match tags[..] {
        [b"message", _, b"role", _, b"user"] => Message::User(parse(line)?).into(),
        [b"message", _, b"role", _, b"assistant"] => Message::Assistant(parse(line)?).into(),
        [b"message", _, b"role", _, b"tool"] => Message::Tool(parse(line)?).into(),
        [b"changes", ..] => {
            let Changes { changes, coverage } = parse(line)?;
            Entry::Changes { changes, coverage }
        }
        [b"undo", ..] => {
            let Undo { turn, conversation, files, changes } = parse(line)?;
            Entry::Undo { turn, conversation, files, changes }
        }
        _ => return None,
    };
    Some(Record { id, time, entry })
}
