//! Merges a worktree's files with its project's, as they are on disk, committed or not.
//!
//! Each side is made a commit that no branch has, and git merges those in memory. Two refs of the
//! worktree note what has passed between the sides, so that a later merge starts from there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Worktree;
use crate::host::git::{self, Git};
use crate::host::scratch::ScratchFolder;
use crate::host::{self, file};
use crate::protocol::{FileChange, FileState, GitChange, GitItem};
use crate::workspace::Workspace;
use crate::workspace::checkpoint::Store;
use crate::workspace::checkpoint::git_state::MERGE_REFS;
use crate::workspace::commit::index;

/// The worktree's files, as the project was last given them.
const GIVEN: &str = "given";
/// The project's files, as the worktree last took them.
const TAKEN: &str = "taken";
/// A larger file is not searched for markers, nor brought to the worktree if it is untracked.
const MAX_FILE_BYTES: u64 = 10_000_000;

/// What merging the two sides comes to.
pub struct Merge {
    worktree: Worktree,
    project: Side,
    work: Side,
    /// The merged files. Those in conflict have markers.
    tree: String,
    /// The paths in conflict, from the top of the repository.
    pub conflicts: Vec<PathBuf>,
    /// The paths whose merged lines the project has changed since. That may have been further work
    /// on them, or a replacement.
    pub overwritten: Vec<PathBuf>,
}

/// The files of one working tree, as a commit.
struct Side {
    git: Git,
    tree: String,
    commit: String,
}

/// What brings one side to the merged files.
pub struct Transfer {
    pub changes: Vec<FileChange>,
    /// The changed submodules, which it cannot bring.
    pub submodules: Vec<PathBuf>,
    /// Notes that the transfer was made.
    pub record: GitChange,
}

fn ref_name(which: &str) -> String {
    format!("{MERGE_REFS}/{which}")
}

fn commit(git: &Git, tree: &str, parents: &[&String]) -> Result<String> {
    let mut arguments = vec!["-c", "user.name=agent", "-c", "user.email=agent@localhost"];
    arguments.extend(["commit-tree", "--no-gpg-sign", "-m", "Files at a merge", tree]);
    for parent in BTreeSet::from_iter(parents) {
        arguments.extend(["-p", parent]);
    }
    git.line(&arguments)
}

/// Returns the merged tree, and the paths in conflict.
fn merge_commits(git: &Git, ours: &str, theirs: &str) -> Result<(String, Vec<PathBuf>)> {
    let arguments =
        ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs];
    let ran = git.attempt(&arguments, &[])?;
    ensure!(ran.code != 129, "Merging a worktree needs git 2.38 or later.");
    let mut fields = git::paths_in(&ran.stdout);
    let (Some(tree), ..=1) = (fields.next(), ran.code) else { bail!(git::Refused(ran.stderr)) };
    let mut conflicts: Vec<_> = fields.map(PathBuf::from).collect();
    if ran.code == 1 && conflicts.is_empty() {
        conflicts.push("a renamed folder".into());
    }
    Ok((tree.display().to_string(), conflicts))
}

impl Side {
    /// `own` works on an index that holds the side's files.
    fn of(git: &Git, own: &Git) -> Result<Self> {
        let tree = own.line(&["write-tree"])?;
        let head = git
            .resolve("HEAD")
            .with_context(|| format!("{} has no commit.", git.folder().display()))?;
        Ok(Self { commit: commit(git, &tree, &[&head])?, tree, git: git.clone() })
    }

    /// What it still has of the files that it received as `earlier`, as a commit. The user may have
    /// discarded some since. Those in which the same lines were edited count as kept, and are returned too.
    fn kept_of(&self, earlier: &str, index: &Path) -> Result<(String, Vec<PathBuf>)> {
        let (tree, conflicts) = merge_commits(&self.git, &self.commit, earlier)?;
        let mut discarded = differences(&self.git, &self.tree, &tree)?;
        discarded.retain(|name, _| !conflicts.contains(name));
        if discarded.is_empty() {
            return Ok((earlier.into(), conflicts));
        }
        let base = self.git.line(&["merge-base", &self.commit, earlier])?;
        let own = self.git.with_index_copy(index)?;
        own.run(&["read-tree", &base])?;
        let original = index::entries(&own)?;
        own.run(&["read-tree", earlier])?;
        index::set(&own, discarded.keys().map(|name| (name.as_path(), original.get(name))))?;
        Ok((commit(&self.git, &own.line(&["write-tree"])?, &[&earlier.into()])?, conflicts))
    }
}

/// The paths in which two trees differ, and whether each is a submodule.
fn differences(git: &Git, one: &str, other: &str) -> Result<BTreeMap<PathBuf, bool>> {
    let output = git.run(&["diff-tree", "-r", "-z", "--no-renames", one, other])?;
    let fields: Vec<_> = git::paths_in(&output).collect();
    let is_submodule = |modes: &Path| {
        modes.to_string_lossy().trim_start_matches(':').split(' ').any(|it| it == "160000")
    };
    Ok(fields.chunks_exact(2).map(|pair| (pair[1].into(), is_submodule(pair[0]))).collect())
}

fn with_all_files(git: &Git, index: &Path) -> Result<Git> {
    let own = git.with_index_copy(index)?;
    own.run(&["add", "--all"])?;
    Ok(own)
}

/// Notes the files that a new worktree starts with.
pub(super) fn note_start(worktree: &Worktree) -> Result<()> {
    let scratch = ScratchFolder::new()?;
    let git = Git::at(&worktree.path);
    let start = Side::of(&git, &with_all_files(&git, &scratch.path().join("index"))?)?;
    // A branch that was left from an earlier worktree has commits that the project lacks.
    let head = Git::at(worktree.project()).resolve("HEAD").context("The project has no commit.")?;
    let is_new = git.is_ancestor("HEAD", &head);
    let shared = if is_new { start.commit } else { git.line(&["merge-base", "HEAD", &head])? };
    for which in [GIVEN, TAKEN] {
        git.run(&["update-ref", &ref_name(which), &shared])?;
    }
    Ok(())
}

/// The files in which the worktree has something that the project lacks.
pub(super) fn unmerged(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let merge = Merge::of(worktree, &[])?;
    let mut names: Vec<_> = merge.differences(&merge.project)?.into_keys().collect();
    names.extend(merge.conflicts);
    names.extend(merge.overwritten);
    Ok(names)
}

impl Merge {
    /// It blocks. `hidden` are the variables that git's filters must not see.
    pub fn of(worktree: &Worktree, hidden: &[String]) -> Result<Self> {
        let [ours, theirs] =
            [worktree.project(), &worktree.path].map(|it| Git::at(it).hiding(hidden.to_vec()));
        Self::between(worktree, ours, theirs, BTreeSet::new())
    }

    /// The same merge with the project's untracked files, which its other changes may need.
    fn with_untracked(self) -> Result<Self> {
        let ours = self.project.git;
        let listing = ours.run(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let is_small = |name: &&Path| {
            ours.folder().join(name).metadata().is_ok_and(|it| it.len() <= MAX_FILE_BYTES)
        };
        let names = git::paths_in(&listing).filter(is_small).map(PathBuf::from).collect();
        Self::between(&self.worktree, ours, self.work.git, names)
    }

    /// Of the project's untracked files, it takes `names` and those that the worktree has too.
    fn between(
        worktree: &Worktree,
        ours: Git,
        theirs: Git,
        mut names: BTreeSet<PathBuf>,
    ) -> Result<Self> {
        let scratch = ScratchFolder::new()?;
        for (git, place) in [(&ours, "project"), (&theirs, "worktree")] {
            if let Some(operation) = git.operation_under_way()? {
                bail!("A {operation} is under way in the {place}. Conclude it first.");
            }
        }
        let work_index = with_all_files(&theirs, &scratch.path().join("worktree"))?;
        let mut work = Side::of(&theirs, &work_index)?;

        let project_index = ours.with_index_copy(&scratch.path().join("project"))?;
        project_index.run(&["add", "--update"])?;
        let tracked = index::entries(&project_index)?;
        names.extend(index::entries(&work_index)?.into_keys());
        let earlier =
            [GIVEN, TAKEN].map(|which| theirs.resolve(&format!("{}^{{commit}}", ref_name(which))));
        for commit in earlier.iter().flatten() {
            let listing = theirs.run(&["ls-tree", "-r", "-z", "--name-only", commit])?;
            names.extend(git::paths_in(&listing).map(PathBuf::from));
        }
        let untracked: Vec<_> =
            names.iter().filter(|it| !tracked.contains_key(*it)).map(PathBuf::as_path).collect();
        index::convert(&project_index, &untracked)?;
        let mut project = Side::of(&ours, &project_index)?;

        let mut shared = Vec::new();
        let mut overwritten = Vec::new();
        if let [Some(given), _] = &earlier {
            let (kept, edited) = project.kept_of(given, &scratch.path().join(GIVEN))?;
            shared.push(kept);
            overwritten = edited;
        }
        if let [_, Some(taken)] = &earlier {
            shared.push(work.kept_of(taken, &scratch.path().join(TAKEN))?.0);
        }
        for side in [&mut project, &mut work] {
            let parents: Vec<_> = [&side.commit].into_iter().chain(&shared).collect();
            side.commit = commit(&side.git, &side.tree, &parents)?;
        }
        let (tree, conflicts) = merge_commits(&ours, &project.commit, &work.commit)?;
        Ok(Self { worktree: worktree.clone(), project, work, tree, conflicts, overwritten })
    }

    /// Fails if the worktree would bring markers of a conflict into the project.
    pub fn require_resolved(&self) -> Result<()> {
        let has_markers = |tree: &Path, name: &Path| {
            let content = file::read(&tree.join(name), MAX_FILE_BYTES).unwrap_or_default();
            let mut lines = content.split(|byte| *byte == b'\n');
            lines.any(|line| line.starts_with(b"<<<<<<< "))
                && lines.any(|line| line.starts_with(b">>>>>>> "))
        };
        for name in self.differences(&self.project)?.keys() {
            ensure!(
                !has_markers(&self.worktree.path, name)
                    || has_markers(self.worktree.project(), name),
                "{} still has the markers of a conflict. Resolve it in the worktree first.",
                name.display()
            );
        }
        Ok(())
    }

    /// The paths in which the merged files differ from `side`, and whether each is a submodule.
    fn differences(&self, side: &Side) -> Result<BTreeMap<PathBuf, bool>> {
        differences(&side.git, &side.tree, &self.tree)
    }

    fn transfer(&self, store: &Store, to: &Side, from: &Side, which: &str) -> Result<Transfer> {
        let (submodules, files): (Vec<_>, Vec<_>) =
            self.differences(to)?.into_iter().partition(|(_, it)| *it);
        let scratch = ScratchFolder::new()?;
        let out = scratch.path().canonicalize()?.join("files");
        fs::create_dir(&out)?;
        // Git writes the files out, so that they get the line endings and filters of a checkout.
        let merged = to.git.with_index_copy(&scratch.path().join("index"))?;
        merged.run(&["read-tree", "--reset", &self.tree])?;
        let kept = index::entries(&merged)?;
        let names = files.iter().map(|(name, _)| name).filter(|name| kept.contains_key(*name));
        let prefix = format!("--prefix={}/", out.display());
        merged.feed(
            &["checkout-index", "--ignore-skip-worktree-bits", &prefix, "-z", "--stdin"],
            &git::path_list(names),
        )?;

        let root = to.git.folder();
        let mut changes = BTreeMap::new();
        for (name, _) in files {
            let before = store.snapshot(&root.join(&name));
            let mut after = store.snapshot(&out.join(&name));
            ensure!(
                !before.lacks_snapshot() && !after.lacks_snapshot(),
                "{} is too large to merge. Commit it, and use git merge.",
                name.display()
            );
            // Git knows only whether a file is executable, so the rest of its mode stays.
            if let (FileState::File { mode: old, .. }, FileState::File { mode, .. }) =
                (&before, &mut after)
                && (*old ^ *mode) & 0o100 == 0
            {
                *mode = *old;
            }
            changes.insert(root.join(&name), FileChange::new(root.join(name), before, after));
        }
        add_folders(store, root, &out, &mut changes)?;
        let item = GitItem::Ref { name: ref_name(which) };
        let before = self.work.git.resolve(&ref_name(which));
        Ok(Transfer {
            changes: changes.into_values().filter(|it| it.before != it.after).collect(),
            submodules: submodules.into_iter().map(|(name, _)| name).collect(),
            record: GitChange {
                repository: self.worktree.path.clone(),
                item,
                before,
                after: Some(from.commit.clone()),
                place: None,
            },
        })
    }
}

/// Adds the folders under `root` that the files in `out` need, and the removal of those that
/// `changes` leave empty.
fn add_folders(
    store: &Store,
    root: &Path,
    out: &Path,
    changes: &mut BTreeMap<PathBuf, FileChange>,
) -> Result<()> {
    let inside =
        changes.keys().flat_map(|path| path.ancestors().skip(1).take_while(|it| *it != root));
    let folders: BTreeSet<_> = inside.map(PathBuf::from).collect();
    // The deepest come first, since a folder may hold nothing but another that goes.
    for folder in folders.into_iter().rev() {
        let name = folder.strip_prefix(root)?;
        let before = store.snapshot(&folder);
        let wanted = store.snapshot(&out.join(name));
        let goes =
            |path: PathBuf| changes.get(&path).is_some_and(|it| it.after == FileState::Absent);
        let after = match (&before, &wanted) {
            _ if changes.contains_key(&folder) => continue,
            (FileState::Folder { .. }, FileState::Absent) if file::entries(&folder).all(goes) => {
                FileState::Absent
            }
            (FileState::Folder { .. }, _) | (_, FileState::Absent) => continue,
            (FileState::Absent, _) => wanted,
            _ => bail!("{} is in the way of a folder. Move it first.", folder.display()),
        };
        changes.insert(folder.clone(), FileChange::new(folder, before, after));
    }
    Ok(())
}

impl Workspace {
    /// What gives the project the merged files.
    pub async fn merge_into_project(&self, merge: Merge) -> Result<Transfer> {
        let store = self.watcher().store;
        host::blocking(move || merge.transfer(&store, &merge.project, &merge.work, GIVEN)).await
    }

    /// What gives the worktree the merged files, with the markers of their conflicts.
    pub async fn merge_into_worktree(&self, merge: Merge) -> Result<Transfer> {
        let store = self.watcher().store;
        host::blocking(move || {
            let merge = merge.with_untracked()?;
            merge.transfer(&store, &merge.work, &merge.project, TAKEN)
        })
        .await
    }
}
