//! What changed in a file.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

/// Past this the diff is still correct, only not the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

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
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old, new);
        let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
        Self {
            path: path.into(),
            hunks: diff.unified_diff().context_radius(2).to_string(),
            added: count(ChangeTag::Insert),
            removed: count(ChangeTag::Delete),
        }
    }

    /// The text of each hunk before and after.
    pub(crate) fn sides(&self) -> Vec<Sides> {
        let mut hunks: Vec<Sides> = Vec::new();
        for line in self.hunks.split_inclusive('\n') {
            match (hunk_start(line), hunks.last_mut(), line.split_at_checked(1)) {
                (Some((_, line)), ..) => hunks.push(Sides { line, ..Sides::default() }),
                (_, Some(hunk), Some((sign, text))) => {
                    hunk.old.extend(matches!(sign, " " | "-").then_some(text));
                    hunk.new.extend(matches!(sign, " " | "+").then_some(text));
                }
                _ => {}
            }
        }
        hunks
    }
}

#[derive(Debug, Default)]
pub struct Sides {
    /// Where the new text starts.
    pub line: u32,
    pub old: String,
    pub new: String,
}

/// The first old and new line numbers in `@@ -3,2 +4,5 @@`.
pub fn hunk_start(line: &str) -> Option<(u32, u32)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let number = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some((number(old)?, number(new)?))
}

/// The unified format, with the file header.
impl std::fmt::Display for Diff {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--- a/{0}\n+++ b/{0}\n{1}", self.path, self.hunks)
    }
}
