//! Reading files without blocking or flooding, and replacing them without a moment of damage.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tempfile::{NamedTempFile, TempPath};

use super::OrLog;
use crate::text::encoding;

const MAX_TEXT_BYTES: u64 = 4_000_000;
const MAX_LINK_DEPTH: usize = 40;
/// A temp file's name goes on with the id of its process, so that one left by a kill can be told.
const TEMP_PREFIX: &str = ".agent-tmp-";

/// Reads a regular file of at most `limit` bytes. A FIFO or device is refused unopened.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    require_regular(&metadata)?;
    let too_large =
        || io::Error::new(ErrorKind::FileTooLarge, format!("larger than {} MB", limit / 1_000_000));
    if metadata.len() > limit {
        return Err(too_large());
    }
    // The path may have become a FIFO since the check, and files in /proc misreport their size.
    let file = open(path)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Opens a file for reading, and does not wait if it turns out to be a FIFO.
pub fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

fn require_regular(metadata: &Metadata) -> io::Result<()> {
    match metadata.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
    }
}

/// Reads a file that a person wrote for us, however their editor saved it. `None` if it is absent.
/// One that does not decode is refused, since a name in it would silently mean something else.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = read_if_present(path)? else { return Ok(None) };
    if let Some(encoding) = encoding::invalid_in(&bytes) {
        bail!("{} is not valid {encoding}. Save it as UTF-8", path.display());
    }
    Ok(Some(encoding::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n")))
}

/// The bytes of such a file.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match read(path, MAX_TEXT_BYTES) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// What is in `folder`, in no order. A folder that cannot be read has nothing in it.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// An absolute path with symlinks and `..` resolved, even if its end does not exist yet.
pub fn real_path(path: &Path) -> PathBuf {
    resolve_links(path, |step| step.read_link().ok())
}

/// The same, where `read_link` tells what each link leads to.
pub fn resolve_links(path: &Path, read_link: impl Fn(&Path) -> Option<PathBuf>) -> PathBuf {
    type ReadLink<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;
    fn walk(real: &mut PathBuf, path: &Path, links: &mut usize, read_link: ReadLink) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(real.pop()),
                _ => real.push(component),
            }
            if *links < MAX_LINK_DEPTH
                && let Some(target) = read_link(real)
            {
                *links += 1;
                real.pop();
                walk(real, &target, links, read_link);
            }
        }
    }
    let mut real = PathBuf::new();
    walk(&mut real, path, &mut 0, &read_link);
    real
}

/// Whether one of the folders on the way to `path` is a link.
pub fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}

/// Creates or replaces a user's file, keeping its mode, owner and links.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = real_path(path);
    fs::create_dir_all(folder_of(&path))?;
    let old = match fs::metadata(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return commit(stage(&path, bytes, 0o666)?, &path);
        }
        other => other?,
    };
    require_regular(&old)?;
    // Renaming would get round a read-only mode, so opening for writing comes first.
    let file = OpenOptions::new().write(true).open(&path)?;
    if old.nlink() > 1 {
        return overwrite(file, &path, bytes);
    }
    let staged = stage(&path, bytes, 0o600)?;
    if fchown(staged.as_file(), Some(old.uid()), Some(old.gid())).is_err() {
        return overwrite(file, &path, bytes);
    }
    staged.as_file().set_permissions(old.permissions())?;
    commit(staged, &path)
}

/// Writes in place, for a file whose other names or owner a rename would lose.
fn overwrite(mut file: File, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let backup = stage(path, &fs::read(path)?, 0o600)?;
    let written = file.write_all(bytes).and_then(|()| file.set_len(bytes.len() as u64));
    let Err(error) = written.and_then(|()| file.sync_data()) else { return Ok(()) };
    let kept = path.with_file_name(format!(".agent-backup-{}", super::random_id()));
    commit(backup, &kept)?;
    Err(io::Error::new(error.kind(), format!("{error}; the old content is in {}", kept.display())))
}

/// Creates a folder of ours, and its parents, for the user's eyes only.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates an empty file or folder. It fails if anything is there, even a link.
pub fn create_empty(path: &Path, is_folder: bool, mode: u32) -> io::Result<()> {
    if is_folder {
        return DirBuilder::new().mode(mode).create(path);
    }
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path).map(drop)
}

/// Creates a file of ours, for the user's eyes only. It fails if anything is there.
pub fn create_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(bytes).inspect_err(|_| fs::remove_file(path).or_log("remove a torn file"))
}

/// Creates or replaces a file of ours, for the user's eyes only.
pub fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_private_dir(folder_of(path))?;
    commit(stage(path, bytes, 0o600)?, path)
}

/// Opens a file of ours for appending, creating it for the user's eyes only.
pub fn append_private(path: &Path) -> io::Result<File> {
    create_private_dir(folder_of(path))?;
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("/"))
}

fn temp_builder<T>(mode: u32, make: impl FnOnce(&tempfile::Builder) -> T) -> T {
    let prefix = format!("{TEMP_PREFIX}{}-", std::process::id());
    make(tempfile::Builder::new().prefix(&prefix).permissions(Permissions::from_mode(mode)))
}

/// A private temp file in `folder`, to be given its real name once it is whole.
pub fn temp_in(folder: &Path) -> io::Result<NamedTempFile> {
    temp_builder(0o600, |builder| builder.tempfile_in(folder))
}

/// A private temp file in `folder` with the content of `original`. It is a clone that takes no
/// room, where the file system can make one.
pub fn temp_copy(original: &Path, folder: &Path) -> io::Result<TempPath> {
    require_regular(&fs::metadata(original)?)?;
    // macOS clones only to a name that is free.
    let staged = temp_in(folder)?.into_temp_path();
    fs::remove_file(&staged)?;
    fs::copy(original, &staged)?;
    fs::set_permissions(&staged, Permissions::from_mode(0o600))?;
    open(&staged)?.set_modified(SystemTime::now())?;
    Ok(staged)
}

/// Removes a folder of ours, although a tool has made parts of it read-only, as Go does.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let mut locked = vec![folder.to_owned()];
    while let Some(path) = locked.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::set_permissions(&path, Permissions::from_mode(0o700))?;
            locked.extend(entries(&path));
        }
    }
    fs::remove_dir_all(folder)
}

/// The bytes that all files in `folder` take together.
pub fn size_of_all(folder: &Path) -> u64 {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let files = walk.flat_map(|entry| entry.metadata()).filter(Metadata::is_file);
    files.map(|metadata| metadata.len()).sum()
}

/// Makes `path` another name of `original`, in place of whatever it was.
pub fn replace_with_link(path: &Path, original: &Path) -> io::Result<()> {
    let link = |name: &Path| fs::hard_link(original, name);
    let staged = temp_builder(0o600, |builder| builder.make_in(folder_of(path), link))?;
    fs::rename(staged.path(), path)
}

/// Whether `path` is a temp file of ours. One whose process has died is removed.
pub fn sweep_temp(path: &Path) -> bool {
    let owner = || {
        let (pid, _) = path.file_name()?.to_str()?.strip_prefix(TEMP_PREFIX)?.split_once('-')?;
        Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 0)?)
    };
    let Some(pid) = owner() else { return false };
    if test_kill_process(pid) == Err(Errno::SRCH) {
        fs::remove_file(path).or_log("remove a temp file");
    }
    true
}

/// Removes the temp files that a kill left in `folder`.
pub fn sweep_temps_in(folder: &Path) {
    for path in entries(folder) {
        sweep_temp(&path);
    }
}

fn stage(beside: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut staged = temp_builder(mode, |builder| builder.tempfile_in(folder_of(beside)))?;
    staged.write_all(bytes)?;
    staged.as_file().sync_data()?;
    Ok(staged)
}

fn commit(staged: NamedTempFile, path: &Path) -> io::Result<()> {
    staged.persist(path)?;
    Ok(())
}
