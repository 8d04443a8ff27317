//! Which new entries of a project are left out of its baseline.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub const IGNORE_FILE: &str = ".gitignore";
/// Left out even where no file says so.
const NEVER: [&str; 6] = [".git", ".hg", ".jj", "node_modules", "__pycache__", ".venv"];

/// Reads each ignore file once, when it is first needed.
pub struct Ignored<'a> {
    root: &'a Path,
    /// Our own data, should it lie inside the project.
    own: &'a Path,
    by_folder: HashMap<PathBuf, Gitignore>,
}

impl<'a> Ignored<'a> {
    pub fn new(root: &'a Path, own: &'a Path) -> Self {
        Self { root, own, by_folder: HashMap::new() }
    }

    /// A test for the entries of `folder`.
    pub fn within(&mut self, folder: &Path) -> impl Fn(&OsStr, bool) -> bool {
        let above = || folder.ancestors().take_while(|folder| folder.starts_with(self.root));
        for folder in above() {
            if !self.by_folder.contains_key(folder) {
                self.by_folder.insert(folder.into(), rules_of(folder, folder == self.root));
            }
        }
        let rules = above().filter_map(|folder| self.by_folder.get(folder));
        let (rules, own): (Vec<_>, _) = (rules.filter(|r| !r.is_empty()).collect(), self.own);
        move |name, is_dir| {
            let path = folder.join(name);
            let mut matches = rules.iter().map(|rules| rules.matched(&path, is_dir));
            NEVER.iter().any(|never| name == *never)
                || path == own
                || matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
        }
    }
}

fn rules_of(folder: &Path, is_root: bool) -> Gitignore {
    let shared =
        || [ignore::gitignore::gitconfig_excludes_path(), Some(folder.join(".git/info/exclude"))];
    let files = is_root.then(shared).into_iter().flatten().flatten();
    let mut builder = GitignoreBuilder::new(folder);
    // Opening a FIFO would wait for ever.
    for file in files.chain([folder.join(IGNORE_FILE)]).filter(|file| file.is_file()) {
        builder.add(file);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
