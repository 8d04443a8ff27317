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
use super::tree::Standing;
use crate::host::unix::Stat;
use crate::host::{Folders, file};
use crate::protocol::{FileChange, FileState, ShellCommand};
use crate::text::glob;

const MAX_WORDS: usize = 1000;
/// A longer word is not taken for a path.
const MAX_WORD_BYTES: usize = 1024;
const MAX_SCRIPT_BYTES: u64 = 20_000;
const MAX_WATCHED: usize = 1000;
const MAX_HELD_BYTES: u64 = 20_000_000;
const MAX_FOLDER_ENTRIES: usize = 200;
const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Every path that a word of `command`, or of a shell script that it names, could stand for.
pub fn paths_in(command: &ShellCommand, folders: &Folders) -> BTreeSet<PathBuf> {
    let mut words = words_of(&command.script);
    let scripts = words.iter().filter(|word| word.ends_with(".sh"));
    let scripts: Vec<_> =
        scripts.flat_map(|name| file::read(&command.cwd.join(name), MAX_SCRIPT_BYTES)).collect();
    words.extend(scripts.iter().flat_map(|script| words_of(&String::from_utf8_lossy(script))));
    let mut cwd = command.cwd.clone();
    let mut follows_cd = false;
    let mut paths = BTreeSet::new();
    for word in words.iter().take(MAX_WORDS) {
        let word = word.replace("${HOME}", "~").replace("$HOME", "~");
        let path = if word.starts_with('~') { folders.resolve(&word) } else { cwd.join(&word) };
        let path = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if word.contains('/') => file::real_path(parent).join(name),
            (_, Some(_)) => path,
            _ => file::real_path(&path),
        };
        if follows_cd && path.is_dir() {
            cwd = file::real_path(&path);
        }
        follows_cd = word == "cd";
        paths.extend(word.contains(WILDCARDS).then(|| expand(&path)).into_iter().flatten());
        paths.insert(path);
    }
    paths
}

/// A path may be a whole word with spaces in it, or part of one, as in `python -c "move('a')"`.
fn words_of(script: &str) -> Vec<String> {
    let is_separator = |c: char| c.is_whitespace() || "'\"`;&|()<>=,".contains(c);
    let whole = shlex::split(script).unwrap_or_else(|| vec![script.into()]);
    let with_parts = |word: &String| {
        let parts = word.split(is_separator).filter(|part| !part.is_empty() && part != word);
        let whole = (!word.contains('\n')).then(|| word.trim_end_matches(';'));
        whole.into_iter().chain(parts).map(String::from).collect::<Vec<_>>()
    };
    whole.iter().flat_map(with_parts).filter(|word| word.len() < MAX_WORD_BYTES).collect()
}

/// Expands the globs and braces in `pattern`.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let (Some(parent), Some(name)) = (pattern.parent(), pattern.file_name()) else {
        return vec![pattern.into()];
    };
    let folders = expand(parent).into_iter();
    let name = name.to_string_lossy();
    let Some(Ok(glob)) = name.contains(WILDCARDS).then(|| glob::compile(&GlobBuilder::new(&name)))
    else {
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
    standing: Standing,
    content: Option<Vec<u8>>,
}

impl Mentioned {
    pub fn hold(paths: Vec<(PathBuf, Standing)>, folders: &Folders) -> Self {
        let mut mentioned = Self::default();
        let mut listed = Vec::new();
        for (path, standing) in paths {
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
                _ if is_foreign || standing == Standing::Tracked => {}
                Ok(metadata) if metadata.is_file() => mentioned.add(path, standing),
                Ok(metadata) if metadata.is_dir() && standing == Standing::Untracked => {
                    listed.extend((!is_shared()).then_some(path));
                }
                _ => {}
            }
        }
        listed.into_iter().for_each(|folder| mentioned.add_folder(folder));
        mentioned
    }

    fn add_folder(&mut self, folder: PathBuf) {
        let mut walk = ignore::WalkBuilder::new(&folder);
        walk.standard_filters(false);
        walk.filter_entry(|entry| !VERSION_CONTROL.iter().any(|name| entry.file_name() == *name));
        let entries: Vec<_> = walk.build().flatten().take(MAX_FOLDER_ENTRIES).collect();
        if entries.len() == MAX_FOLDER_ENTRIES {
            return self.add(folder, Standing::Untracked);
        }
        let files = entries.into_iter().filter(|it| it.file_type().is_some_and(|it| it.is_file()));
        files.for_each(|entry| self.add(entry.into_path(), Standing::Untracked));
    }

    fn add(&mut self, path: PathBuf, standing: Standing) {
        let Ok(metadata) = fs::symlink_metadata(&path) else { return };
        let is_output = standing == Standing::LeftOut && is_named_like_output(&path);
        if self.files.len() < MAX_WATCHED && !is_output && !self.files.contains_key(&path) {
            let content = file::read(&path, MAX_FILE_BYTES.min(MAX_HELD_BYTES - self.bytes)).ok();
            self.bytes += content.as_ref().map_or(0, |content| content.len() as u64);
            self.files.insert(path, Held { stat: Stat::from(&metadata), standing, content });
        }
    }

    /// Adds what became of the files to what was `found` in the project.
    pub fn report(self, store: &Store, found: &mut Findings) {
        let may_have_moved = found.has_new_content();
        let temp = file::real_path(&std::env::temp_dir());
        for (path, Held { stat, standing, content }) in self.files {
            let is_scratch = standing == Standing::LeftOut || path.starts_with(&temp);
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
                    None if standing == Standing::LeftOut => continue,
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
        (piece, count) in (r"[a/*{}\[$]{1,4}", proptest::sample::select(&[1, 90, 30_000][..])),
    ) {
        let project = crate::testing::TestProject::new();
        let folders = &project.config.folders;
        let script = format!("mv {} x{}", shlex::try_quote(&name).unwrap(), piece.repeat(count));
        let paths = paths_in(&ShellCommand::new(script, &folders.cwd), folders);
        assert!(paths.contains(&project.path(&name)));
    }
}
