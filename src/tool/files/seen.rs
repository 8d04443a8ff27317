//! What the model knows of the files that it has looked at.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::host::unix::Stat;
use crate::host::{file, lock};
use crate::protocol::FileVersion;
use crate::text::{short_hash, truncate};

/// The file tools open no larger file.
pub const MAX_FILE_BYTES: u64 = 10 << 20;
const HASH_DIGITS: usize = 16;

/// The version of each file that the model last saw.
#[derive(Debug, Clone, Default)]
pub struct Seen(Arc<Mutex<BTreeMap<PathBuf, Knowledge>>>);

#[derive(Debug, Clone)]
struct Knowledge {
    shown: String,
    /// The latest content that the model saw, brought about or was told of. It is empty for a file
    /// that is gone.
    expected: String,
    /// The file's metadata when it was last compared with that.
    compared: Option<Stat>,
}

impl Seen {
    pub fn version(path: &Path, bytes: &[u8]) -> FileVersion {
        FileVersion { path: path.into(), hash: hash(bytes) }
    }

    pub fn note(&self, FileVersion { path, hash }: &FileVersion) {
        let knowledge = Knowledge { shown: hash.clone(), expected: hash.clone(), compared: None };
        lock(&self.0).insert(path.clone(), knowledge);
    }

    /// Notes that it is no news to the model that the file's content has this BLAKE3 `hash`.
    pub fn expect(&self, path: &Path, hash: &str) {
        if let Some(knowledge) = lock(&self.0).get_mut(path) {
            knowledge.expected = truncate::head(hash, HASH_DIGITS).into();
            knowledge.compared = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        lock(&self.0).contains_key(path)
    }

    /// Whether the model saw the file, and it has been changed since.
    pub fn is_stale(&self, path: &Path, bytes: &[u8]) -> bool {
        lock(&self.0).get(path).is_some_and(|knowledge| knowledge.shown != hash(bytes))
    }

    /// The files whose content is not what the model expects, as they are now. It reads the disk.
    pub fn unexpected(&self, is_watched: impl Fn(&Path) -> bool) -> Vec<FileVersion> {
        let mut versions = Vec::new();
        for (path, knowledge) in lock(&self.0).iter_mut() {
            let stat = path.metadata().ok().map(|metadata| Stat::from(&metadata));
            if (stat.is_some() && stat == knowledge.compared) || !is_watched(path) {
                continue;
            }
            let hash = file::read(path, MAX_FILE_BYTES).map(|it| hash(&it)).unwrap_or_default();
            if hash == knowledge.expected {
                knowledge.compared = stat;
            } else {
                versions.push(FileVersion { path: path.clone(), hash });
            }
        }
        versions
    }
}

fn hash(bytes: &[u8]) -> String {
    short_hash(bytes, HASH_DIGITS)
}
