//! Asks the file system whether two spellings lead to one file. A Mac's disk ignores case, and so
//! does a Windows drive under WSL.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::file;
use crate::text::unicode;

/// `path`, with each name that is missing as it is written replaced by the name that looks the same.
/// An accent has two forms in Unicode, and files from a Mac often have the one that nobody types.
pub fn as_stored(path: PathBuf) -> PathBuf {
    if path.as_os_str().is_ascii() || path.symlink_metadata().is_ok() {
        return path;
    }
    let mut stored = PathBuf::new();
    for component in path.components() {
        let folder = stored.clone();
        stored.push(component);
        let Some(name) = component.as_os_str().to_str() else { continue };
        if !name.is_ascii() && stored.symlink_metadata().is_err() {
            let forms = [unicode::decomposed(name), unicode::composed(name)];
            let mut others = forms.iter().map(|form| folder.join(&**form));
            stored = others.find(|other| other.symlink_metadata().is_ok()).unwrap_or(stored);
        }
    }
    stored
}

/// The rest of `path` after `folder`, in any spelling that the file system takes for `folder`.
pub fn strip_folder<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    if let Ok(rest) = path.strip_prefix(folder) {
        return Some(rest);
    }
    let depth = path.components().count().checked_sub(folder.components().count())?;
    let start = path.ancestors().nth(depth)?;
    // A search asks about every file, so the disk is asked only about a likely pair. An accent has
    // two forms in Unicode, which a Mac takes for one.
    let (one, other) = (start.as_os_str(), folder.as_os_str());
    let is_same = if one.eq_ignore_ascii_case(other) {
        is_same_file(start, folder) || (!start.exists() && ignores_case(start))
    } else {
        !one.is_ascii() && !other.is_ascii() && is_same_file(start, folder)
    };
    if is_same { path.strip_prefix(start).ok() } else { None }
}

/// Whether the nearest folder above `path` that can tell finds a name in either case.
pub fn ignores_case(path: &Path) -> bool {
    let swap = |c: char| {
        if c.is_ascii_uppercase() { c.to_ascii_lowercase() } else { c.to_ascii_uppercase() }
    };
    for entry in path.ancestors().skip(1).flat_map(file::entries) {
        let Some(name) = entry.file_name().and_then(|name| name.to_str()) else { continue };
        let swapped: String = name.chars().map(swap).collect();
        if swapped != name {
            return is_same_file(&entry, &entry.with_file_name(swapped));
        }
    }
    false
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    match (one.symlink_metadata(), other.symlink_metadata()) {
        (Ok(one), Ok(other)) => (one.dev(), one.ino()) == (other.dev(), other.ino()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_case_counts_exactly_where_the_disk_finds_the_file_by_it() {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        std::fs::create_dir(path("private")).unwrap();
        let folds = path("PRIVATE").exists();
        assert_eq!(ignores_case(&path("new")), folds);
        assert_eq!(strip_folder(&path("Private/a"), &path("private")).is_some(), folds);
        assert_eq!(strip_folder(&path("private/a"), &path("private")), Some(Path::new("a")));
        assert_eq!(strip_folder(&path("privateer/a"), &path("private")), None);
    }
}
