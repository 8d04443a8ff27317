//! Which themes there are.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::host::{Folders, file};

#[cfg(feature = "cli")]
pub fn path(folders: &Folders, name: &str) -> PathBuf {
    folder(folders).join(format!("{name}.toml"))
}

fn folder(folders: &Folders) -> PathBuf {
    folders.settings.join("themes")
}

/// The built-in names, then the user's.
pub fn all(folders: &Folders) -> Vec<String> {
    let name = |path: PathBuf| Some(path.file_name()?.to_str()?.strip_suffix(".toml")?.into());
    let mut own: Vec<String> = file::entries(&folder(folders)).filter_map(name).collect();
    own.sort();
    ["default", "mono"].map(String::from).into_iter().chain(own).collect()
}

pub fn check(folders: &Folders, name: &str) -> Result<()> {
    let names = all(folders);
    let is_known = names.iter().any(|known| known == name);
    ensure!(is_known, "There is no theme `{name}`. The themes are: {}.", names.join(", "));
    Ok(())
}
