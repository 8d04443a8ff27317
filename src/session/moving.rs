//! Follows a session into a copy of its project, or to where the project has moved.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Session, Timeline};
use crate::host::Folders;
use crate::protocol::Entry;

impl Session {
    /// The entry that makes the session's changes mean the files of this project, if they do not.
    pub fn move_into(&self, folders: &Folders) -> Option<Entry> {
        let from = self.project(folders)?;
        // The same files can come to have another root above them, as after `git init`.
        let is_here = from.starts_with(&folders.project) && from.exists();
        if is_here {
            return None;
        }
        Some(Entry::ProjectMoved { from, to: folders.project.clone() })
    }

    /// The root under which the session's changes name their files.
    pub(super) fn project(&self, folders: &Folders) -> Option<PathBuf> {
        let moved = self.all.iter().rev().find_map(|record| match &record.entry {
            Entry::ProjectMoved { to, .. } => Some(to.clone()),
            _ => None,
        });
        moved.or_else(|| self.header.project.clone()).or_else(|| self.unrecorded_project(folders))
    }

    /// Version 0.1 recorded the root only as a hash, in the name of the folder that holds the log.
    fn unrecorded_project(&self, folders: &Folders) -> Option<PathBuf> {
        let cwd = Some(self.cwd()).filter(|cwd| cwd.is_absolute())?;
        if cwd.starts_with(&folders.project) && cwd.exists() {
            return Some(folders.project.clone());
        }
        let key = self.source.as_deref().and_then(|log| log.ancestors().nth(2)?.file_name());
        let has_key = |root: &&Path| {
            let folders = Folders { project: root.into(), ..folders.clone() };
            let holds_home = folders.home.as_ref().is_some_and(|home| home.starts_with(root));
            folders.project_data().file_name() == key && !holds_home
        };
        Some(cwd.ancestors().find(has_key).unwrap_or(cwd).into())
    }

    /// Changes the records in memory only. The log keeps them, followed by the move.
    pub(super) fn move_paths(&mut self, from: &Path, to: &Path) {
        // A copy may lie inside the original.
        let is_moved = |path: &Path| to.starts_with(from) && path.starts_with(to);
        self.timeline = Timeline::default();
        for record in &mut self.all {
            if !record.entry.changes().is_empty() || !record.entry.git_changes().is_empty() {
                for path in Arc::make_mut(record).entry.paths_mut() {
                    match path.strip_prefix(from) {
                        Ok(inside) if !is_moved(path) => {
                            *path = to.join(inside).components().collect()
                        }
                        _ => {}
                    }
                }
            }
            self.timeline.apply(record);
        }
    }
}
