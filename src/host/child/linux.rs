//! Starts a [`Command`] without a fork, and waits for it.

use std::convert::Infallible;
use std::ffi::{CString, OsString, c_char};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::{env, io, ptr, thread};

use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{Command, vfork};

/// Where programs are looked for if `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

impl Command {
    pub(in crate::host) fn spawn(mut self) -> io::Result<Child> {
        // The first word is used only for a script that has no `#!` line.
        let words = ["/bin/sh".into(), self.find_program()?.into()];
        let words = CStrings::new(words.into_iter().chain(self.arguments.drain(..)))?;
        let environment = CStrings::new(self.environment())?;
        let [stdin, stdout, stderr] = self.take_streams()?;
        let cwd = CString::new(self.cwd.into_os_string().into_vec())?;

        let mut become_program = || -> io::Result<Infallible> {
            rustix::process::setsid()?;
            rustix::stdio::dup2_stdin(&stdin)?;
            rustix::stdio::dup2_stdout(&stdout)?;
            rustix::stdio::dup2_stderr(&stderr)?;
            rustix::process::chdir(&*cwd)?;
            reset_signals();
            for step in &mut self.steps {
                step()?;
            }
            let error = execute(&words.pointers[1..], &environment.pointers);
            if error.raw_os_error() == Some(libc::ENOEXEC) {
                return Err(execute(&words.pointers, &environment.pointers));
            }
            Err(error)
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

    fn find_program(&self) -> io::Result<PathBuf> {
        if self.program.as_os_str().as_encoded_bytes().contains(&b'/') {
            return Ok(self.program.clone());
        }
        let folders = match self.variables.get(&OsString::from("PATH")) {
            Some(changed) => changed.clone(),
            None => env::var_os("PATH"),
        };
        for folder in env::split_paths(&folders.unwrap_or(DEFAULT_PATH.into())) {
            let path = std::path::absolute(self.cwd.join(folder).join(&self.program))?;
            if path.is_file() && rustix::fs::access(&path, Access::EXEC_OK).is_ok() {
                return Ok(path);
            }
        }
        Err(Errno::NOENT.into())
    }

    /// Each variable, as `NAME=value`.
    fn environment(&self) -> impl Iterator<Item = OsString> {
        let kept = env::vars_os().filter(|(name, _)| !self.variables.contains_key(name));
        let set = self.variables.clone().into_iter();
        let set = set.filter_map(|(name, value)| Some((name, value?)));
        kept.chain(set).map(|(name, value)| OsString::from_iter([name, "=".into(), value]))
    }
}

/// A list of strings as `execve` takes it.
struct CStrings {
    /// The last one is null.
    pointers: Vec<*const c_char>,
    _strings: Vec<CString>,
}

impl CStrings {
    fn new(strings: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let strings = strings.map(|string| CString::new(string.into_vec()));
        let strings = strings.collect::<Result<Vec<_>, _>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect();
        Ok(Self { pointers, _strings: strings })
    }
}

/// Runs the first of `words`, and so returns only if it cannot.
fn execute(words: &[*const c_char], environment: &[*const c_char]) -> io::Error {
    // SAFETY: both lists come from `CStrings` that are still alive.
    unsafe { libc::execve(words[0], words.as_ptr(), environment.as_ptr()) };
    io::Error::last_os_error()
}

/// Removes our handlers, and then unblocks every signal. One that is ignored stays so, as `nohup`
/// intends, except SIGPIPE, which every Rust program ignores for itself.
fn reset_signals() {
    // SAFETY: the set is filled before it is read.
    unsafe {
        for signal in 1..=libc::SIGRTMAX() {
            if libc::signal(signal, libc::SIG_DFL) == libc::SIG_IGN && signal != libc::SIGPIPE {
                libc::signal(signal, libc::SIG_IGN);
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
