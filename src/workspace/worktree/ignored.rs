//! The files that git does not check out and a worktree needs: `.env`, its like, and dependencies.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ignore::WalkBuilder;

use crate::host::git::{self, Git};
use crate::host::{OrLog, file, unix};
use crate::workspace::checkpoint::is_output;

/// A larger file or folder is not copied.
const MAX_BYTES: u64 = 10_000_000;
const MAX_ENTRIES: usize = 500;
const MAX_TOTAL_BYTES: u64 = 100_000_000;
const DEPENDENCIES: [&str; 7] =
    ["node_modules", "vendor", "deps", "Pods", "bower_components", ".yarn", ".bundle"];
/// The agent's own files come along even if they are not committed, since they hold its rules.
const SETTINGS: [&str; 6] =
    [".agents", ".claude", ".mcp.json", "AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];

/// What a new worktree was given, by paths from its top.
#[derive(Debug, Default)]
pub struct Supplied {
    pub copied: Vec<PathBuf>,
    pub cloned: Vec<PathBuf>,
    pub missing: Vec<PathBuf>,
}

/// The outermost files and folders that git ignores in `tree`.
fn ignored_in(tree: &Path) -> Result<Vec<PathBuf>> {
    let arguments = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--ignored=matching",
        "--untracked-files=all",
        "--ignore-submodules",
    ];
    let status = Git::at(tree).run(&arguments)?;
    let names = status.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"!! "));
    Ok(names.map(|name| unix::path_from_bytes(name).components().collect()).collect())
}

fn walk(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = if path.is_symlink() {
        None
    } else {
        Some(WalkBuilder::new(path).standard_filters(false).build())
    };
    let inside = entries.into_iter().flatten().flatten().skip(1).map(ignore::DirEntry::into_path);
    [path.to_owned()].into_iter().chain(inside)
}

/// Returns `None` as soon as it proves too large to copy.
fn small_size(path: &Path) -> Option<u64> {
    let mut size = 0;
    for (count, entry) in walk(path).enumerate() {
        size += entry.symlink_metadata().ok()?.len();
        if size > MAX_BYTES || count > MAX_ENTRIES || entry.ends_with(".git") {
            return None;
        }
    }
    Some(size)
}

pub(super) fn supply(project: &Path, worktree: &Path) -> Result<Supplied> {
    let git = Git::at(project);
    let settings = git.run(
        &[&["ls-files", "-z", "--others", "--exclude-standard", "--"], &SETTINGS[..]].concat(),
    )?;
    let mut names = ignored_in(project)?;
    names.extend(git::paths_in(&settings).map(PathBuf::from));
    // Files come before folders, so that there is always room for a `.env`.
    names.sort_by_key(|name| project.join(name).is_dir());

    let mut supplied = Supplied::default();
    let mut room = MAX_TOTAL_BYTES;
    for name in names {
        let (from, to) = (project.join(&name), worktree.join(&name));
        if to.symlink_metadata().is_ok() || file::is_behind_link(&to) {
            continue;
        }
        let take = |copy_file: fn(&Path, &Path) -> io::Result<()>| {
            let taken =
                copy_all(&from, &to, project, worktree, copy_file).ok_or_log("supply a worktree");
            if taken.is_none() {
                fs::remove_dir_all(&to)
                    .or_else(|_| fs::remove_file(&to))
                    .or_log("remove half a copy");
            }
            taken.is_some()
        };
        // A Python environment names its own place, so a clone would install into the project's.
        let list = if from.join("pyvenv.cfg").exists() {
            &mut supplied.missing
        } else if from.is_dir() && DEPENDENCIES.iter().any(|it| name.ends_with(it)) {
            // A link would lead installs to the project's folder too.
            if !from.is_symlink() && take(unix::clone_file) {
                &mut supplied.cloned
            } else {
                &mut supplied.missing
            }
        } else if is_output(&from) {
            continue;
        } else if let Some(size) = small_size(&from).filter(|size| *size <= room)
            && take(|from, to| fs::copy(from, to).map(drop))
        {
            room -= size;
            &mut supplied.copied
        } else {
            &mut supplied.missing
        };
        list.push(name);
    }
    supplied.missing.extend(submodules(worktree)?);
    Ok(supplied)
}

/// A link into the `project` comes to point into the `worktree`.
fn copy_all(
    from: &Path,
    to: &Path,
    project: &Path,
    worktree: &Path,
    copy_file: fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let moved = |path: &Path| {
        path.strip_prefix(project).map_or(path.to_owned(), |inside| worktree.join(inside))
    };
    fs::create_dir_all(to.parent().unwrap_or(worktree))?;
    for path in walk(from) {
        let metadata = path.symlink_metadata()?;
        let place = moved(&path);
        if metadata.is_dir() {
            fs::create_dir(&place)?;
        } else if metadata.is_symlink() {
            let target = path.read_link()?;
            // A relative link that leaves the project would lead nowhere from the worktree.
            let real = file::real_path(&path);
            unix::symlink(if real.starts_with(project) { moved(&target) } else { real }, &place)?;
        } else if metadata.is_file() {
            copy_file(&path, &place)?;
            file::open(&place)?.set_modified(metadata.modified()?)?;
        }
    }
    Ok(())
}

fn submodules(tree: &Path) -> Result<Vec<PathBuf>> {
    let entries = crate::workspace::commit::index::entries(&Git::at(tree))?;
    let mut names: Vec<_> =
        entries.into_iter().filter(|(_, blob)| blob.is_submodule()).map(|(name, _)| name).collect();
    names.sort();
    Ok(names)
}

/// What a merge does not see and may be work: ignored files that are not as in the project, apart
/// from build output, and the repositories inside the worktree.
pub(super) fn changed(project: &Path, worktree: &Path) -> Result<Vec<PathBuf>> {
    let differs = |path: PathBuf| {
        let Ok(name) = path.strip_prefix(worktree) else { return false };
        let is_work = path.is_file()
            && !path.is_symlink()
            && !name.ancestors().any(|it| is_output(&worktree.join(it)) && it != Path::new(""));
        let content = |path: &Path| file::read(path, MAX_BYTES).ok();
        is_work && content(&path).is_none_or(|own| Some(own) != content(&project.join(name)))
    };
    let mut names = ignored_in(worktree)?;
    names
        .retain(|name| !is_output(&worktree.join(name)) && walk(&worktree.join(name)).any(differs));
    names.extend(
        submodules(worktree)?.into_iter().filter(|name| worktree.join(name).join(".git").exists()),
    );
    Ok(names)
}
