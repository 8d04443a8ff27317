//! The namespaces that an agent's sandboxed commands share: a network with only a loopback, and the
//! mounts of the package caches. Descriptors keep them alive, so no helper process has to.
//!
//! A program with threads cannot enter a user namespace, so whatever must be done inside is done by a
//! child that lives for a moment.

use std::ffi::{CStr, CString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Mutex;

use libc::{CLONE_NEWNET, CLONE_NEWNS, CLONE_NEWUSER, c_int};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, WaitOptions};
use tokio::net::TcpSocket;

use super::enclosure::Port;
use super::mounts::{Identity, check, mount};
use crate::host::descendants::Mark;
use crate::host::{OrLog, lock};

/// A private network.
#[derive(Debug)]
pub struct Network {
    /// Root needs no user namespace, and in one would lose its access to others' files.
    user: Option<OwnedFd>,
    net: OwnedFd,
    mounts: OwnedFd,
    /// The kernel's tables of its IPv4 and IPv6 sockets.
    tables: Mutex<[File; 2]>,
}

impl Network {
    pub fn create() -> io::Result<Self> {
        Self::create_as(None).or_else(|_| Self::create_as(Some(&Identity::current())))
    }

    fn create_as(identity: Option<&Identity>) -> io::Result<Self> {
        let open = |path: &CStr| rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty());
        let [user, net, mounts, v4, v6] = in_child(|| {
            Identity::unshare(identity, CLONE_NEWNET | CLONE_NEWNS)?;
            // What the user mounts later shows inside, and nothing goes the other way.
            mount(c"none", c"/", c"", libc::MS_REC | libc::MS_SLAVE, c"")?;
            raise_loopback()?;
            Ok([
                open(c"/proc/self/ns/user")?,
                open(c"/proc/self/ns/net")?,
                open(c"/proc/self/ns/mnt")?,
                open(c"/proc/self/net/tcp")?,
                open(c"/proc/self/net/tcp6").or_else(|_| open(c"/dev/null"))?,
            ])
        })?;
        let tables = Mutex::new([v4.into(), v6.into()]);
        Ok(Self { user: identity.map(|_| user), net, mounts, tables })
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
        let [socket] = in_child(|| {
            self.enter()?;
            Ok([socket(family, libc::SOCK_STREAM | libc::SOCK_NONBLOCK)?])
        })?;
        Ok(TcpSocket::from_std_stream(socket.into()))
    }

    pub fn listening_ports(&self) -> Vec<Port> {
        let mut text = String::new();
        for table in lock(&self.tables).iter_mut() {
            table.rewind().and_then(|()| table.read_to_string(&mut text)).or_log("list ports");
        }
        text.lines().filter_map(listening_port).collect()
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
        let [lower, upper, scratch] = [lower, upper, work].map(escaped);
        let options = format!("lowerdir={lower},upperdir={upper},workdir={scratch},userxattr");
        let options = CString::new(options)?;
        let merged = CString::new(merged.as_os_str().as_bytes())?;
        in_child(|| {
            self.enter()?;
            mount(c"overlay", &merged, c"overlay", 0, &options).map(|()| [])
        })?;
        // The kernel gives this folder no permissions, which would stop the user from removing it.
        fs::set_permissions(work.join("work"), Permissions::from_mode(0o700))
    }
}

/// Reads a row of `/proc/net/tcp`, whose addresses are words of 32 bits in the machine's byte order.
fn listening_port(row: &str) -> Option<Port> {
    const LISTENING: &str = "0A";
    let fields: Vec<_> = row.split_ascii_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { return None };
    let (ip, number) = local.split_once(':')?;
    let word =
        |digits| Some(u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_ne_bytes());
    let bytes = ip.as_bytes().chunks(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(Port { ip, number: u16::from_str_radix(number, 16).ok()?, inode: inode.parse().ok()? })
}

fn socket(family: c_int, kind: c_int) -> io::Result<OwnedFd> {
    // SAFETY: no memory is involved, and a descriptor that the call returns is new.
    unsafe {
        let descriptor = libc::socket(family, kind | libc::SOCK_CLOEXEC, 0);
        check(descriptor.into()).map(|_| OwnedFd::from_raw_fd(descriptor))
    }
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket(libc::AF_INET, libc::SOCK_DGRAM)?;
    // SAFETY: all zeros are a valid `ifreq`, and the call reads no more than that.
    check(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request).into()
    })
    .map(drop)
}

/// Runs `work` in a child process, and returns the descriptors that it opened. `work` may only make
/// system calls, since another thread may have held the allocator's lock at the fork.
fn in_child<const N: usize>(
    work: impl FnOnce() -> io::Result<[OwnedFd; N]>,
) -> io::Result<[OwnedFd; N]> {
    // The child shares our table of descriptors, and puts its results in the place of these.
    let slots = (0..N).map(|_| File::open("/dev/null").map(OwnedFd::from));
    let slots = slots.collect::<io::Result<Vec<_>>>()?;
    let flags = libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: like a fork, this gives the child a copy of our memory.
    let id =
        check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    let Some(child) = Pid::from_raw(id as i32) else {
        let hand_over = |(result, slot): (OwnedFd, &OwnedFd)| {
            // SAFETY: both descriptors are open, and ours.
            let moved =
                unsafe { libc::dup3(result.as_raw_fd(), slot.as_raw_fd(), libc::O_CLOEXEC) };
            check(moved.into()).map(drop)
        };
        let outcome =
            work().and_then(|results| results.into_iter().zip(&slots).try_for_each(hand_over));
        let status = outcome.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
        // SAFETY: the child ends here, without running anything of the parent's.
        unsafe { libc::_exit(status) }
    };
    let waiting = || rustix::process::waitpid(Some(child), WaitOptions::empty());
    match rustix::io::retry_on_intr(waiting)?.and_then(|(_, status)| status.exit_status()) {
        Some(0) => slots.try_into().map_err(|_| io::ErrorKind::InvalidData.into()),
        status => Err(io::Error::from_raw_os_error(status.unwrap_or(libc::EIO))),
    }
}

#[test]
#[cfg(target_endian = "little")]
fn only_listening_sockets_are_ports() {
    let row = |local, state| format!("0: {local} 00000000:0000 {state} 0:0 00:0 0 1000 0 77 1 0");
    let port = |local, state| {
        listening_port(&row(local, state))
            .map(|port| format!("{} {} {}", port.ip, port.number, port.inode))
    };
    assert_eq!(port("0100007F:1F90", "0A").unwrap(), "127.0.0.1 8080 77");
    assert_eq!(port("00000000000000000000000001000000:0050", "0A").unwrap(), "::1 80 77");
    assert_eq!(port("0100007F:1F90", "01"), None);
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_listening_address_is_read_back(ip: IpAddr, number: u16, inode: u64) {
        let bytes = match ip {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let word = |word: &[u8; 4]| format!("{:08X}", u32::from_ne_bytes(*word));
        let address: String = bytes.as_chunks().0.iter().map(word).collect();
        let row = format!("0: {address}:{number:04X} 0:0 0A 0:0 00:0 0 1000 0 {inode} 1 0");
        assert_eq!(listening_port(&row), Some(Port { ip, number, inode }));
    }
}
