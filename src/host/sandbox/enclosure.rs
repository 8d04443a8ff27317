//! What the sandboxed commands of one agent share: a network, a private home and temp folders. Each
//! is made at first need.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

use super::home::PrivateHome;
use super::system::Network;
use super::{HomeView, Sandbox};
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
    /// Where the private home is kept.
    cache_folder: Option<PathBuf>,
    /// The name of the variable that marks every command that may write.
    mark: OnceLock<String>,
    network: OnceLock<Option<Arc<Network>>>,
    private_home: OnceLock<Option<PrivateHome>>,
    /// Whether the user's own home may have changed under the private one.
    is_stale: AtomicBool,
    temp: TempFolder,
    /// Commands that only read have their own, so that they cannot disturb a job.
    read_only_temp: TempFolder,
    /// When a connection to each port was last found to have been refused.
    refusals: Mutex<BTreeMap<u16, Instant>>,
}

/// What one command gets beyond the paths of its [`Sandbox`].
#[derive(Default)]
pub struct Facilities {
    pub network: Option<Arc<Network>>,
    pub grafts: Vec<Graft>,
    /// The source of the one graft that also gets what is mounted in it while the command runs.
    pub followed: Option<PathBuf>,
    /// Folders of ours that the command may write to, at the paths where they appear.
    pub writable: Vec<PathBuf>,
    pub temp: Option<PathBuf>,
    /// A folder that holds nothing but what is `shown`, each with whether it is a folder.
    pub emptied: Option<PathBuf>,
    pub shown: Vec<(Graft, bool)>,
    /// Further names of what the sandbox hides.
    pub hidden: Vec<PathBuf>,
    /// Files that show in the place of hidden ones.
    pub redacted: Vec<Graft>,
    pub variables: Vec<(String, OsString)>,
}

/// A file or folder, and the path at which a command sees it.
#[derive(Debug, Clone)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has private mounts"))]
pub struct Graft {
    pub from: PathBuf,
    pub to: PathBuf,
    pub can_write: bool,
}

impl Graft {
    pub fn read_only(path: &Path) -> Self {
        Self { from: path.into(), to: path.into(), can_write: false }
    }
}

impl Facilities {
    pub fn add(&mut self, graft: Graft) {
        if graft.can_write && !self.writable.iter().any(|folder| graft.to.starts_with(folder)) {
            self.writable.push(graft.to.clone());
        }
        self.grafts.push(graft);
    }
}

/// A port on which something listens.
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
        let create = || {
            host::proxy::raise_limit_on_open_files();
            Network::create().ok_or_log("give the sandbox a network").map(Arc::new)
        };
        self.0.network.get_or_init(create).as_ref()
    }

    /// Whether commands that may write get a network. Only trying tells.
    pub fn has_network(&self) -> bool {
        self.network().is_some()
    }

    /// Listens where commands can reach it, if they have a network. Port 0 stands for a free one.
    pub fn listen(&self, address: SocketAddr) -> io::Result<Option<TcpListener>> {
        let Some(network) = self.network() else { return Ok(None) };
        let socket = network.socket(address.is_ipv6())?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024).map(Some)
    }

    pub async fn connect(&self, port: Port) -> io::Result<TcpStream> {
        let network = self.network().ok_or(io::ErrorKind::NotConnected)?;
        // Connecting to the unspecified address reaches the loopback.
        network.socket(port.ip.is_ipv6())?.connect(SocketAddr::new(port.ip, port.number)).await
    }

    pub fn listening_ports(&self) -> Vec<Port> {
        self.network().map(|network| network.listening_ports()).unwrap_or_default()
    }

    /// The ports that have refused a connection inside since `start`, and that the user serves.
    pub fn wanted_ports(&self, start: Instant) -> Vec<u16> {
        let mut wanted = self.refused_since(start);
        if !wanted.is_empty() {
            let (users, own) = (super::system::users_ports(), self.listening_ports());
            let has = |ports: &[Port], number| ports.iter().any(|port| port.number == number);
            wanted.retain(|number| has(&users, *number) && !has(&own, *number));
        }
        wanted
    }

    /// Returns the time from which later refusals count.
    pub fn dismiss_refusals(&self) -> Instant {
        self.refused_since(Instant::now());
        Instant::now()
    }

    fn refused_since(&self, start: Instant) -> Vec<u16> {
        let mut refusals = lock(&self.0.refusals);
        while let Some(port) = self.network().and_then(|network| network.next_refusal()) {
            refusals.insert(port, Instant::now());
        }
        refusals.iter().filter(|(_, time)| **time >= start).map(|(port, _)| *port).collect()
    }

    /// Whether anything that may write is still running inside.
    pub fn is_occupied(&self) -> bool {
        !descendants::find(&self.0.marks()).is_empty()
    }

    /// The home as commands in `auto` see it, if it differs from the user's.
    pub fn private_home(&self) -> Option<&PrivateHome> {
        let Shared { home, cache_folder, private_home, is_stale, .. } = &*self.0;
        let open = || {
            PrivateHome::open(cache_folder.as_ref()?, home.as_ref()?, self.network().cloned())
                .ok_or_log("set the private home up")
        };
        let private_home = private_home.get_or_init(open).as_ref()?;
        if is_stale.swap(false, Ordering::Relaxed) {
            private_home.refresh();
        }
        Some(private_home)
    }

    /// Call this when something outside the sandbox may change the user's home.
    pub fn expect_changes(&self) {
        self.0.is_stale.store(self.0.private_home.get().is_some(), Ordering::Relaxed);
    }

    pub(super) fn facilities(&self, sandbox: &Sandbox) -> io::Result<Facilities> {
        let shared = &self.0;
        let mut used = lock(&USED);
        used.retain(|other| other.strong_count() > 0 && other.as_ptr() != Arc::as_ptr(shared));
        used.push(Arc::downgrade(shared));
        drop(used);
        let mut facilities = Facilities::default();
        if sandbox.home != HomeView::Real {
            match self.private_home() {
                Some(home) => home.provide(sandbox, &mut facilities),
                None if sandbox.is_sealed() && shared.home.is_some() => {
                    return Err(io::Error::other("the home folder cannot be hidden"));
                }
                None => {}
            }
        }
        let temp = if sandbox.is_read_only() { &shared.read_only_temp } else { &shared.temp };
        if let Some(temp) = temp.path().ok_or_log("make a temp folder") {
            facilities.variables.push(("TMPDIR".into(), temp.clone().into()));
            if sandbox.is_sealed() {
                // Many tools that only read will not start without a cache.
                facilities.variables.push(("XDG_CACHE_HOME".into(), temp.join("cache").into()));
            }
            if sandbox.is_read_only() {
                facilities.add(Graft { from: temp.clone(), to: temp.clone(), can_write: true });
            }
            facilities.temp = Some(temp);
        }
        if !sandbox.is_read_only() {
            let mark = shared.mark.get_or_init(|| format!("_AGENT_SANDBOX_{}", host::random_id()));
            facilities.variables.push((mark.clone(), "1".into()));
        }
        if sandbox.may_connect() || sandbox.home != HomeView::Real {
            facilities.network = self.network().cloned();
        }
        Ok(facilities)
    }
}

/// A temp folder that is made at first need, and again if a command has removed it.
#[derive(Debug, Default)]
struct TempFolder(Mutex<Option<TempDir>>);

impl TempFolder {
    fn path(&self) -> io::Result<PathBuf> {
        let mut temp = lock(&self.0);
        let is_there =
            |folder: &TempDir| folder.path().symlink_metadata().is_ok_and(|it| it.is_dir());
        let folder = match temp.take().filter(is_there) {
            Some(folder) => folder,
            None => TempDir::with_prefix_in("agent-", std::env::temp_dir().canonicalize()?)?,
        };
        Ok(temp.insert(folder).path().into())
    }
}

impl Shared {
    fn marks(&self) -> Vec<Mark> {
        let network = self.network.get().and_then(|network| network.as_ref()?.mark());
        let variable = self.mark.get().map(|name| Mark::Variable(format!("{name}=1")));
        let has_run = variable.is_some() || lock(&self.read_only_temp.0).is_some();
        if has_run { network.into_iter().chain(variable).collect() } else { Vec::new() }
    }

    fn close(&self) {
        descendants::kill(&self.marks());
        for temp in [&self.temp, &self.read_only_temp] {
            *lock(&temp.0) = None;
        }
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
