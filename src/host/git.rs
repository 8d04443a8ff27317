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
            return if is_repository { Some(Self { common: own.clone(), own }) } else { None };
        }
        let own = file::real_path(&tree.join(read(&git)?.strip_prefix("gitdir:")?.trim()));
        if let Some(back) = read(&own.join("gitdir")) {
            let worktrees = own.parent().filter(|folder| folder.ends_with("worktrees"))?;
            let common = worktrees.parent()?.to_owned();
            return if file::real_path(&own.join(back.trim())) == git {
                Some(Self { own, common })
            } else {
                None
            };
        }
        let is_submodule =
            tree.ancestors().any(|above| own.starts_with(above.join(".git/modules")));
        if is_submodule { Some(Self { common: own.clone(), own }) } else { None }
    }
}

/// The file in which git lists what it tracks. It is empty if there is none, or it is over 200 MB.
pub struct Index(Vec<u8>);

impl Index {
    pub fn of(tree: &Path) -> Self {
        let read = |git: GitFolders| file::read(&git.own.join("index"), 200_000_000).ok();
        Self(GitFolders::of(tree).and_then(read).unwrap_or_default())
    }

    /// Whether git tracks a file in `folder`, which is relative to the tree. In the usual format, a
    /// name comes after twelve bits that give its length, and ends in a NUL.
    pub fn has_files_in(&self, folder: &Path) -> bool {
        let start = [folder.as_os_str().as_encoded_bytes(), b"/"].concat();
        memchr::memmem::find_iter(&self.0, &start).any(|at| {
            let (before, name) = self.0.split_at(at);
            let length = before.last_chunk().map(|flags| u16::from_be_bytes(*flags) & 0xfff);
            length.map(usize::from) == memchr::memchr(0, name)
        })
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn only_the_start_of_a_tracked_name_counts_as_its_folder(
        names in proptest::collection::vec("([ab]{1,2}/){0,3}f", 0..5),
        folder in "[ab]{1,2}(/[ab])?",
    ) {
        let entry = |name: &String| {
            [&[0xab; 60][..], &(name.len() as u16).to_be_bytes(), name.as_bytes(), &[0]].concat()
        };
        let index = Index(b"DIRC".iter().copied().chain(names.iter().flat_map(entry)).collect());
        let expected = names.iter().any(|name| name.starts_with(&format!("{folder}/")));
        assert_eq!(index.has_files_in(folder.as_ref()), expected);
    }
}
