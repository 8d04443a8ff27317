//! Starts commands and servers. Each child leads a process group of its own, so that all of it can
//! be ended together, and never has the user's terminal.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use rustix::process::{
    Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group,
};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::child::{Child, Command};
use super::clock;
use super::descendants::{self, Mark};
use super::pty::{Pty, Size};
use super::sandbox::{self, Sandbox};
use super::{OrLog, lock};

/// The status of a shell that found a program and could not run it.
pub const NOT_EXECUTABLE: i32 = 126;
/// The status of a shell that did not find a program.
pub const NOT_FOUND: i32 = 127;

/// Time to clean up after SIGTERM, as git needs to remove its lock files.
const TERMINATE_TIMEOUT: Duration = Duration::from_millis(150);
/// The most that a pipe can hold.
const PIPE_CAPACITY: usize = 1 << 20;
const CHUNK: usize = 1 << 16;

/// Output is wanted whole and plain.
const PLAIN_OUTPUT: [(&str, &str); 4] =
    [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("MANPAGER", "cat"), ("NO_COLOR", "1")];
/// Without a terminal, nobody can answer an editor or a prompt.
const NO_PROMPTS: [(&str, &str); 9] = [
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PIP_NO_INPUT", "1"),
    ("TERM", "dumb"),
];

/// The groups whose leader has not been waited for yet.
static RUNNING: Mutex<Vec<(Pid, Option<Mark>)>> = Mutex::new(Vec::new());
/// The groups that outlived their leader, such as a server started with `&`.
static STRAYS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

static SHELL: LazyLock<std::path::PathBuf> =
    LazyLock::new(|| find_program("bash").unwrap_or_else(|| "/bin/sh".into()));

/// A command that runs `script` in bash, or in sh where there is none.
pub fn shell(script: &str, cwd: &Path) -> Command {
    with_script(Command::new(&*SHELL, cwd), script)
}

/// The same, inside `sandbox`.
pub fn confined_shell(script: &str, cwd: &Path, sandbox: &Sandbox) -> io::Result<Command> {
    Ok(with_script(sandbox::command(&SHELL, cwd, sandbox)?, script))
}

fn with_script(mut command: Command, script: &str) -> Command {
    command.args(["-c", script]).envs(PLAIN_OUTPUT).envs(NO_PROMPTS);
    command
}

/// Looks for `name` in the absolute folders of `PATH`.
pub fn find_program(name: &str) -> Option<std::path::PathBuf> {
    programs_named(name).next()
}

/// The same, with every match in order.
pub fn programs_named(name: &str) -> impl Iterator<Item = std::path::PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let candidates: Vec<_> =
        std::env::split_paths(&folders).map(|folder| folder.join(name)).collect();
    candidates.into_iter().filter(|path| path.is_absolute() && path.is_file())
}

/// A child and its descendants. Dropping it while it runs kills them all.
#[derive(Debug)]
pub struct ProcessGroup {
    pub child: Child,
    /// This is `None` once the leader has been waited for.
    id: Option<Pid>,
    /// What tells the descendants that have left the group.
    mark: Option<Mark>,
}

impl ProcessGroup {
    /// Starts a server. What it moves out of its group, such as a browser, is meant to outlive it.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::start(command, None)
    }

    /// Starts a command. Ending it also ends the descendants that have left its group.
    pub fn spawn_marked(mut command: Command) -> io::Result<Self> {
        // The name is this program's own, so an agent inside a command adds its mark to ours.
        static NAME: LazyLock<String> = LazyLock::new(|| format!("_AGENT_{}", super::random_id()));
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed).to_string();
        command.env(&*NAME, &number);
        Self::start(command, Some(Mark::Variable(format!("{}={number}", *NAME))))
    }

    fn start(command: Command, mark: Option<Mark>) -> io::Result<Self> {
        let child = command.spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        lock(&RUNNING).extend(id.map(|id| (id, mark.clone())));
        Ok(Self { child, id, mark })
    }

    /// Waits for the leader. What it leaves running goes on until [`end_all`].
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await?;
        let id = self.release();
        let mut strays = lock(&STRAYS);
        strays.extend(id);
        strays.retain(is_stray);
        Ok(status)
    }

    /// Sends SIGTERM to the group, and SIGKILL soon after.
    pub async fn end(&mut self) {
        let Some(id) = self.id else { return };
        // They are found first, since one that has shed the mark is known only by its parent.
        let descendants = descendants::find(self.mark.as_slice());
        send(id, Signal::TERM);
        clock::timeout(TERMINATE_TIMEOUT, self.child.wait()).await.or_log("end it gently");
        for process in descendants.iter() {
            process.signal(Signal::KILL);
        }
        self.kill();
    }

    fn kill(&mut self) {
        if let Some(id) = self.release() {
            descendants::kill(self.mark.as_slice());
            send(id, Signal::KILL);
        }
    }

    fn release(&mut self) -> Option<Pid> {
        let id = self.id.take()?;
        lock(&RUNNING).retain(|(running, _)| *running != id);
        Some(id)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

fn send(group: Pid, signal: Signal) {
    kill_process_group(group, signal).or_log("signal a process group");
}

/// The leader is dead, so a process with its id means that the id now belongs to someone else.
fn is_stray(group: &Pid) -> bool {
    test_kill_process_group(*group).is_ok() && test_kill_process(*group).is_err()
}

/// Kills every process that this program started. It needs no runtime, so it works at any exit.
pub fn end_all() {
    let (mut groups, marks): (Vec<_>, Vec<_>) = lock(&RUNNING).drain(..).unzip();
    descendants::kill(&marks.into_iter().flatten().collect::<Vec<_>>());
    sandbox::close_all();
    groups.extend(lock(&STRAYS).drain(..).filter(is_stray));
    for group in groups {
        send(group, Signal::KILL);
    }
}

/// The status as a shell reports it.
pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// A running command whose output and errors arrive as one stream.
#[derive(Debug)]
pub struct Running {
    group: ProcessGroup,
    output: Option<pipe::Receiver>,
    /// The process comes first, so that it is killed before its pipe is closed.
    watchdog: Option<(ProcessGroup, io::PipeWriter)>,
}

#[derive(Debug)]
pub enum Progress {
    Output(Vec<u8>),
    /// The leader has exited; `rest` is the output that was still unread.
    Exited {
        code: i32,
        rest: Vec<u8>,
    },
}

impl Running {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.output_to(writer)?;
        let output = Some(pipe::Receiver::from_owned_fd(reader.into())?);
        Ok(Self { group: ProcessGroup::spawn_marked(command)?, output, watchdog: None })
    }

    /// Starts a [`shell`] on a terminal of its own, where it may prompt. `editor` stands in for the
    /// user's.
    pub fn start_on_terminal(
        mut command: Command,
        size: Size,
        editor: Option<&Path>,
    ) -> io::Result<(Self, Pty)> {
        for (name, _) in NO_PROMPTS {
            match std::env::var_os(name) {
                Some(users) => command.env(name, users),
                None => command.env_remove(name),
            };
        }
        command.env("TERM", "xterm-256color");
        if let Some(editor) = editor {
            command.envs(
                ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"]
                    .map(|name| (name, editor)),
            );
        }
        let (pty, output) = Pty::attach(&mut command, size)?;
        let group = ProcessGroup::spawn_marked(command)?;
        Ok((Self { group, output: Some(output), watchdog: None }, pty))
    }

    /// What the command's processes can be recognised by.
    pub fn marks(&self) -> &[Mark] {
        self.group.mark.as_slice()
    }

    /// Has the group killed even if this program dies with no chance to clean up. The watchdog
    /// waits on a pipe that only we hold open.
    pub fn end_with_us(&mut self) -> io::Result<()> {
        let Some(group) = self.group.id else { return Ok(()) };
        let script = format!("read _; kill -KILL -{}", group.as_raw_nonzero());
        let mut command = shell(&script, Path::new("/"));
        let (reader, writer) = io::pipe()?;
        command.stdin(reader);
        self.watchdog = Some((ProcessGroup::spawn(command)?, writer));
        Ok(())
    }

    /// This is safe to cancel. It ends with the leader, even if a descendant still holds the pipe.
    pub async fn next(&mut self) -> io::Result<Progress> {
        let status = loop {
            let Some(output) = &mut self.output else { break self.group.wait().await? };
            let mut chunk = Vec::with_capacity(CHUNK);
            tokio::select! {
                status = self.group.wait() => break status?,
                read = output.read_buf(&mut chunk) => match read {
                    Ok(1..) => return Ok(Progress::Output(chunk)),
                    // A terminal ends with an error, once nothing has it open.
                    Ok(0) | Err(_) => self.output = None,
                },
            }
        };
        Ok(Progress::Exited { code: exit_code(status), rest: self.drain() })
    }

    /// Ends the whole group and returns the output that was still unread.
    pub async fn end(&mut self) -> Vec<u8> {
        self.group.end().await;
        self.drain()
    }

    fn drain(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        let Some(mut output) = self.output.take() else { return rest };
        let mut chunk = [0; 4096];
        while rest.len() < PIPE_CAPACITY {
            match rustix::io::read(&output, &mut chunk) {
                Ok(0) => return rest,
                Ok(length) => rest.extend_from_slice(&chunk[..length]),
                Err(_) => break,
            }
        }
        // A stray that still writes would die of a closed pipe.
        tokio::spawn(async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await });
        rest
    }
}
