//! The files that a command or a call uses.

use std::path::{Component, Path, PathBuf};

use crate::host::file;

/// What a call does to a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// It learns the name or the size, and not the content.
    List,
    Read,
    Write,
}

/// One call's use of one file.
#[derive(Debug, Clone, PartialEq)]
pub struct FileUse {
    /// The path is free of symlinks.
    pub real: PathBuf,
    /// The path as it was named. A `.env` is a secret even if it is a link to a harmless name.
    pub given: PathBuf,
    pub access: Access,
}

impl FileUse {
    pub fn new(path: &Path, access: Access) -> Self {
        let mut given = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(given.pop()),
                other => given.push(other),
            }
        }
        Self { real: file::real_path(path), given, access }
    }

    /// The real path, and the given one if that differs.
    pub fn names(&self) -> Vec<&Path> {
        if self.given == self.real { vec![&self.real] } else { vec![&self.real, &self.given] }
    }
}
