//! What changed in a file.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, DiffableStr, TextDiff, TextMerge};

/// Past this the diff is still correct, only not the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
/// A merge has no timeout, so it is not tried on larger files.
const MAX_MERGED_BYTES: usize = 2_000_000;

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

    /// A name for exactly this change, which a command can refer to.
    pub(crate) fn id(&self) -> String {
        super::short_hash(self.to_string(), 12)
    }

    /// The number of the first line that differs, in the new text.
    pub(crate) fn first_line(&self) -> Option<usize> {
        let (_, start) = hunk_start(&self.hunks)?;
        let context = self.hunks.lines().skip(1).take_while(|line| line.starts_with(' '));
        Some(start as usize + context.count())
    }

    /// Each hunk as a diff of its own.
    pub(crate) fn split(&self) -> Vec<Self> {
        let mut hunks: Vec<Self> = Vec::new();
        for line in self.hunks.split_inclusive('\n') {
            if hunk_start(line).is_some() {
                hunks.push(Self::new(&self.path, "", ""));
            }
            if let Some(hunk) = hunks.last_mut() {
                hunk.hunks += line;
                hunk.added += usize::from(line.starts_with('+'));
                hunk.removed += usize::from(line.starts_with('-'));
            }
        }
        hunks
    }

    /// The bytes of `new` with the lines of the first hunk as they are in `old`.
    pub(crate) fn revert(&self, old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
        // The lines of UTF-16 do not end where those of its bytes do.
        if old.contains(&0) || new.contains(&0) {
            return None;
        }
        let (from, to) = self.hunks.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
        let old = old.tokenize_lines();
        let new = new.tokenize_lines();
        let to = line_range(to)?;
        Some(
            [new.get(..to.start)?, old.get(line_range(from)?)?, new.get(to.end..)?]
                .concat()
                .concat(),
        )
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

/// The lines that `3,2` in a hunk's header stands for, counted from 0.
fn line_range(text: &str) -> Option<Range<usize>> {
    let (first, count) = text.split_once(',').unwrap_or((text, "1"));
    let count: usize = count.parse().ok()?;
    // An empty range is written as the line before it.
    let start = first.parse::<usize>().ok()?.checked_sub(usize::from(count > 0))?;
    Some(start..start + count)
}

/// `base` with the changes of both sides, if it is text and they do not touch the same lines.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs].iter().any(|side| side.len() > MAX_MERGED_BYTES || side.contains(&0)) {
        return None;
    }
    let merge = TextMerge::from_lines(base, ours, theirs);
    let mut merged = Vec::new();
    (!merge.is_conflicted() && merge.to_writer(&mut merged).is_ok()).then_some(merged)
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

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn reverting_every_hunk_gives_the_old_bytes(
        lines in proptest::collection::vec(("[a-z]{0,2}\r?\n", 0..12_u8), 0..40),
        end in "x?",
    ) {
        let side = |dropped| {
            let kept = lines.iter().filter(|(_, fate)| *fate != dropped);
            kept.map(|(line, _)| line.as_str()).collect::<String>()
        };
        let old = side(0) + &end;
        let new = side(1);
        let revert = |text: Vec<u8>, hunk: &Diff| hunk.revert(old.as_bytes(), &text).unwrap();
        let hunks = Diff::new("f", &old, &new).split();
        assert_eq!(hunks.iter().rev().fold(new.into_bytes(), revert), old.as_bytes());
    }
}
