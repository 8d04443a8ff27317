//! Parts the session's work from the user's, file by file.
//!
//! Each file has a `base`, which is how it would be without the session, and a `tip`, which is how
//! it is with it. What goes into the commit is `HEAD` with the difference between the two.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::index::{self, Blob, Blobs};
use crate::host::file;
use crate::host::git::{self, Git};
use crate::protocol::{FileChange, FileState};
use crate::workspace::checkpoint::resemblance::Words;
use crate::workspace::checkpoint::{Store, plan};

/// A shorter line is too common to say where it came from.
const MIN_TELLING_BYTES: usize = 8;
/// With more pairs of a removed and a new file than this, only exact moves are found.
const MAX_COMPARISONS: usize = 100_000;

/// A file that the session changed and that differs from `HEAD`.
#[derive(Debug, Clone)]
pub struct Uncommitted {
    /// Its path from the top of the repository.
    pub name: PathBuf,
    pub share: Share,
    /// The lines that the session added.
    pub new_text: String,
    /// The file as it is, unless it is gone.
    pub(super) now: Option<Blob>,
    /// The hashes of the contents that the session gave it.
    pub(super) versions: Vec<String>,
}

/// How much of a file's difference from `HEAD` is the session's.
#[derive(Debug, Clone, PartialEq)]
pub enum Share {
    Whole,
    /// This version has the session's changes and not the user's.
    Part(Blob),
    /// The two cannot be told apart.
    Tangled,
}

impl Uncommitted {
    pub(super) fn removal(name: PathBuf) -> Self {
        Self { name, share: Share::Whole, new_text: String::new(), now: None, versions: Vec::new() }
    }

    pub(super) fn blob(&self) -> Option<&Blob> {
        if let Share::Part(blob) = &self.share { Some(blob) } else { self.now.as_ref() }
    }
}

struct File {
    steps: Vec<FileChange>,
    now: FileState,
    /// This is `None` if the session's changes cannot be taken out.
    base: Option<FileState>,
    tip: FileState,
}

impl File {
    fn of(store: &Store, path: &Path, steps: Vec<FileChange>) -> Self {
        let now = store.snapshot(path);
        let base = plan::without(store, &steps, &now);
        // A new file has no base to merge with, so the user's edits are left out going forward.
        if base.is_none()
            && steps.first().is_some_and(|first| is_missing(&first.before))
            && let Some(tip) = plan::with_only(store, &steps)
        {
            return Self { steps, now, base: Some(FileState::Absent), tip };
        }
        Self { steps, tip: now.clone(), now, base }
    }

    fn hashes(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().flat_map(|step| [&step.before, &step.after]).filter_map(FileState::hash)
    }
}

/// Git keeps no folders.
fn is_missing(state: &FileState) -> bool {
    matches!(state, FileState::Absent | FileState::Folder { .. })
}

struct Parting<'a> {
    git: &'a Git,
    store: &'a Store,
    files: BTreeMap<PathBuf, File>,
    head: Blobs,
    now: Blobs,
    bases: Blobs,
    /// Only the tips that differ from the files as they are.
    tips: Blobs,
}

/// Finds what there is to commit of `steps`, which are by the names of their files. `scratch` is an
/// empty folder.
pub fn part(
    git: &Git,
    store: &Store,
    scratch: &Path,
    steps: BTreeMap<PathBuf, Vec<FileChange>>,
) -> Result<Vec<Uncommitted>> {
    let ignored = ignored(git, steps.keys())?;
    let mut files = BTreeMap::new();
    for (name, steps) in steps {
        let path = git.folder().join(&name);
        // An ignored file matters only if it has gone, since it may have been moved.
        if !ignored.contains(&name) || !path.exists() {
            files.insert(name, File::of(store, &path, steps));
        }
    }
    let own = index::of_head(git, &scratch.join("now.index"))?;
    let head = index::entries(&own)?;
    let names: Vec<_> = files.keys().map(PathBuf::as_path).collect();
    let now = index::convert(&own, &names)?;
    let in_head = files.iter().filter(|(name, _)| head.contains_key(*name));
    let bases: Vec<_> =
        in_head.filter_map(|(name, file)| Some((name.as_path(), file.base.as_ref()?))).collect();
    let bases = index::convert_saved(git, store, &scratch.join("bases"), &bases)?;
    let edited = files.iter().filter(|(_, file)| file.tip != file.now);
    let tips: Vec<_> = edited.map(|(name, file)| (name.as_path(), &file.tip)).collect();
    let tips = index::convert_saved(git, store, &scratch.join("tips"), &tips)?;
    Parting { git, store, files, head, now, bases, tips }.run()
}

fn ignored<'a>(git: &Git, names: impl Iterator<Item = &'a PathBuf>) -> Result<HashSet<PathBuf>> {
    // Git stops at a path behind a link, and would take a leading colon for an option.
    let names = names.filter(|name| !file::is_behind_link(&git.folder().join(name)));
    let names = names.map(|name| Path::new(".").join(name));
    let ran = git.attempt(&["check-ignore", "-z", "--stdin"], &git::path_list(names))?;
    // Exit code 1 only says that nothing is ignored.
    anyhow::ensure!(ran.code <= 1, git::Refused(ran.stderr));
    Ok(git::paths_in(&ran.stdout)
        .map(|name| name.strip_prefix(".").unwrap_or(name).into())
        .collect())
}

impl Parting<'_> {
    fn run(&self) -> Result<Vec<Uncommitted>> {
        let origins = self.origins();
        let strays = self.stray_lines(&origins)?;
        let mut found = BTreeMap::new();
        let mut tangled_origins = Vec::new();
        for (name, file) in &self.files {
            if self.now.get(name) == self.head.get(name) {
                continue;
            }
            let origin = origins.get(name.as_path()).copied();
            let Some(mut share) = self.share_of(name, origin.unwrap_or(name))? else { continue };
            let base = self.files[origin.unwrap_or(name)].base.as_ref();
            let new_text = self.lines_added(base, &file.tip);
            if new_text.lines().any(|line| strays.contains(line.trim())) {
                share = Share::Tangled;
            }
            if share == Share::Tangled {
                tangled_origins.extend(origin);
            }
            let versions =
                file.steps.iter().filter_map(|step| step.after.hash()).map(String::from).collect();
            let now = self.now.get(name).cloned();
            found.insert(
                name.as_path(),
                Uncommitted { name: name.clone(), share, new_text, now, versions },
            );
        }
        // The two halves of a move go into the commit together, or not at all.
        for origin in tangled_origins {
            if let Some(removal) = found.get_mut(origin) {
                removal.share = Share::Tangled;
            }
        }
        Ok(found.into_values().collect())
    }

    /// `origin` is the name that the file had before the session. Returns `None` if nothing in it is
    /// the session's.
    fn share_of(&self, name: &Path, origin: &Path) -> Result<Option<Share>> {
        let file = &self.files[name];
        let now = self.now.get(name);
        let tip = self.tips.get(name).or(now);
        let Some(base) = &self.files[origin].base else {
            return Ok(self.share_since_commit(name));
        };
        if base.matches(&file.tip) && (name == origin || !self.head.contains_key(origin)) {
            return Ok(None);
        }
        let ours = match (tip, self.bases.get(origin), self.head.get(origin)) {
            (None, ..) => return Ok(Some(Share::Whole)),
            (Some(tip), ..) if is_missing(base) => Some(tip.clone()),
            (Some(tip), Some(base), Some(head)) => Blob::merge(self.git, base, tip, head)?,
            _ => None,
        };
        Ok(match ours {
            None => self.share_since_commit(name),
            Some(ours) if Some(&ours) == self.head.get(name) => None,
            Some(ours) if Some(&ours) == now => Some(Share::Whole),
            Some(ours) => Some(Share::Part(ours)),
        })
    }

    /// If the file was committed in the middle of the session, what came before no longer counts.
    fn share_since_commit(&self, name: &Path) -> Option<Share> {
        let File { steps, now, .. } = &self.files[name];
        let Some(head) = self.head.get(name) else { return Some(Share::Tangled) };
        let hashes = head.hashes(self.git, name);
        let is_head =
            |state: &FileState| state.hash().is_some_and(|hash| hashes.iter().any(|it| it == hash));
        if steps.last().is_some_and(|step| is_head(&step.after)) {
            return None;
        }
        let Some(start) = steps.iter().rposition(|step| is_head(&step.before)) else {
            return Some(Share::Tangled);
        };
        let (earlier, later) = steps.split_at(start);
        let committed = &later[0].before;
        // A stash makes a file look committed too, and then brings the user's lines back.
        let first = earlier.first().map_or(committed, |step| &step.before);
        let set_aside = self.lines_added(Some(committed), first);
        let set_aside: HashSet<_> = set_aside.lines().collect();
        let is_ours = plan::without(self.store, later, now).is_some_and(|base| is_head(&base))
            && !self.lines_added(Some(committed), now).lines().any(|line| set_aside.contains(line));
        Some(if is_ours { Share::Whole } else { Share::Tangled })
    }

    fn content(&self, state: &FileState) -> Vec<u8> {
        state.hash().and_then(|hash| self.store.get(hash)).unwrap_or_default()
    }

    fn lines_added(&self, old: Option<&FileState>, new: &FileState) -> String {
        lines_not_in(&old.map(|old| self.content(old)).unwrap_or_default(), &self.content(new))
    }

    /// The files that held something of the user's before the session, each with its base.
    fn users_files(&self) -> impl Iterator<Item = (&Path, &File, &FileState)> {
        self.files.iter().filter_map(|(name, file)| {
            let base = file.base.as_ref().filter(|base| base.hash().is_some())?;
            let is_clean =
                self.head.contains_key(name) && self.bases.get(name) == self.head.get(name);
            if is_clean { None } else { Some((name.as_path(), file, base)) }
        })
    }

    /// For each new file that is one of the user's under another name, the name that it had.
    fn origins(&self) -> HashMap<&Path, &Path> {
        let is_new =
            |file: &File| file.base.as_ref().is_some_and(is_missing) && file.tip.hash().is_some();
        let new: Vec<_> = self.files.iter().filter(|(_, file)| is_new(file)).collect();
        let gone: Vec<_> =
            self.users_files().filter(|(_, file, _)| is_missing(&file.now)).collect();
        let empty = blake3::hash(&[]).to_hex();
        let mut by_hash = HashMap::new();
        for (name, file, _) in &gone {
            by_hash.extend(
                file.hashes().filter(|hash| *hash != empty.as_str()).map(|hash| (hash, *name)),
            );
        }
        let mut words = Vec::new();
        if !new.is_empty() && gone.len() * new.len() <= MAX_COMPARISONS {
            words
                .extend(gone.iter().map(|(name, _, base)| (*name, Words::of(&self.content(base)))));
        }
        let most_alike = |file: &File| {
            let own = Words::of(&self.content(&file.tip));
            let shares = words.iter().map(|(name, words)| (words.shared_with(&own), *name));
            shares
                .filter(|(share, _)| *share >= 0.5)
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|(_, name)| name)
        };
        let mut origins = HashMap::new();
        for (name, file) in new {
            let same = file.hashes().find_map(|hash| by_hash.get(hash).copied());
            if let Some(origin) = same.or_else(|| most_alike(file)) {
                origins.insert(name.as_path(), origin);
            }
        }
        origins
    }

    /// The user's uncommitted lines that the session took out of their files, other than by a move
    /// of the whole file. They may have gone into another.
    fn stray_lines(&self, origins: &HashMap<&Path, &Path>) -> Result<HashSet<String>> {
        let moved: HashSet<_> = origins.values().collect();
        let mut strays = HashSet::new();
        for (name, file, base) in self.users_files().filter(|(name, ..)| !moved.contains(name)) {
            let mut gone = self.lines_added(Some(&file.now), base);
            if !gone.is_empty()
                && let Some(head) = self.head.get(name)
            {
                gone = lines_not_in(&head.read(self.git)?, gone.as_bytes());
            }
            let lines = gone.lines().map(str::trim);
            strays.extend(lines.filter(|line| line.len() >= MIN_TELLING_BYTES).map(String::from));
        }
        Ok(strays)
    }
}

/// The lines of `new` that `old` lacks.
pub fn lines_not_in(old: &[u8], new: &[u8]) -> String {
    let old = String::from_utf8_lossy(old);
    let old: HashSet<_> = old.lines().collect();
    let new = String::from_utf8_lossy(new);
    new.lines().filter(|line| !old.contains(line)).flat_map(|line| [line, "\n"]).collect()
}
