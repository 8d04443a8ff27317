//! Going through a project as people see it: hidden files count; ignored ones and `.git` do not.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use crate::text::human;

/// Walks `root`. Ignore files above it count as far up as `project`, and no further.
pub fn builder(project: &Path, root: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).require_git(false).parents(false);
    walk.filter_entry(|entry| entry.file_name() != ".git");
    let above: Vec<_> = root.ancestors().skip(1).take_while(|up| up.starts_with(project)).collect();
    for folder in above.into_iter().rev() {
        let files = [".git/info/exclude", ".gitignore", ".ignore"].map(|name| folder.join(name));
        for file in files.iter().filter(|file| file.is_file()) {
            walk.current_dir(folder).add_ignore(file);
        }
    }
    walk
}

/// What is directly in `folder`, in order. A folder's name ends in a slash.
pub fn names(project: &Path, folder: &Path) -> Vec<String> {
    let entries = builder(project, folder).max_depth(Some(1)).sort_by_file_name(Ord::cmp).build();
    let name = |entry: ignore::DirEntry| {
        let mark = if entry.path().is_dir() { "/" } else { "" };
        format!("{}{mark}", entry.file_name().display())
    };
    entries.flatten().skip(1).map(name).collect()
}

/// The same on one line of bounded length, for a model.
pub fn overview(project: &Path, folder: &Path) -> String {
    const MAX_NAMED: usize = 30;
    let mut names = names(project, folder);
    names.sort_by_key(|name| name.starts_with('.'));
    if names.is_empty() { "nothing".into() } else { human::some_of(names, MAX_NAMED) }
}

/// The shallowest thing under `root` with the file name of `path`, as far as a quick look tells.
pub fn namesake(root: &Path, path: &Path) -> Option<PathBuf> {
    const MAX_ENTRIES: usize = 20_000;
    let entries = builder(root, root).build().flatten().skip(1).take(MAX_ENTRIES);
    let alike = entries.filter(|entry| Some(entry.file_name()) == path.file_name());
    let paths = alike.map(|entry| (entry.depth(), entry.into_path()));
    paths.min().map(|(_, path)| path)
}
