//! Asks Linux which sockets listen in a network, and which connections it has refused. Reading
//! `/proc/net/tcp` would do for the first, but takes milliseconds even when it lists nothing.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use libc::c_int;

use super::enclosure::Port;
use super::mounts::check;
use crate::host::unix::path_from_bytes;

const HEADER_BYTES: usize = 16;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const LISTENING: u32 = 1 << 10;

pub fn open(family: c_int, kind: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    // SAFETY: no memory is involved, and a descriptor that the call returns is new.
    unsafe {
        let descriptor = libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol);
        check(descriptor.into()).map(|_| OwnedFd::from_raw_fd(descriptor))
    }
}

/// The kernel's table of the sockets in one network.
#[derive(Debug)]
pub struct Table(pub File);

impl Table {
    /// A socket that answers for the network of the calling process.
    pub fn socket() -> io::Result<OwnedFd> {
        open(libc::AF_NETLINK, libc::SOCK_DGRAM, libc::NETLINK_SOCK_DIAG)
    }

    pub fn listening_ports(&mut self) -> io::Result<Vec<Port>> {
        let mut ports = Vec::new();
        for family in [libc::AF_INET, libc::AF_INET6] {
            let start = [family as u8, libc::IPPROTO_TCP as u8, 0, 0];
            let request = [&start[..], &LISTENING.to_ne_bytes(), &[0; 48]].concat();
            ports.extend(self.dump(&request)?.iter().filter_map(|row| port(row)));
        }
        Ok(ports)
    }

    /// The name that each Unix socket was bound to, and the low half of that file's inode.
    pub fn named_sockets(&mut self) -> io::Result<Vec<(PathBuf, u32)>> {
        const NAME_AND_INODE: u32 = 3;
        let fields = [u32::MAX, 0, NAME_AND_INODE, 0, 0].map(u32::to_ne_bytes);
        let request = [&[libc::AF_UNIX as u8, 0, 0, 0][..], fields.as_flattened()].concat();
        Ok(self.dump(&request)?.iter().filter_map(|row| named_socket(row)).collect())
    }

    fn dump(&mut self, request: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        let length = ((HEADER_BYTES + request.len()) as u32).to_ne_bytes();
        let flags = ((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes();
        let kind = SOCK_DIAG_BY_FAMILY.to_ne_bytes();
        self.0.write_all(&[&length[..], &kind, &flags, &[0; 8], request].concat())?;
        let mut rows = Vec::new();
        let mut buffer = vec![0; 1 << 15];
        loop {
            let count = self.0.read(&mut buffer)?;
            let mut rest = &buffer[..count];
            while let Some(length) = bytes_at(rest, 0).map(u32::from_ne_bytes) {
                let row = rest.get(HEADER_BYTES..length as usize);
                // The end of the list and an error are messages of other kinds.
                let (Some(row), true) = (row, bytes_at(rest, 4) == Some(kind)) else {
                    return Ok(rows);
                };
                rows.push(row.into());
                rest = rest.get((length as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

fn bytes_at<const N: usize>(bytes: &[u8], start: usize) -> Option<[u8; N]> {
    bytes.get(start..)?.first_chunk().copied()
}

/// Reads an `inet_diag_msg`.
fn port(row: &[u8]) -> Option<Port> {
    let ip = match c_int::from(*row.first()?) {
        libc::AF_INET => IpAddr::from(bytes_at::<4>(row, 8)?),
        _ => IpAddr::from(bytes_at::<16>(row, 8)?),
    };
    let inode = u32::from_ne_bytes(bytes_at(row, 68)?).into();
    Some(Port { ip, number: u16::from_be_bytes(bytes_at(row, 4)?), inode })
}

/// Reads a `unix_diag_msg`, which is followed by attributes for the name and the file.
fn named_socket(row: &[u8]) -> Option<(PathBuf, u32)> {
    let length = usize::from(u16::from_ne_bytes(bytes_at(row, 16)?));
    let name = row.get(20..16 + length)?.split(|byte| *byte == 0).next()?;
    let inode = u32::from_ne_bytes(bytes_at(row, 20 + length.next_multiple_of(4))?);
    if name.starts_with(b"/") { Some((path_from_bytes(name).into(), inode)) } else { None }
}

/// Gets a copy of each packet with which the calling process's network refuses a connection over IPv4.
pub fn refusal_listener() -> io::Result<OwnedFd> {
    const RESET_AND_ACKNOWLEDGE: u32 = 0x14;
    let step = |code: u32, k, skip_if_not| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_not,
        k,
    };
    let equals = libc::BPF_JMP | libc::BPF_JEQ;
    // A refusal is a reset whose sequence number is 0. The TCP header follows 20 bytes of IP.
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS, 33, 0),
        step(equals, RESET_AND_ACKNOWLEDGE, 3),
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 24, 0),
        step(equals, 0, 1),
        step(libc::BPF_RET, 22, 0),
        step(libc::BPF_RET, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let socket = open(libc::AF_INET, libc::SOCK_RAW | libc::SOCK_NONBLOCK, libc::IPPROTO_TCP)?;
    let (option, size) = ((&raw const program).cast(), size_of_val(&program) as libc::socklen_t);
    // SAFETY: `option` points at a filter of `size` bytes, which the kernel copies.
    let result = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, option, size)
    };
    check(result.into()).map(|_| socket)
}

/// The next port that a [`refusal_listener`] has seen a connection refused at.
pub fn next_refusal(mut listener: &File) -> Option<u16> {
    let mut packet = [0; 22];
    let count = listener.read(&mut packet).ok()?;
    bytes_at(&packet[..count], 20).map(u16::from_be_bytes)
}

#[test]
fn only_listening_sockets_are_ports() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let client = std::net::TcpStream::connect(address).unwrap();
    let ports = Table(Table::socket().unwrap().into()).listening_ports().unwrap();
    let has = |at: std::net::SocketAddr| {
        ports.iter().any(|port| (port.ip, port.number) == (at.ip(), at.port()))
    };
    assert!(has(address) && !has(client.local_addr().unwrap()), "{ports:?}");
}
