//! Running a program to its end, with its output and its errors kept apart.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::child::Command;
use super::clock;
use super::process::{ProcessGroup, exit_code};
use crate::text::sanitise;
use crate::text::truncate::HeadTail;

const CHUNK: usize = 1 << 16;

#[derive(Debug)]
pub struct Captured {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command that runs `program` with no shell, and without the `hidden` variables.
pub fn program(program: impl Into<PathBuf>, cwd: &Path, hidden: &[String]) -> Command {
    without(Command::new(program, cwd), hidden)
}

pub fn without(mut command: Command, variables: &[String]) -> Command {
    for name in variables {
        command.env_remove(name);
    }
    command
}

/// Input that a program may ignore, however long it is, without anyone blocking.
pub fn input(bytes: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    file.rewind()?;
    Ok(file)
}

/// Keeps the two ends of each stream, within `bytes`. Dropping the future kills the program.
pub async fn run(mut command: Command, limit: Duration, bytes: usize) -> Result<Captured> {
    let pipes = command.pipe_output().context("it cannot be started")?;
    let mut group = ProcessGroup::spawn_marked(command).context("it cannot be started")?;
    let [mut stdout, mut stderr] =
        pipes.map(|pipe| Stream { pipe: Some(pipe), kept: HeadTail::new(bytes) });
    let mut timeout = std::pin::pin!(clock::run_out(limit));
    let status = loop {
        tokio::select! {
            status = group.wait() => break status?,
            () = stdout.read(), if stdout.pipe.is_some() => {}
            () = stderr.read(), if stderr.pipe.is_some() => {}
            () = &mut timeout => {
                group.end().await;
                bail!("it timed out after {limit:?}");
            }
        }
    };
    Ok(Captured { code: exit_code(status), stdout: stdout.finish(), stderr: stderr.finish() })
}

struct Stream {
    pipe: Option<pipe::Receiver>,
    kept: HeadTail,
}

impl Stream {
    async fn read(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        let mut chunk = Vec::with_capacity(CHUNK);
        match pipe.read_buf(&mut chunk).await {
            Ok(1..) => self.kept.push(&chunk),
            _ => self.pipe = None,
        }
    }

    /// Takes what is in the pipe now. A descendant may hold it open for ever.
    fn finish(mut self) -> String {
        let mut rest = vec![0; 1 << 20];
        if let Some(Ok(length)) = self.pipe.map(|pipe| rustix::io::read(pipe, &mut rest)) {
            self.kept.push(&rest[..length]);
        }
        sanitise::terminal_output(&self.kept.text()).trim_end().into()
    }
}
