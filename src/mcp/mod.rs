//! Tools from MCP servers. Each server has a task of its own, which connects, keeps its list of
//! tools fresh, and owns its process. Whatever it does, the rest of the program only sees a state.

mod account;
mod call;
pub mod config;
mod connection;
mod content;
pub mod edit;
mod elicitation;
mod handler;
mod http;
mod link;
mod listing;
mod offers;
mod repair;
mod request;
pub mod search;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use account::Account;
use anyhow::{Context, Result};
pub use config::{Server, Transport};
pub use content::Content;
use futures_util::future;
pub use offers::PROMPT_PREFIX;

use self::link::{Health, Link};
use crate::context::{Part, Scope};
use crate::protocol::Level;
use crate::session::History;
use crate::text::{human, truncate};
use crate::tool::{Launch, Origin, Registry};

/// Lets the first frame and the first request go ahead of starting any process.
pub const START_DELAY: Duration = Duration::from_millis(50);

/// All of an agent's MCP servers. A clone shares them.
#[derive(Clone, Default)]
pub struct Servers {
    links: Vec<Arc<Link>>,
    /// The name of each entry that cannot be used, and why.
    invalid: Vec<(String, String)>,
}

impl Servers {
    /// Connects, after `delay`, to the servers that are `supplied` and to those in files.
    pub fn start(supplied: &[Server], from_files: bool, launch: &Launch, delay: Duration) -> Self {
        let (entries, mut warnings) =
            if from_files { config::load(&launch.config) } else { Default::default() };
        let mut servers = Self::default();
        for (name, entry) in entries {
            match entry.server {
                _ if supplied.iter().any(|server| server.name == name) => {}
                Ok(server) => servers.links.push(Link::cached(server, launch.clone())),
                Err(error) => {
                    warnings.push(format!("Skipped MCP server {name}: {error:#}."));
                    servers.invalid.push((name, format!("{error:#}")));
                }
            }
        }
        servers
            .links
            .extend(supplied.iter().map(|server| Link::new(server.clone(), launch.clone())));
        for link in servers.links.iter() {
            link.connect(delay);
        }
        for warning in warnings {
            launch.frontend.notify(Level::Warning, warning);
        }
        servers
    }

    pub fn retry(&self) {
        for link in self.links.iter() {
            link.retry();
        }
    }

    pub fn set_roots(&self, roots: &[PathBuf]) {
        for link in &self.links {
            link.handler.roots.send_replace(roots.into());
        }
    }

    fn link(&self, name: &str) -> Result<&Arc<Link>> {
        let link = self.links.iter().find(|link| link.server.name == name);
        link.with_context(|| format!("There is no MCP server `{name}`. /mcp lists them."))
    }

    pub fn server(&self, name: &str) -> Result<&Server> {
        Ok(&self.link(name)?.server)
    }

    /// Ends when the tools that servers have announced are known.
    pub async fn caught_up(&self) {
        future::join_all(self.links.iter().map(|link| link.caught_up())).await;
    }

    /// What the servers that supply some of `tools` say about their use, in a twentieth of the window.
    pub fn instructions(&self, tools: &Registry, window: u64) -> Vec<Part> {
        let tools = tools.with_all_offered();
        let speaking = self.links.iter().filter_map(|link| {
            let origin = Origin::Mcp(link.server.name.clone());
            let listing = link.listing().filter(|listing| !listing.instructions.is_empty())?;
            if !tools.iter().any(|tool| tool.origin == origin) {
                return None;
            }
            Some((&link.server.name, listing))
        });
        let speaking: Vec<_> = speaking.collect();
        let room = History::bytes_in(window / 20) / speaking.len().max(1);
        let parts = speaking.iter().map(|(server, listing)| {
            let words = truncate::middle(&listing.instructions, room);
            let text = format!("# From the MCP server {server}, about its tools\n{words}");
            Part { name: format!("MCP server {server}"), scope: Scope::User, text }
        });
        parts.collect()
    }

    /// If some server's tools are not known yet, something to wait on until they are.
    pub fn unknown(&self) -> Option<impl Future<Output = ()> + use<>> {
        let unknown = self.links.iter().filter(|link| link.is_awaited());
        let waits: Vec<_> = unknown.map(|link| link.settled()).collect();
        if waits.is_empty() {
            return None;
        }
        Some(async { drop(future::join_all(waits).await) })
    }

    /// Ends when none is connecting.
    pub fn settled(&self) -> impl Future<Output = ()> + use<> {
        let all = future::join_all(self.links.iter().map(|link| link.settled()));
        async { drop(all.await) }
    }

    /// Disconnects, and waits until every process is gone.
    pub async fn end(self) {
        future::join_all(self.links.iter().map(|link| link.end())).await;
    }

    pub fn register(&self, registry: &mut Registry) {
        for link in self.links.iter() {
            call::register(link, registry);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.links.iter().map(|link| link.server.name.as_str())
    }

    /// Each server's health, tools and last words, for people.
    pub fn report(&self) -> String {
        let invalid = self.invalid.iter().map(|(name, why)| format!("{name}: invalid: {why}"));
        self.links.iter().map(|link| report(link)).chain(invalid).collect::<Vec<_>>().join("\n")
    }
}

fn report(link: &Link) -> String {
    let listing = link.listing().unwrap_or_default();
    let health = match link.health() {
        Health::Connecting => "connecting".into(),
        Health::Ready { version, .. } => {
            format!("ready, {}, protocol {version}", human::plural(listing.tools.len(), "tool"))
        }
        Health::Failed(why) => format!("failed: {why}"),
    };
    let mut lines = vec![format!("{}: {health}", link.server.name)];
    let names: Vec<_> = listing.tools.iter().map(|tool| tool.name.as_str()).collect();
    if !names.is_empty() {
        lines.push(format!("tools: {}", names.join(", ")));
    }
    let prompts = listing.prompts.iter().map(|prompt| offers::command_name(link, &prompt.name));
    lines.extend(prompts.map(|name| format!("prompt: /{name}")));
    lines.extend(listing.set_aside.iter().map(|why| format!("set aside: {why}")));
    lines.extend(link.stderr.last_lines().iter().map(|line| format!("stderr: {line}")));
    lines.join("\n  ")
}
