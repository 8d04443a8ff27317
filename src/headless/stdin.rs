//! Reading stdin: whole for a headless task, or a line at a time.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::mpsc;

use super::console;
use crate::text::encoding;

const LARGEST: u64 = 32_000_000;
const PATIENCE: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// The task for `-p PROMPT`: the prompt and what is piped in, or for `-` the input alone.
pub fn task(prompt: &str) -> Result<String> {
    let task = match prompt {
        "-" => read()?,
        _ if io::stdin().is_terminal() => prompt.into(),
        _ if is_ready() => format!("{prompt}\n\n{}", read()?),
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

fn is_ready() -> bool {
    let stdin = io::stdin();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&PATIENCE)).is_ok_and(|ready| ready > 0)
}

fn read() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().take(LARGEST + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(
        bytes.len() as u64 <= LARGEST,
        "stdin is over 32 MB; save it and name the file instead"
    );
    Ok(encoding::decode(&bytes).into_owned())
}

#[derive(Debug, thiserror::Error)]
#[error("a line over 32 MB was skipped; put long text in a file and name that instead")]
pub struct LineTooLong;

/// The lines of stdin, without their endings. The channel closes with the input.
pub fn lines() -> mpsc::Receiver<Result<String, LineTooLong>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || -> io::Result<()> {
        let mut stdin = io::stdin().lock();
        loop {
            let mut bytes = Vec::new();
            let length = stdin.by_ref().take(LARGEST + 1).read_until(b'\n', &mut bytes)?;
            let line = if length as u64 > LARGEST && !bytes.ends_with(b"\n") {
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
