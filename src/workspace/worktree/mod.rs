//! Git worktrees in the data folder, in which several agents work on one project side by side.
//!
//! Beside each worktree lies a record of the project that it belongs to. It is outside the worktree,
//! so that no sandboxed command can change where `/merge` writes.

pub mod ignored;
pub mod merge;

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::host::git::Git;
use crate::host::{Folders, OrLog, file};

pub const FOLDER_NAME: &str = "worktrees";
const BRANCH_PREFIX: &str = "agent/";
const MAX_NAME_BYTES: usize = 64;

/// One of a project's worktrees. Its methods block, unless they are `async`.
#[derive(Debug, Clone)]
pub struct Worktree {
    pub name: String,
    pub path: PathBuf,
    record: Record,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Record {
    #[serde(with = "crate::protocol::path")]
    project: PathBuf,
    /// What the project has and the worktree was not given, from the top of either.
    #[serde(with = "crate::protocol::path")]
    missing: Vec<PathBuf>,
    /// Whether `worktree_setup` has run to success, or is not needed.
    is_set_up: bool,
}

/// Where the worktrees of the project are, and the project, which a worktree of ours never is.
fn home_and_project(folders: &Folders) -> Result<(PathBuf, PathBuf)> {
    if let Some(current) = Worktree::current(folders) {
        return Ok((current.path.with_file_name(""), current.record.project));
    }
    ensure!(
        folders.project.join(".git").exists(),
        "Worktrees need git, and {} is not in a git repository. `git init` and a first commit make it one.",
        folders.show_from_home(&folders.project)
    );
    let key = folders.repository_data();
    let home =
        file::real_path(&folders.data).join(FOLDER_NAME).join(key.file_name().unwrap_or_default());
    Ok((home, folders.project.clone()))
}

fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_'),
        "`{name}` cannot name a worktree. Use up to {MAX_NAME_BYTES} letters, digits, - and _, as in fix-login."
    );
    Ok(())
}

impl Worktree {
    /// The worktree that the agent is working in, if it is in one.
    pub fn current(folders: &Folders) -> Option<Self> {
        let all = folders.project.parent()?.parent().filter(|it| it.ends_with(FOLDER_NAME))?;
        if all.parent()? != file::real_path(&folders.data) {
            return None;
        }
        Self::at(folders.project.clone())
    }

    fn at(path: PathBuf) -> Option<Self> {
        let record = serde_json::from_slice(&fs::read(path.with_extension("json")).ok()?).ok()?;
        if !path.join(".git").is_file() {
            return None;
        }
        Some(Self { name: path.file_name()?.to_str()?.into(), path, record })
    }

    /// All of the project's, by name.
    pub fn all(folders: &Folders) -> Result<Vec<Self>> {
        let (home, _) = home_and_project(folders)?;
        let mut all: Vec<_> = file::entries(&home).filter_map(Self::at).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    pub fn find(folders: &Folders, name: &str) -> Result<Option<Self>> {
        let (home, _) = home_and_project(folders)?;
        check_name(name)?;
        Ok(Self::at(home.join(name)))
    }

    /// The same, with an error if there is none.
    pub fn named(folders: &Folders, name: &str) -> Result<Self> {
        let found = Self::find(folders, name)?;
        found.with_context(|| {
            format!("There is no worktree `{name}`. `agent worktrees list` shows those there are.")
        })
    }

    /// Checks out the project's `HEAD` on a new branch, or the branch that an earlier worktree of
    /// this name left, and gives it the project's ignored files. `hidden` are the variables that
    /// git's hooks must not see.
    pub async fn create(
        folders: &Folders,
        name: &str,
        hidden: Vec<String>,
        cancel: &CancellationToken,
    ) -> Result<(Self, ignored::Supplied)> {
        let (home, project) = home_and_project(folders)?;
        check_name(name)?;
        let git = Git::at(&project).hiding(hidden);
        ensure!(
            git.resolve("HEAD").is_some(),
            "A worktree starts from a commit, and this project has none yet."
        );
        file::create_private_dir(&home)
            .with_context(|| format!("cannot make {}", home.display()))?;
        let path = home.join(name);
        let place = path.to_str().context("the data folder's name is not UTF-8; set AGENT_HOME")?;
        let branch = format!("{BRANCH_PREFIX}{name}");
        // A start that was stopped may have got this far.
        if !path.join(".git").is_file() {
            // Git remembers a worktree whose folder was deleted, and would refuse the name.
            if !path.exists() {
                git.run(&["worktree", "remove", place]).or_log("forget a deleted worktree");
            }
            let arguments: &[&str] = match git.resolve(&format!("refs/heads/{branch}")) {
                Some(_) => &["worktree", "add", "--quiet", place, &branch],
                None => &["worktree", "add", "--quiet", "--no-track", "-b", &branch, place, "HEAD"],
            };
            git.run_with_hooks(arguments, cancel).await.context("cannot make the worktree")?;
        }
        let supplied = ignored::supply(&project, &path)?;
        let is_set_up = supplied.missing.is_empty() && !supplied.cloned.is_empty();
        let record = Record { project, missing: supplied.missing.clone(), is_set_up };
        let worktree = Self { name: name.into(), path, record };
        merge::note_start(&worktree)?;
        worktree.save()?;
        Ok((worktree, supplied))
    }

    fn save(&self) -> Result<()> {
        let path = self.path.with_extension("json");
        file::replace_private(&path, &serde_json::to_vec(&self.record)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn project(&self) -> &PathBuf {
        &self.record.project
    }

    pub fn is_set_up(&self) -> bool {
        self.record.is_set_up
    }

    pub fn mark_set_up(&mut self) -> Result<()> {
        self.record.is_set_up = true;
        self.save()
    }

    /// What the project has and the worktree still lacks, such as `node_modules`.
    pub fn missing(&self) -> Vec<String> {
        let is_missing = |name: &&PathBuf| {
            let path = self.path.join(name);
            !path.is_file() && file::entries(&path).next().is_none()
        };
        self.record
            .missing
            .iter()
            .filter(is_missing)
            .map(|name| name.display().to_string())
            .collect()
    }

    fn lock_file(&self) -> Result<File> {
        Ok(file::append_private(&self.path.with_extension("lock"))?)
    }

    /// The worktree counts as in use for as long as the result lives.
    pub fn occupy(&self) -> Result<File> {
        let lock = self.lock_file()?;
        lock.try_lock_shared().or_log("mark a worktree as in use");
        Ok(lock)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock_file()
            .is_ok_and(|lock| matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)))
    }

    /// The files that hold work which the project does not have, ignored ones included.
    pub fn unmerged(&self) -> Result<Vec<PathBuf>> {
        let mut names = merge::unmerged(self)?;
        names.extend(ignored::changed(self.project(), &self.path)?);
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// Removes it, whatever it holds. Returns the name of its branch if that stays, as one with
    /// commits of its own does.
    pub fn remove(self) -> Result<Option<String>> {
        let git = Git::at(self.project());
        git.run(&["worktree", "remove", "--force", &self.path.to_string_lossy()])
            .context("cannot remove the worktree")?;
        for ending in ["json", "lock"] {
            fs::remove_file(self.path.with_extension(ending)).or_log("remove a worktree's record");
        }
        let branch = format!("{BRANCH_PREFIX}{}", self.name);
        git.run(&["branch", "--delete", &branch]).or_log("delete a worktree's branch");
        Ok(git.resolve(&format!("refs/heads/{branch}")).map(|_| branch))
    }
}
