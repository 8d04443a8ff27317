//! The signals that ask the program to stop.

use std::io;
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{OrLog, lock, process};

/// How long the program gets to end in good order after a signal.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Until this time, SIGINT means something other than "exit".
static INTERRUPTS_EXCUSED: Mutex<Option<Instant>> = Mutex::new(None);

/// A signal that asks the program to stop.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    Interrupt,
    Terminate,
    Hangup,
    Quit,
}

impl Stop {
    /// The status that shells expect: 128 and the signal's number.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Interrupt => 130,
            Self::Terminate => 143,
            Self::Hangup => 129,
            Self::Quit => 131,
        }
    }
}

/// A subscription to the [`Stop`] signals.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    quit: Signal,
}

impl Signals {
    /// From now on the caller is expected to end the program on a signal. If it is stuck, as in a
    /// write to a pipe that nobody reads, a watchdog thread ends the program for it.
    pub fn listen() -> io::Result<Self> {
        static WATCHDOG: Once = Once::new();
        let signals = Self::subscribe()?;
        WATCHDOG.call_once(|| drop(std::thread::spawn(|| watchdog().or_log("watch for signals"))));
        Ok(signals)
    }

    fn subscribe() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            quit: signal(SignalKind::quit())?,
        })
    }

    /// Says that the last SIGINT was dealt with, and that the program is meant to go on.
    pub fn excuse_interrupt(&self) {
        *lock(&INTERRUPTS_EXCUSED) = Some(Instant::now() + 2 * EXIT_TIMEOUT);
    }

    /// Ignores SIGINT during `work`, in which another program has the terminal and its Ctrl+C.
    #[cfg(feature = "cli")]
    pub async fn ignoring_interrupts<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                _ = self.interrupt.recv() => self.excuse_interrupt(),
                output = &mut work => return output,
            }
        }
    }

    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::Interrupt,
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.hangup.recv() => Stop::Hangup,
            _ = self.quit.recv() => Stop::Quit,
        }
    }
}

fn watchdog() -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut signals = Signals::subscribe()?;
        loop {
            let stop = signals.next().await;
            std::thread::sleep(EXIT_TIMEOUT);
            let is_excused = lock(&INTERRUPTS_EXCUSED).is_some_and(|until| Instant::now() < until);
            if stop != Stop::Interrupt || !is_excused {
                process::end_all();
                super::exit::wait().await;
                // SAFETY: `_exit` runs no handlers, so it cannot wait for the stuck thread's locks.
                unsafe { libc::_exit(stop.exit_status().into()) };
            }
        }
    })
}

/// Whoever started us may have had SIGCHLD ignored, and then the system discards every exit status.
#[cfg(feature = "cli")]
pub fn keep_exit_statuses() {
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Fires when the terminal has a new size.
#[cfg(feature = "cli")]
pub fn resized() -> io::Result<Signal> {
    signal(SignalKind::window_change())
}

/// Fires when the program is continued after it was stopped.
#[cfg(feature = "cli")]
pub fn continued() -> io::Result<Signal> {
    signal(SignalKind::from_raw(libc::SIGCONT))
}
