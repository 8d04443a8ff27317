//! The debug log behind `AGENT_LOG`, which explains decisions and keeps errors that change nothing.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Folders, file, lock};

/// A log that has grown past this size is emptied at the next start.
const MAX_LOG_BYTES: u64 = 20_000_000;

static SECRETS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Starts appending to `debug.log` in the data folder, at `level` and above.
pub fn start(level: &str, folders: &Folders) -> Result<()> {
    let level: LevelFilter =
        level.parse().ok().context("AGENT_LOG must be off, error, warn, info, debug or trace")?;
    let path = folders.data.join("debug.log");
    let log = file::append_private(&path)
        .with_context(|| format!("cannot write {}; unset AGENT_LOG", path.display()))?;
    if log.metadata()?.len() > MAX_LOG_BYTES {
        log.set_len(0)?;
    }
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(Masked(log)));
    // Dependencies are left out, because they log whole requests with their headers.
    let ours = Targets::new().with_target("agent::", level);
    Ok(tracing_subscriber::registry().with(lines).with(ours).try_init()?)
}

/// Keeps `secret` out of the log, whichever message happens to quote it.
pub fn hide(secret: &str) {
    let mut secrets = lock(&SECRETS);
    if !secret.is_empty() && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
    }
}

/// The subscriber writes each event in one call, so a secret is never split between two.
struct Masked(File);

impl Write for Masked {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut line = String::from_utf8_lossy(bytes).into_owned();
        for secret in lock(&SECRETS).iter() {
            line = line.replace(secret, "[key]");
        }
        self.0.write_all(line.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
