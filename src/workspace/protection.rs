//! Keeps a sandboxed command from destroying what undo could not bring back.
//!
//! All of that is read-only in the sandbox, which holds for scripts too. A command is read only to
//! see what it is sure to need: it is given git's folder if it runs git, and the user is asked if it
//! plainly means to remove something.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::checkpoint::git_state::OPERATION_FILES;
use super::checkpoint::{Uncovered, is_named_like_output, is_repository, mentions};
use crate::host::git::{self, GitFolders};
use crate::host::{Folders, file};
use crate::protocol::ShellCommand;
use crate::shell::destructive::is_destructive;
use crate::shell::git::Git;
use crate::shell::{Access, Part, Script, read_only};
use crate::text::human;

/// Each takes a mount of its own.
const MAX_READ_ONLY: usize = 500;
const MAX_NAMED: usize = 5;
/// A folder of build output is searched for repositories among this many entries.
const MAX_SEARCHED: usize = 2000;
/// Besides git itself, these write in a repository's own folder.
const WRITE_HISTORY: [&str; 6] = ["gh", "glab", "hg", "jj", "lint-staged", "pre-commit"];
const REMOVERS: [&str; 3] = ["rm", "shred", "unlink"];

/// What it takes to run one command without a loss.
#[derive(Debug, Default, PartialEq)]
pub struct Protection {
    pub read_only: Vec<PathBuf>,
    /// Why the user must agree first. What the reason names is not among `read_only`.
    pub question: Option<String>,
    /// The working trees in whose repositories it may write.
    pub repositories: BTreeSet<PathBuf>,
    /// Whether something in it other than git could write in those too.
    pub shares_repositories: bool,
}

impl Protection {
    pub fn of(command: &ShellCommand, uncovered: &Uncovered, folders: &Folders) -> Self {
        let scripts = mentions::scripts_in(command, folders);
        let parts = scripts.iter().chain([&*command.parsed]).flat_map(|script| &script.parts);
        let acting: Vec<_> = parts.filter(|part| !read_only::covers(part, &[])).collect();
        let mut repositories = BTreeSet::new();
        let mut needed = Vec::new();
        for folder in acting.iter().flat_map(|part| history_written_from(part)) {
            let top = folder.ancestors().find(|top| top.join(".git").exists());
            repositories.extend(top.map(PathBuf::from));
            needed.extend(folder.ancestors().flat_map(|top| [top.join(".hg"), top.join(".jj")]));
        }
        needed.extend(own_folders(repositories.iter()));

        let mut paths = own_folders(folders.roots.iter().chain([&folders.project]));
        paths.extend(uncovered.paths.iter().cloned());
        // Repositories come first, in case there is no room for all.
        paths.sort_unstable_by_key(|path| (!is_repository(path), path.clone()));
        paths.dedup();
        let targets = Targets::of(&command.parsed);
        let mut at_stake: Vec<_> = paths.extract_if(.., |path| targets.include(path)).collect();
        at_stake
            .extend(targets.removed.iter().flat_map(|path| unpushed_among_output(path, folders)));
        at_stake.extend(removed_in(&command.parsed, targets.removed, &uncovered.roots));
        at_stake.sort();
        at_stake.dedup();
        paths.retain(|path| !needed.iter().any(|needed| path.starts_with(needed)));
        paths.truncate(MAX_READ_ONLY);

        let question = if !at_stake.is_empty() {
            let names = human::some_of(at_stake.iter().map(|path| folders.show(path)), MAX_NAMED);
            Some(format!("undo could not bring back {names}"))
        } else if acting
            .iter()
            .filter_map(|part| part.git())
            .any(|git| discards_for_good(&git, uncovered))
        {
            Some("undo could not bring back what git discards here".into())
        } else {
            None
        };
        // Once the user has agreed to a loss, there is nothing to repair.
        let shares_repositories =
            question.is_none() && acting.iter().any(|part| part.git().is_none());
        Self { read_only: paths, question, repositories, shares_repositories }
    }
}

/// The folders that hold the history of the working trees `tops`. Those of a linked worktree lie
/// outside it.
fn own_folders(tops: impl Iterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let repositories = tops.filter_map(|top| GitFolders::of(top.as_ref()));
    repositories.map(|git| git.common).filter(|folder| folder.is_dir()).collect()
}

/// The repositories at `path` or up to two levels below it that have commits of their own, if it is
/// build output. Undo never looks there, but people keep patched dependencies in `vendor`.
fn unpushed_among_output(path: &Path, folders: &Folders) -> Vec<PathBuf> {
    if !path.strip_prefix(&folders.project).is_ok_and(|it| it.ancestors().any(is_named_like_output))
    {
        return Vec::new();
    }
    let below = file::entries(path)
        .flat_map(|entry| [entry.clone()].into_iter().chain(file::entries(&entry)));
    let has_own_commits = |top: &PathBuf| {
        let arguments = ["rev-list", "-1", "--branches", "--not", "--remotes", "--tags"];
        top.join(".git").is_dir()
            && git::Git::at(top).line(&arguments).is_ok_and(|it| !it.is_empty())
    };
    let tops = [path.to_owned()].into_iter().chain(below).take(MAX_SEARCHED);
    tops.filter(has_own_commits).map(|top| top.join(".git")).collect()
}

/// The folders in which `part` may run, if it writes in the repository that it finds there.
fn history_written_from(part: &Part) -> Vec<PathBuf> {
    let text = part.bare_text();
    let mut words = text.split(' ').take(3);
    match part.git() {
        Some(git) => git.folders,
        None if words.any(|word| WRITE_HISTORY.contains(&word)) => part.folders.clone(),
        None if part.program() == "find" && text.contains(" git ") => part.folders.clone(),
        None => Vec::new(),
    }
}

/// What a script plainly does to files.
#[derive(Default)]
struct Targets {
    /// The files that it changes, and that exist.
    changed: Vec<PathBuf>,
    /// What it removes, with all that is inside.
    removed: Vec<PathBuf>,
    /// The folders in which git is to remove ignored files.
    cleaned: Vec<PathBuf>,
}

impl Targets {
    fn of(script: &Script) -> Self {
        let written = script.files().into_iter().filter(|file| file.access == Access::Write);
        let changed = written.map(|file| file.real).filter(|path| path.exists()).collect();
        let mut targets = Self { changed, ..Self::default() };
        for part in &script.parts {
            if let Some(git) = part.git() {
                if git.command == "clean"
                    && has_letter(&git, &['x', 'X'])
                    && !has_letter(&git, &['n'])
                {
                    targets.cleaned.extend(git.folders);
                }
            } else if REMOVERS.contains(&part.program()) {
                targets.removed.extend(part.possible_files().into_iter().map(|file| file.real));
            }
        }
        targets
    }

    fn include(&self, path: &Path) -> bool {
        let holds = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        self.changed.iter().any(|file| file.starts_with(path))
            || holds(&self.removed)
            || (holds(&self.cleaned) && !is_repository(path))
    }
}

fn has_letter(git: &Git, letters: &[char]) -> bool {
    let mut options =
        git.arguments.iter().filter(|it| it.starts_with('-') && !it.starts_with("--"));
    options.any(|option| option.contains(letters))
}

/// What `script` plainly removes or discards in `roots`, of which nothing is saved.
fn removed_in(script: &Script, mut removed: Vec<PathBuf>, roots: &[PathBuf]) -> Vec<PathBuf> {
    for part in &script.parts {
        if let Some(git) = part.git()
            && is_destructive(part)
            && (git.changes_the_tree() || git.command == "clean")
        {
            removed.extend(git.folders);
        }
    }
    removed.retain(|path| {
        roots.iter().any(|root| path.starts_with(root))
            && path.exists()
            && !is_named_like_output(path)
    });
    removed
}

/// Whether it deletes the objects that undo would restore a branch or a stash from, another working
/// tree, or the state of a merge or its like that the user began.
fn discards_for_good(git: &Git, uncovered: &Uncovered) -> bool {
    let has = |start: &str| git.arguments.iter().any(|argument| argument.starts_with(start));
    let is_operation = |path: &PathBuf| OPERATION_FILES.iter().any(|name| path.ends_with(name));
    match git.command {
        "gc" | "maintenance" => true,
        "prune" => !has_letter(git, &['n']),
        "repack" => has_letter(git, &['d']),
        "reflog" => has("expire") || has("delete") || has("drop"),
        "worktree" => has("remove"),
        "submodule" => has_letter(git, &['f']) || has("--force"),
        command => {
            (has("--abort")
                || has("--quit")
                || (command == "reset" && (has("--hard") || has("--merge"))))
                && uncovered.paths.iter().any(is_operation)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestProject;

    /// What stays read-only, and whether the user is asked.
    fn judge(script: &str) -> (String, bool) {
        let project = TestProject::new();
        for folder in [".git", "lib/.git", "data", "src"] {
            std::fs::create_dir_all(project.path(folder)).unwrap();
        }
        std::fs::write(project.path("release.sh"), "git tag v1").unwrap();
        let folders = &project.config.folders;
        let paths = ["lib/.git", "data"].map(|name| project.path(name)).into();
        let command = ShellCommand::new(script, &folders.cwd, None);
        let found = Protection::of(&command, &Uncovered { paths, roots: Vec::new() }, folders);
        let names: Vec<_> = found.read_only.iter().map(|path| folders.show(path)).collect();
        (names.join(" "), found.question.is_some())
    }

    #[test]
    fn removing_build_output_asks_if_a_repository_in_it_has_commits_of_its_own() {
        let project = TestProject::new();
        std::fs::create_dir_all(project.path("vendor/org/lib")).unwrap();
        let git = git::Git::at(&project.path("vendor/org/lib"));
        let folders = &project.config.folders;
        let command = ShellCommand::new("rm -rf vendor", &folders.cwd, None);
        let asks = || Protection::of(&command, &Uncovered::default(), folders).question.is_some();
        git.run(&["init"]).unwrap();
        let commit = "-c user.name=a -c user.email=a@b commit --no-gpg-sign --allow-empty -m mine";
        git.run(&commit.split(' ').collect::<Vec<_>>()).unwrap();
        assert!(asks());
        git.run(&["update-ref", "refs/remotes/origin/main", "HEAD"]).unwrap();
        assert!(!asks());
    }

    #[test]
    fn what_has_no_copy_is_read_only_unless_it_is_needed_or_agreed_to() {
        for (script, read_only, asks) in [
            ("make", ".git lib/.git data", false),
            ("git ls-files | xargs sed -i s/a/b/", ".git lib/.git data", false),
            ("cp a . && mkdir -p data/new", ".git lib/.git data", false),
            ("git commit -m x", "lib/.git data", false),
            ("sh release.sh", "lib/.git data", false),
            ("git -C lib commit -m x", ".git data", false),
            ("git clean -fd", "lib/.git data", false),
            ("git clean -fdx", "lib/.git", true),
            ("rm -rf lib", ".git data", true),
            ("rm -rf d*", ".git lib/.git", true),
            ("git gc", "lib/.git data", true),
            ("git merge --abort", "lib/.git data", false),
            ("find src -exec git add {} +", "lib/.git data", false),
        ] {
            assert_eq!(judge(script), (read_only.into(), asks), "{script}");
        }
    }
}
