//! What in a project could run code or redirect a key, and whether the user has agreed to it.
//! Agreement is to a fingerprint of all of it, so any change asks again.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::layers;
use crate::host::{Folders, file};
use crate::text::{encoding, human, sanitise, truncate};

const COSMETIC: [&str; 3] = ["theme", "user_display_name", "stream_batch_interval"];
const ALLOWLIST: &str = ".agents/sandbox_allowlist.txt";
/// Files, and folders of files, that take effect only when trusted.
const ACTIVE: [&str; 5] =
    [".mcp.json", ".agents/mcp.json", ".agents/tools", ".agents/hooks", ".agents/secrets"];
/// Harmless, unless a link makes them show the model something from outside the project.
const PASSIVE: [&str; 8] = [
    "AGENTS.md",
    "CLAUDE.md",
    "skills",
    ".agents/skills",
    ".agents/commands",
    ".agents/instructions.txt",
    ".agents/handoff_instructions.txt",
    ".agents/relay_instructions.txt",
];
/// The same, for files that version 0.1 did not read.
const PASSIVE_AFTER_0_1: [&str; 7] = [
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    ".claude/skills",
    ".claude/commands",
    ".claude/agents",
    ".agents/agents",
    ".agents/hand-off_instructions.txt",
];
const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 64_000_000;

/// Everything in a project that needs trust, as it is now.
#[derive(Debug, Default)]
pub struct Review {
    /// Each thing's name, and what the user is shown of it.
    items: Vec<(String, String)>,
    /// Where links among the instructions lead.
    targets: Vec<PathBuf>,
    hasher: blake3::Hasher,
}

impl Review {
    pub fn of(folders: &Folders) -> Result<Self> {
        Self::with_settings(folders, &project_settings(folders)?)
    }

    /// The review that `agent trust` shows. It has the links that an earlier trust leaves out.
    pub fn in_full(folders: &Folders) -> Result<Self> {
        Ok(Self::as_in_0_1(folders, &project_settings(folders)?)?.with_newer_links(folders))
    }

    /// Trust that was given without the newer links still holds, and those links are not followed.
    pub(super) fn with_settings(folders: &Folders, settings: &Value) -> Result<Self> {
        let review = Self::as_in_0_1(folders, settings)?;
        let still_holds = !review.is_empty() && review.is_recorded(folders);
        Ok(if still_holds { review } else { review.with_newer_links(folders) })
    }

    fn with_newer_links(mut self, folders: &Folders) -> Self {
        let has_claude = folders.project.join(".claude").exists();
        for name in
            PASSIVE_AFTER_0_1.iter().filter(|name| has_claude || !name.starts_with(".claude"))
        {
            self.add_links(&folders.project, &folders.project.join(name), 0);
        }
        self
    }

    fn as_in_0_1(folders: &Folders, settings: &Value) -> Result<Self> {
        let mut review = Self::default();
        let lines = active_settings(settings).join("\n");
        review.add(".agents/config.toml", lines.as_bytes(), lines.clone());
        let lines = allowlist(folders)?.join("\n");
        review.add(ALLOWLIST, lines.as_bytes(), lines.clone());
        for name in ACTIVE {
            review.add_files(&folders.project, &folders.project.join(name), 0)?;
        }
        for name in PASSIVE {
            review.add_links(&folders.project, &folders.project.join(name), 0);
        }
        Ok(review)
    }

    fn add(&mut self, name: &str, content: &[u8], shown: String) {
        if !content.is_empty() {
            self.hasher.update(blake3::hash(name.as_bytes()).as_bytes());
            self.hasher.update(blake3::hash(content).as_bytes());
            self.items.push((name.into(), shown));
        }
    }

    fn add_files(&mut self, project: &Path, path: &Path, depth: usize) -> Result<()> {
        let name = path.strip_prefix(project).unwrap_or(path).to_string_lossy();
        ensure!(
            self.items.len() < MAX_FILES && depth < 8,
            "{name}: over {MAX_FILES} files or 8 levels of folders are too many to review"
        );
        if path.is_dir() {
            return entries(path)
                .iter()
                .try_for_each(|path| self.add_files(project, path, depth + 1));
        }
        let is_key = name.starts_with(".agents/secrets");
        if !path.is_file() || (is_key && !name.ends_with(".key")) {
            return Ok(());
        }
        let bytes =
            file::read(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {name}"))?;
        let shown = if name.ends_with("mcp.json") {
            encoding::decode(&bytes).into_owned()
        } else if is_key {
            "a key that would be used in place of yours".into()
        } else {
            format!("code, {}", human::plural(bytes.split(|b| *b == b'\n').count(), "line"))
        };
        self.add(&name, &bytes, shown);
        Ok(())
    }

    fn add_links(&mut self, project: &Path, path: &Path, depth: usize) {
        if !path.exists() {
            return;
        }
        let target = file::real_path(path);
        if !target.starts_with(project) {
            let name = path.strip_prefix(project).unwrap_or(path).to_string_lossy();
            let shown = format!("a link to {}, outside the project", target.display());
            self.add(&name, target.as_os_str().as_encoded_bytes(), shown);
            self.targets.push(target);
        } else if depth == 0 {
            for path in entries(path).iter() {
                self.add_links(project, path, 1);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn fingerprint(&self) -> String {
        self.hasher.finalize().to_hex().to_string()
    }

    pub(super) fn lists_link_to(&self, path: &Path) -> bool {
        self.targets.iter().any(|target| path.starts_with(target))
    }

    /// Whether the user has trusted exactly this before.
    pub fn is_recorded(&self, folders: &Folders) -> bool {
        let mut recorded =
            records(folders).into_iter().flat_map(|path| file::read_text(&path)).flatten();
        recorded.any(|recorded| recorded.trim() == self.fingerprint())
    }

    pub fn record(&self, folders: &Folders) -> Result<()> {
        let [path, _] = records(folders);
        file::replace_private(&path, self.fingerprint().as_bytes())
            .with_context(|| format!("cannot write {}; --trust needs no file", path.display()))
    }

    pub(super) fn notice(&self) -> String {
        let names: Vec<_> = self.items.iter().map(|(name, _)| name.as_str()).collect();
        let names = truncate::one_line(&names.join(", "), 200);
        format!("Ignored until you trust this project: {names}. Use `agent trust`, or --trust.")
    }

    /// What the user reads before deciding. Nothing in it can hide from the screen.
    pub fn describe(&self) -> String {
        let item = |(name, shown): &(String, String)| {
            let lines = shown.lines().filter(|line| !line.trim().is_empty());
            let lines = lines.map(|line| format!("\n    {}", sanitise::reveal(line.trim_end())));
            format!("  {}{}", sanitise::reveal(name), lines.collect::<String>())
        };
        self.items.iter().map(item).collect::<Vec<_>>().join("\n")
    }
}

fn project_settings(folders: &Folders) -> Result<Value> {
    layers::file(&folders.project_settings().join("config.toml"), &mut Vec::new())
}

/// The project's own record, and the one that a worktree has from its repository.
fn records(folders: &Folders) -> [PathBuf; 2] {
    [folders.project_data(), folders.repository_data()].map(|data| data.join("trusted"))
}

/// Whether the user has trusted the project at some time.
pub(super) fn was_given(folders: &Folders) -> bool {
    records(folders).iter().any(|path| path.exists())
}

/// Forgets that the project was trusted.
pub fn revoke(folders: &Folders) -> Result<()> {
    for path in records(folders) {
        if path.exists() {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = file::entries(folder).take(MAX_FILES + 1).collect();
    paths.sort();
    paths
}

/// The part of a project's settings that applies without trust.
pub(super) fn harmless_settings(settings: &Value) -> Value {
    let mut harmless: Map<_, _> =
        COSMETIC.iter().map(|name| (name.to_string(), settings[name].clone())).collect();
    harmless.insert("tools".into(), json!({"deny": settings["tools"]["deny"]}));
    harmless.into()
}

/// The rest, as `name = value` lines in a fixed order.
fn active_settings(settings: &Value) -> Vec<String> {
    let is_harmless = |name: &str| COSMETIC.contains(&name) || name == "tools.deny";
    let active = layers::flatten(String::new(), settings.clone()).into_iter();
    let active = active.filter(|(name, _)| !is_harmless(name));
    let mut lines: Vec<_> = active.map(|(name, value)| format!("{name} = {value}")).collect();
    lines.sort();
    lines
}

/// The check that the project's settings name, whether or not they are trusted.
pub fn projects_check(folders: &Folders) -> Option<String> {
    let path = folders.project_settings().join("config.toml");
    let (settings, _) = layers::usable_part(&path, &mut Vec::new());
    settings["check"].as_str().filter(|check| !check.trim().is_empty()).map(String::from)
}

/// Whether the project's settings have a value for `name`, whether or not they are trusted.
pub fn project_sets(folders: &Folders, name: &str) -> bool {
    project_settings(folders).is_ok_and(|settings| !settings[name].is_null())
}

/// A substring a line.
pub(super) fn allowlist(folders: &Folders) -> Result<Vec<String>> {
    let text = file::read_text(&folders.project.join(ALLOWLIST))?.unwrap_or_default();
    let lines = text.lines().map(str::trim);
    Ok(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect())
}
