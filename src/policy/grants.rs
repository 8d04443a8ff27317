//! Rules from the user's answers of "always". Saved ones are kept with our data, where a
//! repository cannot supply them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use crate::host::{Folders, file, lock};

/// The rules for this session.
#[derive(Debug, Clone, Default)]
pub struct Grants(Arc<Mutex<Vec<String>>>);

impl Grants {
    pub fn add(&self, rules: &[String]) {
        lock(&self.0).extend_from_slice(rules);
    }

    /// These and the saved ones. A broken file is reported at the start, not at every call.
    pub fn all(&self, folders: &Folders) -> Vec<String> {
        [lock(&self.0).clone(), saved(folders).unwrap_or_default()].concat()
    }
}

fn path(folders: &Folders) -> PathBuf {
    folders.project_data().join("allowed.json")
}

pub fn saved(folders: &Folders) -> Result<Vec<String>> {
    let path = path(folders);
    let Some(text) = file::read_text(&path)? else { return Ok(Vec::new()) };
    serde_json::from_str(&text)
        .with_context(|| format!("{} is not a JSON list of rules; correct it", path.display()))
}

pub fn save(folders: &Folders, rules: &[String]) -> Result<()> {
    let (path, mut all) = (path(folders), saved(folders)?);
    all.retain(|rule| !rules.contains(rule));
    all.extend_from_slice(rules);
    file::replace_private(&path, (serde_json::to_string_pretty(&all)? + "\n").as_bytes())
        .with_context(|| format!("cannot save the rule to {}", path.display()))
}
