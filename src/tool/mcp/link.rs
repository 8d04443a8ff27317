//! One server over time: its health, its tools, and the task that looks after both.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rmcp::{Peer, RoleClient};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::connection::{self, Connection, Stderr};
use crate::host::{OrLog, lock};
use crate::protocol::{Level, ToolSpec};
use crate::text::truncate;
use crate::tool::cache::Cached;
use crate::tool::{Launch, schema};

/// This limits connecting, and each listing of tools.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TOOLS: usize = 500;
const MAX_PAGES: usize = 100;

#[derive(Clone)]
pub enum Health {
    Connecting,
    Ready { peer: Peer<RoleClient>, version: String },
    Failed(String),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub tools: Vec<Arc<Listed>>,
    /// Each tool that no provider would take, and why.
    pub set_aside: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// What the server calls it.
    pub name: String,
    pub spec: ToolSpec,
    pub read_only: bool,
}

/// One MCP server over time: its health, its tools and the task that connects to it.
pub struct Link {
    pub server: Server,
    pub stderr: Stderr,
    launch: Launch,
    cache: Option<Cached>,
    health: watch::Sender<Health>,
    listing: Mutex<Option<Arc<Listing>>>,
    /// Retries that fail in the same way are not reported again.
    last_failure: Mutex<String>,
    /// It has once run out our patience, so no prompt waits for it again.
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
        let silent = || {
            self.has_hung.store(true, Ordering::Relaxed);
            format!("no answer in {CONNECT_TIMEOUT:?}")
        };
        let opening = connection.open(&self.server.transport, &self.launch, &self.stderr);
        let peer =
            tokio::time::timeout(CONNECT_TIMEOUT, opening).await.ok().with_context(silent)??;
        let version = peer.peer_info().map(|info| info.protocol_version.to_string());
        let ready = Health::Ready { peer: peer.clone(), version: version.unwrap_or_default() };
        loop {
            let listing = tokio::time::timeout(CONNECT_TIMEOUT, self.list(&peer)).await;
            self.publish(Some(listing.with_context(silent)??));
            self.health.send_replace(ready.clone());
            lock(&self.last_failure).clear();
            connection.tools_changed().await?;
        }
    }

    async fn list(&self, peer: &Peer<RoleClient>) -> Result<Listing> {
        let mut listing = Listing::default();
        if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(listing);
        }
        let tools = peer.list_all_tools_with_max_pages(MAX_PAGES).await;
        let tools = tools.map_err(connection::explain).context("it did not list its tools")?.items;
        ensure!(tools.len() <= MAX_TOOLS, "it has over {MAX_TOOLS} tools");
        for tool in tools {
            let name = tool.name.into_owned();
            let spec = schema::spec(
                &format!("mcp__{}__{name}", self.server.name),
                &tool.description.unwrap_or_default(),
                &Value::Object((*tool.input_schema).clone()),
            );
            let read_only = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
            match spec {
                Ok(spec) => listing.tools.push(Arc::new(Listed { name, spec, read_only })),
                Err(why) => listing.set_aside.push(format!("{name}: {why}")),
            }
        }
        // Some servers shuffle them, which would spoil the model's cache.
        listing.tools.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(listing)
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
    }

    fn warn(&self, what: &str) {
        let warning = format!("MCP server {} {what}. See /mcp.", self.server.name);
        self.launch.frontend.notify(Level::Warning, warning);
    }
}
