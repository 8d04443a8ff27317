//! What the user has typed in this project: a JSON string a line, the latest last.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::keys;
use crate::host::{Folders, OrLog, file};

/// Only the end of the file is read, so that start-up does not slow with age.
const RECALLED_BYTES: u64 = 256_000;
/// A longer prompt would push the others out of reach. Its session has it.
const MAX_PROMPT_BYTES: usize = 32_000;

#[derive(Clone)]
pub struct Prompts {
    path: PathBuf,
    is_written: bool,
    holds_secret: Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Prompts {
    pub fn of(folders: &Folders) -> Self {
        Self {
            path: folders.project_data().join("history.jsonl"),
            is_written: true,
            holds_secret: Arc::new(|_| false),
        }
    }

    /// Leaves out the prompts that hold a secret.
    pub fn unless(self, holds_secret: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { holds_secret: Arc::new(holds_secret), ..self }
    }

    pub fn read_only(self) -> Self {
        Self { is_written: false, ..self }
    }

    /// Oldest first, each once.
    pub fn load(&self) -> Vec<String> {
        let tail = self.tail().unwrap_or_default();
        let mut seen = HashSet::new();
        let lines = tail.rsplit(|byte| *byte == b'\n');
        let prompts = lines.flat_map(serde_json::from_slice::<String>);
        let mut prompts: Vec<_> = prompts.filter(|prompt| seen.insert(prompt.clone())).collect();
        prompts.reverse();
        prompts
    }

    fn tail(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(RECALLED_BYTES)))?;
        file.take(RECALLED_BYTES).read_to_end(&mut tail)?;
        Ok(tail)
    }

    /// A line with a key in it is left out. A failing disk is for the session's log to report.
    pub fn remember(&self, prompt: &str) {
        if self.is_written
            && prompt.len() <= MAX_PROMPT_BYTES
            && keys::hide(prompt) == prompt
            && !(self.holds_secret)(prompt)
        {
            // The line end comes first, so that a torn line spoils no other.
            let line = format!("\n{}", serde_json::Value::from(prompt));
            file::append_private(&self.path)
                .and_then(|mut f| f.write_all(line.as_bytes()))
                .or_log("save the prompt history");
        }
    }
}
