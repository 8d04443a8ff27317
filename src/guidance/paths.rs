//! Corrects the names of files and folders, which small models make up.

use std::path::{Path, PathBuf};

use crate::host::{Folders, walk};
use crate::protocol::{AssistantMessage, Note, ToolKind, UserMessage};

/// Opens a conversation with the real names. In the system prompt they would go stale.
pub fn folder_listing(folders: &Folders) -> UserMessage {
    let names = walk::overview(&folders.project, &folders.cwd);
    UserMessage::of_notes(vec![Note::FolderListing { names }])
}

/// The project's files that `prompt` names, in its order. The paths are free of symlinks.
pub fn named_files(folders: &Folders, prompt: &str) -> Vec<PathBuf> {
    const MAX_WORDS: usize = 2000;
    let words = prompt.split(|c: char| c.is_whitespace() || "`\"'()[]<>,;:!?*".contains(c));
    let mut files = Vec::new();
    for word in words.take(MAX_WORDS).map(|word| word.trim_end_matches('.')) {
        if let Ok(path) = folders.cwd.join(word).canonicalize()
            && path.is_file()
            && path.starts_with(&folders.project)
            && !files.contains(&path)
        {
            files.push(path);
        }
    }
    files
}

/// If nothing is at `path`, returns the longest end of it that exists in the working folder.
pub fn without_invented_prefix(folders: &Folders, path: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = path.iter().collect();
    let mut ends = (1..parts.len()).map(|n| folders.cwd.join(PathBuf::from_iter(&parts[n..])));
    if path.exists() { None } else { ends.find(|end| end.exists()) }
}

/// The file's name in a place that was copied from a search, such as `a.py:12`.
fn without_line_number(folders: &Folders, place: &str) -> Option<String> {
    let (name, line) = place.rsplit_once(':')?;
    let is_place = line.parse::<usize>().is_ok() && !folders.resolve(place).exists();
    if is_place { Some(name.into()) } else { None }
}

/// A small model repeats an invented folder whatever the error says, so the call itself is
/// corrected. That is safe for tools that need the file to exist. `raw` keeps what was written.
pub fn correct_paths(folders: &Folders, reply: &mut AssistantMessage) {
    let calls =
        reply.calls.iter_mut().filter(|call| matches!(call.kind, ToolKind::Read | ToolKind::Edit));
    for path in calls.filter_map(|call| call.arguments.get_mut("path")) {
        if let Some(name) = without_line_number(folders, path.as_str().unwrap_or_default()) {
            *path = name.into();
        }
        let given = Path::new(path.as_str().unwrap_or_default());
        let is_invented = given.is_absolute() && !given.starts_with(&folders.project);
        // If the file is made up too, the error then tells what its folder holds.
        let by_folder =
            || Some(without_invented_prefix(folders, given.parent()?)?.join(given.file_name()?));
        let meant = without_invented_prefix(folders, given).or_else(by_folder);
        if is_invented && let Some(meant) = meant {
            *path = folders.show(&meant).into();
        }
    }
}
