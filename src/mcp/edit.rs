//! Adds servers to `mcp.json` and removes them, with the file's form and comments kept.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::config::{files, read};
use crate::context::Scope;
use crate::host::Folders;
use crate::host::json_file::Document;
use crate::text::did_you_mean;

/// Returns the file that it was added to.
pub fn add(folders: &Folders, scope: Scope, name: &str, entry: Value) -> Result<PathBuf> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && !name.is_empty(),
        "a server's name takes only letters, digits, `-` and `_`"
    );
    let [user, shared, ours] = files(folders).map(|(path, _)| path);
    let path = match scope {
        Scope::Project if shared.exists() && !ours.exists() => shared,
        Scope::Project => ours,
        _ => user,
    };
    let (wrapper, servers) = open(&path)?;
    let shown = folders.show(&path);
    ensure!(!servers.contains_key(name), "{shown} has a server {name}. Remove that first.");
    let document = Document::open(&path)?;
    document.set(wrapper.as_slice(), name, entry);
    save(document, scope).map(|()| path)
}

/// Removes the entry that is in force, and returns its file.
pub fn remove(folders: &Folders, name: &str) -> Result<(PathBuf, Scope)> {
    let mut others = Vec::new();
    for (path, scope) in files(folders).into_iter().rev() {
        let (wrapper, servers) = open(&path)?;
        if servers.contains_key(name) {
            let document = Document::open(&path)?;
            document.remove(wrapper.as_slice(), name);
            return save(document, scope).map(|()| (path, scope));
        }
        others.extend(servers.into_iter().map(|(name, _)| name));
    }
    bail!(
        "there is no MCP server `{name}`.{}",
        did_you_mean(name, others.iter().map(String::as_str))
    )
}

fn open(path: &Path) -> Result<(Option<&'static str>, Map<String, Value>)> {
    read(path).with_context(|| format!("correct {} first", path.display()))
}

/// The user's own file may hold keys, whereas a project's is shared.
fn save(document: Document, scope: Scope) -> Result<()> {
    if scope == Scope::User { document.save_private() } else { document.save() }
}
