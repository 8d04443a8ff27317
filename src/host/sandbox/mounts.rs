//! A private view of the file system, in which only the writable folders are mounted for writing.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{AT_FDCWD, c_int, c_long, c_ulong};
use rustix::fs::{CWD, FileType, Mode, OFlags};

use super::Sandbox;
use super::enclosure::{Facilities, Graft};

const OPEN_TREE_CLONE: u32 = 1;
const MOVE_MOUNT_F_EMPTY_PATH: u32 = 4;
const AT_RECURSIVE: u32 = 0x8000;
const MOUNT_ATTR_RDONLY: u64 = 1;

/// Prepared in the parent, since the child must not allocate.
pub struct Mounts {
    /// Outer ones come first, so that what is said of a path outranks what is said of its folder.
    trees: Vec<Tree>,
    /// Each comes with whether it is a folder.
    hidden: Vec<(CString, bool)>,
    /// These go on top of what is hidden, so that one which fails shows nothing.
    redacted: Vec<Tree>,
    cwd: CString,
    identity: Identity,
}

/// A copy of a mount, and where it goes.
pub struct Tree {
    /// Without this, it is an empty folder.
    from: Option<CString>,
    to: CString,
    can_write: bool,
    /// With `MS_SLAVE`, it also gets what is mounted in the original later.
    propagation: c_ulong,
    /// What must be made first for `to` to exist, each with whether it is a folder.
    missing: Vec<(CString, bool)>,
    /// The child writes this into our memory, where an `OwnedFd` would close a file of ours.
    descriptor: Option<RawFd>,
}

impl Tree {
    pub fn of(Graft { from, to, can_write }: &Graft) -> io::Result<Self> {
        Ok(Self {
            from: if from.as_os_str().is_empty() { None } else { Some(name(from)?) },
            to: name(to)?,
            can_write: *can_write,
            propagation: libc::MS_PRIVATE,
            missing: Vec::new(),
            descriptor: None,
        })
    }

    pub fn take(&mut self) -> io::Result<()> {
        let Some(from) = &self.from else { return Ok(()) };
        let flags = OPEN_TREE_CLONE | AT_RECURSIVE | libc::O_CLOEXEC as u32;
        // SAFETY: the path ends in a NUL.
        let tree = unsafe { libc::syscall(libc::SYS_open_tree, AT_FDCWD, from.as_ptr(), flags) };
        let Some(tree) = unless_gone(check(tree))? else { return Ok(()) };
        // SAFETY: the call has just opened it.
        let tree = unsafe { OwnedFd::from_raw_fd(tree as RawFd) };
        let flags = if self.can_write { 0 } else { MOUNT_ATTR_RDONLY };
        restrict(tree.as_raw_fd(), c"", flags, self.propagation)?;
        self.descriptor = Some(tree.into_raw_fd());
        Ok(())
    }

    pub fn attach(&mut self) -> io::Result<()> {
        if self.from.is_none() {
            return mount(c"none", &self.to, c"tmpfs", 0, c"");
        }
        let Some(tree) = self.descriptor.take() else { return Ok(()) };
        // SAFETY: `take` has opened it in this same process.
        let tree = unsafe { OwnedFd::from_raw_fd(tree) };
        // What an outer tree has brought along is there already.
        for (path, is_folder) in &self.missing {
            _ = if *is_folder {
                rustix::fs::mkdir(&**path, Mode::RWXU)
            } else {
                rustix::fs::mknodat(CWD, &**path, FileType::RegularFile, Mode::RUSR, 0)
            };
        }
        let (from, to, flags) = (c"".as_ptr(), self.to.as_ptr(), MOVE_MOUNT_F_EMPTY_PATH);
        // SAFETY: both paths end in a NUL.
        let moved = unsafe {
            libc::syscall(libc::SYS_move_mount, tree.as_raw_fd(), from, AT_FDCWD, to, flags)
        };
        unless_gone(check(moved)).map(drop)
    }
}

/// A path may be missing from the view, or may have been removed since the view was planned.
fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR)) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

pub fn name(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// What must be mounted for the paths of `sandbox` to be as it says, on top of the grafts that are `given`.
fn grafts_for(sandbox: &Sandbox, given: &[Graft]) -> Vec<Graft> {
    let mut all = given.to_vec();
    // The innermost graft decides what is at a path.
    let is_already = |all: &[Graft], path: &Path, can_write: bool| {
        let around = all.iter().filter(|graft| path.starts_with(&graft.to));
        match around.max_by_key(|graft| graft.to.as_os_str().len()) {
            Some(graft) => graft.from == graft.to && graft.can_write == can_write,
            None => !can_write,
        }
    };
    let frozen = sandbox.frozen.iter().filter(|path| path.exists());
    let mut wanted: Vec<_> = sandbox.writable.iter().map(|path| (path, true)).collect();
    wanted.extend(frozen.map(|path| (path, false)));
    wanted.sort_by_key(|(path, _)| path.as_os_str().len());
    for (path, can_write) in wanted {
        if is_already(&all, path, can_write) {
            continue;
        }
        // A mount point cannot be renamed, so git's folder cannot be swapped for another.
        if let Some(folder) =
            path.parent().filter(|folder| !can_write && folder.join("HEAD").exists())
            && is_already(&all, folder, true)
            && !all.iter().any(|graft| graft.to == folder)
        {
            all.push(Graft { can_write: true, ..Graft::read_only(folder) });
        }
        all.push(Graft { can_write, ..Graft::read_only(path) });
    }
    all
}

impl Mounts {
    pub fn plan(sandbox: &Sandbox, facilities: &Facilities, cwd: &Path) -> io::Result<Self> {
        let emptied = facilities.emptied.as_deref();
        let mut given = facilities.grafts.clone();
        given.extend(facilities.shown.iter().map(|(graft, _)| graft.clone()));
        if let Some((from, to)) = sandbox.stand_in.clone() {
            given.push(Graft { from, to, can_write: true });
        }
        given.extend(emptied.map(|to| Graft { from: "".into(), ..Graft::read_only(to) }));
        let mut grafts = grafts_for(sandbox, &given);
        grafts.sort_by_key(|graft| graft.to.as_os_str().len());
        let mut trees = Vec::new();
        for graft in &grafts {
            let Graft { from, to, .. } = graft;
            let mut tree = Tree::of(graft)?;
            if facilities.followed.as_ref() == Some(from) {
                tree.propagation = libc::MS_SLAVE;
            }
            if let Some(emptied) = emptied {
                let shown = facilities.shown.iter().find(|(graft, _)| graft.to == *to);
                let is_folder = shown.map_or_else(|| from.is_dir(), |(_, is_folder)| *is_folder);
                for step in to.ancestors().take_while(|step| step.starts_with(emptied)) {
                    tree.missing.insert(0, (name(step)?, is_folder || step != to));
                }
            }
            trees.push(tree);
        }
        let mut hidden: Vec<_> = sandbox.unreadable().chain(&facilities.hidden).collect();
        hidden.retain(|path| path.exists());
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        let hidden = hidden.into_iter().map(|path| Ok((name(path)?, path.is_dir())));
        let hidden = hidden.collect::<io::Result<_>>()?;
        let redacted = facilities.redacted.iter().map(Tree::of).collect::<io::Result<_>>()?;
        Ok(Self { trees, hidden, redacted, cwd: name(cwd)?, identity: Identity::current() })
    }

    /// Moves the calling process into the view.
    pub fn enter(&mut self) -> io::Result<()> {
        Identity::unshare(None, libc::CLONE_NEWNS)
            .or_else(|_| Identity::unshare(Some(&self.identity), libc::CLONE_NEWNS))?;
        // The copies come first, so that those which may be written to still can be.
        self.trees.iter_mut().chain(&mut self.redacted).try_for_each(Tree::take)?;
        restrict(AT_FDCWD, c"/", MOUNT_ATTR_RDONLY, libc::MS_PRIVATE)?;
        self.trees.iter_mut().try_for_each(Tree::attach)?;
        for (path, is_folder) in &self.hidden {
            unless_gone(if *is_folder {
                mount(c"none", path, c"tmpfs", libc::MS_RDONLY, c"")
            } else {
                mount(c"/dev/null", path, c"", libc::MS_BIND, c"")
            })?;
        }
        self.redacted.iter_mut().try_for_each(Tree::attach)?;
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

/// Sets `flags` and `propagation` on the mount at `path` in `folder`, and on all mounts below it.
fn restrict(folder: RawFd, path: &CStr, flags: u64, propagation: c_ulong) -> io::Result<()> {
    let attributes: [u64; 4] = [flags, 0, propagation, 0];
    let (path, size) = (path.as_ptr(), size_of_val(&attributes));
    let reach = AT_RECURSIVE | libc::AT_EMPTY_PATH as u32;
    // SAFETY: the path ends in a NUL, and the attributes have the layout of `mount_attr`.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, folder, path, reach, &attributes, size) })
        .map(drop)
}

/// The result of a system call.
pub fn check(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
