//! Watches the guarded files while sandboxed commands may be writing. Where the sandbox cannot make
//! them read-only, it keeps a copy and puts them back.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Fingerprints, Workspace};
use crate::host::unix::{self, Stat};
use crate::host::{self, OrLog, file, lock};

const MAX_FILE_BYTES: u64 = 4_000_000;
const MAX_FILES_PER_PATH: usize = 2000;

/// The guarded files as they were when last seen.
pub struct Watch {
    fingerprints: Fingerprints,
    backup: Option<Backup>,
    /// The paths that the latest command was to leave alone.
    frozen: Vec<PathBuf>,
}

/// What has become of a guarded file that changed.
#[derive(Debug, PartialEq)]
pub enum Fate {
    Changed,
    /// It is as it was, and the changed version is at this path.
    PutBack(PathBuf),
}

impl Workspace {
    /// Starts watching `paths`, unless it already is. Those among `frozen` are put back if they change.
    pub async fn watch_guarded(
        &self,
        paths: impl FnOnce() -> Vec<PathBuf>,
        frozen: Option<&[PathBuf]>,
    ) {
        if lock(&self.guarded).is_none() {
            let paths = paths();
            let fingerprints = Fingerprints::of(paths.clone()).await;
            let mut backup = None;
            if frozen.is_some() {
                backup = Some(host::blocking(move || Backup::of(&paths)).await);
            }
            *lock(&self.guarded) = Some(Watch { fingerprints, backup, frozen: Vec::new() });
        }
        if let Some(watch) = &mut *lock(&self.guarded) {
            watch.frozen = frozen.unwrap_or_default().into();
        }
    }

    pub fn is_watching_guarded(&self) -> bool {
        lock(&self.guarded).is_some()
    }

    /// Call this before anything runs that may change the guarded files with the user's consent.
    pub fn stop_watching_guarded(&self) {
        *lock(&self.guarded) = None;
    }

    /// Returns the guarded files that changed since the last look.
    pub async fn changed_guarded(&self) -> Vec<(PathBuf, Fate)> {
        let Some(mut watch) = lock(&self.guarded).take() else { return Vec::new() };
        let mut changed = Vec::new();
        for path in watch.fingerprints.take_changes().await {
            let folder = self.folders().project_data().join("guarded").join(host::random_id());
            let aside = folder.join(path.file_name().unwrap_or_default());
            match &mut watch.backup {
                Some(backup) if watch.frozen.contains(&path) => {
                    match backup.put_back(&path, &aside).ok_or_log("put a guarded file back") {
                        Some(true) => changed.push((path, Fate::PutBack(aside))),
                        Some(false) => {}
                        None => changed.push((path, Fate::Changed)),
                    }
                }
                Some(backup) => {
                    backup.accept(&path);
                    changed.push((path, Fate::Changed));
                }
                None => changed.push((path, Fate::Changed)),
            }
        }
        *lock(&self.guarded) = Some(watch);
        changed
    }
}

#[derive(PartialEq)]
enum Content {
    Folder,
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

/// All that is at a path, by name. A folder comes before what it holds.
type Tree = BTreeMap<PathBuf, Content>;

/// What was at each guarded path. One that cannot be copied is left out.
struct Backup(BTreeMap<PathBuf, Tree>);

impl Backup {
    fn of(paths: &[PathBuf]) -> Self {
        Self(paths.iter().filter_map(|path| Some((path.clone(), read(path).ok()?))).collect())
    }

    /// Accepts what is at `path` now.
    fn accept(&mut self, path: &Path) {
        self.0.remove(path);
        self.0.extend(Self::of(&[path.into()]).0);
    }

    /// Puts `path` back as it was, after copying what is there now to `aside`, since the change may
    /// have been the user's. Returns whether it differed.
    fn put_back(&self, path: &Path, aside: &Path) -> io::Result<bool> {
        let before = self.0.get(path).ok_or_else(|| io::Error::other("there is no copy of it"))?;
        // Writing through a link would change some other file.
        if file::is_behind_link(path) {
            return Err(io::Error::other("a link has taken the place of its folder"));
        }
        let now = read(path);
        if now.as_ref().is_ok_and(|now| now == before) {
            return Ok(false);
        }
        if before.is_empty() {
            return move_aside(path, aside, now).map(|()| true);
        }
        // It is written out first, so that a failure such as a full disk leaves the path as it is.
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let staged = staging.path().join("copy");
        write(before, path, &staged)?;
        move_aside(path, aside, now)?;
        fs::rename(staged, path).map(|()| true)
    }
}

/// `tree` is what could be read at `path`.
fn move_aside(path: &Path, aside: &Path, tree: io::Result<Tree>) -> io::Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    file::create_private_dir(aside.parent().unwrap_or(aside))?;
    // Renaming fails from one disk to another.
    if fs::rename(path, aside).is_ok() {
        return Ok(());
    }
    write(&tree?, path, aside)?;
    if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// What cannot be read is an error. If it were left out, putting the tree back would remove it.
fn read(path: &Path) -> io::Result<Tree> {
    let mut tree = Tree::new();
    let mut waiting = vec![path.to_owned()];
    while let Some(path) = waiting.pop() {
        let metadata = match path.symlink_metadata() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                continue;
            }
            metadata => metadata?,
        };
        let content = if metadata.is_dir() {
            for entry in path.read_dir()? {
                waiting.push(entry?.path());
            }
            Content::Folder
        } else if metadata.is_symlink() {
            Content::Link(path.read_link()?)
        } else {
            Content::File {
                bytes: file::read(&path, MAX_FILE_BYTES)?,
                mode: Stat::from(&metadata).mode,
            }
        };
        tree.insert(path, content);
        if tree.len() > MAX_FILES_PER_PATH {
            return Err(io::Error::other("it holds too many files"));
        }
    }
    Ok(tree)
}

/// Makes the tree that was read at `from` anew at `to`.
fn write(tree: &Tree, from: &Path, to: &Path) -> io::Result<()> {
    for (name, content) in tree {
        let path: PathBuf = to.iter().chain(name.strip_prefix(from).unwrap_or(name)).collect();
        fs::create_dir_all(path.parent().unwrap_or(to))?;
        match content {
            Content::Folder => fs::create_dir(&path)?,
            Content::Link(target) => unix::symlink(target, &path)?,
            Content::File { bytes, mode } => {
                fs::write(&path, bytes)?;
                unix::set_mode(&path, *mode)?;
            }
        }
    }
    Ok(())
}
