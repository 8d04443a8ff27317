//! Contents of files, each kept once under its hash.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::host::unix::{self, Stat};
use crate::host::{self, OrLog, file, lock};
use crate::protocol::FileState;

pub const MAX_FILE_BYTES: u64 = 10 << 20;
/// Past this, the oldest contents that the project no longer has are dropped.
pub const CAPACITY: u64 = 2_000_000_000;
/// The size is checked each time about this much has been added.
const CHECK_EVERY: u64 = CAPACITY / 20;

/// File contents, kept under their hashes.
#[derive(Debug, Clone)]
pub struct Store {
    folder: PathBuf,
    added: Arc<AtomicU64>,
    /// The first failure to write.
    failure: Arc<Mutex<Option<String>>>,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, added: Arc::default(), failure: Arc::default() }
    }

    /// The last baseline's stamps, which vouch that each of its contents is here.
    pub fn index(&self) -> PathBuf {
        self.folder.join("index")
    }

    pub fn failure(&self) -> Option<String> {
        lock(&self.failure).clone()
    }

    /// A hash comes from the log, so it is checked before it becomes a path.
    fn path_of(&self, hash: &str) -> Option<PathBuf> {
        let hex = blake3::Hash::from_hex(hash).ok()?.to_hex();
        let (shard, name) = hex.split_at(2);
        Some(self.folder.join("objects").join(shard).join(name))
    }

    /// What is at `path` now. A file's content is kept.
    pub fn snapshot(&self, path: &Path) -> FileState {
        // Behind a folder that has become a link lies some other file.
        if file::is_behind_link(path) {
            return FileState::Absent;
        }
        match fs::symlink_metadata(path) {
            Ok(metadata) => self.snapshot_as(path, &metadata, None),
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                FileState::Absent
            }
            Err(_) => FileState::Unknown,
        }
    }

    /// With its `hash` known, a file is not read.
    pub fn snapshot_as(&self, path: &Path, metadata: &Metadata, hash: Option<String>) -> FileState {
        let Stat { mode, links, inode, .. } = Stat::from(metadata);
        let state = if metadata.is_dir() {
            Some(FileState::Folder { mode })
        } else if metadata.is_symlink() {
            let target = path.read_link().ok().and_then(|to| to.to_str().map(String::from));
            target.map(|target| FileState::Link { target })
        } else {
            let inode = (links > 1).then_some(inode);
            let hash = hash.or_else(|| Some(self.put(&file::read(path, MAX_FILE_BYTES).ok()?)));
            hash.map(|hash| FileState::File { hash, mode, inode })
        };
        state.unwrap_or(FileState::Unknown)
    }

    fn put(&self, content: &[u8]) -> String {
        let hash = blake3::hash(content).to_hex().to_string();
        if let Some(path) = self.path_of(&hash).filter(|path| !path.exists()) {
            self.added.fetch_add(content.len() as u64, Ordering::Relaxed);
            if let Err(error) = write_new(&path, content) {
                lock(&self.failure).get_or_insert(format!("{}: {error}", self.folder.display()));
            }
        }
        hash
    }

    /// Returns `None` if it is gone or damaged.
    pub fn get(&self, hash: &str) -> Option<Vec<u8>> {
        let content = file::read(&self.path_of(hash)?, MAX_FILE_BYTES).ok()?;
        (blake3::hash(&content).to_hex().as_str() == hash).then_some(content)
    }

    /// Marks a content as recently needed.
    pub fn touch(&self, state: &FileState) {
        if let FileState::File { hash, .. } = state
            && let Some(Ok(file)) = self.path_of(hash).map(fs::File::open)
        {
            file.set_modified(SystemTime::now()).or_log("mark a snapshot as used");
        }
    }

    pub fn is_growing(&self) -> bool {
        self.added.load(Ordering::Relaxed) > 0
    }

    /// Whether enough has been added, by any run, to look at the size again.
    pub fn is_due_for_trimming(&self) -> bool {
        let added = self.added.swap(0, Ordering::Relaxed);
        if added == 0 {
            return false;
        }
        let tally = self.folder.join("added");
        let before = fs::read_to_string(&tally).ok().and_then(|text| text.parse::<u64>().ok());
        let total = before.unwrap_or(0).saturating_add(added);
        fs::write(tally, (if total < CHECK_EVERY { total } else { 0 }).to_string())
            .or_log("update the size tally");
        total >= CHECK_EVERY
    }

    /// Drops the oldest contents that are not `needed`, until the rest fits.
    pub fn trim<'a>(&self, capacity: u64, needed: impl Iterator<Item = &'a str>) {
        let shards = self.folder.join("objects").read_dir().into_iter().flatten().flatten();
        let files = shards.flat_map(|shard| shard.path().read_dir()).flatten().flatten();
        let mut files: Vec<_> =
            files.filter_map(|f| Some((f.metadata().ok()?, f.path()))).collect();
        let mut size: u64 = files.iter().map(|(metadata, _)| metadata.len()).sum();
        let needed: HashSet<_> = needed.filter_map(|hash| self.path_of(hash)).collect();
        files.retain(|(_, path)| !needed.contains(path));
        files.sort_by_key(|(metadata, _)| metadata.modified().ok());
        if size > capacity {
            fs::remove_file(self.index()).or_log("remove the index");
        }
        for (metadata, path) in files {
            if size > capacity && fs::remove_file(path).is_ok() {
                size -= metadata.len();
            }
        }
    }
}

/// The file is not synced, which would take minutes for a large project. `get` notices a torn file.
pub fn write_new(path: &Path, content: &[u8]) -> io::Result<()> {
    let staged = path.with_extension(host::random_id());
    let create = || unix::create_new_private(&staged);
    let mut file = create().or_else(|_| {
        file::create_private_dir(path.parent().unwrap_or(path))?;
        create()
    })?;
    let written = file.write_all(content).and_then(|()| fs::rename(&staged, path));
    written.inspect_err(|_| fs::remove_file(&staged).or_log("remove a temp file"))
}
