//! `glob` and `ls`: the names of files.

use anyhow::{Result, ensure};
use ignore::DirEntry;
use serde::Deserialize;
use serde_json::json;

use super::{Search, is_folder, matcher};
use crate::protocol::{Intent, Tier, ToolKind, ToolSpec};
use crate::tool::{Arguments, Context, Prepared, Tool, arguments};

pub struct Glob;

#[derive(Deserialize)]
struct GlobCall {
    pattern: String,
    path: Option<String>,
    offset: Option<usize>,
}

impl Tool for Glob {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string", "description": "Such as src/**/*.rs"},
                "path": {"type": "string"},
                "offset": {"type": "integer"},
            },
            "required": ["pattern"],
        });
        ToolSpec::new("glob", "Find files by name.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Search
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let GlobCall { pattern, path, offset } = arguments::parse(arguments)?;
        ensure!(!pattern.is_empty(), "`pattern` is empty. Give one, such as `*.rs`.");
        let (folder, rest) = split_folder(&pattern);
        let folders = &context.config.folders;
        let root = if folder.starts_with('~') {
            folders.resolve(folder)
        } else {
            folders.resolve(path.unwrap_or_default()).join(folder)
        };
        let search = Search::new(Some(&root.to_string_lossy()), offset, context)?;
        let glob = matcher(&if folder.is_empty() { rest.into() } else { format!("./{rest}") })?;
        let intent = Intent { subject: pattern, ..search.root.intent() };
        Ok(Prepared::blocking(intent, move |context| {
            let visit = |entry: &DirEntry| {
                let wanted = !is_folder(entry) && glob.is_match(search.inside(entry.path()));
                if wanted {
                    vec![context.config.folders.show(&search.name_of(entry))]
                } else {
                    Vec::new()
                }
            };
            search.run(&context, "file", || visit)
        }))
    }
}

/// The leading folders that have no wildcard, which is where the walk can start, and the rest.
fn split_folder(pattern: &str) -> (&str, &str) {
    let literal = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1))
}

pub struct Ls;

#[derive(Deserialize)]
struct LsCall {
    path: Option<String>,
    depth: Option<usize>,
    offset: Option<usize>,
}

impl Tool for Ls {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "depth": {"type": "integer"},
                "offset": {"type": "integer"},
            },
        });
        ToolSpec::new("ls", "List a folder.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::List
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let LsCall { path, depth, offset } = arguments::parse(arguments)?;
        let depth = Some(depth.unwrap_or(1).max(1));
        let search = Search { depth, ..Search::new(path.as_deref(), offset, context)? };
        let root = &search.root;
        ensure!(root.stored.is_dir(), "{} is not a folder. View it with `read`.", root.shown);
        Ok(Prepared::blocking(root.intent(), move |context| {
            let visit = |entry: &DirEntry| {
                let mark = if entry.path().is_dir() { "/" } else { "" };
                let row = format!("{}{mark}", search.inside(entry.path()).display());
                if entry.depth() > 0 { vec![row] } else { Vec::new() }
            };
            search.run(&context, "name", || visit)
        }))
    }
}
