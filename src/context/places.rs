//! The folders in which skills, templates and subagents are looked for.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::{Reader, Scope};
use crate::host::{Folders, file};

pub const CLAUDE: &str = ".claude";
/// The most folders that are looked into under one root.
const MAX_FOLDERS: usize = 2000;
/// The most files that are loaded from under one root.
const MAX_FILES: usize = 500;

/// A folder that may hold `skills/`, `commands/` and `agents/`.
pub struct Place {
    pub folder: PathBuf,
    pub scope: Scope,
    /// Whether it belongs to another agent.
    pub is_foreign: bool,
}

/// Those that exist, from the one that wins a clash to the one that loses it.
pub fn all(folders: &Folders) -> Vec<Place> {
    let place = |folder, scope, is_foreign| Place { folder, scope, is_foreign };
    // A package of a monorepo may have its own, which win while the user works in it.
    let packages = folders.cwd.ancestors().take_while(|up| *up != folders.project);
    let packages: Vec<_> = packages.filter(|up| up.starts_with(&folders.project)).collect();
    let mut places = Vec::new();
    places.extend(packages.iter().map(|it| place(it.join(".agents"), Scope::Project, false)));
    places.push(place(folders.project_settings(), Scope::Project, false));
    places.push(place(folders.settings.clone(), Scope::User, false));
    places.extend(packages.iter().map(|it| place(it.join(CLAUDE), Scope::Project, true)));
    if folders.home.as_ref() != Some(&folders.project) {
        places.push(place(folders.project.join(CLAUDE), Scope::Project, true));
    }
    places.extend(folders.home.iter().map(|home| place(home.join(CLAUDE), Scope::User, true)));
    places.retain(|place| place.folder.is_dir());
    places
}

/// What is in `folder`, in order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = file::entries(folder).collect();
    paths.sort();
    paths
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether it is Markdown that is meant for a model.
pub fn is_prompt_file(path: &Path) -> bool {
    let name = name_of(path);
    name.ends_with(".md") && !name.starts_with('.') && name != "readme.md"
}

/// Shows `visit` each folder under `root` with its entries, the shallowest first. It returns whether
/// to go deeper there.
pub fn walk(reader: &mut Reader, root: &Path, mut visit: impl FnMut(&Path, &[PathBuf]) -> bool) {
    if !root.is_dir() {
        return;
    }
    let mut waiting = VecDeque::from([root.to_owned()]);
    let mut visited = HashSet::new();
    while let Some(folder) = waiting.pop_front() {
        if visited.len() == MAX_FOLDERS {
            reader.skip::<()>(&folder, &format!("only {MAX_FOLDERS} folders are searched"));
            return;
        }
        if !visited.insert(folder.canonicalize().unwrap_or_default()) {
            continue;
        }
        let entries = entries(&folder);
        if visit(&folder, &entries) {
            waiting.extend(entries.into_iter().filter(|path| is_searched(path)));
        }
    }
}

/// Published collections keep skills in some hidden folders.
fn is_searched(path: &Path) -> bool {
    let name = name_of(path);
    let is_hidden = name.starts_with('.') && ![CLAUDE, ".agents", ".curated"].contains(&&*name);
    !is_hidden && name != "node_modules" && path.is_dir()
}

/// The files under `root` that are `wanted`.
pub fn files_under(reader: &mut Reader, root: &Path, wanted: fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    walk(reader, root, |_, entries| {
        found.extend(entries.iter().filter(|path| wanted(path) && !path.is_dir()).cloned());
        true
    });
    within_limit(reader, found)
}

pub fn within_limit(reader: &mut Reader, mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    if let Some(extra) = files.get(MAX_FILES) {
        reader.skip::<()>(extra, &format!("only {MAX_FILES} in a folder are loaded"));
    }
    files.truncate(MAX_FILES);
    files
}
