//! Files as git stores them, and indexes of our own in which git converts them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::host::git::{self, Git};
use crate::host::{file, unix};
use crate::protocol::{self, FileState};
use crate::text::diff;
use crate::workspace::checkpoint::Store;

/// One version of a file in git's database.
#[derive(Debug, Clone, PartialEq)]
pub struct Blob {
    mode: String,
    id: String,
}

/// Blobs by their paths from the top of the repository.
pub type Blobs = HashMap<PathBuf, Blob>;

impl Blob {
    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub fn read(&self, git: &Git) -> Result<Vec<u8>> {
        git.run(&["cat-file", "blob", &self.id])
    }

    /// The hashes that a checkpoint has for it, as it is stored and as it is checked out at `name`.
    pub fn hashes(&self, git: &Git, name: &Path) -> Vec<String> {
        let path = format!("--path={}", name.display());
        let contents = [self.read(git), git.run(&["cat-file", "--filters", &path, &self.id])];
        contents
            .into_iter()
            .flatten()
            .map(|content| blake3::hash(&content).to_hex().to_string())
            .collect()
    }

    /// `base` with the changes of both sides. Returns `None` if they conflict.
    pub fn merge(git: &Git, base: &Self, ours: &Self, theirs: &Self) -> Result<Option<Self>> {
        let mode = if ours.mode == base.mode { &theirs.mode } else { &ours.mode }.clone();
        let id = if ours.id == base.id {
            theirs.id.clone()
        } else if theirs.id == base.id || theirs.id == ours.id {
            ours.id.clone()
        } else {
            let merged = diff::merge(&base.read(git)?, &ours.read(git)?, &theirs.read(git)?);
            let Some(merged) = merged else { return Ok(None) };
            let id = git.feed(&["hash-object", "-w", "--no-filters", "--stdin"], &merged)?;
            String::from_utf8_lossy(&id).trim().into()
        };
        Ok(Some(Self { mode, id }))
    }
}

/// Makes an index at `path` that holds what `HEAD` does. It starts as a copy of the real one, so
/// that git need not read every file again.
pub fn of_head(git: &Git, path: &Path) -> Result<Git> {
    let own = git.with_index_copy(path)?;
    match git.resolve("HEAD") {
        Some(commit) => own.run(&["read-tree", "--reset", &commit])?,
        None => own.run(&["read-tree", "--empty"])?,
    };
    Ok(own)
}

/// What the index has, without the files that are in conflict.
pub fn entries(git: &Git) -> Result<Blobs> {
    let listing = git.run(&["ls-files", "--stage", "-z"])?;
    let entry = |line: &[u8]| {
        let (fields, name) = line.split_at_checked(memchr::memchr(b'\t', line)?)?;
        let (mode, id) = str::from_utf8(fields).ok()?.strip_suffix(" 0")?.split_once(' ')?;
        Some((
            unix::path_from_bytes(name.get(1..)?).into(),
            Blob { mode: mode.into(), id: id.into() },
        ))
    };
    Ok(listing.split(|byte| *byte == 0).filter_map(entry).collect())
}

/// Puts each blob in the index, and takes out the names that have none.
pub fn set<'a>(
    git: &Git,
    files: impl IntoIterator<Item = (&'a Path, Option<&'a Blob>)>,
) -> Result<()> {
    let mut removed = Vec::new();
    let mut added = Vec::new();
    for (name, blob) in files {
        match blob {
            Some(Blob { mode, id }) => {
                added.extend(format!("{mode} {id}\t").bytes());
                added.extend(git::path_list([name]));
            }
            None => removed.push(name),
        }
    }
    if !removed.is_empty() {
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &git::path_list(removed))?;
    }
    git.feed(&["update-index", "--replace", "-z", "--index-info"], &added)?;
    Ok(())
}

/// Has git read `names` from its folder into its index, with the repository's line endings, modes
/// and filters. Names at which there is no file are left out.
pub fn convert(git: &Git, names: &[&Path]) -> Result<Blobs> {
    let is_file = |name: &&Path| {
        let path = git.folder().join(name);
        path.symlink_metadata().is_ok_and(|it| it.is_file() || it.is_symlink())
            && !file::is_behind_link(&path)
    };
    let present: HashSet<_> = names.iter().copied().filter(is_file).collect();
    git.feed(&["update-index", "--add", "--replace", "-z", "--stdin"], &git::path_list(&present))?;
    let mut blobs = entries(git)?;
    blobs.retain(|name, _| present.contains(name.as_path()));
    Ok(blobs)
}

/// The same for saved states, which are written out in a new `folder`. States without a copy are
/// left out.
pub fn convert_saved(
    git: &Git,
    store: &Store,
    folder: &Path,
    files: &[(&Path, &FileState)],
) -> Result<Blobs> {
    let mut names = Vec::new();
    fs::create_dir(folder)?;
    for &(name, state) in files {
        let path = folder.join(name);
        // Two states of different times can be a file and a folder of one name.
        if file::is_behind_link(&path)
            || path.parent().is_none_or(|it| fs::create_dir_all(it).is_err())
            || path.is_dir()
        {
            continue;
        }
        match state {
            FileState::File { hash, mode, .. } => {
                let Some(mut content) = store.open(hash) else { continue };
                io::copy(&mut content, &mut fs::File::create_new(&path)?)
                    .context("cannot write to the temp folder")?;
                unix::set_mode(&path, mode | 0o600)?;
            }
            FileState::Link { target } => unix::symlink(protocol::path::from_text(target), &path)?,
            _ => continue,
        }
        names.push(name);
    }
    if names.is_empty() {
        return Ok(Blobs::new());
    }
    convert(&of_head(git, &folder.with_extension("index"))?.with_files_in(folder)?, &names)
}
