//! How much of a project undo takes on. Ignored files have a budget of their own, so that they
//! can never crowd out the rest.

use std::path::Path;

use crate::host::unix::Stat;

pub const MAX_ENTRIES: usize = 200_000;
const SOURCE_LIMIT: Load = Load { entries: MAX_ENTRIES, bytes: 1_000_000_000 };
const IGNORED_LIMIT: Load = Load { entries: 5_000, bytes: 100_000_000 };
/// An ignored folder is covered whole or not at all.
const FOLDER_LIMIT: Load = Load { entries: 1_000, bytes: 30_000_000 };
/// Folders get only this much, so that there is always room for a `.env`.
const FOLDERS_LIMIT: Load = Load { entries: 4_000, bytes: 80_000_000 };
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
    /// It is ignored and over the budget, so its changes are only reported.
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

/// The load of each kind of [`Cover`].
#[derive(Debug, Default)]
pub struct Budget([Load; 3]);

impl Budget {
    pub fn add(&mut self, cover: Cover, bytes: u64) {
        let load = &mut self.0[cover as usize];
        *load = load.plus(Load { entries: 1, bytes });
    }

    pub fn remove(&mut self, cover: Cover, bytes: u64) {
        let load = &mut self.0[cover as usize];
        load.entries -= 1;
        load.bytes -= bytes;
    }

    pub fn entries(&self) -> usize {
        self.0.iter().map(|load| load.entries).sum()
    }

    pub fn check(&self) -> Result<(), TooBig> {
        if self.0[Cover::Source as usize].fits(SOURCE_LIMIT) { Ok(()) } else { Err(TooBig) }
    }

    /// Decides on a new ignored entry. `None` if there is no room even to watch it.
    pub fn cover_for(&self, path: &Path, stat: &Stat) -> Option<Cover> {
        let used = self.0[Cover::Ignored as usize];
        let fits = if stat.is_folder {
            load_of(path).is_some_and(|load| used.plus(load).fits(FOLDERS_LIMIT))
        } else {
            used.plus(Load { entries: 1, bytes: saved_bytes(stat.size) }).fits(IGNORED_LIMIT)
        };
        let can_watch = self.0[Cover::Watched as usize].entries < MAX_WATCHED;
        if fits {
            Some(Cover::Ignored)
        } else if can_watch {
            Some(Cover::Watched)
        } else {
            None
        }
    }
}

/// What a file of this size adds to the store.
pub fn saved_bytes(size: u64) -> u64 {
    if size > super::store::MAX_FILE_BYTES { 0 } else { size }
}

/// `None` as soon as the folder proves too large.
fn load_of(folder: &Path) -> Option<Load> {
    let mut entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.try_fold(Load::default(), |load, entry| {
        let bytes = entry.metadata().map_or(0, |metadata| saved_bytes(metadata.len()));
        Some(load.plus(Load { entries: 1, bytes })).filter(|load| load.fits(FOLDER_LIMIT))
    })
}
