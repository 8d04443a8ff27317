//! What the user takes from servers: prompts as `/mcp__SERVER__PROMPT`, resources as `@SERVER:URI`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rmcp::model::{GetPromptRequestParams, Prompt, ReadResourceRequestParams};
use serde_json::{Map, Value, json};

use super::Servers;
use super::connection::explain;
use super::content::Content;
use super::link::Link;
use super::listing::all_pages;
use crate::context::arguments::words;
use crate::host;
use crate::protocol::Suggestion;
use crate::text::{did_you_mean, human, truncate};

/// How the command of every prompt starts.
pub const PROMPT_PREFIX: &str = "mcp__";

pub(super) fn command_name(link: &Link, prompt: &str) -> String {
    format!("{PROMPT_PREFIX}{}__{prompt}", link.server.name).replace(char::is_whitespace, "-")
}

fn hint(prompt: &Prompt) -> String {
    let words = prompt.arguments.iter().flatten().map(|argument| {
        let name = argument.name.to_uppercase();
        if argument.required == Some(true) { name } else { format!("[{name}]") }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Gives each argument a word, and the last one all that remain.
fn arguments_for(prompt: &Prompt, typed: &str) -> Result<Map<String, Value>> {
    let declared = prompt.arguments.as_deref().unwrap_or_default();
    let mut words = words(typed).into_iter();
    let mut arguments = Map::new();
    for (position, argument) in declared.iter().enumerate() {
        let count = if position + 1 == declared.len() { usize::MAX } else { 1 };
        let value = words.by_ref().take(count).collect::<Vec<_>>().join(" ");
        ensure!(!value.is_empty() || argument.required != Some(true), "it takes {}", hint(prompt));
        if !value.is_empty() {
            arguments.insert(argument.name.clone(), value.into());
        }
    }
    Ok(arguments)
}

impl Servers {
    pub fn commands(&self) -> Vec<Suggestion> {
        let of_server = |link: &Arc<Link>| {
            let command = |prompt: &Prompt| {
                let help = prompt.description.as_deref().unwrap_or_default();
                Suggestion::command(&command_name(link, &prompt.name), &hint(prompt), help)
            };
            link.listing().unwrap_or_default().prompts.iter().map(command).collect::<Vec<_>>()
        };
        self.links.iter().flat_map(of_server).collect()
    }

    /// Fetches the prompt whose command is `name`, with what was `typed` after that.
    pub async fn prompt(&self, name: &str, typed: &str, vision: bool) -> Result<Content> {
        for link in self.links.iter().filter(|link| name.starts_with(&command_name(link, ""))) {
            link.settled().await;
            let listing = link.listing().unwrap_or_default();
            let found = listing.prompts.iter().find(|one| command_name(link, &one.name) == name);
            let Some(prompt) = found else { continue };
            let mut params = GetPromptRequestParams::new(&prompt.name);
            params.arguments = Some(arguments_for(prompt, typed)?);
            let fetching =
                link.request(|peer| async move { peer.get_prompt(params).await.map_err(explain) });
            let result = json!(fetching.await?);
            let mut content = host::blocking(move || {
                let messages = result["messages"].as_array().into_iter().flatten();
                Content::of(messages.map(|message| &message["content"]), vision)
            })
            .await;
            if hint(prompt).is_empty() && !typed.is_empty() {
                content.text += &format!("\n\n{typed}");
            }
            return Ok(content);
        }
        let commands = self.commands();
        let hint =
            did_you_mean(&format!("/{name}"), commands.iter().map(|known| known.line.as_str()));
        anyhow::bail!("no server has that prompt; /mcp lists them.{hint}")
    }

    /// Whether `word`, which follows an `@`, names a resource of one of the servers.
    pub fn is_resource(&self, word: &str) -> bool {
        word.split_once(':')
            .is_some_and(|(server, uri)| !uri.is_empty() && self.link(server).is_ok())
    }

    pub async fn resource(&self, word: &str, vision: bool) -> Result<Content> {
        let (server, uri) = word.split_once(':').context("it is not SERVER:URI")?;
        let params = ReadResourceRequestParams::new(uri);
        let reading = self
            .link(server)?
            .request(|peer| async move { peer.read_resource(params).await.map_err(explain) });
        let result = json!(reading.await?);
        let convert =
            move || Content::of(result["contents"].as_array().into_iter().flatten(), vision);
        Ok(host::blocking(convert).await)
    }

    /// Lists each resource as it is written in a prompt, for people.
    pub async fn describe_resources(&self) -> String {
        let mut rows = Vec::new();
        for link in &self.links {
            let server = &link.server.name;
            let listing = link.request(|peer| async move {
                if peer.peer_info().is_none_or(|info| info.capabilities.resources.is_none()) {
                    return Ok(Default::default());
                }
                all_pages(|page| async {
                    peer.list_resources(page).await.map(|page| (page.resources, page.next_cursor))
                })
                .await
            });
            let (resources, gap) =
                listing.await.unwrap_or_else(|error| (Vec::new(), Some(format!("{error:#}"))));
            for resource in resources {
                let about = resource.description.unwrap_or(resource.name);
                rows.push([format!("@{server}:{}", resource.uri), truncate::one_line(&about, 80)]);
            }
            rows.extend(gap.map(|why| [format!("{server}:"), why]));
        }
        if rows.is_empty() { "No server lists a resource.".into() } else { human::columns(rows) }
    }
}
