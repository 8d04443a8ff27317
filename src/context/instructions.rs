//! AGENTS.md files.

use std::path::Path;

use super::{Document, Reader, Scope};
use crate::host::Folders;

/// The user's, then the project's from its root down to the working folder.
pub(super) fn find(reader: &mut Reader) -> Vec<Document> {
    let folders = &reader.config.folders;
    let mut found = Vec::from_iter(in_folder(reader, &folders.settings, Scope::User));
    for folder in down_to(&folders.cwd, folders).filter(|folder| *folder != folders.settings) {
        found.extend(in_folder(reader, folder, Scope::Project));
    }
    found
}

/// Those that apply to `path`, and are not in the system prompt.
pub fn nested(reader: &mut Reader, path: &Path) -> Vec<Document> {
    let folders = &reader.config.folders;
    let beyond = down_to(path, folders).filter(|folder| !folders.cwd.starts_with(folder));
    beyond.filter_map(|folder| in_folder(reader, folder, Scope::Project)).collect()
}

fn down_to<'a>(path: &'a Path, folders: &Folders) -> impl Iterator<Item = &'a Path> + use<'a> {
    let inside = path.ancestors().take_while(|folder| folder.starts_with(&folders.project));
    inside.collect::<Vec<_>>().into_iter().rev()
}

fn in_folder(reader: &mut Reader, folder: &Path, scope: Scope) -> Option<Document> {
    ["AGENTS.md", "CLAUDE.md"].iter().find_map(|name| reader.read(&folder.join(name), scope))
}
