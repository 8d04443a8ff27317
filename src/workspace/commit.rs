//! Commits what a session changed, and nothing else.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::checkpoint;
use crate::host::{self, capture, unix};
use crate::protocol::{FileChange, FileState};
use crate::text::truncate;

/// A hook may run the project's tests.
const GIT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ERROR_BYTES: usize = 2000;
const PATHS_ON_STDIN: [&str; 2] = ["--pathspec-from-file=-", "--pathspec-file-nul"];

/// The git repository of a project.
pub struct Repository {
    root: PathBuf,
    /// The variables that git and its hooks must not see.
    hidden: Vec<String>,
}

/// A file that the session changed and that differs from `HEAD`.
#[derive(Debug, Clone)]
pub struct Uncommitted {
    /// From the file in `HEAD` to the file as the session left it.
    pub change: FileChange,
    /// The file, or its staged version, also has changes that the session did not make.
    pub is_mixed: bool,
    is_untracked: bool,
}

impl Repository {
    pub fn at(root: &Path, hidden: Vec<String>) -> Result<Self> {
        ensure!(
            root.join(".git").exists(),
            "This project is no git repository; !git init makes one."
        );
        Ok(Self { root: root.into(), hidden })
    }

    /// Finds which of the files in `changes` there is something to commit in.
    pub async fn uncommitted(&self, changes: &[FileChange]) -> Result<Vec<Uncommitted>> {
        let is_here = |path: &&Path| {
            path.ancestors().skip(1).find(|it| it.join(".git").exists()) == Some(&self.root)
        };
        let files = checkpoint::net(changes).into_iter().filter(|change| !change.is_of_folder());
        let files: Vec<_> = files.map(|change| change.path).collect();
        let mut paths: Vec<_> = files.iter().map(PathBuf::as_path).filter(is_here).collect();
        // Exit code 1 only says that nothing is ignored.
        let ignored = self.git(&["check-ignore", "-z", "--stdin"], &paths, None).await?.stdout;
        let ignored = ignored.split(|byte| *byte == 0).map(unix::path_from_bytes);
        let ignored: HashSet<_> = ignored.map(|name| self.root.join(name)).collect();
        paths.retain(|path| !ignored.contains(*path));

        // Git writes out both versions as it would in the project, so that they can be compared.
        let scratch = TempDir::with_prefix("agent-")?;
        let folder = scratch.path().canonicalize()?;
        let index = folder.join("index");
        // Before the first commit there is no `HEAD` to read, and the index rightly stays empty.
        self.git(&["read-tree", "HEAD"], &[], Some(&index)).await?;
        for (name, index) in [("head", Some(index.as_path())), ("staged", None)] {
            let prefix = format!("--prefix={}/{name}/", folder.display());
            self.git(&["checkout-index", "-q", &prefix, "-z", "--stdin"], &paths, index).await?;
        }
        let paths: HashSet<_> = paths.into_iter().collect();
        let changes = changes.iter().filter(|change| paths.contains(change.path.as_path()));
        let changes: Vec<_> = changes.cloned().collect();
        let root = self.root.clone();
        Ok(host::blocking(move || compare(&changes, &root, &folder)).await)
    }

    /// Commits `files` as they are now, and returns the short id of the commit.
    pub async fn commit(&self, files: &[Uncommitted], message: &str) -> Result<String> {
        let all: Vec<_> = files.iter().map(|file| file.change.path.as_path()).collect();
        let new = files.iter().filter(|it| it.is_untracked && it.change.after != FileState::Absent);
        let new: Vec<_> = new.map(|file| file.change.path.as_path()).collect();
        // With no paths, these commands would act on every file.
        let on = async |words: &[&str], paths: &[&Path]| {
            if paths.is_empty() {
                return Ok(());
            }
            let words = [&["--literal-pathspecs"], words, &PATHS_ON_STDIN].concat();
            let ran = self.git(&words, paths, None).await?;
            let said = format!("{}\n{}", String::from_utf8_lossy(&ran.stdout), ran.stderr);
            let said = truncate::middle(said.trim(), MAX_ERROR_BYTES);
            ensure!(ran.code == 0, "Nothing was committed. Git said:\n{said}");
            Ok(())
        };
        on(&["add", "--intent-to-add"], &new).await?;
        if let Err(error) = on(&["commit", "--quiet", "--only", "--message", message], &all).await {
            on(&["rm", "--quiet", "--cached"], &new).await?;
            return Err(error);
        }
        let id = self.git(&["rev-parse", "--short", "HEAD"], &[], None).await?.stdout;
        Ok(String::from_utf8_lossy(&id).trim().into())
    }

    /// The subjects of the latest commits, as a sample of the project's style.
    pub async fn latest_subjects(&self) -> Result<String> {
        let log = self.git(&["log", "-5", "--format=%s"], &[], None).await?;
        Ok(String::from_utf8_lossy(&log.stdout).into())
    }

    /// Runs git with `paths` on its standard input, and with another `index` if one is given.
    async fn git(
        &self,
        words: &[&str],
        paths: &[&Path],
        index: Option<&Path>,
    ) -> Result<capture::Raw> {
        let mut input = Vec::new();
        for path in paths {
            input.extend(path.strip_prefix(&self.root)?.as_os_str().as_encoded_bytes());
            input.push(0);
        }
        let mut command = capture::program("git", &self.root, &self.hidden);
        command.args(words).stdin(capture::input(&input)?);
        command.envs(index.map(|index| ("GIT_INDEX_FILE", index)));
        capture::raw(command, GIT_TIMEOUT).await.context("cannot run git")
    }
}

/// `versions` holds the files of `HEAD` and of the index.
fn compare(changes: &[FileChange], root: &Path, versions: &Path) -> Vec<Uncommitted> {
    let mut by_path = BTreeMap::<&Path, Vec<&FileChange>>::new();
    for change in changes.iter() {
        by_path.entry(&change.path).or_default().push(change);
    }
    let judge = |(path, steps): (&Path, Vec<&FileChange>)| {
        let version = |name| Some(in_git(versions.join(name).join(path.strip_prefix(root).ok()?)));
        let head = version("head")?;
        let staged = version("staged")?;
        let now = in_git(path);
        if is_same(&head, &now) {
            return None;
        }
        // The file is all ours if our changes lead from what git has to what is there, unbroken.
        let last = steps.last()?;
        let is_ours = |state: &FileState| {
            let mut reached = &now;
            is_same(state, &now)
                || steps
                    .iter()
                    .rev()
                    .take_while(|step| {
                        is_same(std::mem::replace(&mut reached, &step.before), &step.after)
                    })
                    .any(|step| is_same(state, &step.before))
        };
        let is_mixed = !is_ours(&head) || !is_ours(&staged);
        let is_untracked = staged == FileState::Absent;
        Some(Uncommitted {
            change: FileChange::new(path, head, last.after.clone()),
            is_mixed,
            is_untracked,
        })
    };
    by_path.into_iter().filter_map(judge).collect()
}

fn in_git(path: impl AsRef<Path>) -> FileState {
    without_folder(&checkpoint::peek(path.as_ref())).clone()
}

/// Git keeps no folders.
fn without_folder(state: &FileState) -> &FileState {
    if matches!(state, FileState::Folder { .. }) { &FileState::Absent } else { state }
}

/// Of a file's mode, git keeps only whether it is executable.
fn is_same(a: &FileState, b: &FileState) -> bool {
    match (a, b) {
        (FileState::File { mode, .. }, FileState::File { mode: other, .. }) => {
            a.hash() == b.hash() && (mode ^ other) & 0o100 == 0
        }
        _ => without_folder(a).matches(without_folder(b)),
    }
}
