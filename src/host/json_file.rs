//! Settings files in JSON.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::file;
use crate::text::json;

/// Returns `None` if the file is absent or blank.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = file::read_text(path)?.filter(|text| !text.trim().is_empty());
    let parsed = text.map(|text| json::parse(&text)).transpose();
    parsed.map_err(|error| anyhow!("{}: {error}. Correct the JSON there.", path.display()))
}
