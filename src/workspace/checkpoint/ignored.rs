//! Sorts the entries of a project by how much they matter to undo.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::host::git::{self, Git};

pub const IGNORE_FILE: &str = ".gitignore";
pub const VERSION_CONTROL: [&str; 3] = [".git", ".hg", ".jj"];
/// These are build output even where no file says to ignore them.
const ALWAYS_OUTPUT: [&str; 6] =
    ["node_modules", "__pycache__", ".venv", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
// The rest are build output only if they are ignored.
#[rustfmt::skip]
const OUTPUT_NAMES: &[&str] = &[
    "target", "build", "_build", "dist", "out", "obj", "bin", "vendor", "coverage", "htmlcov",
    ".coverage", ".build", ".cache", ".dart_tool", ".gradle", ".next", ".nuxt", ".nyc_output",
    ".parcel-cache", ".svelte-kit", ".terraform", ".tox", ".turbo", ".zig-cache", "zig-out",
    "CMakeFiles", "DerivedData", "Pods", ".DS_Store", ".angular", ".astro", ".bundle", ".direnv",
    ".docusaurus", ".expo", ".output", ".pnpm-store", ".stack-work", ".vite", ".yarn",
    "bower_components", "deps", "dist-newstyle", "elm-stuff", "storybook-static",
];
#[rustfmt::skip]
const OUTPUT_EXTENSIONS: &[&str] = &[
    "a", "class", "d", "dll", "dylib", "egg-info", "exe", "gcda", "gcno", "lo", "o", "obj", "pdb",
    "pyc", "pyo", "rlib", "so", "swp", "tsbuildinfo",
];
const OUTPUT_MARKERS: [&str; 3] = ["CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Source,
    /// It is ignored but may be somebody's work, as `.env` or a local database is.
    Ignored,
    /// It is a folder of build output in which git tracks something, or it lies in one. It is
    /// saved as far as there is room.
    AmongOutput,
    /// It can be made again, or it is a program's own affair.
    Output,
}

/// What one entry is to undo.
pub struct Sorted {
    pub kind: Kind,
    /// It is not ignored, or git tracks it or something in it, so it is saved before anything else.
    pub is_needed: bool,
}

/// Reads each ignore file once, when it is first needed.
pub struct Rules<'a> {
    root: &'a Path,
    /// Our own data, should it lie inside the project.
    own: &'a Path,
    by_folder: HashMap<PathBuf, Gitignore>,
    tracked: TrackedFiles,
}

impl<'a> Rules<'a> {
    pub fn new(root: &'a Path, own: &'a Path) -> Self {
        Self { root, own, by_folder: HashMap::new(), tracked: TrackedFiles::default() }
    }

    /// Sorts the entries of `folder`, which is of `kind`, by their names and whether they are folders.
    pub fn within(&mut self, folder: &Path, kind: Kind) -> impl Fn(&OsStr, bool) -> Sorted {
        let above = || folder.ancestors().take_while(|folder| folder.starts_with(self.root));
        for folder in above() {
            if !self.by_folder.contains_key(folder) {
                self.by_folder.insert(folder.into(), rules_of(folder, folder == self.root));
            }
        }
        let rules = above().filter_map(|folder| self.by_folder.get(folder));
        let rules: Vec<_> = rules.filter(|rules| !rules.is_empty()).collect();
        let Self { own, ref tracked, .. } = *self;
        move |name, is_dir| {
            let path = folder.join(name);
            if path == own || (is_dir && VERSION_CONTROL.iter().any(|it| name == *it)) {
                return Sorted { kind: Kind::Output, is_needed: false };
            }
            let mut matches = rules.iter().map(|rules| rules.matched(&path, is_dir));
            let is_matched =
                matches.find(|found| !found.is_none()).is_some_and(|it| it.is_ignore());
            if kind == Kind::Source && !is_matched && !is_never_saved(name) {
                return Sorted { kind: Kind::Source, is_needed: true };
            }
            let is_output = is_output(&path);
            let is_needed = tracked.has(&path);
            let kind = if is_output && !is_needed {
                Kind::Output
            } else if is_output || kind == Kind::AmongOutput {
                Kind::AmongOutput
            } else {
                Kind::Ignored
            };
            Sorted { kind, is_needed }
        }
    }

    /// Whether git tracks `path`, or something in it.
    pub fn is_tracked(&self, path: &Path) -> bool {
        self.tracked.has(path)
    }
}

/// Asks each repository once for the files that it tracks.
#[derive(Default)]
struct TrackedFiles(RefCell<HashMap<PathBuf, Vec<PathBuf>>>);

impl TrackedFiles {
    fn has(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1);
        let Some(top) = above.find(|folder| folder.join(".git").exists()) else { return false };
        let Ok(inside) = path.strip_prefix(top) else { return false };
        let mut by_repository = self.0.borrow_mut();
        let files = by_repository.entry(top.into()).or_insert_with(|| {
            let listing = Git::at(top).run(&["ls-files", "-z"]).unwrap_or_default();
            let mut files: Vec<_> = git::paths_in(&listing).map(PathBuf::from).collect();
            files.sort();
            files
        });
        let first = files.partition_point(|file| file.as_path() < inside);
        files.get(first).is_some_and(|file| file.starts_with(inside))
    }
}

/// Whether an entry of this name is left out even where no file says to ignore it.
pub fn is_never_saved(name: &OsStr) -> bool {
    VERSION_CONTROL.iter().chain(&ALWAYS_OUTPUT).any(|it| name == *it)
}

/// Whether `path` is build output, provided that it is ignored and git tracks nothing in it.
pub fn is_output(path: &Path) -> bool {
    ALWAYS_OUTPUT.iter().any(|name| path.ends_with(name))
        || is_named_like_output(path)
        || (path.is_dir() && OUTPUT_MARKERS.iter().any(|name| path.join(name).exists()))
}

pub fn is_named_like_output(path: &Path) -> bool {
    let is_in =
        |list: &[&str], word: Option<&OsStr>| list.iter().any(|it| word == Some(it.as_ref()));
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
