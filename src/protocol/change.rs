//! What happened to files, in enough detail to take it back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::is_default;

/// One path going from one state to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// The path is absolute, with no symlink before its last part.
    #[serde(with = "super::path")]
    pub path: PathBuf,
    /// What was there.
    pub before: FileState,
    /// What is there now.
    pub after: FileState,
}

/// What is at a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileState {
    /// Nothing.
    Absent,
    /// A regular file.
    File {
        /// The BLAKE3 hash under which its content is stored.
        hash: String,
        /// Its permission bits.
        mode: u32,
        /// Its inode, if it has other names too.
        #[serde(default, skip_serializing_if = "is_default")]
        inode: Option<u64>,
    },
    /// A symbolic link.
    Link {
        /// Where it points.
        target: String,
    },
    /// A folder. What is in it has changes of its own.
    Folder {
        /// Its permission bits.
        mode: u32,
    },
    /// Something of which there is no snapshot.
    Unknown,
}

impl FileState {
    /// Whether both are known and alike. Gaining or losing another name changes nothing in a file.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unknown, _) => false,
            (Self::File { hash, mode, .. }, Self::File { hash: h, mode: m, .. }) => {
                (hash, mode) == (h, m)
            }
            _ => self == other,
        }
    }
}

impl FileChange {
    pub(crate) fn reversed(&self) -> Self {
        Self { path: self.path.clone(), before: self.after.clone(), after: self.before.clone() }
    }

    /// Whether no file or link is involved.
    pub(crate) fn is_of_folder(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .all(|state| matches!(state, FileState::Absent | FileState::Folder { .. }))
    }
}

/// How much of what a call did is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Coverage {
    /// It named its files, so all is known.
    #[default]
    Named,
    /// The project was compared, apart from ignored and very large files.
    Scanned,
    /// It could change anything, and nothing was compared.
    Unwatched,
}
