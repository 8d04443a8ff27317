//! Temporary folders that do not outlive a kill for long.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use tempfile::TempDir;

use super::OrLog;
use super::file::{entries, open};

/// A private folder in the system's temp folder. It is removed when it is dropped or, if the
/// program is killed, by [`ScratchFolder::remove_abandoned`].
#[derive(Debug)]
pub struct ScratchFolder {
    folder: TempDir,
    /// The system gives the lock up when the program ends, however it does.
    _lock: File,
}

impl ScratchFolder {
    const PREFIX: &str = "agent-scratch-";

    pub fn new() -> io::Result<Self> {
        Self::at(&Self::unused_path())
    }

    /// A path for a folder that is to be made later.
    pub fn unused_path() -> PathBuf {
        std::env::temp_dir().join(format!("{}{}", Self::PREFIX, super::random_id()))
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(path.file_name().unwrap_or_default()).rand_bytes(0);
        let folder = builder
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(path.parent().unwrap_or(path))?;
        let lock = File::open(folder.path())?;
        lock.lock().or_log("lock a scratch folder");
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The scratch folders of this user whose program has died.
    pub fn abandoned() -> impl Iterator<Item = PathBuf> {
        entries(&std::env::temp_dir()).filter(|path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_ours = |it: Metadata| it.is_dir() && it.uid() == geteuid().as_raw();
            // An empty one may have been made this instant, and be about to be locked.
            name.starts_with(Self::PREFIX.as_bytes())
                && path.symlink_metadata().is_ok_and(is_ours)
                && entries(path).next().is_some()
                && open(path).is_ok_and(|folder| folder.try_lock().is_ok())
        })
    }

    pub fn remove_abandoned() {
        for folder in Self::abandoned() {
            fs::remove_dir_all(folder).or_log("remove an abandoned scratch folder");
        }
    }
}
