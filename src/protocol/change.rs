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
    /// The content may have come from a place that undo does not cover, so undo leaves it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_copy: bool,
    /// It is not the session's own work, as what changes during the user's check is not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_ours: bool,
    /// It happened between runs, while a job ran. The user may have made it, so undo leaves it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_uncertain: bool,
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
    /// Something too large for a snapshot, which is known only by its metadata.
    Unsaved {
        /// Its size in bytes.
        size: u64,
        /// When it last changed, in nanoseconds since 1970.
        changed_ns: u64,
    },
}

impl FileState {
    pub(crate) fn hash(&self) -> Option<&str> {
        match self {
            Self::File { hash, .. } => Some(hash),
            _ => None,
        }
    }

    pub(crate) fn lacks_snapshot(&self) -> bool {
        matches!(self, Self::Unsaved { .. } | Self::Unknown)
    }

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
    pub(crate) fn new(path: impl Into<PathBuf>, before: FileState, after: FileState) -> Self {
        Self {
            path: path.into(),
            before,
            after,
            only_copy: false,
            not_ours: false,
            is_uncertain: false,
        }
    }

    pub(crate) fn reversed(&self) -> Self {
        Self::new(&self.path, self.after.clone(), self.before.clone())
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
    /// The project was compared, apart from build output and very large files.
    Scanned,
    /// It could change anything, and nothing was compared.
    Unwatched,
}

/// Where git's `HEAD` is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitHead {
    /// The full name of the branch, unless `HEAD` is detached.
    pub branch: Option<String>,
    /// The commit, unless the branch has none yet.
    pub commit: Option<String>,
}

/// One part of a repository's state going from one object to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GitChange {
    /// The top folder of the working tree.
    #[serde(with = "super::path")]
    pub repository: PathBuf,
    /// What changed.
    pub item: GitItem,
    /// The id of the object that it held, unless it did not exist.
    pub before: Option<String>,
    /// The id of the object that it holds now, unless it was removed.
    pub after: Option<String>,
    /// For an entry that left the stash, the number of entries below it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: Option<usize>,
}

impl GitChange {
    pub(crate) fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), ..self.clone() }
    }
}

/// A place in a repository that holds somebody's work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text covers its fields")]
pub enum GitItem {
    /// A branch, a tag or a set of notes, by its full name.
    Ref { name: String },
    /// An entry of the stash. It was `made` this many seconds after 1970.
    Stash { made: u64, commit: String, message: String },
    /// What is staged, as a tree.
    Index,
}
