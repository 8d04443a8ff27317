//! Contents of files, each kept once under its hash.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use tempfile::{NamedTempFile, TempPath};

use super::stamp::Index;
use crate::host::unix::{self, Stat};
use crate::host::{OrLog, file, lock};
use crate::protocol::{self, FileState};
use crate::text::short_hash;

/// A larger file is never held in memory, so it is not shown or merged.
pub const MAX_FILE_BYTES: u64 = 10 << 20;
/// A larger file is copied here only when an undo is about to remove it.
pub const MAX_SAVED_BYTES: u64 = 100 << 20;
const MAX_PRESERVED_BYTES: u64 = 4 << 30;
/// Such a copy is kept for this long, and does not count toward the capacity.
const LARGE_RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
/// From this size on a file is copied by the system, which clones it if it can.
const MIN_CLONED_BYTES: u64 = 64 << 10;
/// Past this, the oldest contents that the project no longer has are dropped.
const CAPACITY: u64 = 2_000_000_000;
/// The size is checked each time about this much has been added.
const CHECK_EVERY: u64 = CAPACITY / 20;
/// Copies of files that no call names leave this much of the disk free, or a fifth of a small one.
const FREE_BYTES: u64 = 500_000_000;
const INDEX_PREFIX: &str = "index-";
pub const FOLDER_NAME: &str = "checkpoints";

/// File contents, kept under their hashes.
#[derive(Debug, Clone)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    folder: PathBuf,
    /// The folder that holds every project's data.
    projects: PathBuf,
    /// The stores of all projects. A session may have begun under another project's key.
    others: OnceLock<Vec<PathBuf>>,
    disk_size: OnceLock<u64>,
    added: AtomicU64,
    /// The first failure to write.
    failure: Mutex<Option<String>>,
}

/// What a store knows of one root, from when it was last worked in.
pub struct Baseline {
    pub root: Option<PathBuf>,
    pub index: Index,
}

/// The hash of a file's content, and whether the store has that content.
pub struct Copied {
    pub hash: String,
    pub is_saved: bool,
}

impl Store {
    pub fn new(folder: PathBuf, data: &Path) -> Self {
        Self(Arc::new(Shared {
            folder,
            projects: data.join("projects"),
            others: OnceLock::new(),
            disk_size: OnceLock::new(),
            added: AtomicU64::default(),
            failure: Mutex::default(),
        }))
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The stamps of the last baseline of `root`, which spare reading its files again.
    pub fn index(&self, root: &Path) -> PathBuf {
        self.folder()
            .join(format!("{INDEX_PREFIX}{}", short_hash(root.as_os_str().as_encoded_bytes(), 12)))
    }

    /// Each baseline that has been taken into this store.
    pub fn baselines(&self) -> impl Iterator<Item = Baseline> {
        let is_index = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|it| it.as_encoded_bytes().starts_with(INDEX_PREFIX.as_bytes()))
        };
        file::entries(self.folder()).filter(is_index).map(|path| {
            let index = Index::load(&path);
            let mut folders = index.any_path().into_iter().flat_map(Path::ancestors);
            let root = folders.find(|root| self.index(root) == path).map(Into::into);
            Baseline { root, index }
        })
    }

    /// Why a copy could not be made, if one could not since the last call.
    pub fn take_failure(&self) -> Option<String> {
        lock(&self.0.failure).take()
    }

    /// Whether `size` more bytes would leave room to work on the disk.
    pub fn has_room_for(&self, size: u64) -> bool {
        let disk_size =
            self.0.disk_size.get_or_init(|| unix::disk_size(self.folder()).unwrap_or(0));
        let reserve = FREE_BYTES.min(disk_size / 5);
        unix::free_space(self.folder()).map_or(true, |free| free >= size + reserve)
    }

    /// What is at `path` now. A file's content is kept, unless it is very large.
    pub fn snapshot(&self, path: &Path) -> FileState {
        state_at(path, |metadata| self.snapshot_as(path, metadata))
    }

    fn snapshot_as(&self, path: &Path, metadata: &Metadata) -> FileState {
        if metadata.is_file() && metadata.len() > MAX_SAVED_BYTES {
            return unsaved(&metadata.into());
        }
        describe(path, metadata, || Some(self.copy(path, metadata.len(), true)?.hash))
    }

    /// Keeps the content of a file that no call names, unless that would crowd the disk.
    pub fn copy_if_room(&self, path: &Path, size: u64) -> Option<Copied> {
        self.copy(path, size, self.has_room_for(size))
    }

    /// Returns `None` if the file cannot be read.
    fn copy(&self, path: &Path, size: u64, has_room: bool) -> Option<Copied> {
        if size < MIN_CLONED_BYTES && has_room {
            return Some(self.keep(&file::read(path, MAX_FILE_BYTES).ok()?));
        }
        let hash = hash_of(file::open(path).ok()?).ok()?;
        if open_in(self.folder(), &hash).is_some() {
            return Some(Copied { hash, is_saved: true });
        }
        let cloned = if has_room {
            self.clone_in(path)
        } else {
            Err(io::Error::other("the disk is nearly full"))
        };
        Some(match self.note_failure(cloned) {
            Some(hash) => Copied { hash, is_saved: true },
            None => Copied { hash, is_saved: false },
        })
    }

    /// A snapshot of something that is about to be replaced, and whether it is still `expected`.
    /// If it may be, its content is kept even if it is large.
    pub fn preserve(&self, path: &Path, expected: &FileState) -> (FileState, bool) {
        let mut has_same_stamp = false;
        let state = state_at(path, |metadata| {
            has_same_stamp = unsaved(&metadata.into()) == *expected;
            let size = metadata.len();
            let has_same_size = || {
                let copy = expected.hash().and_then(|hash| self.open(hash)?.metadata().ok());
                copy.is_some_and(|copy| copy.len() == size)
            };
            let is_large = (MAX_SAVED_BYTES + 1..=MAX_PRESERVED_BYTES).contains(&size);
            if is_large && (has_same_stamp || has_same_size()) {
                describe(path, metadata, || self.note_failure(self.clone_in(path)))
            } else {
                self.snapshot_as(path, metadata)
            }
        });
        let is_expected = has_same_stamp || expected.matches(&state);
        (state, is_expected)
    }

    /// Returns the hash of `content`. A damaged copy of it is replaced.
    pub fn put(&self, content: &[u8]) -> String {
        self.keep(content).hash
    }

    fn keep(&self, content: &[u8]) -> Copied {
        let hash = blake3::hash(content).to_hex().to_string();
        let mut is_saved = true;
        if let Some(path) = path_in(self.folder(), &hash) {
            // Most contents are new, and writing them in place takes half the time of staging them.
            let is_new = file::create_private(&path, content).is_ok();
            if is_new || !file::read(&path, MAX_FILE_BYTES).is_ok_and(|copy| copy == content) {
                self.0.added.fetch_add(content.len() as u64, Ordering::Relaxed);
                is_saved = is_new || self.note_failure(self.write(&path, content)).is_some();
            }
        }
        Copied { hash, is_saved }
    }

    /// The copy is hashed, since the file may be changing.
    fn clone_in(&self, path: &Path) -> io::Result<String> {
        let staged = self.stage(|folder| file::temp_copy(path, folder))?;
        self.0.added.fetch_add(staged.metadata()?.len(), Ordering::Relaxed);
        let hash = hash_of(file::open(&staged)?)?;
        install(staged, &path_in(self.folder(), &hash).ok_or(ErrorKind::InvalidData)?)?;
        Ok(hash)
    }

    /// The file is not synced, which would take minutes for a large project. Reading notices a torn
    /// one.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut staged: NamedTempFile = self.stage(file::temp_in)?;
        staged.write_all(content)?;
        install(staged.into_temp_path(), path)
    }

    fn stage<T>(&self, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
        let folder = self.folder().join("tmp");
        match make(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                file::create_private_dir(&folder)?;
                make(&folder)
            }
            made => made,
        }
    }

    fn note_failure<T>(&self, result: io::Result<T>) -> Option<T> {
        let describe = |error| format!("{}: {error}", self.folder().display());
        result.map_err(|error| _ = lock(&self.0.failure).get_or_insert(describe(error))).ok()
    }

    /// Opens a content at its start. Returns `None` if it is gone or damaged.
    pub fn open(&self, hash: &str) -> Option<File> {
        let list =
            || file::entries(&self.0.projects).map(|project| project.join(FOLDER_NAME)).collect();
        open_in(self.folder(), hash).or_else(|| {
            self.0.others.get_or_init(list).iter().find_map(|store| open_in(store, hash))
        })
    }

    /// Returns `None` if it is gone, damaged or large.
    pub fn get(&self, hash: &str) -> Option<Vec<u8>> {
        let mut content = Vec::new();
        let size = self.open(hash)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).ok()?;
        if size as u64 <= MAX_FILE_BYTES { Some(content) } else { None }
    }

    pub fn can_restore(&self, state: &FileState) -> bool {
        !state.lacks_snapshot() && state.hash().is_none_or(|hash| self.open(hash).is_some())
    }

    /// Whether a content of `size` bytes is here, and was not written to after `time`.
    pub fn is_untouched(&self, hash: &str, size: u64, time: SystemTime) -> bool {
        let copy = path_in(self.folder(), hash).and_then(|path| path.metadata().ok());
        copy.is_some_and(|copy| copy.len() == size && copy.modified().is_ok_and(|at| at <= time))
    }

    /// Marks a content as recently needed.
    pub fn touch(&self, state: &FileState) {
        let path = state.hash().and_then(|hash| path_in(self.folder(), hash));
        if let Some(Ok(file)) = path.map(File::open) {
            file.set_modified(SystemTime::now()).or_log("mark a snapshot as used");
        }
    }

    pub fn sweep_temps(&self) {
        file::sweep_temps_in(&self.folder().join("tmp"));
    }

    /// Whether enough has been added, by any run, to look at the size again.
    pub fn is_due_for_trimming(&self) -> bool {
        let added = self.0.added.swap(0, Ordering::Relaxed);
        if added == 0 {
            return false;
        }
        let tally = self.folder().join("added");
        let before = fs::read_to_string(&tally).ok().and_then(|text| text.parse::<u64>().ok());
        let total = before.unwrap_or(0).saturating_add(added);
        fs::write(tally, (if total < CHECK_EVERY { total } else { 0 }).to_string())
            .or_log("update the size tally");
        total >= CHECK_EVERY
    }

    /// Makes room for what will be added until the next look at the size.
    pub fn trim<'a>(&self, needed: impl Iterator<Item = &'a str>) {
        self.trim_to(CAPACITY - CHECK_EVERY, needed);
    }

    pub fn trim_to<'a>(&self, capacity: u64, needed: impl Iterator<Item = &'a str>) {
        for (path, _) in self.surplus(capacity, Duration::MAX, needed) {
            fs::remove_file(path).or_log("drop a snapshot");
        }
    }

    /// The copies that are over the capacity or have not been needed for a month, with their sizes.
    pub fn outdated(&self) -> Vec<(PathBuf, u64)> {
        self.surplus(CAPACITY - CHECK_EVERY, LARGE_RETENTION, std::iter::empty())
    }

    /// The copies that are older than `max_age`, and then the oldest until the rest fits. Those stay
    /// that are `needed` or that a baseline has, since an agent in another worktree may rely on them.
    fn surplus<'a>(
        &self,
        capacity: u64,
        max_age: Duration,
        needed: impl Iterator<Item = &'a str>,
    ) -> Vec<(PathBuf, u64)> {
        let mut needed: HashSet<_> =
            needed.filter_map(|hash| path_in(self.folder(), hash)).collect();
        for Baseline { root, index } in self.baselines() {
            if root.is_some_and(|root| root.exists()) {
                needed.extend(index.hashes().filter_map(|hash| path_in(self.folder(), &hash)));
            }
        }
        let mut total = 0;
        let mut files = Vec::new();
        for path in
            file::entries(&self.folder().join("objects")).flat_map(|shard| file::entries(&shard))
        {
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let age = metadata.modified().ok().and_then(|at| at.elapsed().ok()).unwrap_or_default();
            if metadata.len() <= MAX_SAVED_BYTES {
                total += metadata.len();
            }
            if !needed.contains(&path) {
                files.push((age, path, metadata.len()));
            }
        }
        files.sort_unstable_by(|a, b| b.cmp(a));
        let mut surplus = Vec::new();
        for (age, path, size) in files {
            if size > MAX_SAVED_BYTES {
                if age > LARGE_RETENTION {
                    surplus.push((path, size));
                }
            } else if total > capacity || age > max_age {
                total -= size;
                surplus.push((path, size));
            }
        }
        surplus
    }
}

/// What is at `path` now, whatever its size. Nothing is stored.
pub fn peek(path: &Path) -> FileState {
    state_at(path, |metadata| describe(path, metadata, || file::open(path).and_then(hash_of).ok()))
}

pub fn unsaved(stat: &Stat) -> FileState {
    FileState::Unsaved { size: stat.size, changed_ns: stat.changed_ns }
}

fn state_at(path: &Path, describe: impl FnOnce(&Metadata) -> FileState) -> FileState {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            FileState::Absent
        }
        // Behind a folder that has become a link lies some other file.
        _ if file::is_behind_link(path) => FileState::Absent,
        Ok(metadata) => describe(&metadata),
        Err(_) => FileState::Unknown,
    }
}

pub fn describe(
    path: &Path,
    metadata: &Metadata,
    hash: impl FnOnce() -> Option<String>,
) -> FileState {
    let Stat { mode, links, inode, .. } = Stat::from(metadata);
    let state = if metadata.is_dir() {
        Some(FileState::Folder { mode })
    } else if metadata.is_symlink() {
        path.read_link().ok().map(|to| FileState::Link { target: protocol::path::to_text(&to) })
    } else {
        let inode = if links > 1 { Some(inode) } else { None };
        if metadata.is_file() {
            hash().map(|hash| FileState::File { hash, mode, inode })
        } else {
            None
        }
    };
    state.unwrap_or(FileState::Unknown)
}

fn open_in(store: &Path, hash: &str) -> Option<File> {
    let mut file = file::open(&path_in(store, hash)?).ok()?;
    if hash_of(&file).ok()? == hash && file.rewind().is_ok() { Some(file) } else { None }
}

fn hash_of(content: impl Read) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(content)?.finalize().to_hex().to_string())
}

/// A hash comes from the log, so it is checked before it becomes a path.
fn path_in(store: &Path, hash: &str) -> Option<PathBuf> {
    let hex = blake3::Hash::from_hex(hash).ok()?.to_hex();
    let (shard, name) = hex.split_at(2);
    Some(store.join("objects").join(shard).join(name))
}

fn install(staged: TempPath, path: &Path) -> io::Result<()> {
    if let Err(failed) = staged.persist(path) {
        file::create_private_dir(path.parent().unwrap_or(path))?;
        failed.path.persist(path)?;
    }
    Ok(())
}
