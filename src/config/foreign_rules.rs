//! The deny rules in Claude Code's settings. They only forbid, so they need no trust.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Deserialize;

use crate::host::{Folders, json_file};

/// The tools whose rules take a path.
const FILE_TOOLS: [&str; 7] =
    ["Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Grep", "Glob"];

/// A deny rule in our form, and the file that it is from.
#[derive(Debug, Clone)]
pub struct ForeignRule {
    pub rule: String,
    pub file: PathBuf,
    /// Whether it is from the home folder. A project's mistake must not keep the agent from starting.
    pub is_users: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaudeSettings {
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
}

pub(super) fn load(folders: &Folders, warnings: &mut Vec<String>) -> Result<Vec<ForeignRule>> {
    let mut owners: Vec<_> = folders.home.iter().chain([&folders.project, &folders.cwd]).collect();
    owners.dedup();
    let names = [".claude/settings.json", ".claude/settings.local.json"];
    let mut rules = Vec::new();
    for file in owners.into_iter().flat_map(|owner| names.map(|name| owner.join(name))) {
        let is_users = folders.home.as_ref().is_some_and(|it| file.starts_with(it.join(".claude")));
        let has_denials = || fs::read_to_string(&file).is_ok_and(|text| text.contains("\"deny\""));
        match json_file::read::<ClaudeSettings>(&file) {
            Ok(settings) => {
                let written = settings.unwrap_or_default().permissions.deny;
                let ours = written.iter().flat_map(|rule| translate(rule, folders));
                rules.extend(ours.map(|rule| ForeignRule { rule, file: file.clone(), is_users }));
            }
            Err(error) if is_users && has_denials() => {
                bail!("{error:#} Its deny rules would not hold.")
            }
            Err(error) => {
                warnings.push(format!("{error:#} Until then its deny rules do not hold."))
            }
        }
    }
    Ok(rules)
}

/// Its paths are written as in `.gitignore`: `//a` is absolute, `/a` starts at the project, and a
/// bare name counts at any depth. People mean `/a` either way, so it is taken both ways.
fn translate(rule: &str, folders: &Folders) -> Vec<String> {
    let parts = rule.trim().strip_suffix(')').and_then(|rule| rule.split_once('('));
    let Some((tool, path)) = parts.filter(|(tool, _)| FILE_TOOLS.contains(tool)) else {
        return vec![rule.into()];
    };
    let mut paths = vec![path.to_owned()];
    let below = folders.cwd.strip_prefix(&folders.project).ok();
    if path.starts_with('/') && !path.starts_with("//") {
        paths.push(format!(".{path}"));
    } else if !path.trim_end_matches('/').contains('/') && !path.starts_with(['*', '~']) {
        paths = vec![format!("./**/{path}")];
    } else if let Some(below) = below.filter(|below| !below.as_os_str().is_empty())
        && !path.starts_with(['/', '~', '*'])
    {
        paths.push(format!("{}/{path}", below.display()));
    }
    paths.iter().map(|path| format!("{tool}({path})")).collect()
}
