//! The rules that the user saved when answering an approval. They are kept with our data, where a
//! repository cannot supply them.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::host::{Folders, file};

pub fn path(folders: &Folders) -> PathBuf {
    folders.project_data().join("allowed.json")
}

pub fn saved(folders: &Folders) -> Result<Vec<String>> {
    let path = path(folders);
    let Some(text) = file::read_text(&path)? else { return Ok(Vec::new()) };
    serde_json::from_str(&text)
        .with_context(|| format!("{} is not a JSON list of rules; correct it", path.display()))
}

pub fn save(folders: &Folders, rules: &[String]) -> Result<()> {
    let path = path(folders);
    let mut all = saved(folders)?;
    all.retain(|rule| !rules.contains(rule));
    all.extend_from_slice(rules);
    file::replace_private(&path, (serde_json::to_string_pretty(&all)? + "\n").as_bytes())
        .with_context(|| format!("cannot save the rule to {}", path.display()))
}
