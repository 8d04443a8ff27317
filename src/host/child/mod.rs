//! Describes a child process, and starts it in a process group of its own, away from the user's terminal.
//!
//! A child must take some steps before its program runs, such as entering the sandbox. The standard
//! library forks for those, at a cost that grows with our memory, so on Linux we start it ourselves.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod program;
#[cfg(test)]
mod tests;
#[cfg(target_os = "linux")]
pub mod vfork;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::LazyLock;

use tokio::net::unix::pipe;
#[cfg(not(target_os = "linux"))]
pub use tokio::process::Child;

#[cfg(target_os = "linux")]
pub use self::linux::Child;

type Step = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

/// What a child leads. It is kept out of our group, so that all of it can be ended together.
#[derive(Clone, Copy)]
enum Grouping {
    Group,
    /// This also takes our terminal from it. It is not always used, since the leader of a session
    /// cannot call `setpgid`.
    Session,
}

impl Grouping {
    fn enter(self) -> io::Result<()> {
        match self {
            Self::Group => rustix::process::setpgid(None, None)?,
            Self::Session => _ = rustix::process::setsid()?,
        }
        Ok(())
    }
}

/// A program to run. A standard stream that is not set is `/dev/null`.
#[derive(Default)]
pub struct Command {
    program: PathBuf,
    arguments: Vec<OsString>,
    /// How its environment differs from ours. `None` removes a variable.
    variables: BTreeMap<OsString, Option<OsString>>,
    cwd: PathBuf,
    stdin: Option<OwnedFd>,
    stdout: Option<OwnedFd>,
    stderr: Option<OwnedFd>,
    needs_session: bool,
    steps: Vec<Step>,
}

impl Command {
    /// A `program` without a slash is looked for in the child's `PATH`.
    pub fn new(program: impl Into<PathBuf>, cwd: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), cwd: cwd.into(), ..Self::default() }
    }

    pub fn arg(&mut self, argument: impl Into<OsString>) -> &mut Self {
        self.args([argument])
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.variables.insert(name.into(), Some(value.into()));
        self
    }

    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.env(name, value);
        }
        self
    }

    pub fn env_remove(&mut self, name: impl Into<OsString>) -> &mut Self {
        self.variables.insert(name.into(), None);
        self
    }

    pub fn stdin(&mut self, file: impl Into<OwnedFd>) -> &mut Self {
        self.stdin = Some(file.into());
        self
    }

    /// Sends both its output and its errors to `file`.
    pub fn output_to(&mut self, file: impl Into<OwnedFd>) -> io::Result<()> {
        let file = file.into();
        self.stdout = Some(file.try_clone()?);
        self.stderr = Some(file);
        Ok(())
    }

    /// Returns pipes from its output and from its errors.
    pub fn pipe_output(&mut self) -> io::Result<[pipe::Receiver; 2]> {
        let connect = |stream: &mut Option<OwnedFd>| {
            let (reader, writer) = io::pipe()?;
            *stream = Some(writer.into());
            pipe::Receiver::from_owned_fd(reader.into())
        };
        Ok([connect(&mut self.stdout)?, connect(&mut self.stderr)?])
    }

    /// Only the leader of a session can have a terminal of its own.
    pub fn lead_session(&mut self) {
        self.needs_session = true;
    }

    /// Adds a step for the child, once it has its group, streams and folder. If the step fails,
    /// the program does not run.
    ///
    /// # Safety
    ///
    /// `step` may only make system calls. The child may be using our memory and not a copy, so
    /// `step` must leave nothing there that would close one of the child's descriptors.
    pub unsafe fn pre_exec(
        &mut self,
        step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
    ) {
        self.steps.push(Box::new(step));
    }

    /// Runs it, and blocks until it has closed its output and its errors, which are returned together.
    pub(super) fn read_output(mut self) -> io::Result<Vec<u8>> {
        let (mut reader, writer) = io::pipe()?;
        self.output_to(writer)?;
        self.spawn()?;
        let mut output = Vec::new();
        reader.read_to_end(&mut output)?;
        Ok(output)
    }

    fn grouping(&self) -> Grouping {
        static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
        if self.needs_session || *HAS_TERMINAL { Grouping::Session } else { Grouping::Group }
    }

    fn take_streams(&mut self) -> io::Result<[OwnedFd; 3]> {
        let or_null = |stream: &mut Option<OwnedFd>| match stream.take() {
            Some(file) => Ok(file),
            None => File::options().read(true).write(true).open("/dev/null").map(OwnedFd::from),
        };
        Ok([or_null(&mut self.stdin)?, or_null(&mut self.stdout)?, or_null(&mut self.stderr)?])
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn spawn(mut self) -> io::Result<Child> {
        let [stdin, stdout, stderr] = self.take_streams()?;
        let grouping = self.grouping();
        let mut command = tokio::process::Command::new(self.program);
        command.args(self.arguments).current_dir(self.cwd);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        for (name, value) in self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let prepare = move || {
            grouping.enter()?;
            self.steps.iter_mut().try_for_each(|step| step())
        };
        // SAFETY: `prepare` only makes system calls.
        unsafe { command.pre_exec(prepare) }.spawn()
    }
}
