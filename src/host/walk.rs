//! Going through a project as people see it: hidden files count; ignored ones and `.git` do not.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

pub fn builder(root: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    walk
}

/// What is directly in `folder`, in order. A folder's name ends in a slash.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = builder(folder).max_depth(Some(1)).sort_by_file_name(Ord::cmp).build();
    let name = |entry: ignore::DirEntry| {
        let mark = if entry.path().is_dir() { "/" } else { "" };
        format!("{}{mark}", entry.file_name().display())
    };
    entries.flatten().skip(1).map(name).collect()
}

/// The same on one line of bounded length, for a model.
pub fn overview(folder: &Path) -> String {
    const SHOWN: usize = 30;
    let mut names = names(folder);
    names.sort_by_key(|name| name.starts_with('.'));
    match names.len() {
        0 => "nothing".into(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

/// The shallowest thing under `root` with the file name of `path`, as far as a quick look tells.
pub fn namesake(root: &Path, path: &Path) -> Option<PathBuf> {
    const LOOKED_AT: usize = 20_000;
    let entries = builder(root).build().flatten().skip(1).take(LOOKED_AT);
    let alike = entries.filter(|entry| Some(entry.file_name()) == path.file_name());
    let paths = alike.map(|entry| (entry.depth(), entry.into_path()));
    paths.min().map(|(_, path)| path)
}
