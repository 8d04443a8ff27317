//! An editor knows a conversation by the id that it was first given. A bookmark says which session
//! that id stands for, while there is no log of that name or the conversation has moved on.

use std::path::PathBuf;

use anyhow::Result;

use super::Start;
use super::store::{self, Scope};
use crate::host::{Folders, OrLog, file};
use crate::protocol::Status;
use crate::text::short_hash;

pub struct Bookmark {
    folders: Folders,
    /// The id that the editor knows.
    id: String,
    path: PathBuf,
}

impl Bookmark {
    pub fn new(folders: &Folders, id: &str) -> Self {
        let path = folders.project_data().join("bookmarks").join(short_hash(id, 24));
        Self { folders: folders.clone(), id: id.into(), path }
    }

    /// The session to open. It is a new one if nothing has been said in it.
    pub fn choice(&self) -> Result<Start> {
        let Some(current) = file::read_text(&self.path)? else {
            return Ok(Start::Resume(store::find(&self.folders, &self.id, Scope::Project)?));
        };
        let log = store::find(&self.folders, current.trim(), Scope::Project);
        Ok(log.map_or(Start::New, Start::Resume))
    }

    /// Points it at the session that `status` names.
    pub fn follow(&self, status: &Status) {
        if status.session_id != self.id || status.session_path.is_none() {
            file::replace_private(&self.path, status.session_id.as_bytes())
                .or_log("save a bookmark");
        } else if self.path.exists() {
            std::fs::remove_file(&self.path).or_log("remove a bookmark");
        }
    }
}
