//! Reading the terminal, on the main thread and only when there is something to read.
//!
//! crossterm's reader is not used: it stalls on bursts over 1 KB, takes a paste of any size, and
//! spins when the terminal closes.

use std::io::{self, Stdin};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, timeout_at};

use super::decode::{Decoder, Pastes};
use super::input::Input;

pub struct Keyboard {
    stdin: AsyncFd<Stdin>,
    decoder: Decoder,
    pause_at: Option<Instant>,
}

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        // SAFETY: stdin is never closed or replaced.
        let stdin = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) }?;
        Ok(Self {
            stdin,
            decoder: Decoder::new(if super::is_old() { Pastes::Bare } else { Pastes::Bracketed }),
            pause_at: None,
        })
    }

    /// This is safe to cancel. An error means that the terminal has gone.
    pub async fn next(&mut self) -> io::Result<Vec<Input>> {
        let mut chunk = [0; 4096];
        while self.decoder.ready.is_empty() {
            let reading = read(&self.stdin, &mut chunk);
            let length = match self.pause_at {
                Some(deadline) => timeout_at(deadline, reading).await.ok().transpose()?,
                None => Some(reading.await?),
            };
            let timeout = match length {
                Some(length) => self.decoder.feed(&chunk[..length]),
                None => {
                    self.decoder.pause();
                    None
                }
            };
            self.pause_at = timeout.map(|timeout| Instant::now() + timeout);
        }
        Ok(std::mem::take(&mut self.decoder.ready))
    }
}

/// Stdin stays blocking, since the shell shares that flag, so each read is checked first.
async fn read(stdin: &AsyncFd<Stdin>, chunk: &mut [u8]) -> io::Result<usize> {
    loop {
        let mut readiness = stdin.readable().await?;
        let mut waiting = [PollFd::new(stdin, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&Timespec::default())))? == 0 {
            readiness.clear_ready();
            continue;
        }
        return match rustix::io::read(stdin, &mut *chunk)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        };
    }
}
