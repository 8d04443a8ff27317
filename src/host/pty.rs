//! A pseudo-terminal for a command.

use std::io;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};
use tokio::net::unix::pipe;

use super::child::Command;

/// The size of a terminal.
#[derive(Debug, Clone, Copy)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

impl Size {
    /// The size of the user's own terminal, if we run in one.
    pub fn of_user() -> Option<Self> {
        let Winsize { ws_row: rows, ws_col: columns, .. } =
            termios::tcgetwinsize(io::stdin()).ok()?;
        if rows > 0 && columns > 0 { Some(Self { rows, columns }) } else { None }
    }
}

/// The side of a pseudo-terminal at which a person would sit.
#[derive(Debug)]
pub struct Pty {
    keyboard: pipe::Sender,
    pub size: Size,
}

impl Pty {
    /// Makes a new terminal the standard streams of `command`. Also returns what it will show.
    pub(super) fn attach(command: &mut Command, size: Size) -> io::Result<(Self, pipe::Receiver)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let slave: OwnedFd = rustix::fs::open(pty::ptsname(&master, [])?, flags, Mode::empty())?;
        let winsize =
            Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&slave, winsize)?;
        command.stdin(slave.try_clone()?).output_to(slave)?;
        command.lead_session();
        // SAFETY: these are plain system calls.
        unsafe {
            command.pre_exec(|| {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
                // What it starts with `&` outlives it, as it does without a terminal.
                libc::signal(libc::SIGHUP, libc::SIG_IGN);
                Ok(())
            })
        };
        rustix::io::ioctl_fionbio(&master, true)?;
        let keyboard = pipe::Sender::from_owned_fd_unchecked(master.try_clone()?)?;
        Ok((Self { keyboard, size }, pipe::Receiver::from_owned_fd_unchecked(master)?))
    }

    /// This waits for as long as the program reads nothing.
    pub async fn type_in(&self, mut keys: &[u8]) -> io::Result<()> {
        while !keys.is_empty() {
            self.keyboard.writable().await?;
            match self.keyboard.try_write(keys) {
                Ok(length) => keys = &keys[length..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether the program gets whole lines, and not each key.
    pub fn reads_lines(&self) -> bool {
        let modes = termios::tcgetattr(&self.keyboard);
        modes.is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }
}
