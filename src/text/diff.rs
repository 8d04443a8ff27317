//! What changed in a file.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{ChangeTag, DiffOp, DiffTag, DiffableStr, TextMerge};

pub use super::hunk::{Hunk, Hunks, Line, Sign};

/// Past this the diff is still correct, only not the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 2;
/// A merge has no timeout, so it is not tried on larger files.
const MAX_MERGED_BYTES: usize = 2_000_000;

/// A change to one file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diff {
    /// The file, relative to the working folder when it lies inside.
    pub path: String,
    /// What changed. In JSON it is text in the unified format, without the file header.
    pub hunks: Hunks,
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
}

impl Diff {
    /// Compares two versions of the file at `path`.
    pub fn new(path: impl Into<String>, old: &str, new: &str) -> Self {
        let (old, new) = (old.tokenize_lines(), new.tokenize_lines());
        let groups = similar::group_diff_ops(steps(&old, &new), CONTEXT_LINES);
        Self::of_hunks(path.into(), groups.iter().map(|ops| Hunk::of(&old, &new, ops)).collect())
    }

    fn of_hunks(path: String, hunks: Vec<Hunk>) -> Self {
        let lines = || hunks.iter().flat_map(|hunk| &hunk.lines);
        let added = lines().filter(|line| line.sign == Sign::Added).count();
        let removed = lines().filter(|line| line.sign == Sign::Removed).count();
        Self { path, hunks: Hunks { list: hunks }, added, removed }
    }

    /// A name for exactly this change, which a command can refer to.
    pub(crate) fn id(&self) -> String {
        super::short_hash(self.to_string(), 12)
    }

    /// The number of the first line that differs, in the new text.
    pub(crate) fn first_line(&self) -> Option<usize> {
        let hunk = self.hunks.list.first()?;
        let context = hunk.lines.iter().take_while(|line| line.sign == Sign::Same);
        Some(hunk.new_start + context.count() + 1)
    }

    /// Each hunk as a diff of its own.
    pub(crate) fn split(&self) -> Vec<Self> {
        let alone = |hunk: &Hunk| Self::of_hunks(self.path.clone(), vec![hunk.clone()]);
        self.hunks.list.iter().map(alone).collect()
    }

    /// The bytes of `new` with the lines of the first hunk as they are in `old`.
    pub(crate) fn revert(&self, old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
        // The lines of UTF-16 do not end where those of its bytes do.
        if old.contains(&0) || new.contains(&0) {
            return None;
        }
        let hunk = self.hunks.list.first()?;
        let old = old.tokenize_lines();
        let new = new.tokenize_lines();
        let replaced = hunk.new_range();
        let pieces =
            [new.get(..replaced.start)?, old.get(hunk.old_range())?, new.get(replaced.end..)?];
        Some(pieces.concat().concat())
    }
}

/// The changes of one call as text. Several files are told apart by their headers.
pub fn unified(diffs: &[&Diff]) -> Option<String> {
    match diffs {
        [] => None,
        [only] => Some(only.hunks.to_string()),
        _ => Some(diffs.iter().map(ToString::to_string).collect()),
    }
}

/// What turns the list `old` into `new`.
pub fn steps<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<DiffOp> {
    // The algorithm is a lot of code, which would be in the binary once for each kind of item.
    let mut numbers = HashMap::new();
    let [old, new]: [Vec<usize>; 2] = [old, new].map(|items| {
        let number = |item| {
            let next = numbers.len();
            *numbers.entry(item).or_insert(next)
        };
        items.iter().map(number).collect()
    });
    let mut found = Compact::new(Replace::new(Capture::new()), &old, &new);
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let Ok(()) = myers::diff_deadline(&mut found, &old, 0..old.len(), &new, 0..new.len(), deadline);
    found.into_inner().into_inner().into_ops()
}

/// Each run of `old` lines that other lines replace in `new`, with those lines.
pub fn replacements<'a, 'o, 'n>(
    old: &'a [&'o str],
    new: &'a [&'n str],
) -> Vec<(&'a [&'o str], &'a [&'n str])> {
    let ops = steps(old, new);
    let replacing = ops.iter().filter(|op| op.tag() == DiffTag::Replace);
    replacing.map(|op| (&old[op.old_range()], &new[op.new_range()])).collect()
}

/// The items of both lists in order, each with whether it was kept, deleted or inserted.
pub fn items<T: Hash + Eq + Clone>(old: &[T], new: &[T]) -> Vec<(ChangeTag, T)> {
    let ops = steps(old, new);
    let changes = ops.iter().flat_map(|op| op.iter_changes(old, new));
    changes.map(|change| (change.tag(), change.value())).collect()
}

/// `base` with the changes of both sides, if it is text and they do not touch the same lines.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs].iter().any(|side| side.len() > MAX_MERGED_BYTES || side.contains(&0)) {
        return None;
    }
    let merge = TextMerge::from_lines(base, ours, theirs);
    let mut merged = Vec::new();
    if !merge.is_conflicted() && merge.to_writer(&mut merged).is_ok() { Some(merged) } else { None }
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
        lines in proptest::collection::vec(("[a-z]{0,2}(\r?\n|\r)", 0..12_u8), 0..40),
        end in "x?",
    ) {
        let side = |dropped| {
            let kept = lines.iter().filter(|(_, fate)| *fate != dropped);
            kept.map(|(line, _)| line.as_str()).collect::<String>()
        };
        let old = side(0) + &end;
        let new = side(1);
        let revert = |text: Vec<u8>, hunk: &Diff| hunk.revert(old.as_bytes(), &text).unwrap();
        let diff = Diff::new("f", &old, &new);
        let reference = similar::TextDiff::from_lines(&old, &new);
        let unified = reference.unified_diff().context_radius(2).to_string();
        assert_eq!(diff.hunks.to_string(), unified);
        assert_eq!(Hunks::from(unified), diff.hunks);
        let hunks = diff.split();
        assert_eq!(hunks.iter().rev().fold(new.into_bytes(), revert), old.as_bytes());
    }
}
