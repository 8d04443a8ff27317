//! The session file: a header line, then a record a line, appended and never changed.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::file;
use crate::protocol::Record;

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session")]
pub struct Header {
    pub version: u32,
    pub id: String,
    pub created: Timestamp,
    pub cwd: String,
}

impl Header {
    pub fn new(id: &str, cwd: &Path) -> Self {
        let cwd = cwd.display().to_string();
        Self { version: VERSION, id: id.into(), created: Timestamp::now(), cwd }
    }
}

pub struct Contents {
    pub header: Header,
    pub records: Vec<Record>,
    pub warnings: Vec<String>,
}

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
    pub fn new(path: PathBuf, header: &Header) -> Self {
        Self { path, file: None, unwritten: line(header), failing: false }
    }

    pub fn open(path: &Path) -> Result<(Self, Contents)> {
        let name = path.display();
        ensure!(path.is_file(), "there is no session file at {name}");
        let file = file::append_private(path).with_context(|| format!("cannot open {name}"))?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            bail!("{name} is in use by another agent");
        }
        let (contents, torn) = read(&file).with_context(|| format!("cannot load {name}"))?;
        // A torn line is closed off, or it would take the next record with it.
        let unwritten = if torn { b"\n".to_vec() } else { Vec::new() };
        Ok((Self { path: path.into(), file: Some(file), unwritten, failing: false }, contents))
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|_| self.path.as_path())
    }

    /// Returns a warning when the disk starts to fail.
    pub fn append(&mut self, record: &Record) -> Option<String> {
        self.unwritten.extend(line(record));
        let error = self.flush().err();
        let was_failing = std::mem::replace(&mut self.failing, error.is_some());
        error.filter(|_| !was_failing).map(|error| {
            format!(
                "Cannot save the session to {}: {error}. The conversation goes on, and is saved \
                 whole once that file can be written.",
                self.path.display()
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                let file = file::append_private(&self.path)?;
                // Some network file systems have no locks, and a session there is still worth having.
                _ = file.try_lock();
                closed.insert(file)
            }
        };
        while !self.unwritten.is_empty() {
            match file.write(&self.unwritten)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => drop(self.unwritten.drain(..written)),
            }
        }
        Ok(())
    }
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Also returns whether the last line lacks its end.
fn read(file: &File) -> Result<(Contents, bool)> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let header: Header = serde_json::from_slice(&line).context("it has no session header")?;
    ensure!(header.version <= VERSION, "a newer version of agent wrote it; upgrade to open it");
    let (mut records, mut warnings) = (Vec::new(), Vec::new());
    let mut torn = !line.ends_with(b"\n");
    for number in 2.. {
        line.clear();
        if reader.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        torn = !line.ends_with(b"\n");
        match serde_json::from_slice(&line) {
            Ok(record) => records.push(record),
            Err(_) => warnings.push(format!("Skipped damaged line {number} of the session.")),
        }
    }
    Ok((Contents { header, records, warnings }, torn))
}
