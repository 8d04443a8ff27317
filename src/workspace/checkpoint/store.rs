//! Contents of files, each kept once under its hash.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::host::unix::Stat;
use crate::host::{OrLog, file, lock};
use crate::protocol::{self, FileState};
use crate::text::short_hash;

pub const MAX_FILE_BYTES: u64 = 10 << 20;
/// A larger file than that is copied here only when an undo is about to remove it.
const MAX_PRESERVED_BYTES: u64 = 4 << 30;
/// Such a copy is kept for this long, and does not count toward the capacity.
const LARGE_RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);
/// Past this, the oldest contents that the project no longer has are dropped.
pub const CAPACITY: u64 = 2_000_000_000;
/// The size is checked each time about this much has been added.
const CHECK_EVERY: u64 = CAPACITY / 20;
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
    added: AtomicU64,
    /// The first failure to write.
    failure: Mutex<Option<String>>,
}

impl Store {
    pub fn new(folder: PathBuf, data: &Path) -> Self {
        Self(Arc::new(Shared {
            folder,
            projects: data.join("projects"),
            others: OnceLock::new(),
            added: AtomicU64::default(),
            failure: Mutex::default(),
        }))
    }

    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// The stamps of the last baseline of `root`, which spare reading its files again.
    pub fn index(&self, root: &Path) -> PathBuf {
        self.folder().join(format!("index-{}", short_hash(root.as_os_str().as_encoded_bytes(), 12)))
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.0.failure).clone()
    }

    /// What is at `path` now. A file's content is kept, unless it is large.
    pub fn snapshot(&self, path: &Path) -> FileState {
        state_at(path, |metadata| self.snapshot_as(path, metadata, None))
    }

    /// With its `hash` known, a file is not read.
    pub fn snapshot_as(&self, path: &Path, metadata: &Metadata, hash: Option<String>) -> FileState {
        if metadata.is_file() && metadata.len() > MAX_FILE_BYTES {
            return unsaved(&metadata.into());
        }
        describe(path, metadata, || {
            hash.or_else(|| Some(self.put(&file::read(path, MAX_FILE_BYTES).ok()?)))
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
            let is_large = (MAX_FILE_BYTES + 1..=MAX_PRESERVED_BYTES).contains(&size);
            if is_large && (has_same_stamp || has_same_size()) {
                describe(path, metadata, || self.note_failure(self.put_large(path)))
            } else {
                self.snapshot_as(path, metadata, None)
            }
        });
        let is_expected = has_same_stamp || expected.matches(&state);
        (state, is_expected)
    }

    /// Returns the hash of `content`. A damaged copy of it is replaced.
    pub fn put(&self, content: &[u8]) -> String {
        let hash = blake3::hash(content).to_hex().to_string();
        let is_intact =
            |path: &PathBuf| file::read(path, MAX_FILE_BYTES).is_ok_and(|copy| copy == content);
        if let Some(path) = path_in(self.folder(), &hash).filter(|path| !is_intact(path)) {
            self.0.added.fetch_add(content.len() as u64, Ordering::Relaxed);
            self.note_failure(self.write(&path, content));
        }
        hash
    }

    fn put_large(&self, path: &Path) -> io::Result<String> {
        let mut staged = self.stage()?;
        let size = io::copy(&mut file::open(path)?, staged.as_file_mut())?;
        self.0.added.fetch_add(size, Ordering::Relaxed);
        let hash = hash_of(staged.reopen()?)?;
        install(staged, &path_in(self.folder(), &hash).ok_or(ErrorKind::InvalidData)?)?;
        Ok(hash)
    }

    /// The file is not synced, which would take minutes for a large project. Reading notices a torn
    /// one.
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut staged = self.stage()?;
        staged.write_all(content)?;
        install(staged, path)
    }

    fn stage(&self) -> io::Result<NamedTempFile> {
        let folder = self.folder().join("tmp");
        file::temp_in(&folder).or_else(|_| {
            file::create_private_dir(&folder)?;
            file::temp_in(&folder)
        })
    }

    fn note_failure<T>(&self, result: io::Result<T>) -> Option<T> {
        let describe = |error| format!("{}: {error}", self.folder().display());
        result.map_err(|error| _ = lock(&self.0.failure).get_or_insert(describe(error))).ok()
    }

    /// Opens a content at its start. Returns `None` if it is gone or damaged.
    pub fn open(&self, hash: &str) -> Option<File> {
        let open_in = |store: &Path| {
            let mut file = file::open(&path_in(store, hash)?).ok()?;
            if hash_of(&file).ok()? == hash && file.rewind().is_ok() { Some(file) } else { None }
        };
        let list =
            || file::entries(&self.0.projects).map(|project| project.join(FOLDER_NAME)).collect();
        open_in(self.folder())
            .or_else(|| self.0.others.get_or_init(list).iter().find_map(|store| open_in(store)))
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

    /// Drops the oldest contents that are not `needed`, until the rest fits.
    pub fn trim<'a>(&self, capacity: u64, needed: impl Iterator<Item = &'a str>) {
        let shards = file::entries(&self.folder().join("objects"));
        let (large, mut files): (Vec<_>, Vec<_>) = shards
            .flat_map(|shard| file::entries(&shard))
            .filter_map(|path| Some((path.symlink_metadata().ok()?, path)))
            .partition(|(metadata, _)| metadata.len() > MAX_FILE_BYTES);
        for (metadata, path) in large {
            if metadata.modified().is_ok_and(|at| at + LARGE_RETENTION < SystemTime::now()) {
                fs::remove_file(path).or_log("drop a large snapshot");
            }
        }
        let mut size: u64 = files.iter().map(|(metadata, _)| metadata.len()).sum();
        let needed: HashSet<_> = needed.filter_map(|hash| path_in(self.folder(), hash)).collect();
        files.retain(|(_, path)| !needed.contains(path));
        files.sort_by_key(|(metadata, _)| metadata.modified().ok());
        for (metadata, path) in files {
            if size > capacity && fs::remove_file(path).is_ok() {
                size -= metadata.len();
            }
        }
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

fn describe(path: &Path, metadata: &Metadata, hash: impl FnOnce() -> Option<String>) -> FileState {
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

fn hash_of(content: impl Read) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(content)?.finalize().to_hex().to_string())
}

/// A hash comes from the log, so it is checked before it becomes a path.
fn path_in(store: &Path, hash: &str) -> Option<PathBuf> {
    let hex = blake3::Hash::from_hex(hash).ok()?.to_hex();
    let (shard, name) = hex.split_at(2);
    Some(store.join("objects").join(shard).join(name))
}

fn install(staged: NamedTempFile, path: &Path) -> io::Result<()> {
    if let Err(failed) = staged.persist(path) {
        file::create_private_dir(path.parent().unwrap_or(path))?;
        failed.file.persist(path)?;
    }
    Ok(())
}
