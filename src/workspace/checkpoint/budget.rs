//! How much of a project undo takes on. Ignored files have a budget of their own, so that they
//! can never crowd out the rest.

use std::path::Path;

use super::ignored::is_never_saved;
use super::store::{MAX_FILE_BYTES, MAX_SAVED_BYTES};
use crate::host::unix::Stat;

pub const MAX_ENTRIES: usize = 200_000;
const SOURCE_LIMIT: Load = Load { entries: MAX_ENTRIES, bytes: 1_000_000_000 };
const IGNORED_LIMIT: Load = Load { entries: 20_000, bytes: 300_000_000 };
/// An ignored folder is covered whole or not at all.
const FOLDER_LIMIT: Load = Load { entries: 10_000, bytes: 200_000_000 };
/// Folders get only this much, so that there is always room for a `.env`.
const FOLDERS_LIMIT: Load = Load { entries: 18_000, bytes: 250_000_000 };
/// Files over 10 MB have a budget of their own too, whether or not they are ignored.
const MAX_LARGE_BYTES: u64 = 500_000_000;
const MAX_WATCHED: usize = 20_000;

#[derive(Debug, thiserror::Error)]
#[error("the project has over 200,000 files or 1 GB that are not ignored")]
pub struct TooBig;

/// What is kept of an entry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cover {
    Source,
    /// It is ignored, and saved like the rest.
    Ignored,
    /// It is over the budget, so its changes are only reported.
    Watched,
}

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    entries: usize,
    bytes: u64,
}

impl Load {
    fn plus(self, other: Self) -> Self {
        Self { entries: self.entries + other.entries, bytes: self.bytes + other.bytes }
    }

    fn fits(self, limit: Self) -> bool {
        self.entries <= limit.entries && self.bytes <= limit.bytes
    }
}

/// What has been taken on so far.
#[derive(Debug, Default)]
pub struct Budget {
    /// The load of each kind of [`Cover`], without the bytes of large files.
    loads: [Load; 3],
    large_bytes: u64,
}

impl Budget {
    pub fn add(&mut self, cover: Cover, size: u64) {
        let load = &mut self.loads[cover as usize];
        *load = load.plus(Load { entries: 1, bytes: small_bytes(size) });
        self.large_bytes += large_bytes(cover, size);
    }

    pub fn remove(&mut self, cover: Cover, size: u64) {
        let load = &mut self.loads[cover as usize];
        load.entries -= 1;
        load.bytes -= small_bytes(size);
        self.large_bytes -= large_bytes(cover, size);
    }

    pub fn entries(&self) -> usize {
        self.loads.iter().map(|load| load.entries).sum()
    }

    pub fn check(&self) -> Result<(), TooBig> {
        if self.loads[Cover::Source as usize].fits(SOURCE_LIMIT) { Ok(()) } else { Err(TooBig) }
    }

    /// Decides on a new entry that should get the `wanted` cover. Returns `None` if there is no
    /// room even to watch it.
    pub fn cover_for(&self, wanted: Cover, path: &Path, stat: &Stat) -> Option<Cover> {
        let used = self.loads[Cover::Ignored as usize];
        let large = if stat.is_folder { 0 } else { large_bytes(wanted, stat.size) };
        let fits = if large > 0 {
            self.large_bytes + large <= MAX_LARGE_BYTES
        } else if wanted == Cover::Source {
            true
        } else if stat.is_folder {
            load_of(path).is_some_and(|load| used.plus(load).fits(FOLDERS_LIMIT))
        } else {
            used.plus(Load { entries: 1, bytes: small_bytes(stat.size) }).fits(IGNORED_LIMIT)
        };
        if fits {
            Some(wanted)
        } else if self.loads[Cover::Watched as usize].entries < MAX_WATCHED {
            Some(Cover::Watched)
        } else {
            None
        }
    }
}

fn small_bytes(size: u64) -> u64 {
    if size > MAX_FILE_BYTES { 0 } else { size }
}

fn large_bytes(cover: Cover, size: u64) -> u64 {
    let is_saved = cover != Cover::Watched && size <= MAX_SAVED_BYTES;
    if is_saved && size > MAX_FILE_BYTES { size } else { 0 }
}

/// `None` as soon as the folder proves too large.
fn load_of(folder: &Path) -> Option<Load> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(|entry| !is_never_saved(entry.file_name()));
    let mut entries = walk.build().flatten();
    entries.try_fold(Load::default(), |load, entry| {
        let bytes = entry.metadata().map_or(0, |metadata| small_bytes(metadata.len()));
        Some(load.plus(Load { entries: 1, bytes })).filter(|load| load.fits(FOLDER_LIMIT))
    })
}
