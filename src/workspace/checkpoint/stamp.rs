//! Telling that a file is unchanged without reading it, in this run and in the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::store::Store;
use crate::host::unix::{self, Stat};

/// The kernel's clock for files moves in ticks.
pub const TICK: Duration = Duration::from_millis(12);
/// Some file systems count in whole seconds, or in twos.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Every write moves the change time, and no program can set it back.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    changed_ns: u64,
}

impl Stamp {
    pub fn of(stat: &Stat) -> Self {
        Self { inode: stat.inode, size: stat.size, changed_ns: stat.changed_ns }
    }

    pub fn at(path: &Path) -> Option<Self> {
        Some(Self::of(&Stat::from(&path.metadata().ok()?)))
    }

    /// Whether a later write is sure to give another stamp.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        let tick = if self.changed_ns.is_multiple_of(1_000_000_000) { COARSE_TICK } else { TICK };
        UNIX_EPOCH + Duration::from_nanos(self.changed_ns) + tick < now
    }
}

/// The hash of each file that an earlier baseline read.
#[derive(Debug, Default)]
pub struct Index {
    files: HashMap<PathBuf, (Stamp, blake3::Hash)>,
    written: Option<SystemTime>,
    has_missed: AtomicBool,
}

impl Index {
    pub fn load(path: &Path) -> Self {
        let written = path.metadata().and_then(|metadata| metadata.modified()).ok();
        Self { written, ..Self::parse(&std::fs::read(path).unwrap_or_default()) }
    }

    /// `None` if the file must be read, because it or its copy in the store may have changed.
    pub fn hash_of(&self, path: &Path, stamp: Stamp, store: &Store) -> Option<String> {
        let is_stored =
            |hash: &String| self.written.is_some_and(|at| store.is_untouched(hash, stamp.size, at));
        let hash = self.recorded(path, stamp).filter(is_stored);
        self.has_missed.fetch_or(hash.is_none(), Ordering::Relaxed);
        hash
    }

    /// Whether a new index would spare more reading than this one did.
    pub fn has_missed(&self) -> bool {
        self.has_missed.load(Ordering::Relaxed)
    }

    pub fn exists(&self) -> bool {
        self.written.is_some()
    }

    /// One of its paths, from which the root can be told.
    pub fn any_path(&self) -> Option<&Path> {
        self.files.keys().next().map(PathBuf::as_path)
    }

    pub fn inode_of(&self, path: &Path) -> Option<u64> {
        Some(self.files.get(path)?.0.inode)
    }

    pub fn hashes(&self) -> impl Iterator<Item = String> {
        self.files.values().map(|(_, hash)| hash.to_hex().to_string())
    }

    fn recorded(&self, path: &Path, stamp: Stamp) -> Option<String> {
        let (known, hash) = self.files.get(path)?;
        if *known == stamp { Some(hash.to_hex().to_string()) } else { None }
    }

    /// It is only a cache, so what cannot be read is left out.
    fn parse(mut bytes: &[u8]) -> Self {
        fn entry(bytes: &mut &[u8]) -> Option<(PathBuf, (Stamp, blake3::Hash))> {
            let mut number = || Some(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?));
            let stamp = Stamp { inode: number()?, size: number()?, changed_ns: number()? };
            let length = usize::try_from(number()?).ok()?;
            let hash = blake3::Hash::from_slice(bytes.split_off(..32)?).ok()?;
            Some((unix::path_from_bytes(bytes.split_off(..length)?).into(), (stamp, hash)))
        }
        Self { files: std::iter::from_fn(|| entry(&mut bytes)).collect(), ..Self::default() }
    }

    pub fn encode<'a>(files: impl Iterator<Item = (PathBuf, Stamp, &'a str)>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (path, stamp, hash) in files {
            let Ok(hash) = blake3::Hash::from_hex(hash) else { continue };
            let path = path.as_os_str().as_encoded_bytes();
            let numbers = [stamp.inode, stamp.size, stamp.changed_ns, path.len() as u64];
            bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
            bytes.extend(hash.as_bytes());
            bytes.extend(path);
        }
        bytes
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn an_index_survives_whatever_follows_it(inode: u64, size: u64, name: String, junk: Vec<u8>) {
        let stamp = Stamp { inode, size, changed_ns: 7 };
        let hash = blake3::hash(b"x").to_hex();
        let bytes = Index::encode([(name.clone().into(), stamp, hash.as_str())].into_iter());
        let index = Index::parse(&[bytes, junk].concat());
        assert_eq!(index.recorded(name.as_ref(), stamp).as_deref(), Some(hash.as_str()));
    }
}
