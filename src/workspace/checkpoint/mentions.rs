//! Files that a command names and that no baseline tracks, such as the source of a move.
//!
//! A copy or a rewrite leaves no trace of where its content came from, so these are held in memory
//! while the command runs. Only one that has gone by the end is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::findings::Findings;
use super::ignored::{VERSION_CONTROL, is_named_like_output};
use super::store::{self, MAX_FILE_BYTES, Store};
use super::tree::Tracking;
use crate::host::unix::{self, Stat};
use crate::host::{Folders, file};
use crate::protocol::{FileChange, FileState, ShellCommand};
use crate::shell::Script;
use crate::text::glob;

const MAX_NAMES: usize = 1000;
/// A longer word is not taken for a path.
const MAX_NAME_BYTES: usize = 1024;
const MAX_SCRIPT_BYTES: u64 = 20_000;
const MAX_WATCHED: usize = 1000;
const MAX_HELD_BYTES: u64 = 20_000_000;
const MAX_FOLDER_ENTRIES: usize = 200;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Every path that a word of `command`, or of a shell script that it names, could stand for.
pub fn paths_in(command: &ShellCommand, folders: &Folders) -> BTreeSet<PathBuf> {
    let mut paths = paths_in_script(&command.parsed, folders);
    for script in scripts_among(&paths, command, folders) {
        paths.extend(paths_in_script(&script, folders));
    }
    paths
}

/// The shell scripts that `command` names.
pub fn scripts_in(command: &ShellCommand, folders: &Folders) -> Vec<Script> {
    scripts_among(&paths_in_script(&command.parsed, folders), command, folders)
}

fn scripts_among(
    paths: &BTreeSet<PathBuf>,
    command: &ShellCommand,
    folders: &Folders,
) -> Vec<Script> {
    let mut scripts = Vec::new();
    for path in paths {
        let has_ending = path.extension().is_some_and(|ending| ending == "sh");
        if !has_ending && !unix::is_executable(path) {
            continue;
        }
        let Ok(source) = file::read(path, MAX_SCRIPT_BYTES) else { continue };
        let source = String::from_utf8_lossy(&source);
        let first = source.lines().next().unwrap_or_default();
        if has_ending || (first.starts_with("#!") && first.split(' ').any(|it| it.ends_with("sh")))
        {
            scripts.push(Script::parse(&source, &command.cwd, folders.home.as_deref()));
        }
    }
    scripts
}

fn paths_in_script(script: &Script, folders: &Folders) -> BTreeSet<PathBuf> {
    let names = script.mentions.iter().flat_map(|mention| {
        names_in(&mention.text).into_iter().map(|name| (name, &mention.folders))
    });
    let mut paths = BTreeSet::new();
    for (name, working_folders) in names.take(MAX_NAMES) {
        for cwd in working_folders {
            let path = if name.starts_with('~') { folders.resolve(name) } else { cwd.join(name) };
            let path = match (path.parent(), path.file_name()) {
                (Some(parent), Some(last)) if name.contains('/') => {
                    file::real_path(parent).join(last)
                }
                (_, Some(_)) => path,
                _ => file::real_path(&path),
            };
            if name.contains(WILDCARDS) {
                paths.extend(expand(&path));
            }
            paths.insert(path);
        }
    }
    paths
}

/// A path may be a whole word with spaces in it, or part of one, as in `python -c "move('a')"`.
fn names_in(text: &str) -> Vec<&str> {
    let is_separator = |c: char| c.is_whitespace() || "'\"`;&|()<>=,".contains(c);
    let mut names: Vec<_> = text.split(is_separator).filter(|part| *part != text).collect();
    if !text.contains('\n') {
        names.insert(0, text);
    }
    names.retain(|name| (1..MAX_NAME_BYTES).contains(&name.len()));
    names
}

/// Expands the globs and braces in `pattern`.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let (Some(parent), Some(name)) = (pattern.parent(), pattern.file_name()) else {
        return vec![pattern.into()];
    };
    let folders = expand(parent).into_iter();
    let name = name.to_string_lossy();
    let glob =
        if name.contains(WILDCARDS) { glob::compile(&GlobBuilder::new(&name)).ok() } else { None };
    let Some(glob) = glob else {
        return folders.map(|folder| folder.join(&*name)).collect();
    };

    let entries =
        folders.flat_map(|folder| file::real_path(&folder).read_dir()).flatten().flatten();
    let found = entries.filter(|entry| glob.is_match(entry.file_name()));
    found.take(MAX_WATCHED).map(|entry| entry.path()).collect()
}

/// The untracked files that a command names, as they were before it ran.
#[derive(Default)]
pub struct Mentioned {
    files: BTreeMap<PathBuf, Held>,
    bytes: u64,
}

struct Held {
    stat: Stat,
    tracking: Tracking,
    content: Option<Vec<u8>>,
}

impl Mentioned {
    pub fn hold(paths: Vec<(PathBuf, Tracking)>, folders: &Folders) -> Self {
        let mut mentioned = Self::default();
        let mut listed = Vec::new();
        for (path, tracking) in paths {
            let is_foreign =
                VERSION_CONTROL.iter().any(|name| path.iter().any(|part| part == *name))
                    || [Path::new("/proc"), Path::new("/sys"), &folders.data]
                        .iter()
                        .any(|place| path.starts_with(place));
            // Too much else goes on in the home folder or the temp folder to blame it on a command.
            let is_shared = || {
                let temp = file::real_path(&std::env::temp_dir());
                folders.home.iter().chain([&temp, &folders.project]).any(|it| it.starts_with(&path))
            };
            match fs::symlink_metadata(&path) {
                _ if is_foreign || tracking == Tracking::Tracked => {}
                Ok(metadata) if metadata.is_file() => mentioned.add(path, tracking),
                Ok(metadata)
                    if metadata.is_dir() && tracking == Tracking::Untracked && !is_shared() =>
                {
                    listed.push(path);
                }
                _ => {}
            }
        }
        for folder in listed {
            mentioned.add_folder(folder);
        }
        mentioned
    }

    fn add_folder(&mut self, folder: PathBuf) {
        let mut walk = ignore::WalkBuilder::new(&folder);
        walk.standard_filters(false);
        walk.filter_entry(|entry| !VERSION_CONTROL.iter().any(|name| entry.file_name() == *name));
        let entries: Vec<_> = walk.build().flatten().take(MAX_FOLDER_ENTRIES).collect();
        if entries.len() == MAX_FOLDER_ENTRIES {
            return self.add(folder, Tracking::Untracked);
        }
        let files = entries.into_iter().filter(|it| it.file_type().is_some_and(|it| it.is_file()));
        for entry in files {
            self.add(entry.into_path(), Tracking::Untracked);
        }
    }

    fn add(&mut self, path: PathBuf, tracking: Tracking) {
        let Ok(metadata) = fs::symlink_metadata(&path) else { return };
        let is_output = tracking == Tracking::LeftOut && is_named_like_output(&path);
        if self.files.len() < MAX_WATCHED && !is_output && !self.files.contains_key(&path) {
            let content = file::read(&path, MAX_FILE_BYTES.min(MAX_HELD_BYTES - self.bytes)).ok();
            self.bytes += content.as_ref().map_or(0, |content| content.len() as u64);
            self.files.insert(path, Held { stat: Stat::from(&metadata), tracking, content });
        }
    }

    /// Adds what became of the files to what was `found` in the project.
    pub fn report(self, store: &Store, found: &mut Findings) {
        let may_have_moved = found.has_new_content();
        let temp = file::real_path(&std::env::temp_dir());
        for (path, Held { stat, tracking, content }) in self.files {
            let is_scratch = tracking == Tracking::LeftOut || path.starts_with(&temp);
            if let Ok(now) = fs::symlink_metadata(&path) {
                if !is_scratch && Stat::from(&now) != stat {
                    found.uncovered.push(path);
                }
            } else if may_have_moved || !is_scratch {
                let before = match content {
                    Some(content) => {
                        found.departed.insert(stat.inode);
                        FileState::File { hash: store.put(&content), mode: stat.mode, inode: None }
                    }
                    None if tracking == Tracking::LeftOut => continue,
                    None => store::unsaved(&stat),
                };
                found.uncovered.retain(|other| *other != path);
                found.changes.push(FileChange::new(path, before, FileState::Absent));
            }
        }
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(40))]

    #[test]
    fn a_named_file_is_found_whatever_follows(
        name in "[a é$'(;]{0,5}b",
        (piece, count) in (r"[a/*{}\[$]{1,4}", proptest::sample::select(&[1, 90, 400][..])),
    ) {
        let project = crate::testing::TestProject::new();
        let folders = &project.config.folders;
        let script = format!("mv {} x; echo x{}", shlex::try_quote(&name).unwrap(), piece.repeat(count));
        let paths = paths_in(&ShellCommand::new(script, &folders.cwd, None), folders);
        assert!(paths.contains(&project.path(&name)));
    }
}
