//! What user tools and MCP servers last said of themselves, so that starting waits for neither.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::{Folders, OrLog, file};
use crate::text::short_hash;

const MAX_CACHE_BYTES: u64 = 16_000_000;

/// One thing's entry. Losing it only costs time, so failures pass in silence.
#[derive(Debug, Clone)]
pub struct Cached(PathBuf);

impl Cached {
    /// `key` is hashed, so it may hold a secret.
    pub fn new(folders: &Folders, key: &str) -> Self {
        Self(folders.data.join(format!("cache/tools/{}.json", short_hash(key, 24))))
    }

    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&file::read(&self.0, MAX_CACHE_BYTES).ok()?).ok()
    }

    pub fn set(&self, value: &impl Serialize) {
        let json = serde_json::to_vec(value).unwrap_or_default();
        if file::read(&self.0, MAX_CACHE_BYTES).ok().as_ref() != Some(&json) {
            file::replace_private(&self.0, &json).or_log("cache a tool");
        }
    }

    pub fn clear(&self) {
        std::fs::remove_file(&self.0).or_log("clear a cached tool");
    }
}
