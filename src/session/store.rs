//! Finding sessions on disk.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::host::Folders;

fn folder(folders: &Folders) -> PathBuf {
    folders.project_data().join("sessions")
}

pub fn path_of(folders: &Folders, id: &str) -> PathBuf {
    folder(folders).join(format!("{id}.jsonl"))
}

/// This project's most recently used session.
pub fn latest(folders: &Folders) -> Result<PathBuf> {
    let files = std::fs::read_dir(folder(folders)).into_iter().flatten().flatten();
    files
        .filter(|file| file.path().extension().is_some_and(|end| end == "jsonl"))
        .max_by_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok())
        .map(|file| file.path())
        .context("this project has no session to continue; run `agent` to start one")
}
