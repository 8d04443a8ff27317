//! Carries out a plan. A path is touched only if it is still as planned, and doing a step twice
//! does no harm, so a plan that a kill cut short can simply be carried out again.
//!
//! Files are created before any is removed, since one that is to go may be the only copy of one
//! that cannot come back.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::plan::{self, Obstacle, Restoration};
use super::store::{self, Store};
use crate::host::unix::{self, symlink};
use crate::host::{OrLog, file, walk};
use crate::protocol::{self, FileChange, FileState};

/// Makes `changes`. Hard links are looked for under `roots`. `progress` gets the share that is done.
pub fn apply(
    store: &Store,
    roots: &[PathBuf],
    mut changes: Vec<FileChange>,
    mut progress: impl FnMut(f64),
) -> Restoration {
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let mut restorer = Restorer {
        store,
        links: Links::find(roots, &changes),
        failures: HashMap::new(),
        has_stranded_a_file: false,
    };
    let respelled = respell(&changes);
    let steps: Vec<_> = changes
        .iter()
        .filter_map(|change| match respelled.get(change.path.as_path()) {
            Some(step) => step.as_ref(),
            None => Some(change),
        })
        .collect();
    let mut done = 0;
    let mut count = |more: usize| {
        done += more;
        progress(done as f64 / steps.len() as f64);
    };
    for step in &steps {
        restorer.attempt(step, unlock(step));
    }

    let (plain, replacements) = find_replacements(&steps);
    let mut moves = moves_among(&plain);
    let mut moved = HashSet::new();
    for step in plain.iter().filter(|step| step.after != FileState::Absent) {
        count(1);
        match moves.remove(step.path.as_path()) {
            Some(source) if try_move(source, &step.path) => _ = moved.insert(&source.path),
            _ => restorer.create(step),
        }
    }
    for group in replacements {
        restorer.replace(group);
        count(group.len());
    }
    for step in plain.iter().rev().filter(|step| step.after == FileState::Absent) {
        count(1);
        if !moved.contains(&step.path) {
            restorer.remove(step);
        }
    }
    for step in steps.iter().rev() {
        if !restorer.failures.contains_key(&step.path) {
            restorer.attempt(step, lock_again(step));
        }
    }

    let mut skipped = Vec::new();
    changes.retain(|change| match restorer.failures.remove(&change.path) {
        Some(obstacle) => {
            skipped.push((change.path.clone(), obstacle));
            false
        }
        None => true,
    });
    Restoration { changes, skipped }
}

struct Restorer<'a> {
    store: &'a Store,
    links: Links,
    failures: HashMap<PathBuf, Obstacle>,
    /// A file could not be brought back to its path, so nothing more may be removed.
    has_stranded_a_file: bool,
}

impl Restorer<'_> {
    fn attempt(&mut self, step: &FileChange, result: Result<(), Obstacle>) -> bool {
        let Err(obstacle) = result else { return true };
        self.failures.entry(step.path.clone()).or_insert(obstacle);
        false
    }

    fn create(&mut self, step: &FileChange) {
        let result = create(self.store, &mut self.links, step);
        if !self.attempt(step, result) && step.after.hash().is_some() {
            self.has_stranded_a_file |= step.before.hash().is_none();
        }
    }

    fn remove(&mut self, step: &FileChange) -> bool {
        let result = if self.has_stranded_a_file {
            Err(Obstacle::OnlyCopy)
        } else {
            clear(&self.links, step)
        };
        self.attempt(step, result)
    }

    /// Puts one kind of thing in the place of another. The old one comes back if that fails.
    fn replace(&mut self, group: &[&FileChange]) {
        let is_cleared = group.iter().rev().all(|step| self.remove(step));
        if is_cleared {
            for step in group {
                self.create(step);
            }
        }
        if !group.iter().any(|step| self.failures.contains_key(&step.path)) {
            return;
        }
        self.has_stranded_a_file = true;
        if is_cleared {
            for step in group.iter().rev() {
                clear(&self.links, &step.reversed()).or_log("take a failed restore back");
            }
        }
        for step in group {
            let back = step.reversed();
            create(self.store, &mut self.links, &back)
                .and_then(|()| lock_again(&back))
                .or_log("take a failed restore back");
            self.attempt(step, Err(Obstacle::OnlyCopy));
        }
    }
}

/// Where the disk ignores case, a path that is to go and one that is to appear can be one file.
/// This renames each such file, and returns the step that is left for each of the two paths.
fn respell(changes: &[FileChange]) -> HashMap<&Path, Option<FileChange>> {
    let ends =
        changes.iter().filter(|it| it.before == FileState::Absent || it.after == FileState::Absent);
    let aliases = plan::aliases(
        ends.map(|change| (change.path.as_path(), change.after == FileState::Absent)),
    );
    let mut steps = HashMap::new();
    for change in changes {
        let Some(&old) = aliases.get(change.path.as_path()) else { continue };
        let Ok(removal) = changes.binary_search_by(|other| other.path.as_path().cmp(old)) else {
            continue;
        };
        fs::rename(old, &change.path).or_log("change the case of a name");
        steps.insert(old, None);
        let rest = FileChange { before: changes[removal].before.clone(), ..change.clone() };
        steps.insert(&change.path, Some(rest));
    }
    steps
}

/// Parts `steps`, which are in the order of their paths, into the plain ones and the replacements.
/// A replacement is a path that changes its kind, followed by all that is inside it.
fn find_replacements<'a, 'c>(
    mut steps: &'a [&'c FileChange],
) -> (Vec<&'c FileChange>, Vec<&'a [&'c FileChange]>) {
    let mut plain = Vec::new();
    let mut replacements = Vec::new();
    while let Some(first) = steps.first() {
        let mut length = 1;
        if first.after != FileState::Absent && needs_clearing(first) {
            length = steps.iter().take_while(|step| step.path.starts_with(&first.path)).count();
            replacements.push(&steps[..length]);
        } else {
            plain.push(*first);
        }
        steps = &steps[length..];
    }
    (plain, replacements)
}

/// Pairs each path at which a file is to appear with the removal of the same file elsewhere. Moving
/// it is far quicker than copying and removing it, and keeps its times.
fn moves_among<'a>(steps: &[&'a FileChange]) -> HashMap<&'a Path, &'a FileChange> {
    let mut wanted = HashMap::<_, VecDeque<_>>::new();
    for step in steps.iter().filter(|step| step.before == FileState::Absent) {
        if let FileState::File { hash, mode, inode } = &step.after {
            wanted.entry((hash, mode, inode)).or_default().push_back(step.path.as_path());
        }
    }
    let removals = steps.iter().filter(|step| step.after == FileState::Absent);
    let pairs = removals.filter_map(|&step| {
        let FileState::File { hash, mode, inode } = &step.before else { return None };
        Some((wanted.get_mut(&(hash, mode, inode))?.pop_front()?, step))
    });
    pairs.collect()
}

fn try_move(removal: &FileChange, to: &Path) -> bool {
    let has_folder = |folder: &Path| folder.is_dir() || fs::create_dir_all(folder).is_ok();
    store::peek(&removal.path) == removal.before
        && store::peek(to) == FileState::Absent
        && !file::is_behind_link(to)
        && to.parent().is_some_and(has_folder)
        && fs::rename(&removal.path, to).is_ok()
}

fn is_folder(path: &Path) -> bool {
    matches!(store::peek(path), FileState::Folder { .. })
}

fn unlock(change: &FileChange) -> Result<(), Obstacle> {
    match change.before {
        FileState::Folder { mode } if mode & 0o700 != 0o700 && is_folder(&change.path) => {
            Ok(unix::set_mode(&change.path, mode | 0o700)?)
        }
        _ => Ok(()),
    }
}

/// Whether what is at the path has to go, as opposed to being changed or not being there.
fn needs_clearing(change: &FileChange) -> bool {
    use FileState::{Absent, File, Folder};
    !matches!(
        (&change.before, &change.after),
        (Absent, _) | (Folder { .. }, Folder { .. }) | (File { .. }, File { .. })
    )
}

fn clear(links: &Links, change: &FileChange) -> Result<(), Obstacle> {
    use FileState::{Absent, Folder};
    let FileChange { path, before, after, .. } = change;
    if !needs_clearing(change) {
        return Ok(());
    }
    match (store::peek(path), before, after) {
        (Folder { .. }, Folder { .. }, _) => Ok(fs::remove_dir(path)?),
        (now, ..) if before.matches(&now) || links.was_rewritten(&now) => {
            Ok(fs::remove_file(path)?)
        }
        (Absent, ..) | (Folder { .. }, _, Folder { .. }) => Ok(()),
        (now, ..) if after.matches(&now) => Ok(()),
        _ => Err(Obstacle::Changed),
    }
}

fn create(store: &Store, links: &mut Links, change: &FileChange) -> Result<(), Obstacle> {
    let FileChange { path, before, after, .. } = change;
    if *after == FileState::Absent {
        return Ok(());
    }
    let Some(parent) = path.parent() else { return Ok(()) };
    let now = store::peek(path);
    if now == FileState::Absent {
        if file::is_behind_link(path) {
            return Err(Obstacle::Changed);
        }
        if !parent.is_dir() {
            fs::create_dir_all(parent)?;
        }
    }
    match (after, &now) {
        (FileState::Folder { .. }, FileState::Folder { .. }) => Ok(()),
        (FileState::Folder { .. }, FileState::Absent) => Ok(fs::create_dir(path)?),
        (FileState::Link { target }, FileState::Absent) => {
            Ok(symlink(protocol::path::from_text(target), path)?)
        }
        (FileState::Link { .. } | FileState::File { inode: None, .. }, _) if now == *after => {
            Ok(())
        }
        (FileState::File { hash, mode, inode }, FileState::Absent | FileState::File { .. }) => {
            let is_as_planned = now == FileState::Absent
                || before.matches(&now)
                || now.hash() == Some(hash)
                || links.was_rewritten(&now);
            if !is_as_planned {
                return Err(Obstacle::Changed);
            }
            if inode.is_some() && inode_of(&now) == *inode {
                links.rewritten.extend(*inode);
                write_in_place(store, path, hash)?;
                unix::set_mode(path, *mode)?;
            } else if let Some(original) = links.other_name(after) {
                file::replace_with_link(path, original)?;
            } else {
                write_beside(store, path, hash, *mode)?;
            }
            links.names.extend(inode.map(|inode| (inode, vec![path.clone()])));
            Ok(())
        }
        _ => Err(Obstacle::Changed),
    }
}

/// This keeps the other names that a file has had all along.
fn write_in_place(store: &Store, path: &Path, hash: &str) -> Result<(), Obstacle> {
    let mut content = Vec::new();
    store.open(hash).ok_or(Obstacle::NoSnapshot)?.read_to_end(&mut content)?;
    if store::peek(path).hash() != Some(hash) {
        file::replace(path, &content)?;
    }
    Ok(())
}

/// This leaves other names that a file has gained as they are. Nothing is synced, because that
/// would take most of the time, and the content stays in the store.
fn write_beside(store: &Store, path: &Path, hash: &str, mode: u32) -> Result<(), Obstacle> {
    let mut staged = file::temp_in(path.parent().unwrap_or(path))?;
    io::copy(&mut store.open(hash).ok_or(Obstacle::NoSnapshot)?, staged.as_file_mut())?;
    if let Ok(old) = fs::symlink_metadata(path) {
        unix::copy_owner(&old, staged.as_file()).or_log("keep a file's owner");
    }
    unix::set_mode(staged.path(), mode)?;
    staged.persist(path).map_err(|failed| failed.error)?;
    Ok(())
}

fn lock_again(change: &FileChange) -> Result<(), Obstacle> {
    match change.after {
        FileState::Folder { mode } => Ok(unix::set_mode(&change.path, mode)?),
        _ => Ok(()),
    }
}

fn inode_of(state: &FileState) -> Option<u64> {
    match state {
        FileState::File { inode, .. } => *inode,
        _ => None,
    }
}

/// The files that hard links are to be made to.
#[derive(Default)]
struct Links {
    /// The paths that have each inode, or have taken its place.
    names: HashMap<u64, Vec<PathBuf>>,
    /// The inodes that were written in place, which changed all their names at once.
    rewritten: HashSet<u64>,
}

impl Links {
    /// Walks the project once, and only if a link is wanted.
    fn find(roots: &[PathBuf], changes: &[FileChange]) -> Self {
        let wanted: HashSet<_> = changes.iter().filter_map(|it| inode_of(&it.after)).collect();
        let mut links = Self::default();
        if wanted.is_empty() {
            return links;
        }
        for entry in roots.iter().flat_map(|root| walk::builder(root, root).build()).flatten() {
            if let Some(inode) = entry.ino().filter(|inode| wanted.contains(inode)) {
                links.names.entry(inode).or_default().push(entry.into_path());
            }
        }
        links
    }

    fn was_rewritten(&self, state: &FileState) -> bool {
        inode_of(state).is_some_and(|inode| self.rewritten.contains(&inode))
    }

    fn other_name(&self, state: &FileState) -> Option<&PathBuf> {
        self.names.get(&inode_of(state)?)?.iter().find(|name| store::peek(name).matches(state))
    }
}
