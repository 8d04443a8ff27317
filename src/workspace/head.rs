//! Undo leaves git's state alone, so it tells the user how to move `HEAD` back themselves.

use std::path::Path;

use anyhow::Result;

use crate::host::file;
use crate::host::git::GitFolders;
use crate::protocol::GitHead;

/// Reads `HEAD` from the repository's files, which is far quicker than starting git. Returns `None`
/// if a file cannot be read, since a branch that seemed to have no commit would get wrong advice.
pub fn read(project: &Path) -> Option<GitHead> {
    let GitFolders { own, common } = GitFolders::of(project)?;
    let head = file::read_text(&own.join("HEAD")).ok()??;
    let branch = head.trim().strip_prefix("ref: ");
    let commit = match branch {
        Some(branch) => commit_of(branch, &common).ok()?,
        None => Some(head.trim().into()),
    };
    // A sandboxed command can write `HEAD`, and so could make it name any file.
    let is_id = |id: &String| {
        [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let is_ref = |name: &str| name.starts_with("refs/") && !name.contains("..");
    if branch.is_none_or(is_ref) && commit.iter().all(is_id) {
        Some(GitHead { branch: branch.map(String::from), commit })
    } else {
        None
    }
}

fn commit_of(branch: &str, git: &Path) -> Result<Option<String>> {
    if let Some(commit) = file::read_text(&git.join(branch))? {
        return Ok(Some(commit.trim().into()));
    }
    let packed = file::read_text(&git.join("packed-refs"))?.unwrap_or_default();
    let mut refs = packed.lines().filter_map(|line| line.split_once(' '));
    Ok(refs.find(|(_, name)| *name == branch).map(|(commit, _)| commit.into()))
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

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(60))]

    #[test]
    fn head_is_a_commit_or_unknown_and_never_another_file(
        branch in r"refs/heads/(main|link)|\.\./secret|refs/\.\./\.\./secret",
        commit in "[0-9a-f]{40}",
        (is_packed, ending) in (proptest::bool::ANY, "\r?\n?"),
    ) {
        let project = crate::testing::TestProject::new();
        let write = |name, text: String| std::fs::write(project.path(name), text + &ending).unwrap();
        std::fs::create_dir_all(project.path(".git/refs/heads")).unwrap();
        write("secret", "a key".into());
        crate::host::unix::symlink("../../../secret", project.path(".git/refs/heads/link")).unwrap();
        write(".git/HEAD", format!("ref: {branch}"));
        if is_packed {
            write(".git/packed-refs", format!("# pack-refs with: peeled\n{commit} refs/heads/main\n"));
        } else {
            write(".git/refs/heads/main", commit.clone());
        }
        let found = read(&project.config.folders.project).map(|head| head.commit);
        assert_eq!(found, (branch == "refs/heads/main").then_some(Some(commit)));
    }
}
