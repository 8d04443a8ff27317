//! Makes the ports that a sandboxed job listens on reachable from the user's own loopback.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::enclosure::{Enclosure, Port};
use crate::host::descendants::{self, Mark, Process};
use crate::host::{self, OrLog, proxy};

const MAX_PORTS: usize = 16;

/// The forwarded ports of one job. They close when this is dropped.
pub struct Forwarder {
    enclosure: Enclosure,
    /// The sockets that are known to be someone else's, by inode.
    foreign: HashSet<u64>,
    /// The forwards, by the number of the port inside.
    forwards: BTreeMap<u16, Forward>,
}

struct Forward {
    port: Port,
    url: String,
    task: JoinSet<()>,
}

impl Forwarder {
    pub fn new(enclosure: Enclosure) -> Self {
        Self { enclosure, foreign: HashSet::new(), forwards: BTreeMap::new() }
    }

    /// Follows what the processes with `marks` listen on now, and returns where that is reached.
    pub async fn update(&mut self, marks: &[Mark]) -> Vec<String> {
        let enclosure = self.enclosure.clone();
        let mut ports = host::blocking(move || enclosure.listening_ports()).await;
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
        self.forwards.values().map(|forward| forward.url.clone()).collect()
    }

    /// It takes the same number outside if that is free.
    async fn forward(&self, port: Port) -> io::Result<Forward> {
        let choices = [port.number, 0].map(|number| (Ipv4Addr::LOCALHOST, number).into());
        let listener = TcpListener::bind(&choices[..]).await?;
        let url = format!("http://localhost:{}", listener.local_addr()?.port());
        let enclosure = self.enclosure.clone();
        let mut task = JoinSet::new();
        task.spawn(proxy::serve(listener, move |client| {
            let enclosure = enclosure.clone();
            async move { relay(client, &enclosure, port).await.or_log("forward a connection") }
        }));
        Ok(Forward { port, url, task })
    }
}

async fn relay(mut client: TcpStream, enclosure: &Enclosure, port: Port) -> io::Result<()> {
    let mut server = enclosure.connect(port).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
