//! The Unix calls that other layers need, so that platform code stays in `host`.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags};

const NANOSECONDS: u64 = 1_000_000_000;
const PERMISSION_BITS: u32 = 0o7777;

/// What the file system records about a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stat {
    pub is_folder: bool,
    /// The permission bits.
    pub mode: u32,
    pub inode: u64,
    /// The number of names that the file has.
    pub links: u64,
    pub size: u64,
    /// When the file last changed. Unlike the modification time, no program can set this.
    pub changed_ns: u64,
}

impl From<&Metadata> for Stat {
    fn from(metadata: &Metadata) -> Self {
        Self {
            is_folder: metadata.is_dir(),
            mode: metadata.mode() & PERMISSION_BITS,
            inode: metadata.ino(),
            links: metadata.nlink(),
            size: metadata.len(),
            changed_ns: nanoseconds(metadata.ctime() as u64, metadata.ctime_nsec() as u64),
        }
    }
}

impl From<rustix::fs::Stat> for Stat {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn from(stat: rustix::fs::Stat) -> Self {
        Self {
            is_folder: FileType::from_raw_mode(stat.st_mode).is_dir(),
            mode: stat.st_mode as u32 & PERMISSION_BITS,
            inode: stat.st_ino as u64,
            links: stat.st_nlink as u64,
            size: stat.st_size as u64,
            changed_ns: nanoseconds(stat.st_ctime as u64, stat.st_ctime_nsec as u64),
        }
    }
}

fn nanoseconds(seconds: u64, fraction: u64) -> u64 {
    seconds.wrapping_mul(NANOSECONDS).wrapping_add(fraction)
}

/// An open folder. Looking its entries up by name is much faster than by their whole paths.
pub struct OpenFolder(OwnedFd);

impl OpenFolder {
    /// Fails if `path` is a link.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(path, flags, Mode::empty())?))
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Ok(rustix::fs::fstat(&self.0)?.into())
    }

    /// Describes the entry itself, even if it is a link.
    pub fn stat_entry(&self, name: &OsStr) -> io::Result<Stat> {
        Ok(rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
    }
}

pub fn copy_owner(from: &Metadata, to: &File) -> io::Result<()> {
    std::os::unix::fs::fchown(to, Some(from.uid()), Some(from.gid()))
}

/// Makes `to` a clone of `from`, which takes no room. Fails where the file system cannot do that.
pub fn clone_file(from: &Path, to: &Path) -> io::Result<()> {
    let original = File::open(from)?;
    #[cfg(target_os = "linux")]
    {
        let clone = File::create_new(to)?;
        rustix::fs::ioctl_ficlone(&clone, &original)?;
        clone.set_permissions(original.metadata()?.permissions())
    }
    #[cfg(not(target_os = "linux"))]
    Ok(rustix::fs::fclonefileat(&original, rustix::fs::CWD, to, rustix::fs::CloneFlags::empty())?)
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn path_from_bytes(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// Whether standard input has data, or has ended, within `timeout`.
pub fn stdin_is_ready(timeout: Duration) -> bool {
    let stdin = io::stdin();
    let timeout = Timespec::try_from(timeout).ok();
    poll(&mut [PollFd::new(&stdin, PollFlags::IN)], timeout.as_ref()).is_ok_and(|ready| ready > 0)
}

/// The bytes that may still be written to the disk that holds `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The size in bytes of the disk that holds `path`.
pub fn disk_size(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_blocks.saturating_mul(disk.f_frsize))
}

/// What tells a file from every other, whichever name it is reached by.
pub fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// This computer's memory in bytes, or its container's if that is less.
pub fn memory() -> u64 {
    // SAFETY: `sysconf` only reads a number.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical = u64::try_from(pages.saturating_mul(size)).unwrap_or(0);
    #[cfg(target_os = "linux")]
    if let Ok(limit) = std::fs::read_to_string("/sys/fs/cgroup/memory.max") {
        return physical.min(limit.trim().parse().unwrap_or(u64::MAX));
    }
    physical
}
