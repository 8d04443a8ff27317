//! Undo leaves git's state alone, so it tells the user how to move `HEAD` back themselves.

use std::path::Path;

use crate::host::file;
use crate::host::git::GitFolders;
use crate::protocol::GitHead;

/// Reads `HEAD` from the repository's files, which is far quicker than starting git.
pub fn read(project: &Path) -> Option<GitHead> {
    let read = |path: &Path| Some(file::read_text(path).ok()??.trim().to_owned());
    let GitFolders { own, common } = GitFolders::of(project)?;
    let head = read(&own.join("HEAD"))?;
    let Some(branch) = head.strip_prefix("ref: ") else {
        return Some(GitHead { branch: None, commit: Some(head) });
    };
    let packed = || {
        let refs = read(&common.join("packed-refs"))?;
        let mut refs = refs.lines().filter_map(|line| line.split_once(' '));
        refs.find(|(_, name)| *name == branch).map(|(commit, _)| commit.to_owned())
    };
    let commit = read(&common.join(branch)).or_else(packed);
    Some(GitHead { branch: Some(branch.into()), commit })
}

/// The command that moves `HEAD` and the index from `now` to `then`, and touches no file.
pub fn way_back(then: &GitHead, now: &GitHead) -> Option<String> {
    let quote = |word: &String| shlex::try_quote(word).map(String::from).ok();
    let commit = then.commit.as_ref().and_then(quote);
    let switch = match &then.branch {
        _ if then == now => return None,
        branch if *branch == now.branch => String::new(),
        Some(branch) => format!("git symbolic-ref HEAD {} && ", quote(branch)?),
        None => format!("git update-ref --no-deref HEAD {} && ", commit.as_ref()?),
    };
    Some(match commit {
        Some(commit) => format!("{switch}git reset {commit}"),
        None => format!("{switch}git update-ref -d HEAD && git reset"),
    })
}
