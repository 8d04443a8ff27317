//! Creating scripts, and moving them in and out of use.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Script, State};
use crate::config::Config;
use crate::host::file;
use crate::text::did_you_mean;

const TEMPLATE: &str = include_str!("template.py");

/// Where the user's scripts are.
pub fn folder(config: &Config) -> PathBuf {
    config.folders.settings.join("tools")
}

pub fn create(name: &str, config: &Config) -> Result<PathBuf> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    ensure!(
        is_plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "Give a name of up to 64 letters, digits and underscores, as in /tools new word_count."
    );
    let path = folder(config).join(format!("{name}.py"));
    ensure!(!path.exists(), "{} exists already. Choose another name.", path.display());
    file::replace(&path, TEMPLATE.replace("TOOL_NAME", name).as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

impl Script {
    /// The tool's name if it is known, else the file's.
    pub fn name(&self) -> String {
        match &self.state {
            State::Ready(manifest) => manifest.spec.name.clone(),
            _ => self.path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }

    pub fn named(scripts: Vec<Self>, name: &str) -> Result<Self> {
        let names: Vec<_> = scripts.iter().map(Self::name).collect();
        let is_it = |script: &Self| {
            let files = [script.path.file_name(), script.path.file_stem()];
            script.name() == name || files.contains(&Some(name.as_ref()))
        };
        scripts.into_iter().find(is_it).with_context(|| {
            let hint = did_you_mean(name, names.iter().map(String::as_str));
            format!("There is no user tool `{name}`.{hint} /tools lists them.")
        })
    }

    /// Moves it out of or into `disabled/`.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        let (Some(folder), Some(file)) = (self.path.parent(), self.path.file_name()) else {
            return Ok(());
        };
        let folder = match (&self.state, enabled) {
            (State::Disabled, true) => folder.parent().unwrap_or(folder).to_owned(),
            (State::Disabled, false) | (_, true) => return Ok(()),
            (_, false) => folder.join("disabled"),
        };
        let to = folder.join(file);
        ensure!(!to.exists(), "{} is in the way. Rename or delete it.", to.display());
        let moved = fs::create_dir_all(&folder).and_then(|()| fs::rename(&self.path, &to));
        moved.with_context(|| format!("cannot move {}", self.path.display()))
    }
}
