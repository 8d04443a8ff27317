//! A throwaway copy of the project, in which other versions of its files can be tried. The user's
//! own files stay as they are, whatever happens to the program meanwhile.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use ignore::{DirEntry, WalkBuilder};
use tokio_util::sync::CancellationToken;

use crate::host::git::GitFolders;
use crate::host::scratch::ScratchFolder;
use crate::host::{OrLog, file, unix};
use crate::protocol::{self, FileState};

const MAX_BYTES: u64 = 2_000_000_000;
const MAX_ENTRIES: usize = 300_000;
const MAX_SIBLINGS: usize = 1000;

/// Dropping it removes the copy. Its methods block.
pub struct ProjectCopy {
    project: PathBuf,
    root: PathBuf,
    _folder: ScratchFolder,
}

/// What a path is to hold.
#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Absent,
    Folder,
    Link(PathBuf),
    File { bytes: Vec<u8>, mode: u32 },
}

impl Content {
    /// Returns `None` for a state whose content is not known.
    pub fn of(state: &FileState, bytes: Option<Vec<u8>>) -> Option<Self> {
        match state {
            FileState::Absent => Some(Self::Absent),
            FileState::Folder { .. } => Some(Self::Folder),
            FileState::Link { target } => Some(Self::Link(protocol::path::from_text(target))),
            FileState::File { mode, .. } => Some(Self::File { bytes: bytes?, mode: *mode }),
            _ => None,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            _ => &[],
        }
    }
}

impl ProjectCopy {
    /// Ignored files are copied too, with their times, since a check needs its dependencies and is
    /// much quicker with its build output.
    pub fn of(project: &Path, cancel: &CancellationToken) -> Result<Self> {
        let folder = ScratchFolder::new().context("cannot make a temp folder")?;
        let root = file::real_path(folder.path()).join(project.file_name().unwrap_or_default());
        let room = MAX_BYTES.min(unix::free_space(folder.path())? / 2);
        let entries = list(project, room, |_| true)
            .or_else(|| list(project, room, |entry| !is_cache(entry.path())))
            .context("the project is too large to copy")?;
        let copy = Self { project: project.into(), root, _folder: folder };
        for entry in entries {
            ensure!(!cancel.is_cancelled(), "it was stopped");
            match copy.take(&entry) {
                // The check could not have used what is gone or unreadable either.
                Err(error) if is_out_of_reach(&error) => {}
                taken => {
                    taken.with_context(|| format!("cannot copy {}", entry.path().display()))?
                }
            }
        }
        copy.link_siblings();
        copy.part_from_worktree().context("cannot copy git's index")?;
        Ok(copy)
    }

    /// Lets a path such as `../library` lead where it does from the project.
    fn link_siblings(&self) {
        let (Some(real), Some(copied)) = (self.project.parent(), self.root.parent()) else {
            return;
        };
        for sibling in file::entries(real).take(MAX_SIBLINGS) {
            if let Some(name) = sibling.file_name()
                && sibling != self.project
            {
                unix::symlink(&sibling, copied.join(name))
                    .or_log("link to a folder beside the project");
            }
        }
    }

    /// The `.git` of a linked worktree points to its index, which git in the copy must not change.
    fn part_from_worktree(&self) -> io::Result<()> {
        let Some(GitFolders { own, common }) = GitFolders::of(&self.project) else { return Ok(()) };
        if own == common {
            return Ok(());
        }
        let git = self.root.join(".git");
        fs::remove_file(&git)?;
        fs::create_dir(&git)?;
        for name in ["HEAD", "index"].into_iter().filter(|name| own.join(name).exists()) {
            fs::copy(own.join(name), git.join(name))?;
        }
        fs::write(git.join("commondir"), common.as_os_str().as_encoded_bytes())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where `path` is in the copy. A path outside the project stays as it is.
    pub fn place_of(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.project).map_or(path.into(), |inner| self.root.join(inner))
    }

    fn take(&self, entry: &DirEntry) -> io::Result<()> {
        let from = entry.path();
        let to = self.place_of(from);
        let metadata = from.symlink_metadata()?;
        if metadata.is_dir() {
            fs::create_dir_all(to)
        } else if metadata.is_symlink() {
            unix::symlink(self.place_of(&fs::read_link(from)?), to)
        } else if metadata.is_file() {
            fs::copy(from, &to)?;
            File::open(to)?.set_modified(metadata.modified()?)
        } else {
            Ok(())
        }
    }

    /// Makes the copy of the project's `path` hold `content`.
    pub fn put(&self, path: &Path, content: &Content) -> Result<()> {
        let place = self.place_of(path);
        ensure!(
            place.starts_with(&self.root) && !file::is_behind_link(&place),
            "{} is not in the copy",
            path.display()
        );
        let old = place.symlink_metadata().ok();
        match (&old, content) {
            // A folder may hold what is not ours, and an empty one does no harm.
            (Some(old), Content::Absent | Content::Folder) if old.is_dir() => return Ok(()),
            (Some(old), _) if old.is_dir() => fs::remove_dir_all(&place)?,
            (Some(_), _) => fs::remove_file(&place)?,
            (None, Content::Absent) => return Ok(()),
            (None, _) => fs::create_dir_all(place.parent().unwrap_or(&self.root))?,
        }
        match content {
            Content::Absent => {}
            Content::Folder => fs::create_dir(&place)?,
            Content::Link(target) => unix::symlink(self.place_of(target), &place)?,
            Content::File { bytes, mode } => {
                fs::write(&place, bytes)?;
                // Python tells versions of a file apart by whole seconds.
                let later =
                    old.and_then(|old| old.modified().ok()).map(|it| it + Duration::from_secs(1));
                File::open(&place)?
                    .set_modified(later.into_iter().fold(SystemTime::now(), Ord::max))?;
                unix::set_mode(&place, *mode)?;
            }
        }
        Ok(())
    }
}

/// All that is under `project` and `is_wanted`, unless that is more than fits in `room`.
fn list(project: &Path, mut room: u64, is_wanted: fn(&DirEntry) -> bool) -> Option<Vec<DirEntry>> {
    let mut entries = Vec::new();
    let walk = WalkBuilder::new(project).standard_filters(false).filter_entry(is_wanted).build();
    for entry in walk.flatten() {
        room = room.checked_sub(entry.metadata().map_or(0, |metadata| metadata.len()))?;
        if entries.len() == MAX_ENTRIES {
            return None;
        }
        entries.push(entry);
    }
    Some(entries)
}

/// Tools tag the folders that they can make again. Some tag a virtualenv too, which a check cannot.
fn is_cache(path: &Path) -> bool {
    path.join("CACHEDIR.TAG").exists() && !path.join("pyvenv.cfg").exists()
}

fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestProject;

    #[test]
    fn nothing_that_is_put_in_the_copy_reaches_the_project_through_a_link() {
        let project = TestProject::new();
        fs::create_dir(project.path("real")).unwrap();
        fs::write(project.path("real/a"), "mine").unwrap();
        unix::symlink(project.path("real"), project.path("link")).unwrap();
        let copy = ProjectCopy::of(&project.config.folders.project, &Default::default()).unwrap();
        let other = Content::File { bytes: "other".into(), mode: 0o644 };
        assert!(copy.put(&project.path("link/a"), &other).is_err());
        copy.put(&project.path("real/a"), &other).unwrap();
        assert_eq!(fs::read_to_string(copy.root().join("link/a")).unwrap(), "other");
        assert_eq!(fs::read_to_string(project.path("real/a")).unwrap(), "mine");
    }
}
