//! Finds a repository's folders, and runs git.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio_util::sync::CancellationToken;

use super::child::Command;
use super::process::{ProcessGroup, exit_code};
use super::{Cancelled, OrLog, capture, clock, file, unix};
use crate::text::{sanitise, truncate};

const TIMEOUT: Duration = Duration::from_secs(120);
/// Git and its hooks get this long to clean up after an interrupt.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_MESSAGE_BYTES: usize = 4000;
/// These are set if the agent was started from a git hook, and would point git elsewhere.
const INHERITED: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];
/// A sandboxed command may have made the repository, so git must not run what its settings name.
const WITHOUT_HOOKS: [&str; 4] = ["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"];

/// Where git keeps the state of one working tree.
#[derive(Debug, PartialEq)]
pub struct GitFolders {
    /// It holds the tree's `HEAD` and index.
    pub own: PathBuf,
    /// It holds the objects, hooks and settings. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl GitFolders {
    /// In a linked worktree or a submodule, `.git` is a file that points elsewhere. A project can
    /// write anything there, so the pointer counts only if the repository agrees with it.
    pub fn of(tree: &Path) -> Option<Self> {
        let read = |path: &Path| file::read_text(path).ok().flatten();
        let git = tree.join(".git");
        if !git.is_file() {
            let own = file::real_path(&git);
            let is_repository = own == git || own.join("objects").is_dir();
            return if is_repository { Some(Self { common: own.clone(), own }) } else { None };
        }
        let own = file::real_path(&tree.join(read(&git)?.strip_prefix("gitdir:")?.trim()));
        if let Some(back) = read(&own.join("gitdir")) {
            let worktrees = own.parent().filter(|folder| folder.ends_with("worktrees"))?;
            let common = worktrees.parent()?.to_owned();
            return if file::real_path(&own.join(back.trim())) == git {
                Some(Self { own, common })
            } else {
                None
            };
        }
        let is_submodule =
            tree.ancestors().any(|above| own.starts_with(above.join(".git/modules")));
        if is_submodule { Some(Self { common: own.clone(), own }) } else { None }
    }
}

/// Runs git in one working tree. All methods but [`Git::run_with_hooks`] block.
#[derive(Debug, Clone)]
pub struct Git {
    folder: PathBuf,
    hidden: Vec<String>,
    variables: Vec<(&'static str, PathBuf)>,
}

/// How git ended, and what it printed.
#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

/// What git or one of its hooks said when it failed.
#[derive(Debug, thiserror::Error)]
#[error("Git said:\n{0}")]
pub struct Refused(pub String);

impl Git {
    pub fn at(folder: &Path) -> Self {
        // Git would take a damaged repository for a plain folder of the one above it.
        let ceiling = folder.parent().map(|above| ("GIT_CEILING_DIRECTORIES", above.into()));
        Self { folder: folder.into(), hidden: Vec::new(), variables: Vec::from_iter(ceiling) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Keeps these variables from git's hooks and filters.
    pub fn hiding(self, hidden: Vec<String>) -> Self {
        Self { hidden, ..self }
    }

    /// Works on a copy of the index at `path`, and leaves the real one alone.
    pub fn with_index_copy(&self, path: &Path) -> Result<Self> {
        let index = self.folders()?.own.join("index");
        if index.is_file() {
            // Git trusts an entry's times only if they are older than the index.
            let modified = index.metadata()?.modified()?;
            std::fs::copy(&index, path)?;
            file::open(path)?.set_modified(modified)?;
        }
        let mut git = self.clone();
        git.variables.push(("GIT_INDEX_FILE", path.into()));
        Ok(git)
    }

    /// Takes the files from `folder` in place of the working tree.
    pub fn with_files_in(mut self, folder: &Path) -> Result<Self> {
        self.variables.push(("GIT_DIR", self.folders()?.own));
        self.variables.push(("GIT_WORK_TREE", folder.into()));
        self.folder = folder.into();
        Ok(self)
    }

    pub fn folders(&self) -> Result<GitFolders> {
        if let Some(folders) = GitFolders::of(&self.folder) {
            return Ok(folders);
        }
        // `git init --separate-git-dir` leaves no pointer back, so only git can vouch for it.
        let own = self.run(&["rev-parse", "--absolute-git-dir"])?;
        let own = PathBuf::from(unix::path_from_bytes(own.trim_ascii_end()));
        Ok(GitFolders { common: own.clone(), own })
    }

    fn hidden_variables(&self) -> impl Iterator<Item = &str> {
        self.hidden.iter().map(String::as_str).chain(INHERITED)
    }

    /// Returns the output, or an error unless the exit code is 0.
    pub fn run(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        self.feed(arguments, &[])
    }

    /// The output as text, without its last line break.
    pub fn line(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim_end().into())
    }

    /// Runs git with `input` on its standard input.
    pub fn feed(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let ran = self.attempt(arguments, input)?;
        ensure!(ran.code == 0, Refused(ran.stderr));
        Ok(ran.stdout)
    }

    /// The same for a command whose exit code is an answer.
    pub fn attempt(&self, arguments: &[&str], input: &[u8]) -> Result<Output> {
        let mut command = std::process::Command::new("git");
        for name in self.hidden_variables() {
            command.env_remove(name);
        }
        command.current_dir(&self.folder).envs(self.variables.clone()).stdin(Stdio::null());
        command.args(WITHOUT_HOOKS).args(arguments).env("GIT_NO_LAZY_FETCH", "1");
        if !input.is_empty() {
            command.stdin(capture::input(input)?);
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child = command.spawn().context("cannot run git")?;
        let id = child.id();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait_with_output()));
        let Ok(output) = receiver.recv_timeout(TIMEOUT) else {
            interrupt(id);
            bail!("git did not answer within {TIMEOUT:?}");
        };
        let output = output?;
        let stderr = message(&output.stderr);
        Ok(Output { code: exit_code(output.status), stdout: output.stdout, stderr })
    }

    /// Runs git as the user would, for as long as its hooks take. `cancel` interrupts it as Ctrl+C
    /// does, so that it removes its locks.
    pub async fn run_with_hooks(
        &self,
        arguments: &[&str],
        cancel: &CancellationToken,
    ) -> Result<()> {
        let mut output = tempfile::tempfile()?;
        let mut command = Command::new("git", &self.folder);
        for name in self.hidden_variables() {
            command.env_remove(name);
        }
        command.envs(self.variables.clone()).args(arguments).output_to(output.try_clone()?)?;
        let mut group = ProcessGroup::spawn_marked(command).context("cannot run git")?;
        let Some(status) = cancel.run_until_cancelled(group.wait()).await else {
            if let Some(id) = group.child.id() {
                interrupt(id);
                // A hook may still be putting files back when git itself has gone.
                let ended = async {
                    group.wait().await.or_log("wait for git");
                    while is_running(id) {
                        tokio::time::sleep(Duration::from_millis(20)).await;
                    }
                };
                clock::timeout(STOP_TIMEOUT, ended).await.or_log("stop git gently");
            }
            group.end().await;
            return Err(Cancelled.into());
        };
        let mut said = Vec::new();
        output.rewind()?;
        output.read_to_end(&mut said)?;
        ensure!(status?.success(), Refused(message(&said)));
        Ok(())
    }

    /// The name of what has been started and not concluded, such as `merge`.
    pub fn operation_under_way(&self) -> Result<Option<&'static str>> {
        let own = self.folders()?.own;
        for (name, operation) in [
            ("rebase-merge", "rebase"),
            ("rebase-apply/applying", "am"),
            ("rebase-apply", "rebase"),
            ("MERGE_HEAD", "merge"),
        ] {
            if own.join(name).exists() {
                return Ok(Some(operation));
            }
        }
        for (name, operation) in [("CHERRY_PICK_HEAD", "cherry-pick"), ("REVERT_HEAD", "revert")] {
            if self.resolve(name).is_some() {
                return Ok(Some(operation));
            }
        }
        Ok(None)
    }

    /// The id of the object that `name` stands for, if there is one.
    pub fn resolve(&self, name: &str) -> Option<String> {
        self.line(&["rev-parse", "--quiet", "--verify", "--end-of-options", name]).ok()
    }

    pub fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        self.run(&["merge-base", "--is-ancestor", "--end-of-options", older, newer]).is_ok()
    }
}

fn group(id: u32) -> Option<Pid> {
    Pid::from_raw(id.cast_signed())
}

fn interrupt(id: u32) {
    if let Some(group) = group(id) {
        kill_process_group(group, Signal::INT).or_log("interrupt git");
    }
}

fn is_running(id: u32) -> bool {
    group(id).is_some_and(|group| rustix::process::test_kill_process_group(group).is_ok())
}

fn message(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    truncate::middle(sanitise::terminal_output(&text).trim(), MAX_MESSAGE_BYTES).into()
}

/// The paths in the output of a command that was given `-z`.
pub fn paths_in(output: &[u8]) -> impl Iterator<Item = &Path> {
    output.split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(unix::path_from_bytes)
}

/// `paths` as the input of a command that is given `-z`.
pub fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_ref().as_os_str().as_encoded_bytes());
        list.push(0);
    }
    list
}
