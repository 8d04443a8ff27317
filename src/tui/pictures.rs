//! Pictures that are pasted or dropped. Both end as an `@` mention in the draft.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempPath;
use url::Url;

use crate::host::clipboard;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const MAX_DROP_BYTES: usize = 8192;

/// The picture files that `paste` names, if it names nothing else. A terminal pastes a dropped
/// file as its path: bare, quoted, escaped or as a URL.
pub fn dropped(paste: &str) -> Option<Vec<PathBuf>> {
    let paste = Some(paste.trim()).filter(|text| (1..=MAX_DROP_BYTES).contains(&text.len()))?;
    let all = || shlex::split(paste)?.iter().map(|word| picture(word)).collect::<Option<Vec<_>>>();
    picture(paste).map(|path| vec![path]).or_else(all).filter(|paths| !paths.is_empty())
}

fn picture(word: &str) -> Option<PathBuf> {
    let path = match word.strip_prefix("file://") {
        Some(_) => Url::parse(word).ok()?.to_file_path().ok()?,
        None => word.into(),
    };
    let extension = path.extension()?.to_str()?.to_lowercase();
    (path.is_absolute() && EXTENSIONS.contains(&&*extension) && path.is_file()).then_some(path)
}

/// Saves the picture on the clipboard. The file goes when the result is dropped.
pub async fn from_clipboard() -> Result<TempPath> {
    let bytes = clipboard::picture().await?;
    let save = || {
        let mut file = tempfile::Builder::new().prefix("picture-").suffix(".png").tempfile()?;
        file.write_all(&bytes).map(|()| file.into_temp_path())
    };
    save().context("cannot save the picture; check TMPDIR")
}
