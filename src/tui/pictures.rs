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
    let by_line = || paste.lines().map(picture).collect::<Option<Vec<_>>>();
    let by_word = || shlex::split(paste)?.iter().map(|word| picture(word)).collect();
    by_line().or_else(by_word).filter(|paths| !paths.is_empty())
}

fn picture(word: &str) -> Option<PathBuf> {
    let path = match word.strip_prefix("file://") {
        Some(_) => Url::parse(word).ok()?.to_file_path().ok()?,
        None => word.into(),
    };
    let extension = path.extension()?.to_str()?.to_lowercase();
    if path.is_absolute() && EXTENSIONS.contains(&&*extension) && path.is_file() {
        Some(path)
    } else {
        None
    }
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

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(50))]

    #[test]
    fn a_dropped_file_is_found_however_its_name_is_written(name in "[a é'\"#%\\\\]{1,8}\\.(png|JPG)") {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, "").unwrap();
        let bare = path.to_str().unwrap();
        let quoted = shlex::try_quote(bare).unwrap();
        let url = Url::from_file_path(&path).unwrap();
        for paste in [format!("{bare}\n{bare}"), format!("{quoted} {quoted} "), format!("{url}\n{url}\n")] {
            proptest::prop_assert_eq!(dropped(&paste), Some(vec![path.clone(); 2]));
            proptest::prop_assert_eq!(dropped(&format!("See {paste}")), None);
        }
    }
}
