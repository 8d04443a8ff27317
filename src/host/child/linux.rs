//! Starts a [`Command`] without a fork, and waits for it.

use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{io, ptr, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::program::{Program, c_string};
use super::{Command, vfork};

impl Command {
    pub(in crate::host) fn spawn(mut self) -> io::Result<Child> {
        let mut program = Program::of(&self)?;
        let [stdin, stdout, stderr] = self.take_streams()?;
        let grouping = self.grouping();
        let cwd = c_string(self.cwd.into())?;

        let mut become_program = || -> io::Result<Infallible> {
            grouping.enter()?;
            rustix::stdio::dup2_stdin(&stdin)?;
            rustix::stdio::dup2_stdout(&stdout)?;
            rustix::stdio::dup2_stderr(&stderr)?;
            rustix::process::chdir(&*cwd)?;
            reset_signals();
            for step in &mut self.steps {
                step()?;
            }
            Err(program.execute())
        };
        let mut failure = None;
        // SAFETY: it only makes system calls, and so do the steps.
        let id = unsafe { vfork::start(0, &mut || failure = become_program().err()) }?;
        let started = match failure {
            Some(error) => Err(error),
            None => Child::watch(id),
        };
        if started.is_err() {
            _ = rustix::process::kill_process_group(id, Signal::KILL);
            vfork::reap(id);
        }
        started
    }
}

/// Removes our handlers, and then unblocks every signal. One that is ignored stays so, as `nohup`
/// intends, except SIGPIPE, which every Rust program ignores for itself.
fn reset_signals() {
    // SAFETY: the set is filled before it is read.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            // Ignoring it first drops one that was sent to the group which the child has just left.
            if libc::signal(signal, libc::SIG_IGN) != libc::SIG_IGN || signal == libc::SIGPIPE {
                libc::signal(signal, libc::SIG_DFL);
            }
        }
        let mut none = MaybeUninit::uninit();
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
    }
}

/// A child process, with the methods of tokio's. Dropping it leaves it running.
#[derive(Debug)]
pub struct Child {
    id: Pid,
    exit: oneshot::Receiver<Zombie>,
    status: Option<ExitStatus>,
}

/// A child that has exited. Until this is dropped no other process can get its id, so a signal that
/// is sent to the id cannot reach a stranger.
#[derive(Debug)]
struct Zombie {
    id: Pid,
    status: ExitStatus,
}

impl Zombie {
    fn wait_for(id: Pid) -> Option<Self> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let exit = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(id), options));
        let exit = exit.ok()??;
        let status = match exit.exit_status() {
            Some(code) => libc::W_EXITCODE(code, 0),
            None => libc::W_EXITCODE(0, exit.terminating_signal()?),
        };
        Some(Self { id, status: ExitStatus::from_raw(status) })
    }
}

impl Drop for Zombie {
    fn drop(&mut self) {
        vfork::reap(self.id);
    }
}

impl Child {
    /// A thread does the waiting, since some containers have no pidfds.
    fn watch(id: Pid) -> io::Result<Self> {
        let (sender, exit) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            if let Some(zombie) = Zombie::wait_for(id) {
                _ = sender.send(zombie);
            }
        })?;
        Ok(Self { id, exit, status: None })
    }

    /// This is `None` once it has been waited for.
    pub fn id(&self) -> Option<u32> {
        if self.status.is_none() { Some(self.id.as_raw_pid().cast_unsigned()) } else { None }
    }

    /// This is safe to cancel.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.try_wait()? {
            return Ok(status);
        }
        let zombie = (&mut self.exit).await.map_err(|_| Errno::CHILD)?;
        Ok(*self.status.insert(zombie.status))
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        match self.exit.try_recv() {
            Ok(zombie) => self.status = Some(zombie.status),
            Err(TryRecvError::Closed) if self.status.is_none() => return Err(Errno::CHILD.into()),
            Err(_) => {}
        }
        Ok(self.status)
    }
}
