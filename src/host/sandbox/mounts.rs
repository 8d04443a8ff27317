//! A private view of the file system, in which only the writable folders are mounted for writing.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, c_int, c_long, c_ulong};
use rustix::fs::{Mode, OFlags};

use super::Sandbox;

const OPEN_TREE_CLONE: u32 = 1;
const MOVE_MOUNT_F_EMPTY_PATH: u32 = 4;
const AT_RECURSIVE: u32 = 0x8000;
/// A `mount_attr` that sets `MOUNT_ATTR_RDONLY`.
const READ_ONLY: [u64; 4] = [1, 0, 0, 0];

/// Prepared in the parent, since a forked child must not allocate.
pub struct Mounts {
    writable: Vec<Graft>,
    /// Mount points cannot be renamed, so what they hold cannot be swapped for something else.
    pinned: Vec<CString>,
    frozen: Vec<CString>,
    /// Our own folders come last, since they lie inside frozen ones.
    own: Vec<Graft>,
    hidden_folders: Vec<CString>,
    hidden_files: Vec<CString>,
    cwd: CString,
    identity: Identity,
}

/// A copy of a mount, and where it goes. It stays writable when the rest turns read-only.
struct Graft {
    from: CString,
    to: CString,
    descriptor: c_long,
}

impl Graft {
    fn new(from: &Path, to: &Path) -> io::Result<Self> {
        Ok(Self { from: name(from)?, to: name(to)?, descriptor: -1 })
    }

    fn take(&mut self) -> io::Result<()> {
        let flags = OPEN_TREE_CLONE | AT_RECURSIVE | libc::O_CLOEXEC as u32;
        // SAFETY: the path ends in a NUL.
        let tree =
            unsafe { libc::syscall(libc::SYS_open_tree, AT_FDCWD, self.from.as_ptr(), flags) };
        self.descriptor = check(tree)?;
        Ok(())
    }

    fn attach(&self) -> io::Result<()> {
        let from = c"".as_ptr();
        let to = self.to.as_ptr();
        let flags = MOVE_MOUNT_F_EMPTY_PATH;
        // SAFETY: both paths end in a NUL.
        let moved = unsafe {
            libc::syscall(libc::SYS_move_mount, self.descriptor, from, AT_FDCWD, to, flags)
        };
        check(moved).map(drop)
    }
}

fn name(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Mounts {
    /// `own` are more writable folders, each with the path at which it appears.
    pub fn plan(sandbox: &Sandbox, own: &[(PathBuf, PathBuf)], cwd: &Path) -> io::Result<Self> {
        fn names<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> io::Result<Vec<CString>> {
            paths.into_iter().map(|path| name(path)).collect()
        }
        let can_write = |path: &Path| sandbox.writable.iter().any(|up| path.starts_with(up));
        let writable = sandbox.writable.iter().filter(|path| path.exists());
        let writable = writable.filter(|path| !path.parent().is_some_and(can_write));
        let frozen: Vec<_> =
            sandbox.frozen.iter().filter(|path| can_write(path) && path.exists()).collect();
        let mut pinned: Vec<_> = frozen.iter().filter_map(|path| path.parent()).collect();
        pinned.sort();
        pinned.dedup();
        pinned.retain(|folder| can_write(folder) && folder.join("HEAD").exists());
        let mut hidden: Vec<_> = sandbox.unreadable().filter(|path| path.exists()).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let (hidden_folders, hidden_files): (Vec<_>, Vec<_>) =
            hidden.into_iter().partition(|path| path.is_dir());
        let own = own.iter().filter(|(from, to)| from.exists() && to.exists());
        Ok(Self {
            writable: writable.map(|path| Graft::new(path, path)).collect::<io::Result<_>>()?,
            pinned: pinned.into_iter().map(name).collect::<io::Result<_>>()?,
            frozen: names(frozen)?,
            own: own.map(|(from, to)| Graft::new(from, to)).collect::<io::Result<_>>()?,
            hidden_folders: names(hidden_folders)?,
            hidden_files: names(hidden_files)?,
            cwd: name(cwd)?,
            identity: Identity::current(),
        })
    }

    /// Moves the calling process into the view.
    pub fn enter(&mut self) -> io::Result<()> {
        Identity::unshare(None, libc::CLONE_NEWNS)
            .or_else(|_| Identity::unshare(Some(&self.identity), libc::CLONE_NEWNS))?;
        mount(c"none", c"/", c"", libc::MS_REC | libc::MS_PRIVATE, c"")?;
        self.writable.iter_mut().chain(&mut self.own).try_for_each(Graft::take)?;
        make_read_only(c"/")?;
        self.writable.iter().try_for_each(Graft::attach)?;
        for path in self.pinned.iter().chain(&self.frozen) {
            mount(path, path, c"", libc::MS_BIND | libc::MS_REC, c"")?;
        }
        self.frozen.iter().try_for_each(|path| make_read_only(path))?;
        self.own.iter().try_for_each(Graft::attach)?;
        for path in &self.hidden_files {
            mount(c"/dev/null", path, c"", libc::MS_BIND, c"")?;
        }
        for path in &self.hidden_folders {
            mount(c"none", path, c"tmpfs", libc::MS_RDONLY, c"")?;
        }
        // The working folder still points at the mount that is now underneath.
        Ok(rustix::process::chdir(self.cwd.as_c_str())?)
    }
}

/// Our user and group, as a user namespace is told to keep them.
pub struct Identity {
    uid_map: String,
    gid_map: String,
}

impl Identity {
    pub fn current() -> Self {
        let uid = rustix::process::geteuid().as_raw();
        let gid = rustix::process::getegid().as_raw();
        Self { uid_map: format!("{uid} {uid} 1"), gid_map: format!("{gid} {gid} 1") }
    }

    /// Moves the calling process into new `namespaces`. With an identity, it makes a user namespace
    /// too, which gives an ordinary user the right to do so.
    pub fn unshare(identity: Option<&Self>, namespaces: c_int) -> io::Result<()> {
        let user = identity.map_or(0, |_| libc::CLONE_NEWUSER);
        // SAFETY: no memory is involved.
        check(unsafe { libc::unshare(namespaces | user) }.into())?;
        let Some(Self { uid_map, gid_map }) = identity else { return Ok(()) };
        for (path, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", uid_map),
            (c"/proc/self/gid_map", gid_map),
        ] {
            let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }
        Ok(())
    }
}

pub fn mount(
    from: &CStr,
    to: &CStr,
    kind: &CStr,
    flags: c_ulong,
    options: &CStr,
) -> io::Result<()> {
    let options = options.as_ptr().cast();
    // SAFETY: the strings end in a NUL.
    let result = unsafe { libc::mount(from.as_ptr(), to.as_ptr(), kind.as_ptr(), flags, options) };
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
