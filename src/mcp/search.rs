//! `tool_search`, which stands in for MCP tools that would crowd the window.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use crate::protocol::{Intent, Tier, ToolKind, ToolResult, ToolSpec};
use crate::session::History;
use crate::text::{human, truncate};
use crate::tool::{
    Arguments, Context, Origin, Output, Prepared, Registered, Registry, Tool, arguments,
};

const NAME: &str = "tool_search";
const MAX_FOUND: usize = 5;
const MAX_NAMED_ON_A_MISS: usize = 100;
/// This keeps the description within what every provider takes.
const MAX_INDEX_BYTES: usize = 800;

/// What a request has room for.
#[derive(Clone, Copy)]
pub struct Room {
    pub window: u64,
    pub max_tools: usize,
}

pub fn is_remote(tool: &Registered) -> bool {
    matches!(tool.origin, Origin::Mcp(_))
}

/// Defers the MCP tools if they take over a tenth of the window, or are too many. Of those that the
/// conversation has `wanted`, oldest first, the latest are offered within a fifth.
pub fn fit(tools: Registry, room: Room, wanted: &[String]) -> Registry {
    let remote = tools.filter(is_remote);
    let tenth = History::bytes_in(room.window / 10);
    let is_crowded = remote.size() > tenth || tools.names().len() > room.max_tools;
    if !is_crowded || remote.names().is_empty() {
        return tools;
    }
    let mut offered = tools.filter(|tool| !is_remote(tool));
    offered.add(Arc::new(Search { tools: remote.clone(), max_bytes: tenth }), Origin::BuiltIn);
    let mut loaded = Vec::new();
    let mut used = 0;
    let slots = room.max_tools.saturating_sub(offered.names().len());
    for tool in wanted.iter().rev().filter_map(|name| remote.iter().find(|t| t.spec.name == *name))
    {
        used += tool.size;
        if loaded.len() == slots || (used > 2 * tenth && !loaded.is_empty()) {
            break;
        }
        loaded.push(tool.spec.name.as_str());
    }
    offered.with_deferred(&remote, &loaded)
}

/// Takes the search away again, and makes every tool an ordinary one.
pub fn undo_fit(tools: &Registry) -> Registry {
    tools.with_all_offered().filter(|tool| tool.kind() != ToolKind::ToolSearch)
}

/// The tools that `result` shows the model to want, the most wanted last: those that it found, or
/// the one that it used.
pub fn wanted_in(result: &ToolResult) -> Vec<&str> {
    match result.kind {
        ToolKind::ToolSearch => {
            result.detail.loaded_tools.iter().rev().map(String::as_str).collect()
        }
        ToolKind::Other => vec![&result.tool],
        _ => Vec::new(),
    }
}

struct Search {
    tools: Registry,
    /// What one search may load.
    max_bytes: usize,
}

#[derive(Deserialize)]
struct Call {
    query: String,
}

impl Tool for Search {
    fn spec(&self) -> ToolSpec {
        let mut servers = BTreeMap::<_, Vec<_>>::new();
        for Registered { origin, spec, .. } in self.tools.iter() {
            let short = spec.name.splitn(3, "__").last().unwrap_or_default();
            servers.entry(origin.to_string()).or_default().push(short);
        }
        let room = MAX_INDEX_BYTES / servers.len().max(1);
        let index = servers.iter().map(|(server, names)| {
            let count = human::plural(names.len(), "tool");
            format!("\n{server} ({count}): {}", truncate::one_line(&names.join(", "), room))
        });
        let description =
            "Find more tools by name or keywords, and load them so that you can call them:";
        let parameters = json!({
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        });
        ToolSpec::new(NAME, description.to_owned() + &index.collect::<String>(), parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::ToolSearch
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, _: &Context) -> Result<Prepared> {
        let Call { query } = arguments::parse(arguments)?;
        let output = self.answer(&query);
        Ok(Prepared::new(Intent::about(query), async |_| Ok(output)))
    }
}

impl Search {
    fn answer(&self, query: &str) -> Output {
        let ranked = self.ranked(&query.to_lowercase());
        if ranked.is_empty() {
            let names = self.tools.names().into_iter().map(String::from);
            let names = human::some_of(names, MAX_NAMED_ON_A_MISS);
            return Output::text(format!("No match. Search for one of {names}."));
        }
        let mut lines = vec!["Loaded, and ready to call:".to_owned()];
        let mut loaded = Vec::new();
        let mut used = 0;
        for Registered { spec, size, .. } in ranked.iter().take(MAX_FOUND) {
            used += size;
            if used > self.max_bytes && !loaded.is_empty() {
                break;
            }
            loaded.push(spec.name.clone());
            lines.push(format!("{}: {}", spec.name, truncate::one_line(&spec.description, 200)));
        }
        let others = ranked.iter().skip(loaded.len()).map(|tool| tool.spec.name.clone());
        let others = human::some_of(others, 4 * MAX_FOUND);
        if !others.is_empty() {
            lines.push(format!("Not loaded, but also matching: {others}"));
        }
        let mut output = Output::text(lines.join("\n"));
        output.detail.loaded_tools = loaded;
        output
    }

    /// A word counts for more in a name, and the fewer tools have it.
    fn ranked(&self, query: &str) -> Vec<&Registered> {
        let texts =
            |tool: &Registered| [&tool.spec.name, &tool.spec.description].map(|t| t.to_lowercase());
        let mut scored: Vec<_> = self.tools.iter().map(|tool| (0, texts(tool), tool)).collect();
        for word in query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
            let weight = |[name, description]: &[String; 2]| {
                3 * usize::from(name.contains(stem)) + usize::from(description.contains(stem))
            };
            let holders = scored.iter().filter(|(_, texts, _)| weight(texts) > 0).count().max(1);
            for (score, texts, _) in scored.iter_mut() {
                *score += 1000 * weight(texts) / holders;
            }
        }
        scored.retain(|(score, ..)| *score > 0);
        let is_named = |name: &str| {
            query.split([' ', ',']).any(|word| name == word || name.ends_with(&format!("__{word}")))
        };
        scored.sort_by_key(|(score, [name, _], _)| Reverse((is_named(name), *score)));
        scored.into_iter().map(|(.., tool)| tool).collect()
    }
}
