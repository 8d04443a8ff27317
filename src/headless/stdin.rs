//! Reading stdin: whole for a headless task, or a line at a time.

use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use crate::frontend::console;
use crate::host::unix;
use crate::text::encoding;

const MAX_INPUT_BYTES: u64 = 32_000_000;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(2);

/// The task for `-p PROMPT`: the prompt and what is piped in, or for `-` the input alone.
pub fn task(prompt: &str) -> Result<String> {
    let task = match prompt {
        "-" => read()?,
        _ if io::stdin().is_terminal() => prompt.into(),
        _ if unix::stdin_is_ready(FIRST_BYTE_TIMEOUT) => format!("{prompt}\n\n{}", read()?),
        _ => {
            console::err("Nothing came on stdin for 2 seconds, so it is ignored.");
            prompt.into()
        }
    };
    ensure!(
        !task.trim().is_empty(),
        "the task is empty; give one after -p, or on stdin with `-p -`"
    );
    Ok(task.trim_end().into())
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
