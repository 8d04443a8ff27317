//! Commits what a session changed, and nothing else.
//!
//! The commit is built in an index of its own, so the real one changes only once it is made.

pub(super) mod index;
mod parting;
mod stashes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use self::index::{Blob, Blobs};
pub use self::parting::{Share, Uncommitted};
use super::Workspace;
use super::checkpoint::git_state;
use super::ownership::Work;
use crate::host;
use crate::host::git::{self, Git};
use crate::host::scratch::ScratchFolder;
use crate::protocol::{FileChange, GitHead};

/// A commit that is ready to be made.
pub struct Draft {
    git: Git,
    /// Works on the index that holds the commit.
    own: Git,
    files: Vec<Uncommitted>,
    head: GitHead,
    /// The files of `HEAD`.
    before: Blobs,
    _scratch: ScratchFolder,
}

/// A commit that was made.
pub struct Committed {
    pub id: String,
    /// Where `HEAD` was before.
    pub head: GitHead,
    /// Why the real index could not be brought up to date, if it could not.
    pub stale_index: Option<anyhow::Error>,
}

impl Workspace {
    /// Finds what there is to commit of `work`. It also returns the files that belong to
    /// repositories inside this one.
    pub async fn uncommitted(
        &self,
        git: &Git,
        work: Work,
    ) -> Result<(Vec<Uncommitted>, Vec<PathBuf>)> {
        let git = git.clone();
        let store = self.watcher().store;
        host::blocking(move || {
            let root = git.folder();
            if let Some(operation) = git.operation_under_way()? {
                bail!(
                    "Nothing was committed, as a {operation} is under way. Stage what is resolved \
                     with git add, and conclude it with git {operation} --continue."
                );
            }
            let mut steps = BTreeMap::<PathBuf, Vec<_>>::new();
            let mut nested = BTreeSet::new();
            for change in work.changes {
                let Ok(name) = change.path.strip_prefix(root) else { continue };
                let top = change.path.ancestors().skip(1).find(|it| it.join(".git").exists());
                if top == Some(root) && !name.iter().any(|part| part == ".git") {
                    steps.entry(name.into()).or_default().push(change);
                } else if !change.is_of_folder() {
                    nested.insert(change.path);
                }
            }
            let mixed = stashes::drop_applied(&git, &store, &work.users_stashes, &mut steps);
            steps.retain(|_, steps| !steps.iter().all(FileChange::is_of_folder));
            let scratch = ScratchFolder::new()?;
            let mut files = parting::part(&git, &store, &scratch.path().canonicalize()?, steps)?;
            for file in files.iter_mut().filter(|file| mixed.contains(&file.name)) {
                file.share = Share::Tangled;
            }
            for name in work.first_index.iter().flat_map(|tree| no_longer_tracked(&git, tree)) {
                files.retain(|file| file.name != name);
                files.push(Uncommitted::removal(name));
            }
            Ok((files, nested.into_iter().collect()))
        })
        .await
    }
}

/// The files that are still there, and have left the index since it held `tree`, as after
/// `git rm --cached`.
fn no_longer_tracked(git: &Git, tree: &str) -> Vec<PathBuf> {
    let [since_tree, since_head] = [tree, "HEAD"].map(|earlier| {
        let arguments =
            ["diff-index", "--cached", "--diff-filter=D", "--name-only", "-z", earlier, "--"];
        git::paths_in(&git.run(&arguments).unwrap_or_default())
            .map(PathBuf::from)
            .collect::<BTreeSet<_>>()
    });
    since_tree
        .intersection(&since_head)
        .filter(|name| git.folder().join(name).is_file())
        .cloned()
        .collect()
}

impl Draft {
    /// A file that is tangled goes in whole.
    pub async fn new(git: &Git, files: Vec<Uncommitted>) -> Result<Self> {
        let git = git.clone();
        host::blocking(move || {
            let scratch = ScratchFolder::new()?;
            let head = git_state::head_of(&git);
            let own = index::of_head(&git, &scratch.path().join("index"))?;
            let before = index::entries(&own)?;
            index::set(&own, files.iter().map(|file| (file.name.as_path(), file.blob())))?;
            Ok(Self { git, own, files, head, before, _scratch: scratch })
        })
        .await
    }

    /// The commit as a diff without the files that are `withheld`, and the subjects of the latest
    /// commits, as a sample of the project's style.
    pub async fn diff_and_subjects(&self, withheld: Vec<PathBuf>) -> Result<(String, String)> {
        let git = self.own.clone();
        host::blocking(move || {
            let left_out: Vec<_> = withheld
                .iter()
                .map(|name| format!(":(exclude,literal){}", name.display()))
                .collect();
            let mut arguments =
                vec!["diff", "--cached", "--no-color", "--no-ext-diff", "--no-textconv", "--"];
            arguments.extend(left_out.iter().map(String::as_str));
            // Before the first commit there is no log.
            let subjects =
                git.line(&["log", "-5", "--no-show-signature", "--format=%s"]).unwrap_or_default();
            Ok((git.line(&arguments)?, subjects))
        })
        .await
    }

    /// Makes the commit, with git's hooks. After an error, `HEAD` and the index are as they were.
    pub async fn commit(self, message: &str, cancel: &CancellationToken) -> Result<Committed> {
        let git = self.git.clone();
        let own = self.own.clone();
        let head = self.head.clone();
        let left_out = host::blocking(move || {
            ensure!(
                git_state::head_of(&git) == head,
                "Git's HEAD has moved meanwhile. Use /commit again."
            );
            let lock = git.folders()?.own.join("index.lock");
            ensure!(
                !lock.exists(),
                "Git is busy. If no other git is running, remove {}.",
                lock.display()
            );
            own.run(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"])
        })
        .await?;
        let ran =
            self.own.run_with_hooks(&["commit", "--quiet", "--message", message], cancel).await;
        host::blocking(move || {
            // The commit stands if git was stopped only in a hook that runs after it.
            let made = self.git.resolve("HEAD").filter(|id| Some(id) != self.head.commit.as_ref());
            let is_ours = |id: &String| {
                self.git.resolve(&format!("{id}^{{tree}}")) == self.own.line(&["write-tree"]).ok()
            };
            let Some(id) = made.filter(|id| ran.is_ok() || is_ours(id)) else {
                ran?;
                bail!("Git made no commit.");
            };
            let after = index::entries(&self.own)?;
            if let Some(name) = self.added_by_a_hook(&after, &left_out)? {
                match &self.head.commit {
                    Some(old) => self.git.run(&["update-ref", "HEAD", old, &id]),
                    None => self.git.run(&["update-ref", "-d", "HEAD", &id]),
                }
                .context(
                    "A hook added your own changes to the commit, which could not be taken back",
                )?;
                bail!(
                    "Nothing was committed, as a hook staged all of {}, with changes that are not \
                     this session's. Stash or commit those first.",
                    name.display()
                );
            }
            let stale_index = self.update_real_index(&after).err();
            Ok(Committed { id, head: self.head, stale_index })
        })
        .await
    }

    /// A file in which the commit has something of the user's, because a hook staged it whole.
    /// `left_out` lists the files that differed from the draft.
    fn added_by_a_hook(&self, after: &Blobs, left_out: &[u8]) -> Result<Option<PathBuf>> {
        let ours: BTreeSet<_> = self.files.iter().map(|file| file.name.as_path()).collect();
        for name in git::paths_in(left_out).filter(|name| !ours.contains(name)) {
            if after.get(name) != self.before.get(name) {
                return Ok(Some(name.into()));
            }
        }
        for file in &self.files {
            let (Share::Part(part), Some(now), Some(committed)) =
                (&file.share, &file.now, after.get(&file.name))
            else {
                continue;
            };
            if committed == part {
                continue;
            }
            let part = part.read(&self.git)?;
            let squeezed = |line: &str| line.split_whitespace().collect::<String>();
            let users = parting::lines_not_in(&part, &now.read(&self.git)?);
            let users: BTreeSet<_> =
                users.lines().map(squeezed).filter(|line| !line.is_empty()).collect();
            let added = parting::lines_not_in(&part, &committed.read(&self.git)?);
            if committed == now || added.lines().any(|line| users.contains(&squeezed(line))) {
                return Ok(Some(file.name.clone()));
            }
        }
        Ok(None)
    }

    /// Stages what was committed. What the user had staged in the same files stays staged.
    fn update_real_index(&self, after: &Blobs) -> Result<()> {
        let staged = index::entries(&self.git)?;
        let files: HashMap<_, _> =
            self.files.iter().map(|file| (file.name.as_path(), file)).collect();
        let mut updates = BTreeMap::new();
        for name in self.before.keys().chain(after.keys()).map(PathBuf::as_path) {
            let (old, new) = (self.before.get(name), after.get(name));
            if old == new || staged.get(name) == new || updates.contains_key(name) {
                continue;
            }
            let Some(staged) = staged.get(name).filter(|staged| Some(*staged) != old) else {
                updates.insert(name, new.cloned());
                continue;
            };
            let is_sessions = |file: &&Uncommitted| {
                !matches!(file.share, Share::Part(_))
                    && staged
                        .hashes(&self.git, name)
                        .iter()
                        .any(|hash| file.versions.contains(hash))
            };
            let merged = match (old, new) {
                _ if files.get(name).is_some_and(is_sessions) => new.cloned(),
                (Some(old), Some(new)) => {
                    Blob::merge(&self.git, old, staged, new)?.or_else(|| Some(new.clone()))
                }
                _ => new.cloned(),
            };
            updates.insert(name, merged);
        }
        index::set(&self.git, updates.iter().map(|(name, blob)| (*name, blob.as_ref())))
    }
}

/// Git for the repository at `root`. `hidden` are the variables that its hooks must not see.
pub fn repository(root: &Path, hidden: Vec<String>) -> Result<Git> {
    ensure!(root.join(".git").exists(), "This project is no git repository; !git init makes one.");
    Ok(Git::at(root).hiding(hidden))
}
