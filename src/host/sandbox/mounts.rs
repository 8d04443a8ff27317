//! A private view of the file system, in which only the writable folders are mounted for writing.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null;

use libc::{AT_FDCWD, c_long, c_ulong};
use rustix::fs::{Mode, OFlags};

use super::Sandbox;

const OPEN_TREE_CLONE: u32 = 1;
const MOVE_MOUNT_F_EMPTY_PATH: u32 = 4;
const AT_RECURSIVE: u32 = 0x8000;
/// A `mount_attr` that sets `MOUNT_ATTR_RDONLY`.
const READ_ONLY: [u64; 4] = [1, 0, 0, 0];

/// Prepared in the parent, since a forked child must not allocate.
pub struct Mounts {
    /// Each with room for the descriptor of its copy.
    writable: Vec<(CString, c_long)>,
    /// Mount points cannot be renamed, so what they hold cannot be swapped for something else.
    pinned: Vec<CString>,
    frozen: Vec<CString>,
    hidden_folders: Vec<CString>,
    hidden_files: Vec<CString>,
    cwd: CString,
    uid_map: String,
    gid_map: String,
}

impl Mounts {
    pub fn plan(sandbox: &Sandbox, cwd: &Path) -> io::Result<Self> {
        fn names<'a>(paths: impl Iterator<Item = &'a Path>) -> io::Result<Vec<CString>> {
            paths.map(|path| Ok(CString::new(path.as_os_str().as_bytes())?)).collect()
        }
        fn present(paths: &[PathBuf]) -> impl Iterator<Item = &Path> + Clone {
            paths.iter().map(PathBuf::as_path).filter(|path| path.exists())
        }
        let can_write = |path: &Path| sandbox.writable.iter().any(|up| path.starts_with(up));
        let outermost = |path: &&Path| !path.parent().is_some_and(can_write);
        let writable = names(present(&sandbox.writable).filter(outermost))?;
        let frozen = present(&sandbox.frozen).filter(|path| can_write(path));
        let parents = frozen.clone().filter_map(Path::parent);
        let mut pinned = names(parents.filter(|parent| parent.ends_with(".git")))?;
        pinned.dedup();
        let uid = rustix::process::geteuid().as_raw();
        let gid = rustix::process::getegid().as_raw();
        Ok(Self {
            writable: writable.into_iter().map(|path| (path, -1)).collect(),
            pinned,
            frozen: names(frozen)?,
            hidden_folders: names(present(&sandbox.hidden).filter(|path| path.is_dir()))?,
            hidden_files: names(present(&sandbox.hidden).filter(|path| !path.is_dir()))?,
            cwd: CString::new(cwd.as_os_str().as_bytes())?,
            uid_map: format!("{uid} {uid} 1"),
            gid_map: format!("{gid} {gid} 1"),
        })
    }

    /// Moves the calling process into the view.
    pub fn enter(&mut self) -> io::Result<()> {
        self.unshare()?;
        mount(c"none", c"/", c"", libc::MS_REC | libc::MS_PRIVATE)?;
        // Copies taken now keep their own flags when the rest turns read-only.
        for (path, copy) in &mut self.writable {
            let flags = OPEN_TREE_CLONE | AT_RECURSIVE | libc::O_CLOEXEC as u32;
            // SAFETY: the path ends in a NUL.
            *copy = check(unsafe {
                libc::syscall(libc::SYS_open_tree, AT_FDCWD, path.as_ptr(), flags)
            })?;
        }
        make_read_only(c"/")?;
        for (path, copy) in &self.writable {
            let from = c"".as_ptr();
            let to = path.as_ptr();
            let flags = MOVE_MOUNT_F_EMPTY_PATH;
            // SAFETY: both paths end in a NUL.
            check(unsafe {
                libc::syscall(libc::SYS_move_mount, *copy, from, AT_FDCWD, to, flags)
            })?;
        }
        for path in self.pinned.iter().chain(&self.frozen) {
            mount(path, path, c"", libc::MS_BIND | libc::MS_REC)?;
        }
        self.frozen.iter().try_for_each(|path| make_read_only(path))?;
        for path in &self.hidden_files {
            mount(c"/dev/null", path, c"", libc::MS_BIND)?;
        }
        for path in &self.hidden_folders {
            mount(c"none", path, c"tmpfs", libc::MS_RDONLY)?;
        }
        // The working folder still points at the mount that is now underneath.
        Ok(rustix::process::chdir(self.cwd.as_c_str())?)
    }

    fn unshare(&self) -> io::Result<()> {
        // SAFETY: no memory is involved.
        let unshare = |flags| check(unsafe { libc::unshare(flags) }.into());
        // Root needs no user namespace, and in one would lose its access to others' files.
        if unshare(libc::CLONE_NEWNS).is_ok() {
            return Ok(());
        }
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        for (path, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.uid_map),
            (c"/proc/self/gid_map", &self.gid_map),
        ] {
            let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: c_ulong) -> io::Result<()> {
    // SAFETY: the strings end in a NUL, and the data may be null.
    let result =
        unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, null()) };
    check(result.into()).map(drop)
}

fn make_read_only(path: &CStr) -> io::Result<()> {
    let attributes = READ_ONLY;
    let path = path.as_ptr();
    let size = size_of_val(&attributes);
    // SAFETY: the path ends in a NUL, and `size` is that of the attributes.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, AT_FDCWD, path, AT_RECURSIVE, &attributes, size)
    };
    check(result).map(drop)
}

/// The result of a system call.
pub fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
