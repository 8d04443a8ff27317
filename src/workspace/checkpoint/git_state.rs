//! Notes a repository's branches, tags, stash and index with each checkpoint, and brings back what
//! a command discarded. Undo leaves new commits and branches, since they may have been pushed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};

use super::stamp::Stamp;
use crate::host::git::{Git, GitFolders};
use crate::host::scratch::ScratchFolder;
use crate::host::{OrLog, lock};
use crate::protocol::{GitChange, GitHead, GitItem};

/// Branches of remotes are left out, as a fetch brings them back.
const REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/notes", "refs/stash"];
/// Where `/merge` notes what it has merged. Each worktree has its own.
pub const MERGE_REFS: &str = "refs/worktree/agent";

/// In a working tree's git folder, what a merge or its like keeps while it is under way.
pub const OPERATION_FILES: [&str; 5] =
    ["MERGE_HEAD", "rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD"];

/// Where one repository stands.
#[derive(Debug)]
pub struct GitState {
    pub head: GitHead,
    items: BTreeMap<GitItem, String>,
    /// The branches that other worktrees have checked out. They are somebody else's to move.
    taken: BTreeSet<GitItem>,
    /// The entries of the stash, the oldest first.
    stash: Vec<GitItem>,
}

/// Remembers each repository's state, so that git is asked only after its files have changed.
#[derive(Debug, Clone, Default)]
pub struct Repositories(Arc<Mutex<HashMap<PathBuf, Known>>>);

#[derive(Debug)]
struct Known {
    stamps: Vec<Stamp>,
    state: Option<Arc<GitState>>,
}

impl Repositories {
    /// Returns `None` if `tree` is not the top of a repository that git can read.
    pub fn state_of(&self, tree: &Path) -> Option<Arc<GitState>> {
        let stamps = stamps_of(&GitFolders::of(tree)?);
        if stamps.is_empty() {
            return None;
        }
        let mut known = lock(&self.0);
        if let Some(known) = known.get(tree).filter(|known| known.stamps == stamps) {
            return known.state.clone();
        }
        let state = GitState::read(&Git::at(tree)).ok_or_log("read git's state").map(Arc::new);
        known.insert(tree.into(), Known { stamps, state: state.clone() });
        state
    }
}

fn stamps_of(GitFolders { own, common }: &GitFolders) -> Vec<Stamp> {
    let mut places = Vec::from(["HEAD", "index", "reftable"].map(|name| own.join(name)));
    let shared = REFS.iter().chain(&["packed-refs", "logs/refs/stash", "reftable"]);
    places.extend(shared.map(|name| common.join(name)));
    let mut stamps = Vec::new();
    while let Some(place) = places.pop() {
        let Ok(metadata) = place.symlink_metadata() else { continue };
        stamps.push(Stamp::of(&(&metadata).into()));
        // Git replaces a ref by renaming, so the stamp of its folder is enough.
        if metadata.is_dir() {
            let entries = place.read_dir().into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            places.extend(folders.map(|entry| entry.path()));
        }
    }
    stamps
}

impl GitState {
    fn read(git: &Git) -> Result<Self> {
        let format = "--format=%(HEAD) %(objectname) %(refname) %(worktreepath)";
        let listing = git.line(&[&["for-each-ref", format, MERGE_REFS], &REFS[..]].concat())?;
        let mut head = None;
        let mut items = BTreeMap::new();
        let mut taken = BTreeSet::new();
        let mut stash = Vec::new();
        for line in listing.lines() {
            let mut fields = line.get(2..).unwrap_or_default().splitn(3, ' ');
            let (Some(id), Some(name)) = (fields.next(), fields.next()) else { continue };
            if name == "refs/stash" {
                let entries = stash_entries(git)?;
                stash.extend(entries.iter().rev().map(|(item, _)| item.clone()));
                items.extend(entries);
                continue;
            }
            let item = GitItem::Ref { name: name.into() };
            if line.starts_with('*') {
                head = Some(GitHead { branch: Some(name.into()), commit: Some(id.into()) });
            } else if fields.next().is_some_and(|worktree| !worktree.is_empty()) {
                taken.insert(item.clone());
            }
            items.insert(item, id.to_owned());
        }
        // An index with conflicts is no tree.
        if let Some(tree) = staged_tree(git).ok_or_log("note what is staged") {
            items.insert(GitItem::Index, tree);
        }
        Ok(Self { head: head.unwrap_or_else(|| head_of(git)), items, taken, stash })
    }

    /// What differs in the `later` state of `repository`.
    pub fn changes_to(&self, later: &Self, repository: &Path) -> Vec<GitChange> {
        let mut changes = Vec::new();
        for item in self.items.keys().chain(later.items.keys()).collect::<BTreeSet<_>>() {
            let before = self.items.get(item).cloned();
            let after = later.items.get(item).cloned();
            if before != after && !self.taken.contains(item) && !later.taken.contains(item) {
                changes.push(GitChange {
                    repository: repository.into(),
                    item: item.clone(),
                    before,
                    after,
                    place: self.stash.iter().position(|entry| entry == item),
                });
            }
        }
        changes
    }

    /// Git prunes an unreachable object two weeks after it was written, however lately it was still
    /// in use. This writes anew what `changes` have put out of reach, so that undo has that long.
    pub fn keep_discarded(&self, changes: &[GitChange], repository: &Path) {
        let changes = changes.iter().filter(|change| change.item != GitItem::Index);
        let mut input: String =
            changes.flat_map(|it| &it.before).map(|id| format!("{id}\n")).collect();
        if input.is_empty() {
            return;
        }
        let Some(folders) = GitFolders::of(repository) else { return };
        input.extend(self.items.values().map(|id| format!("^{id}\n")));
        let name = folders.common.join("objects/pack/pack");
        let arguments =
            ["pack-objects", "--revs", "--non-empty", "--quiet", &name.to_string_lossy()];
        Git::at(repository).feed(&arguments, input.as_bytes()).or_log("keep what git discarded");
    }
}

pub fn head_of(git: &Git) -> GitHead {
    GitHead {
        branch: git.line(&["symbolic-ref", "--quiet", "HEAD"]).ok(),
        commit: git.resolve("HEAD"),
    }
}

/// The latest entry comes first.
pub fn stash_entries(git: &Git) -> Result<Vec<(GitItem, String)>> {
    let listing = git.line(&["stash", "list", "--no-show-signature", "--format=%ct %H %gs"])?;
    let entry = |line: &str| {
        let (made, rest) = line.split_once(' ')?;
        let (commit, message) = rest.split_once(' ').unwrap_or((rest, ""));
        let item = GitItem::Stash {
            made: made.parse().ok()?,
            commit: commit.into(),
            message: message.into(),
        };
        Some((item, commit.to_owned()))
    };
    Ok(listing.lines().filter_map(entry).collect())
}

/// A copy is used, because git would lock the index against the user's own commands.
fn staged_tree(git: &Git) -> Result<String> {
    let scratch = ScratchFolder::new()?;
    git.with_index_copy(&scratch.path().join("index"))?.line(&["write-tree", "--missing-ok"])
}

/// What a run of changes comes to, item by item.
pub fn net<'a>(changes: impl IntoIterator<Item = &'a GitChange>) -> Vec<GitChange> {
    let mut by_item = BTreeMap::new();
    for change in changes {
        let sum =
            by_item.entry((&change.repository, &change.item)).or_insert_with(|| change.clone());
        sum.after.clone_from(&change.after);
    }
    let mut sums: Vec<_> = by_item.into_values().filter(|it| it.before != it.after).collect();
    // Entries of the stash go back from the bottom up.
    sums.sort_by_key(|change| (change.place, Reverse(change.place.map(|_| change.item.clone()))));
    sums
}

/// Whether `change` may have put somebody's work out of reach.
pub fn is_loss(change: &GitChange) -> bool {
    match (&change.item, &change.before, &change.after) {
        (_, None, _) => false,
        (GitItem::Index, _, after) => after.is_some(),
        (GitItem::Ref { name }, Some(before), Some(after)) if name.starts_with("refs/heads/") => {
            !Git::at(&change.repository).is_ancestor(before, after)
        }
        _ => true,
    }
}

/// Makes `change`, if its item is still as it expects.
pub fn apply(change: &GitChange) -> Result<()> {
    let GitChange { repository, item, before, after, place } = change;
    let git = Git::at(repository);
    if let Some(operation) = git.operation_under_way()? {
        bail!("a {operation} is under way; `git {operation} --abort` takes it back");
    }
    let state = GitState::read(&git)?;
    if state.items.get(item) == after.as_ref() {
        return Ok(());
    }
    ensure!(state.items.get(item) == before.as_ref(), "changed since");
    ensure!(!state.taken.contains(item), "another worktree has it checked out");
    let old = before.as_deref().unwrap_or_default();
    match (item, after) {
        (GitItem::Ref { name }, Some(id)) => {
            git.run(&["update-ref", "-m", "undo", "--", name, id, old])
        }
        (GitItem::Ref { name }, None) => git.run(&["update-ref", "-d", "--", name, old]),
        (GitItem::Stash { .. }, Some(_)) => {
            let above = place.and_then(|place| state.stash.get(place..)).unwrap_or_default();
            return insert_in_stash(&git, item, above);
        }
        (GitItem::Stash { .. }, None) => {
            let place = stash_entries(&git)?.iter().position(|(other, _)| other == item);
            git.run(&["stash", "drop", &format!("stash@{{{}}}", place.context("changed since")?)])
        }
        (GitItem::Index, tree) => {
            git.run(&["read-tree", "--reset", "--", tree.as_deref().context("it had conflicts")?])
        }
    }?;
    Ok(())
}

/// Git adds only at the top, so the entries `above` are added again, and then dropped below.
fn insert_in_stash(git: &Git, entry: &GitItem, above: &[GitItem]) -> Result<()> {
    for item in [entry].into_iter().chain(above) {
        if let GitItem::Stash { commit, message, .. } = item {
            git.run(&["stash", "store", "-m", message, "--", commit])?;
        }
    }
    for _ in above {
        git.run(&["stash", "drop", &format!("stash@{{{}}}", above.len() + 1)])?;
    }
    Ok(())
}

/// An item as people know it.
pub fn name_of(item: &GitItem) -> String {
    match item {
        GitItem::Ref { name } if name.starts_with(MERGE_REFS) => "the record of the merge".into(),
        GitItem::Ref { name } => {
            match (name.strip_prefix("refs/heads/"), name.strip_prefix("refs/tags/")) {
                (Some(branch), _) => format!("the branch {branch}"),
                (_, Some(tag)) => format!("the tag {tag}"),
                _ => name.clone(),
            }
        }
        GitItem::Stash { message, .. } => format!("the stash \"{message}\""),
        GitItem::Index => "what was staged".into(),
    }
}

/// The command that moves `HEAD` from `now` to `then`, and touches no file. The index goes with
/// it, unless that `has_index` as it was already.
pub fn way_back(then: &GitHead, now: &GitHead, has_index: bool) -> Option<String> {
    let quote = |word: &String| shlex::try_quote(word).map(String::from).ok();
    let commit = then.commit.as_ref().and_then(quote);
    let switch = match &then.branch {
        _ if then == now => return None,
        branch if *branch == now.branch => String::new(),
        Some(branch) => format!("git symbolic-ref HEAD {} && ", quote(branch)?),
        None => format!("git update-ref --no-deref HEAD {} && ", commit.as_ref()?),
    };
    Some(match (commit, has_index) {
        (Some(commit), true) => format!("{switch}git reset --soft {commit}"),
        (Some(commit), false) => format!("{switch}git reset {commit}"),
        (None, true) => format!("{switch}git update-ref -d HEAD"),
        (None, false) => format!("{switch}git update-ref -d HEAD && git reset"),
    })
}
