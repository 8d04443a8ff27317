//! The rules that come from the user's answers. Saved ones are kept with our data, where a
//! repository cannot supply them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Origin;
use crate::host::{Folders, file};

/// An allow rule that is not in the settings.
#[derive(Debug, Clone, PartialEq)]
pub struct Granted {
    pub rule: String,
    pub origin: Origin,
}

/// The list of saved rules. A project that had another root keeps that list until it saves a rule.
pub fn path(folders: &Folders) -> PathBuf {
    let former = folders.former().map(|former| own_path(&former));
    let own = own_path(folders);
    former.filter(|former| !own.exists() && former.exists()).unwrap_or(own)
}

fn own_path(folders: &Folders) -> PathBuf {
    folders.shared_answer("allowed.json")
}

/// The origins have a file of their own, so that the list stays one that people can edit. A rule
/// leaves the sandbox only if that file says that its question was about that.
fn origins_path(list: &Path) -> PathBuf {
    list.with_file_name("allowed-origins.json")
}

pub fn saved(folders: &Folders) -> Result<Vec<Granted>> {
    let path = path(folders);
    let rules: Vec<String> = read(&path, "a JSON list of rules")?;
    if rules.is_empty() {
        return Ok(Vec::new());
    }
    let origins: BTreeMap<String, Origin> = read(&origins_path(&path), "a JSON table of rules")?;
    let granted = |rule| match origins.get(&rule) {
        Some(Origin::AnswerOutside) => Granted { rule, origin: Origin::AnswerOutside },
        _ => Granted { rule, origin: Origin::Answer },
    };
    Ok(rules.into_iter().map(granted).collect())
}

/// Lets `change` edit the saved rules.
pub fn update(folders: &Folders, change: impl FnOnce(&mut Vec<Granted>)) -> Result<()> {
    let mut all = saved(folders)?;
    change(&mut all);
    let path = own_path(folders);
    let origins: BTreeMap<_, _> = all.iter().map(|saved| (&saved.rule, saved.origin)).collect();
    write(&origins_path(&path), &origins)?;
    write(&path, &all.iter().map(|saved| &saved.rule).collect::<Vec<_>>())
}

/// Adds `new` to `all`. A rule that is there already keeps the wider of its two reaches.
pub fn merge(all: &mut Vec<Granted>, new: &[Granted]) {
    for granted in new {
        match all.iter_mut().find(|old| old.rule == granted.rule) {
            Some(old) if old.origin == Origin::Answer => old.origin = granted.origin,
            Some(_) => {}
            None => all.push(granted.clone()),
        }
    }
}

fn read<T: DeserializeOwned + Default>(path: &Path, expected: &str) -> Result<T> {
    let Some(text) = file::read_text(path)? else { return Ok(T::default()) };
    serde_json::from_str(&text)
        .with_context(|| format!("{} is not {expected}; correct it", path.display()))
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    file::replace_private(path, (serde_json::to_string_pretty(value)? + "\n").as_bytes())
        .with_context(|| format!("cannot save the rules to {}", path.display()))
}
