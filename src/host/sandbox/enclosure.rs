//! What the sandboxed commands of one agent share: a network, package caches and a temp folder. Each
//! is made at first need.

use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

use super::Sandbox;
use super::caches::Caches;
use super::system::Network;
use crate::host::descendants::{self, Mark};
use crate::host::{self, OrLog, lock};

/// The enclosures that commands have run in.
static USED: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// The surroundings of one agent's sandboxed commands. Clones share them, and when the last is
/// dropped, everything that still runs inside is killed.
#[derive(Debug, Clone, Default)]
pub struct Enclosure(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    home: Option<PathBuf>,
    /// Where what commands add to package caches is kept.
    cache_folder: Option<PathBuf>,
    /// The name of the variable that marks every command that may write.
    mark: OnceLock<String>,
    network: OnceLock<Option<Arc<Network>>>,
    caches: OnceLock<Option<Caches>>,
    temp: Mutex<Option<TempDir>>,
}

/// What one command gets beyond the paths of its [`Sandbox`].
#[derive(Default)]
pub struct Facilities {
    pub network: Option<Arc<Network>>,
    /// Folders of ours that the command may write to, each with the path at which it appears.
    pub folders: Vec<(PathBuf, PathBuf)>,
    pub variables: Vec<(String, OsString)>,
}

/// A port on which something inside listens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Port {
    pub ip: IpAddr,
    pub number: u16,
    /// The socket's inode, which tells whose it is.
    pub inode: u64,
}

impl Enclosure {
    pub fn new(home: Option<PathBuf>, cache_folder: PathBuf) -> Self {
        let mut shared = Shared::default();
        shared.home = home;
        shared.cache_folder = Some(cache_folder);
        Self(Arc::new(shared))
    }

    fn network(&self) -> Option<&Arc<Network>> {
        let create = || Network::create().ok_or_log("give the sandbox a network").map(Arc::new);
        self.0.network.get_or_init(create).as_ref()
    }

    /// Whether commands that may write get a network. Only trying tells.
    pub fn has_network(&self) -> bool {
        self.network().is_some()
    }

    /// Listens on a free port that commands can reach, if they have a network.
    pub fn listen(&self) -> io::Result<Option<TcpListener>> {
        self.network().map(|network| network.socket(false)).transpose()?.map_or(
            Ok(None),
            |socket| {
                socket.bind(([127, 0, 0, 1], 0).into())?;
                socket.listen(1024).map(Some)
            },
        )
    }

    pub async fn connect(&self, port: Port) -> io::Result<TcpStream> {
        let network = self.network().ok_or(io::ErrorKind::NotConnected)?;
        // Connecting to the unspecified address reaches the loopback.
        network.socket(port.ip.is_ipv6())?.connect(SocketAddr::new(port.ip, port.number)).await
    }

    pub fn listening_ports(&self) -> Vec<Port> {
        self.network().map(|network| network.listening_ports()).unwrap_or_default()
    }

    /// Whether anything that may write is still running inside.
    pub fn is_occupied(&self) -> bool {
        !descendants::find(&self.0.marks()).is_empty()
    }

    pub(super) fn facilities(&self, sandbox: &Sandbox) -> io::Result<Facilities> {
        let shared = &self.0;
        let mut used = lock(&USED);
        used.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(shared));
        used.push(Arc::downgrade(shared));
        drop(used);
        let mut facilities = Facilities::default();
        if sandbox.is_read_only() {
            if let Some(temp) = shared.temp_folder().ok_or_log("make a temp folder") {
                facilities.variables.push(("TMPDIR".into(), temp.clone().into()));
                facilities.folders.push((temp.clone(), temp));
            }
            return Ok(facilities);
        }
        let mark = shared.mark.get_or_init(|| format!("_AGENT_SANDBOX_{}", host::random_id()));
        facilities.variables.push((mark.clone(), "1".into()));
        // Without a network nothing can be downloaded, so the caches stay as they are.
        let Some(network) = self.network() else { return Ok(facilities) };
        let open = || {
            let folder = shared.cache_folder.as_ref()?;
            Caches::open(folder, shared.home.as_deref(), network).ok_or_log("set package caches up")
        };
        if let Some(caches) = shared.caches.get_or_init(open) {
            caches.provide(sandbox, &mut facilities);
        }
        facilities.network = Some(network.clone());
        Ok(facilities)
    }
}

impl Shared {
    fn temp_folder(&self) -> io::Result<PathBuf> {
        let mut temp = lock(&self.temp);
        let folder = match temp.take().filter(|folder| folder.path().is_dir()) {
            Some(folder) => folder,
            None => TempDir::with_prefix("agent-read-")?,
        };
        temp.insert(folder).path().canonicalize()
    }

    fn marks(&self) -> Vec<Mark> {
        let Some(name) = self.mark.get() else { return Vec::new() };
        let network = self.network.get().and_then(|network| network.as_ref()?.mark());
        network.into_iter().chain([Mark::Variable(format!("{name}=1"))]).collect()
    }

    fn close(&self) {
        descendants::kill(&self.marks());
        *lock(&self.temp) = None;
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.close();
    }
}

/// Kills what runs in any enclosure, and removes their temp folders.
pub fn close_all() {
    let used = std::mem::take(&mut *lock(&USED));
    for shared in used.iter().filter_map(Weak::upgrade) {
        shared.close();
    }
}
