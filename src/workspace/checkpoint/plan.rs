//! Works out how to take changes back. Whatever the plan would replace is in the store by the time
//! that it is made.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::resemblance::Words;
use super::store::Store;
use crate::host::{file, parallel, unix};
use crate::protocol::{FileChange, FileState};
use crate::text::{diff, encoding};

/// With more pairs of files than this to compare, every new file counts as a possible copy.
const MAX_COMPARISONS: usize = 10_000;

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

impl Restoration {
    /// Whether another try may get further, as after a full disk.
    pub fn can_be_retried(&self) -> bool {
        self.skipped.iter().any(|(_, why)| matches!(why, Obstacle::NotSaved | Obstacle::Failed(_)))
    }
}

/// Joins the changes to each path for as long as one starts where the last one ended. The result
/// is in the order of the paths.
fn stretches(mut changes: Vec<FileChange>) -> Vec<FileChange> {
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    changes.dedup_by(|next, last| {
        let continues = next.path == last.path
            && last.after.matches(&next.before)
            && !last.only_copy
            && !next.only_copy;
        if continues {
            last.after = next.after.clone();
        }
        continues
    });
    changes
}

/// Plans the undo of `changes`, which are in the order in which they were made.
pub fn undo(store: &Store, changes: Vec<FileChange>) -> Restoration {
    let is_void = |stretch: &FileChange| {
        stretch.before == stretch.after && stretch.before != FileState::Unknown
    };
    let all = stretches(changes);
    let mut paths: Vec<_> = all.chunk_by(|a, b| a.path == b.path).collect();
    paths.retain(|stretches| !stretches.iter().all(is_void));
    let microseconds = paths.len() * 50;
    let aliases = aliases(
        paths
            .iter()
            .filter_map(|stretches| stretches.last())
            .map(|last| (last.path.as_path(), last.after != FileState::Absent)),
    );
    // Every file is read before any is judged, since one may hold what a damaged snapshot held.
    let presents =
        parallel::map(&paths, microseconds, |stretches| Present::of(store, stretches, &aliases));
    let presents: Vec<_> =
        paths.iter().zip(presents).filter_map(|(stretches, it)| Some((stretches, it?))).collect();
    let outcomes = parallel::map(&presents, microseconds, |(stretches, present)| {
        present.way_back(store, stretches)
    });

    let mut plan = Restoration::default();
    let mut first_states = HashMap::new();
    for ((stretches, Present { now, .. }), (wanted, obstacle)) in presents.into_iter().zip(outcomes)
    {
        let FileChange { path, before, .. } = &stretches[0];
        let was_vacated = stretches.iter().any(|stretch| stretch.after.hash().is_none());
        if obstacle.is_some() || matches!(now, FileState::Folder { .. }) {
            first_states.insert(path.clone(), (before, was_vacated));
        }
        plan.skipped.extend(obstacle.map(|obstacle| (path.clone(), obstacle)));
        if wanted != now {
            plan.changes.push(FileChange::new(path, now, wanted));
        }
    }
    skip_blocked(&mut plan);
    let stranded: Vec<_> =
        plan.skipped.iter().filter_map(|(path, _)| first_states.get(path)).copied().collect();
    spare_possible_copies(store, &mut plan, &stranded);
    plan
}

/// Where the disk ignores case, a file answers to its old name after a rename. Of `paths`, each
/// with whether it should exist, this pairs those that should not with the names that they answer
/// for.
pub fn aliases<'a>(paths: impl Iterator<Item = (&'a Path, bool)>) -> HashMap<&'a Path, &'a Path> {
    let (present, absent): (Vec<_>, Vec<_>) = paths.partition(|(_, should_exist)| *should_exist);
    let folded = |path: &Path| path.to_string_lossy().to_lowercase();
    let key = |path: &Path| {
        let metadata = path.symlink_metadata().ok()?;
        // Hard links are one file too, but each name of it is real.
        let has_one_name = metadata.is_dir() || unix::Stat::from(&metadata).links == 1;
        Some((unix::identity(&metadata), if has_one_name { None } else { Some(folded(path)) }))
    };
    let mut unexpected = HashMap::new();
    for (path, _) in absent {
        if let Some(key) = key(path)
            && !file::is_behind_link(path)
        {
            unexpected.insert(key, path);
        }
    }
    if unexpected.is_empty() {
        return HashMap::new();
    }
    let real = present.into_iter().map(|(path, _)| path).filter(|path| !file::is_behind_link(path));
    real.filter_map(|path| Some((*unexpected.get(&key(path)?)?, path))).collect()
}

/// A file cannot take the place of a folder in which something stays.
fn skip_blocked(plan: &mut Restoration) {
    let removed = plan.changes.iter().filter(|change| change.after == FileState::Absent);
    let removed: HashSet<_> = removed.map(|change| change.path.as_path()).collect();
    let mut blocked = HashSet::new();
    for FileChange { path, before, after, .. } in &plan.changes {
        if matches!(before, FileState::Folder { .. })
            && matches!(after, FileState::File { .. } | FileState::Link { .. })
        {
            let walk = ignore::WalkBuilder::new(path).standard_filters(false).build();
            if walk.flatten().skip(1).any(|entry| !removed.contains(entry.path())) {
                blocked.insert(path.clone());
            }
        }
    }
    let skipped = plan.changes.extract_if(.., |change| blocked.contains(&change.path));
    plan.skipped.extend(skipped.map(|change| (change.path, Obstacle::NotEmpty)));
}

/// A file that cannot come back may have been moved, and then one that seems new is all there is
/// of it. Each of `stranded` is such a file as it was, and whether it left its path.
fn spare_possible_copies(store: &Store, plan: &mut Restoration, stranded: &[(&FileState, bool)]) {
    let hashes: HashSet<_> = stranded.iter().filter_map(|(state, _)| state.hash()).collect();
    let mut moved = Vec::new();
    let mut spares_all = false;
    for (state, _) in stranded.iter().filter(|(_, was_vacated)| *was_vacated) {
        // What was too large to save has had its possible copies marked already.
        match state.hash().map(|hash| store.get(hash)) {
            Some(Some(content)) => moved.push(Words::of(&content)),
            Some(None) => spares_all = true,
            None => spares_all |= **state == FileState::Unknown,
        }
        spares_all |= moved.len() * plan.changes.len() > MAX_COMPARISONS;
        if spares_all {
            break;
        }
    }
    let resembles = |hash: &str| {
        // Any file may have been packed into one that is not text.
        let Some(content) = store.get(hash).filter(|content| !encoding::is_binary(content)) else {
            return true;
        };
        let words = Words::of(&content);
        moved.iter().any(|moved| moved.are_mostly_in(&words))
    };
    let may_be_last = |change: &mut FileChange| {
        let is_copy = |hash| hashes.contains(hash) || (!moved.is_empty() && resembles(hash));
        change.after == FileState::Absent
            && (spares_all || change.before.hash().is_some_and(is_copy))
    };
    let spared = plan.changes.extract_if(.., may_be_last);
    plan.skipped.extend(spared.map(|change| (change.path, Obstacle::OnlyCopy)));
}

/// One path as it is now.
struct Present {
    now: FileState,
    is_as_left: bool,
}

impl Present {
    /// `None` if the path is already as it was at first.
    fn of(
        store: &Store,
        stretches: &[FileChange],
        aliases: &HashMap<&Path, &Path>,
    ) -> Option<Self> {
        let last = stretches.last()?;
        // A large file is not worth copying if it will stay anyway.
        let will_stay = last.only_copy || last.before.lacks_snapshot();
        let expected = if will_stay { &FileState::Unknown } else { &last.after };
        let (now, is_as_left) = if aliases.contains_key(last.path.as_path()) {
            (FileState::Absent, true)
        } else {
            store.preserve(&last.path, expected)
        };
        let is_back = !is_as_left && stretches[0].before.matches(&now);
        if is_back {
            return None;
        }
        Some(Self { now, is_as_left })
    }

    /// The earliest state that can be reached, and what stands in the way of going further.
    fn way_back(&self, store: &Store, stretches: &[FileChange]) -> (FileState, Option<Obstacle>) {
        let mut state = self.now.clone();
        for (age, stretch) in stretches.iter().rev().enumerate() {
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

/// A file that is `now` in this state, as it would be without `changes`. Returns `None` if they
/// cannot be told from what else has changed in it.
pub fn without(store: &Store, changes: &[FileChange], now: &FileState) -> Option<FileState> {
    let mut state = now.clone();
    for stretch in stretches(changes.into()).into_iter().rev() {
        if stretch.after.matches(&state) {
            state = stretch.before;
        } else if !stretch.before.matches(&stretch.after) && !stretch.before.matches(&state) {
            state = merge_out(store, &stretch, &state)?;
        }
    }
    Some(state)
}

/// A file as `changes` alone would have left it, without what was edited in between or since.
pub fn with_only(store: &Store, changes: &[FileChange]) -> Option<FileState> {
    let mut stretches = stretches(changes.into()).into_iter();
    let first = stretches.next()?.after;
    stretches.try_fold(first, |state, stretch| merge_out(store, &stretch.reversed(), &state))
}
