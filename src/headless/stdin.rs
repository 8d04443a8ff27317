//! Reading stdin: whole for a headless task, or a line at a time.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use crate::host::{pipe, unix};
use crate::present::console;
use crate::text::encoding;

const MAX_INPUT_BYTES: u64 = 32_000_000;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(2);

/// When to wait for standard input to end.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    Always,
    /// A program that starts us may leave our input open with nothing to send.
    IfWritten,
}

/// The task for `-p PROMPT`: the prompt and what is piped in, or without a prompt the input alone.
pub fn task(prompt: &str, wait: Wait) -> Result<String> {
    let task = match prompt {
        "-" => read()?,
        _ if io::stdin().is_terminal() && wait != Wait::Always => prompt.into(),
        "" => {
            if wait != Wait::Always && !unix::stdin_is_ready(FIRST_BYTE_TIMEOUT) {
                console::err("There is no prompt after -p, so the task is awaited on stdin.");
            }
            read()?
        }
        _ if wait == Wait::Always || is_written() => format!("{prompt}\n\n{}", read()?),
        _ => prompt.into(),
    };
    ensure!(!task.trim().is_empty(), "the task is empty; give one after -p, or on stdin");
    Ok(task.trim_end().into())
}

/// Whether input has come or is on its way. The user is told of any wait.
fn is_written() -> bool {
    if unix::stdin_is_ready(FIRST_BYTE_TIMEOUT) {
        return true;
    }
    if pipe::has_upstream_command() {
        console::err("Waiting for the command that is piped into stdin.");
        return true;
    }
    // The writer may have ended while it was being looked for.
    let is_ready = unix::stdin_is_ready(Duration::ZERO);
    if !is_ready {
        console::err(
            "Nothing came on stdin for 2 seconds, so it is ignored. --stdin waits for it.",
        );
    }
    is_ready
}

fn read() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "stdin is over 32 MB; save it and name the file instead"
    );
    Ok(encoding::decode(&bytes).into_owned())
}

#[derive(Debug, thiserror::Error)]
#[error("a line over 32 MB was skipped; put long text in a file and name that instead")]
pub struct LineTooLong;

/// The lines of stdin, without their endings. The channel holds `read_ahead` lines, and closes
/// with the input.
pub fn lines(read_ahead: usize) -> mpsc::Receiver<Result<String, LineTooLong>> {
    let (sender, lines) = mpsc::channel(read_ahead);
    std::thread::spawn(move || -> io::Result<()> {
        let mut stdin = io::stdin().lock();
        loop {
            let mut bytes = Vec::new();
            let length = stdin.by_ref().take(MAX_INPUT_BYTES + 1).read_until(b'\n', &mut bytes)?;
            let line = if length as u64 > MAX_INPUT_BYTES && !bytes.ends_with(b"\n") {
                stdin.skip_until(b'\n')?;
                Err(LineTooLong)
            } else {
                Ok(encoding::decode(&bytes).trim_end_matches(['\r', '\n']).into())
            };
            if length == 0 || sender.blocking_send(line).is_err() {
                return Ok(());
            }
        }
    });
    lines
}
