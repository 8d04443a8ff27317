//! The namespaces that an agent's sandboxed commands share: a network with only a loopback, and the
//! overlays of the private home. Descriptors keep them alive, so no helper process has to.
//!
//! A program with threads cannot enter a user namespace, so whatever must be done inside is done by a
//! child that lives for a moment.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libc::{CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWUSER};
use rustix::fs::{Mode, OFlags};
use tokio::net::TcpSocket;

use super::enclosure::{Graft, Port};
use super::mounts::{Identity, Tree, check, mount, name};
use super::sockets::{self, Table};
use crate::host::child::vfork;
use crate::host::descendants::Mark;
use crate::host::{OrLog, lock};

/// Every command needs a socket for its proxy, and making one takes a process, so one makes several.
const SOCKETS_AT_ONCE: usize = 16;

/// A private network.
#[derive(Debug)]
pub struct Network {
    /// Root needs no user namespace, and in one would lose its access to others' files.
    user: Option<OwnedFd>,
    net: OwnedFd,
    mounts: OwnedFd,
    /// The root folder, as the mounts inside have it.
    root: OwnedFd,
    table: Mutex<Table>,
    refusals: File,
    /// Unused sockets for IPv4 and for IPv6.
    spare_sockets: Mutex<[Vec<OwnedFd>; 2]>,
}

impl Network {
    pub fn create() -> io::Result<Self> {
        Self::create_as(None).or_else(|_| Self::create_as(Some(&Identity::current())))
    }

    fn create_as(identity: Option<&Identity>) -> io::Result<Self> {
        let open = |path: &CStr| rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty());
        in_child(|| {
            Identity::unshare(identity, CLONE_NEWNET | CLONE_NEWNS)?;
            // What the user mounts later shows inside, and nothing goes the other way.
            mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
            // What is mounted inside later can reach the commands that are running by then.
            mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SHARED, c"")?;
            raise_loopback()?;
            Ok(Self {
                user: identity.map(|_| open(c"/proc/self/ns/user")).transpose()?,
                net: open(c"/proc/self/ns/net")?,
                mounts: open(c"/proc/self/ns/mnt")?,
                root: open(c"/")?,
                table: Mutex::new(Table(Table::socket()?.into())),
                // Some containers allow no raw sockets, and then no refusal is ever seen.
                refusals: sockets::refusal_listener().or_else(|_| open(c"/dev/null"))?.into(),
                spare_sockets: Mutex::default(),
            })
        })
    }

    /// Moves the calling process inside. It only makes system calls.
    pub fn enter(&self) -> io::Result<()> {
        let user = self.user.iter().map(|user| (user, CLONE_NEWUSER));
        for (namespace, kind) in
            user.chain([(&self.net, CLONE_NEWNET), (&self.mounts, CLONE_NEWNS)])
        {
            // SAFETY: no memory is involved.
            check(unsafe { libc::setns(namespace.as_raw_fd(), kind) }.into())?;
        }
        Ok(())
    }

    pub fn mark(&self) -> Option<Mark> {
        let link = format!("/proc/self/fd/{}", self.net.as_raw_fd());
        let inode = std::os::unix::fs::MetadataExt::ino(&fs::metadata(link).ok()?);
        Some(Mark::Network(format!("net:[{inode}]").into()))
    }

    /// A socket stays in the network that it was made in, whoever holds it.
    pub fn socket(&self, is_ipv6: bool) -> io::Result<TcpSocket> {
        let family = if is_ipv6 { libc::AF_INET6 } else { libc::AF_INET };
        let spare = &mut lock(&self.spare_sockets)[usize::from(is_ipv6)];
        if spare.is_empty() {
            let sockets = in_child(|| {
                self.enter()?;
                let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK;
                Ok([(); SOCKETS_AT_ONCE].map(|()| sockets::open(family, kind, 0)))
            })?;
            *spare = sockets.into_iter().collect::<io::Result<_>>()?;
        }
        let socket = spare.pop().ok_or(io::ErrorKind::NotFound)?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }

    pub fn listening_ports(&self) -> Vec<Port> {
        lock(&self.table).listening_ports().ok_or_log("list ports").unwrap_or_default()
    }

    /// The files of the Unix sockets that were made inside. A name may have come to mean another
    /// file, such as a socket of the user's, so the inode is checked.
    pub fn unix_sockets(&self) -> Vec<OwnedFd> {
        let named = lock(&self.table).named_sockets().ok_or_log("list Unix sockets");
        let open = |(path, inode): (PathBuf, u32)| {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = rustix::fs::open(path, flags, Mode::empty()).ok()?;
            let stat = rustix::fs::fstat(&file).ok()?;
            let is_socket = rustix::fs::FileType::from_raw_mode(stat.st_mode).is_socket();
            if is_socket && stat.st_ino as u32 == inode { Some(file) } else { None }
        };
        let mut named = named.unwrap_or_default();
        named.sort();
        named.dedup();
        named.into_iter().filter_map(open).collect()
    }

    /// The next port at which a connection was refused inside.
    pub fn next_refusal(&self) -> Option<u16> {
        sockets::next_refusal(&self.refusals)
    }

    /// The path by which this program reaches what the mounts inside have at `path`.
    pub fn reach(&self, path: &Path) -> PathBuf {
        let root = PathBuf::from(format!("/proc/self/fd/{}", self.root.as_raw_fd()));
        root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Mounts `upper` on top of `lower` at `merged`, inside only.
    pub fn overlay(
        &self,
        lower: &Path,
        upper: &Path,
        work: &Path,
        merged: &Path,
    ) -> io::Result<()> {
        let escaped = |path: &Path| {
            path.to_string_lossy().replace('\\', r"\\").replace(',', r"\,").replace(':', r"\:")
        };
        // Without `volatile`, ending each overlay would wait for the whole disk to be written. It
        // leaves a mark that stops the next mount.
        let mark = work.join("work/incompat");
        if mark.exists() {
            fs::remove_dir_all(&mark)?;
        }
        let [lower, scratch] = [lower, work].map(escaped);
        let options = format!("lowerdir={lower},upperdir=.,workdir={scratch},userxattr,volatile");
        let options = CString::new(options)?;
        let (upper, merged) = (name(upper)?, name(merged)?);
        let mounted = in_child(|| {
            self.enter()?;
            // A running command could put a link in its place, and so choose where writes go.
            let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            rustix::process::fchdir(rustix::fs::open(&*upper, flags, Mode::empty())?)?;
            mount(c"overlay", &merged, c"overlay", 0, &options)
        });
        // The kernel gives these no permissions, which would stop the user from removing them.
        for folder in [work.join("work"), mark.clone(), mark.join("volatile")] {
            fs::set_permissions(folder, Permissions::from_mode(0o700)).or_log("open a work folder");
        }
        mounted
    }

    /// Mounts `graft`, inside only.
    pub fn graft(&self, graft: &Graft) -> io::Result<()> {
        let mut tree = Tree::of(graft)?;
        in_child(|| {
            self.enter()?;
            tree.take()?;
            tree.attach()
        })
    }

    /// Makes the kernel drop the names that it has looked up in these overlays.
    pub fn forget_names(&self, merged: &[PathBuf]) -> io::Result<()> {
        let merged = merged.iter().map(|path| name(path)).collect::<io::Result<Vec<_>>>()?;
        in_child(|| {
            self.enter()?;
            for path in &merged {
                mount(c"none", path, c"", libc::MS_REMOUNT, c"")?;
            }
            Ok(())
        })
    }
}

fn raise_loopback() -> io::Result<()> {
    let socket = sockets::open(libc::AF_INET, libc::SOCK_DGRAM, 0)?;
    // SAFETY: all zeros are a valid `ifreq`, and the call reads no more than that.
    check(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()
    })
    .map(drop)
}

/// The descriptors that `work` opens are ours too.
fn in_child<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: every caller in this file only makes system calls.
    unsafe { vfork::run(work) }
}
