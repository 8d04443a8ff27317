//! Joins the sandbox's loopback and the user's at single ports: a job's for the user, and the user's
//! for commands.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::enclosure::{Enclosure, Port};
use crate::host::descendants::{self, Mark, Process};
use crate::host::{self, OrLog, proxy};

const MAX_PORTS: usize = 16;
/// What `localhost` stands for.
const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A port of the user's that commands reach on their own localhost. It closes when this is dropped.
pub struct Bridge {
    _tasks: JoinSet<()>,
}

impl Bridge {
    /// Fails if something inside has the port.
    pub fn open(enclosure: &Enclosure, number: u16) -> io::Result<Self> {
        let addresses = LOOPBACK.map(|ip| SocketAddr::new(ip, number));
        let v4 = enclosure.listen(addresses[0])?;
        let v6 = enclosure.listen(addresses[1]).ok_or_log("listen on IPv6").flatten();
        let mut tasks = JoinSet::new();
        for listener in v4.into_iter().chain(v6) {
            tasks.spawn(proxy::serve(listener, move |client| async move {
                let server = TcpStream::connect(&addresses[..]).await;
                relay(client, server).await.or_log("reach a port of the user's");
            }));
        }
        Ok(Self { _tasks: tasks })
    }
}

/// The forwarded ports of one job. They close when this is dropped.
pub struct Forwarder {
    enclosure: Enclosure,
    /// The sockets that are known to be someone else's, by inode.
    foreign: HashSet<u64>,
    /// The forwards, by the number of the port inside.
    forwards: BTreeMap<u16, Forward>,
}

/// A port on which a job listens, and the port of the user's that leads to it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Forwarded {
    pub inside: u16,
    pub outside: u16,
}

impl Forwarded {
    pub fn url(&self) -> String {
        format!("http://localhost:{}", self.outside)
    }
}

struct Forward {
    port: Port,
    outside: u16,
    task: JoinSet<()>,
}

impl Forwarder {
    pub fn new(enclosure: Enclosure) -> Self {
        Self { enclosure, foreign: HashSet::new(), forwards: BTreeMap::new() }
    }

    /// Follows what the processes with `marks` listen on now, and returns where that is reached.
    pub async fn update(&mut self, marks: &[Mark]) -> Vec<Forwarded> {
        let mut ports = self.enclosure.listening_ports();
        // A server that restarts gets the same port outside, so the old one must be closed first.
        for (_, mut gone) in
            self.forwards.extract_if(.., |_, forward| !ports.contains(&forward.port))
        {
            gone.task.shutdown().await;
        }
        self.foreign.retain(|inode| ports.iter().any(|port| port.inode == *inode));
        ports.retain(|port| {
            !self.foreign.contains(&port.inode) && !self.forwards.contains_key(&port.number)
        });
        if !ports.is_empty() {
            let marks = marks.to_vec();
            let find =
                move || descendants::find(&marks).iter().flat_map(Process::sockets).collect();
            let own: HashSet<u64> = host::blocking(find).await;
            for port in ports {
                if !own.contains(&port.inode) || self.forwards.len() >= MAX_PORTS {
                    self.foreign.insert(port.inode);
                } else if !self.forwards.contains_key(&port.number) {
                    let forward = self.forward(port).await.ok_or_log("forward a port");
                    self.forwards.extend(forward.map(|forward| (port.number, forward)));
                }
            }
        }
        let forwards = self.forwards.values();
        forwards.map(|it| Forwarded { inside: it.port.number, outside: it.outside }).collect()
    }

    async fn forward(&self, port: Port) -> io::Result<Forward> {
        let listeners = match listen_on_localhost(port.number).await {
            Ok(listeners) => listeners,
            Err(_) => listen_on_localhost(0).await?,
        };
        let mut outside = 0;
        let mut task = JoinSet::new();
        for listener in listeners {
            outside = listener.local_addr()?.port();
            let enclosure = self.enclosure.clone();
            task.spawn(proxy::serve(listener, move |client| {
                let enclosure = enclosure.clone();
                async move {
                    let server = enclosure.connect(port).await;
                    relay(client, server).await.or_log("forward a connection");
                }
            }));
        }
        Ok(Forward { port, outside, task })
    }
}

/// A browser may take `localhost` for either address, so the port has to be ours on both.
async fn listen_on_localhost(number: u16) -> io::Result<Vec<TcpListener>> {
    let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, number)).await?;
    match TcpListener::bind((Ipv6Addr::LOCALHOST, v4.local_addr()?.port())).await {
        Ok(v6) => Ok(vec![v4, v6]),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        // This system has no IPv6.
        Err(_) => Ok(vec![v4]),
    }
}

async fn relay(mut client: TcpStream, server: io::Result<TcpStream>) -> io::Result<()> {
    let mut server = server?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
