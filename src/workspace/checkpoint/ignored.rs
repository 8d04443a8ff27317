//! Sorts the entries of a project by how much they matter to undo.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::host::git::Index;

pub const IGNORE_FILE: &str = ".gitignore";
pub const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".jj"];
/// These are build output even where no file says to ignore them.
const ALWAYS_OUTPUT: [&str; 6] =
    ["node_modules", "__pycache__", ".venv", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
// The rest are build output only if they are ignored.
const OUTPUT_NAMES: &str = "target build _build dist out obj bin vendor coverage htmlcov .coverage \
    .build .cache .dart_tool .gradle .next .nuxt .nyc_output .parcel-cache .svelte-kit .terraform \
    .tox .turbo .zig-cache zig-out CMakeFiles DerivedData Pods .DS_Store";
const OUTPUT_EXTENSIONS: &str =
    "a class d dll dylib egg-info exe gcda gcno lo o obj pdb pyc pyo rlib so swp tsbuildinfo";
const OUTPUT_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Source,
    /// It is ignored but may be somebody's work, as `.env` or a local database is.
    Ignored,
    /// It can be made again, or it is a program's own affair.
    Output,
}

/// Reads each ignore file once, when it is first needed.
pub struct Rules<'a> {
    root: &'a Path,
    /// Our own data, should it lie inside the project.
    own: &'a Path,
    by_folder: HashMap<PathBuf, Gitignore>,
    index: OnceCell<Index>,
}

impl<'a> Rules<'a> {
    pub fn new(root: &'a Path, own: &'a Path) -> Self {
        Self { root, own, by_folder: HashMap::new(), index: OnceCell::new() }
    }

    /// Sorts the entries of `folder`, by their names and whether they are folders.
    pub fn within(&mut self, folder: &Path, is_ignored: bool) -> impl Fn(&OsStr, bool) -> Kind {
        let above = || folder.ancestors().take_while(|folder| folder.starts_with(self.root));
        for folder in above() {
            if !self.by_folder.contains_key(folder) {
                self.by_folder.insert(folder.into(), rules_of(folder, folder == self.root));
            }
        }
        let rules = above().filter_map(|folder| self.by_folder.get(folder));
        let rules: Vec<_> = rules.filter(|rules| !rules.is_empty()).collect();
        let Self { root, own, ref index, .. } = *self;
        move |name, is_dir| {
            let path = folder.join(name);
            if path == own || VERSION_CONTROL.iter().chain(&ALWAYS_OUTPUT).any(|it| name == *it) {
                return Kind::Output;
            }
            let mut matches = rules.iter().map(|rules| rules.matched(&path, is_dir));
            let is_matched =
                matches.find(|found| !found.is_none()).is_some_and(|it| it.is_ignore());
            let is_marked = || is_dir && OUTPUT_MARKERS.iter().any(|it| path.join(it).exists());
            let has_tracked_files = || {
                let index = index.get_or_init(|| Index::of(root));
                path.strip_prefix(root).is_ok_and(|inside| index.has_files_in(inside))
            };
            if !is_ignored && !is_matched {
                Kind::Source
            } else if is_marked()
                || (is_named_like_output(&path) && !(is_dir && has_tracked_files()))
            {
                Kind::Output
            } else {
                Kind::Ignored
            }
        }
    }
}

pub fn is_named_like_output(path: &Path) -> bool {
    let is_in =
        |list: &str, word: Option<&OsStr>| list.split(' ').any(|it| word == Some(it.as_ref()));
    is_in(OUTPUT_NAMES, path.file_name()) || is_in(OUTPUT_EXTENSIONS, path.extension())
}

/// The ignore files that apply to all of `root` and are not among its files.
pub fn shared_files(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    ignore::gitignore::gitconfig_excludes_path().into_iter().chain([root.join(".git/info/exclude")])
}

fn rules_of(folder: &Path, is_root: bool) -> Gitignore {
    let files = if is_root { Vec::from_iter(shared_files(folder)) } else { Vec::new() }.into_iter();
    let mut builder = GitignoreBuilder::new(folder);
    // Opening a FIFO would wait for ever.
    for file in files.chain([folder.join(IGNORE_FILE)]).filter(|file| file.is_file()) {
        builder.add(file);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
