//! Works out how to take changes back. Whatever the plan would replace is in the store by the time
//! that it is made.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::store::Store;
use crate::host::parallel;
use crate::protocol::{FileChange, FileState};
use crate::text::diff;

/// Why a path was left alone, or only partly restored.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("changed since")]
    Changed,
    #[error("no snapshot")]
    NoSnapshot,
    #[error("it may be the only copy of something that undo cannot bring back")]
    OnlyCopy,
    #[error("its content could not be saved first")]
    NotSaved,
    #[error("an earlier change remains, as the file was changed by someone else in between")]
    Partly,
    #[error("not empty")]
    NotEmpty,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::DirectoryNotEmpty => Self::NotEmpty,
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// The changes that can be or were made, in the order of their paths, and what stood in the way.
/// A path that is only partly restored is in both lists.
#[derive(Debug, Default)]
pub struct Restoration {
    pub changes: Vec<FileChange>,
    pub skipped: Vec<(PathBuf, Obstacle)>,
}

/// Joins the changes to each path for as long as one starts where the last one ended.
fn stretches(changes: &[FileChange]) -> BTreeMap<&Path, Vec<FileChange>> {
    let mut by_path = BTreeMap::<&Path, Vec<FileChange>>::new();
    for change in changes {
        let stretches = by_path.entry(&change.path).or_default();
        match stretches.last_mut() {
            Some(last)
                if last.after.matches(&change.before) && !last.only_copy && !change.only_copy =>
            {
                last.after = change.after.clone();
            }
            _ => stretches.push(change.clone()),
        }
    }
    by_path
}

/// Plans the undo of `changes`, which are in the order in which they were made.
pub fn undo(store: &Store, changes: &[FileChange]) -> Restoration {
    let is_void = |stretch: &FileChange| {
        stretch.before == stretch.after && stretch.before != FileState::Unknown
    };
    let mut paths: Vec<_> = stretches(changes).into_values().collect();
    paths.retain(|stretches| !stretches.iter().all(is_void));
    let microseconds = paths.len() * 50;
    // Every file is read before any is judged, since one may hold what a damaged snapshot held.
    let paths = parallel::map(&paths, microseconds, |stretches| Present::of(store, stretches));
    let paths: Vec<_> = paths.into_iter().flatten().collect();
    let outcomes = parallel::map(&paths, microseconds, |present| present.way_back(store));

    let mut plan = Restoration::default();
    let mut stranded = HashSet::new();
    let mut has_lost_a_file = false;
    for (Present { stretches, now, .. }, (wanted, obstacle)) in paths.iter().zip(outcomes) {
        let FileChange { path, before, .. } = &stretches[0];
        if let Some(obstacle) = obstacle {
            stranded.extend(before.hash());
            // What was too large to save has had its possible copies marked already.
            has_lost_a_file |= obstacle == Obstacle::NoSnapshot
                && *now == FileState::Absent
                && !matches!(before, FileState::Unsaved { .. });
            plan.skipped.push((path.clone(), obstacle));
        }
        if wanted != *now {
            plan.changes.push(FileChange::new(path, now.clone(), wanted));
        }
    }
    // A file that cannot come back may have been renamed, and then one that seems new is all of it.
    let may_be_last = |change: &mut FileChange| {
        change.after == FileState::Absent
            && (has_lost_a_file || change.before.hash().is_some_and(|hash| stranded.contains(hash)))
    };
    let spared = plan.changes.extract_if(.., may_be_last);
    plan.skipped.extend(spared.map(|change| (change.path, Obstacle::OnlyCopy)));
    plan
}

/// One path as it is now, with the changes that led there.
struct Present {
    stretches: Vec<FileChange>,
    now: FileState,
    is_as_left: bool,
}

impl Present {
    /// `None` if the path is already as it was at first.
    fn of(store: &Store, stretches: &[FileChange]) -> Option<Self> {
        let last = stretches.last()?;
        // A large file is not worth copying if it will stay anyway.
        let will_stay = last.only_copy || last.before.lacks_snapshot();
        let expected = if will_stay { &FileState::Unknown } else { &last.after };
        let (now, is_as_left) = store.preserve(&last.path, expected);
        let is_back = !is_as_left && stretches[0].before.matches(&now);
        if is_back {
            return None;
        }
        Some(Self { stretches: stretches.to_vec(), now, is_as_left })
    }

    /// The earliest state that can be reached, and what stands in the way of going further.
    fn way_back(&self, store: &Store) -> (FileState, Option<Obstacle>) {
        let mut state = self.now.clone();
        for (age, stretch) in self.stretches.iter().rev().enumerate() {
            let FileChange { before, after, only_copy, .. } = stretch;
            let earlier = match age {
                _ if *only_copy => Err(Obstacle::OnlyCopy),
                _ if *after == FileState::Unknown || !store.can_restore(before) => {
                    Err(Obstacle::NoSnapshot)
                }
                0 if !self.is_as_left => Err(Obstacle::Changed),
                0 if !store.can_restore(&self.now) => Err(Obstacle::NotSaved),
                0 => Ok(before.clone()),
                _ if after.matches(&state) => Ok(before.clone()),
                _ if before.matches(after) || before.matches(&state) => continue,
                _ => merge_out(store, stretch, &state).ok_or(Obstacle::Partly),
            };
            match earlier {
                Ok(earlier) => state = earlier,
                Err(obstacle) => return (state, Some(obstacle)),
            }
        }
        (state, None)
    }
}

/// The file in `state` without `change`, if a three-way merge of their lines is clean.
fn merge_out(store: &Store, change: &FileChange, state: &FileState) -> Option<FileState> {
    let parts = |state: &FileState| match state {
        FileState::File { hash, mode, inode } => Some((store.get(hash)?, *mode, *inode)),
        _ => None,
    };
    let (before, mode_before, _) = parts(&change.before)?;
    let (after, mode_after, _) = parts(&change.after)?;
    let (current, mode, inode) = parts(state)?;
    let hash = store.put(&diff::merge(&after, &current, &before)?);
    let mode = if mode == mode_after { mode_before } else { mode };
    Some(FileState::File { hash, mode, inode }).filter(|merged| store.can_restore(merged))
}
