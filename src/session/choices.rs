//! The model and the mode that the user chose for a session at the keyboard, and the endpoint that
//! it used. They are kept beside the log, since they are no part of the conversation, and undo leaves
//! them alone.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::config::Mode;
use crate::host::{file, json_file};

pub(super) const ENDING: &str = "choices.json";

/// What the user left as the settings have it is `None`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub mode: Option<Mode>,
    pub model: Option<ChosenModel>,
    pub check: Option<String>,
    /// Where the conversation was last sent, whoever chose that.
    pub used: Option<ChosenModel>,
    /// Whether nobody has opened the session at the keyboard.
    pub is_scripted: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChosenModel {
    pub id: String,
    pub provider: String,
    pub profile: Option<String>,
    /// A file that came with a session must not direct a key anywhere, so only a key that was given
    /// for this very server goes there.
    pub endpoint: String,
}

fn path_beside(log: &Path) -> PathBuf {
    log.with_extension(ENDING)
}

impl Choices {
    pub fn read(log: &Path) -> Result<Option<Self>> {
        json_file::read(&path_beside(log))
    }

    pub fn write(&self, log: &Path) -> Result<()> {
        Ok(file::replace_private(&path_beside(log), &serde_json::to_vec(self)?)?)
    }
}
