//! What changed in a file.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

/// Past this the diff is still correct, only not the shortest.
const PATIENCE: Duration = Duration::from_millis(200);

/// A change to one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diff {
    /// The file, relative to the working folder when it lies inside.
    pub path: String,
    /// Hunks in the unified format, without the file header.
    pub hunks: String,
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
}

impl Diff {
    /// Compares two versions of the file at `path`.
    pub fn new(path: impl Into<String>, old: &str, new: &str) -> Self {
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
        let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
        Self {
            path: path.into(),
            hunks: diff.unified_diff().context_radius(2).to_string(),
            added: count(ChangeTag::Insert),
            removed: count(ChangeTag::Delete),
        }
    }
}

/// The unified format, with the file header.
impl std::fmt::Display for Diff {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--- a/{0}\n+++ b/{0}\n{1}", self.path, self.hunks)
    }
}
