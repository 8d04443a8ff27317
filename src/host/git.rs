//! What is known of a git repository from its files.

use std::path::{Path, PathBuf};

use super::file;

/// Where git keeps the state of one working tree.
#[derive(Debug, PartialEq)]
pub struct GitFolders {
    /// It holds the tree's `HEAD` and index.
    pub own: PathBuf,
    /// It holds the objects, hooks and settings. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl GitFolders {
    /// In a linked worktree or a submodule, `.git` is a file that points elsewhere. A project can
    /// write anything there, so the pointer counts only if the repository agrees with it.
    pub fn of(tree: &Path) -> Option<Self> {
        let read = |path: &Path| file::read_text(path).ok().flatten();
        let git = tree.join(".git");
        if !git.is_file() {
            let own = file::real_path(&git);
            let is_repository = own == git || own.join("objects").is_dir();
            return is_repository.then(|| Self { common: own.clone(), own });
        }
        let own = file::real_path(&tree.join(read(&git)?.strip_prefix("gitdir:")?.trim()));
        if let Some(back) = read(&own.join("gitdir")) {
            let worktrees = own.parent().filter(|folder| folder.ends_with("worktrees"))?;
            let common = worktrees.parent()?.to_owned();
            return (file::real_path(&own.join(back.trim())) == git)
                .then_some(Self { own, common });
        }
        let is_submodule =
            tree.ancestors().any(|above| own.starts_with(above.join(".git/modules")));
        is_submodule.then(|| Self { common: own.clone(), own })
    }
}
