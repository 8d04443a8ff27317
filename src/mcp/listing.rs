//! What a server has on offer: tools, prompts, and words about their use.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rmcp::model::{PaginatedRequestParams, Prompt};
use rmcp::service::ServiceError;
use rmcp::{Peer, RoleClient};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Server;
use super::connection::explain;
use crate::host::clock;
use crate::protocol::ToolSpec;
use crate::text::truncate;
use crate::tool::schema;

/// The most tools, prompts or resources that are taken from a server.
const MAX_ITEMS: usize = 500;
const MAX_PAGES: usize = 100;
const MAX_INSTRUCTION_BYTES: usize = 16_000;
/// A server that ignores the request for its prompts still has tools to offer.
const PROMPTS_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    pub tools: Vec<Arc<Listed>>,
    /// Each tool that no provider would take, and why.
    pub set_aside: Vec<String>,
    pub prompts: Vec<Prompt>,
    pub instructions: String,
}

#[derive(Serialize, Deserialize)]
pub struct Listed {
    /// What the server calls it.
    pub name: String,
    pub spec: ToolSpec,
    pub read_only: bool,
}

impl Listing {
    pub async fn fetch(server: &Server, peer: &Peer<RoleClient>) -> Result<Self> {
        let info = peer.peer_info().context("it did not introduce itself")?;
        let instructions = info.instructions.as_deref().unwrap_or_default().trim();
        let instructions = truncate::head(instructions, MAX_INSTRUCTION_BYTES).into();
        let mut listing = Self { instructions, ..Self::default() };
        if info.capabilities.tools.is_some() {
            listing.fetch_tools(server, peer).await.context("it did not list its tools")?;
        }
        if info.capabilities.prompts.is_some() {
            let prompts = all_pages(|page| async {
                peer.list_prompts(page).await.map(|page| (page.prompts, page.next_cursor))
            });
            let prompts = clock::timeout(PROMPTS_TIMEOUT, prompts).await;
            listing.prompts = prompts.ok().and_then(Result::ok).unwrap_or_default().0;
        }
        Ok(listing)
    }

    async fn fetch_tools(&mut self, server: &Server, peer: &Peer<RoleClient>) -> Result<()> {
        let (mut tools, gap) = all_pages(|page| async {
            peer.list_tools(page).await.map(|page| (page.tools, page.next_cursor))
        })
        .await?;
        self.set_aside.extend(gap.map(|why| format!("the rest of the list: {why}")));
        // Some servers shuffle them, which would spoil the model's cache.
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        tools.dedup_by(|a, b| a.name == b.name);
        for tool in tools.into_iter().filter(|tool| server.offers(&tool.name)) {
            let name = tool.name.into_owned();
            let spec = schema::spec(
                &format!("mcp__{}__{name}", server.name),
                &tool.description.unwrap_or_default(),
                &Value::Object((*tool.input_schema).clone()),
            );
            let read_only = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
            match spec {
                _ if name.is_empty() => self.set_aside.push("one has no name".into()),
                Ok(spec) => self.tools.push(Arc::new(Listed { name, spec, read_only })),
                Err(why) => self.set_aside.push(format!("{name}: {why}")),
            }
        }
        Ok(())
    }
}

/// Follows the cursors until one is missing or repeats. Also returns why the list is incomplete, if
/// it is.
pub async fn all_pages<T, F>(
    fetch: impl Fn(Option<PaginatedRequestParams>) -> F,
) -> Result<(Vec<T>, Option<String>)>
where
    F: Future<Output = Result<(Vec<T>, Option<String>), ServiceError>>,
{
    let mut items = Vec::new();
    let mut cursors = HashSet::new();
    let mut page = PaginatedRequestParams::default();
    while cursors.len() < MAX_PAGES && items.len() <= MAX_ITEMS {
        let (more, next) = match fetch(Some(page.clone())).await.map_err(explain) {
            Ok(fetched) => fetched,
            Err(error) if items.is_empty() => return Err(error),
            Err(error) => return Ok((items, Some(error.to_string()))),
        };
        items.extend(more);
        page.cursor = next.filter(|next| !next.is_empty() && cursors.insert(next.clone()));
        if page.cursor.is_none() {
            break;
        }
    }
    let is_cut = page.cursor.is_some() || items.len() > MAX_ITEMS;
    items.truncate(MAX_ITEMS);
    let warning = if is_cut {
        Some(format!("only {MAX_ITEMS} are taken, from {MAX_PAGES} pages"))
    } else {
        None
    };
    Ok((items, warning))
}
