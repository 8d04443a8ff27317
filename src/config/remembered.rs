//! The user's answer that a project is to start in `auto`. It is kept with our data, where a
//! repository cannot supply it.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::host::{Folders, file};

fn path(folders: &Folders) -> PathBuf {
    folders.shared_answer("starts-in-auto")
}

pub fn starts_in_auto(folders: &Folders) -> bool {
    path(folders).exists()
}

pub fn remember_auto(folders: &Folders) -> Result<()> {
    let path = path(folders);
    file::replace_private(&path, b"").with_context(|| format!("cannot write {}", path.display()))
}

pub fn forget_auto(folders: &Folders) -> Result<()> {
    let path = path(folders);
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
}
