//! One server over time: its health, its tools, and the task that looks after both.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::{Peer, RoleClient};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::connection::{Connection, Stderr};
use super::handler::Handler;
use super::listing::Listing;
use super::request::CONNECT_TIMEOUT;
use crate::host::clock;
use crate::host::{OrLog, lock};
use crate::protocol::Level;
use crate::text::truncate;
use crate::tool::Launch;
use crate::tool::cache::Cached;

/// How often calls may start a failed server again between two prompts.
const MAX_RESTARTS: u32 = 3;
/// Progress extends a request's time up to this.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Health {
    Connecting,
    Ready { peer: Peer<RoleClient>, version: String },
    Failed(String),
}

/// One MCP server over time: its health, its tools and the task that connects to it.
pub struct Link {
    pub server: Server,
    pub stderr: Stderr,
    pub handler: Handler,
    launch: Launch,
    cache: Option<Cached>,
    health: watch::Sender<Health>,
    listing: Mutex<Option<Arc<Listing>>>,
    /// The number of announced changes that the listing takes in.
    listed_changes: watch::Sender<u64>,
    restarts: AtomicU32,
    /// Retries that fail in the same way are not reported again.
    last_failure: Mutex<String>,
    /// Whether it has timed out while connecting, so that no prompt waits for it again.
    has_hung: AtomicBool,
    task: Mutex<Option<JoinHandle<()>>>,
    stop: CancellationToken,
}

impl Link {
    pub fn new(server: Server, launch: Launch) -> Arc<Self> {
        Self::with_cache(server, launch, None)
    }

    /// Its tools are on offer at once, as it listed them last time.
    pub fn cached(server: Server, launch: Launch) -> Arc<Self> {
        let folders = &launch.config.folders;
        let cache = Cached::new(folders, &format!("{server:?} in {:?}", folders.cwd));
        Self::with_cache(server, launch, Some(cache))
    }

    fn with_cache(server: Server, launch: Launch, cache: Option<Cached>) -> Arc<Self> {
        let listing = Mutex::new(cache.as_ref().and_then(Cached::get));
        let health = watch::Sender::new(Health::Connecting);
        Arc::new(Self {
            handler: Handler::new(&server.name, launch.clone()),
            listed_changes: watch::Sender::new(0),
            restarts: Default::default(),
            server,
            stderr: Default::default(),
            launch,
            cache,
            health,
            listing,
            last_failure: Default::default(),
            has_hung: Default::default(),
            task: Default::default(),
            stop: Default::default(),
        })
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub fn listing(&self) -> Option<Arc<Listing>> {
        lock(&self.listing).clone()
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self.health(), Health::Connecting)
            && self.listing().is_none()
            && !self.has_hung.load(Ordering::Relaxed)
    }

    /// Its health, once it is no longer connecting.
    pub fn settled(&self) -> impl Future<Output = Health> + use<> {
        let mut health = self.health.subscribe();
        async move {
            let settled = health.wait_for(|health| !matches!(health, Health::Connecting)).await;
            settled.map_or(Health::Failed("it was stopped".into()), |health| health.clone())
        }
    }

    /// Ends when the listing has every change that the server has announced so far.
    pub async fn caught_up(&self) {
        let announced = *self.handler.announcements.borrow();
        let mut listed = self.listed_changes.subscribe();
        if matches!(self.health(), Health::Ready { .. }) {
            _ = listed.wait_for(|listed| *listed >= announced).await;
        }
    }

    /// Connects again if it has failed.
    pub fn retry(self: &Arc<Self>) {
        self.restarts.store(0, Ordering::Relaxed);
        if matches!(self.health(), Health::Failed(_)) {
            self.connect(Duration::ZERO);
        }
    }

    /// Makes a request within the server's timeout. A server that has crashed is started first. The
    /// request itself is never repeated, since it may have had its effect.
    pub async fn request<T, F: Future<Output = Result<T>>>(
        self: &Arc<Self>,
        send: impl FnOnce(Peer<RoleClient>) -> F,
    ) -> Result<T> {
        let peer = self.peer().await?;
        let limit = self.server.timeout;
        let longest = limit.max(MAX_REQUEST_TIME);
        tokio::select! {
            result = send(peer) => result,
            () = self.handler.silence(limit) => bail!("it timed out after {limit:?}"),
            () = clock::run_out(longest) => bail!("it timed out after {longest:?}"),
        }
    }

    async fn peer(self: &Arc<Self>) -> Result<Peer<RoleClient>> {
        let is_closing = |health: &Health| matches!(health, Health::Ready { peer, .. } if peer.is_transport_closed());
        _ = self.health.subscribe().wait_for(|health| !is_closing(health)).await;
        let may_restart = || {
            !self.has_hung.load(Ordering::Relaxed)
                && self.restarts.fetch_add(1, Ordering::Relaxed) < MAX_RESTARTS
        };
        if matches!(self.health(), Health::Failed(_)) && may_restart() {
            self.connect(Duration::ZERO);
        }
        match self.settled().await {
            Health::Ready { peer, .. } => Ok(peer),
            Health::Failed(why) => bail!("{why}"),
            Health::Connecting => bail!("it is not connected"),
        }
    }

    pub fn connect(self: &Arc<Self>, delay: Duration) {
        self.health.send_replace(Health::Connecting);
        let link = self.clone();
        *lock(&self.task) = Some(tokio::spawn(async move {
            let mut connection = Connection::default();
            let ended = link.stop.run_until_cancelled(link.serve(&mut connection, delay)).await;
            let exit = connection.close().await;
            if let Some(Err(error)) = ended {
                link.fail(
                    exit.map_or(format!("{error:#}"), |code| format!("it exited with code {code}")),
                );
            }
        }));
    }

    pub async fn end(&self) {
        self.stop.cancel();
        let task = lock(&self.task).take();
        if let Some(task) = task {
            task.await.or_log("stop an MCP server");
        }
    }

    async fn serve(&self, connection: &mut Connection, delay: Duration) -> Result<Infallible> {
        tokio::time::sleep(delay).await;
        let opening = connection.open(&self.server, &self.handler, &self.launch, &self.stderr);
        let peer = clock::timeout(CONNECT_TIMEOUT, opening)
            .await
            .ok()
            .with_context(|| self.note_hang())??;
        tokio::select! {
            never = self.handler.announce_roots(&peer) => Ok(never),
            ended = self.follow_listing(connection, &peer) => ended,
        }
    }

    /// Lists what the server offers, and again whenever that changes.
    async fn follow_listing(
        &self,
        connection: &mut Connection,
        peer: &Peer<RoleClient>,
    ) -> Result<Infallible> {
        let version = peer.peer_info().map(|info| info.protocol_version.to_string());
        let ready = Health::Ready { peer: peer.clone(), version: version.unwrap_or_default() };
        loop {
            let announced = *self.handler.announcements.borrow();
            let listing = Listing::fetch(&self.server, peer);
            let listing = clock::timeout(CONNECT_TIMEOUT, listing).await;
            self.publish(Some(listing.with_context(|| self.note_hang())??));
            self.health.send_replace(ready.clone());
            lock(&self.last_failure).clear();
            self.has_hung.store(false, Ordering::Relaxed);
            self.listed_changes.send_replace(announced);
            connection.next_change(&self.handler, announced).await?;
        }
    }

    /// Returns the reason to give for the failure.
    fn note_hang(&self) -> String {
        self.has_hung.store(true, Ordering::Relaxed);
        format!("no answer in {CONNECT_TIMEOUT:?}")
    }

    fn publish(&self, listing: Option<Listing>) {
        match (&self.cache, &listing) {
            (Some(cache), Some(listing)) => cache.set(listing),
            (Some(cache), None) => cache.clear(),
            (None, _) => {}
        }
        let known = self.listing().unwrap_or_default();
        let set_aside = listing.iter().flat_map(|listing| &listing.set_aside);
        for why in set_aside.filter(|why| !known.set_aside.contains(why)) {
            self.warn(&format!("has a tool that cannot be used: {why}"));
        }
        *lock(&self.listing) = listing.map(Arc::new);
        self.launch.tools_changed();
    }

    fn fail(&self, why: String) {
        let why = truncate::one_line(&why, 400);
        // After a crash the tools stay, so that a call gets an explanation.
        if matches!(self.health(), Health::Connecting) {
            self.publish(None);
        }
        if std::mem::replace(&mut *lock(&self.last_failure), why.clone()) != why {
            let said = self.stderr.last_lines().pop().map(|line| format!(" ({line})"));
            self.warn(&format!("failed: {why}{}", said.unwrap_or_default()));
        }
        self.health.send_replace(Health::Failed(why));
        self.listed_changes.send_replace(*self.handler.announcements.borrow());
    }

    fn warn(&self, what: &str) {
        let warning = format!("MCP server {} {what}. See /mcp.", self.server.name);
        self.launch.frontend.notify(Level::Warning, warning);
    }
}
