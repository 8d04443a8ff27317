//! Keeping secrets and denied files from a command that walks through folders.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Policy;
use crate::config::Mode;
use crate::host::{file, lock};
use crate::shell::Walk;

const MAX_ENTRIES: usize = 1_000_000;
/// Each hidden path is a mount.
const MAX_HIDDEN: usize = 1000;

/// What lies in the way of a walk, and must not be shown.
#[derive(Debug, Default)]
pub struct Hidden {
    /// The paths are free of symlinks.
    pub paths: Vec<PathBuf>,
    /// Why hiding those would not be enough, if it would not.
    pub gap: Option<String>,
}

impl Policy {
    /// A folder that is denied as a whole is one path if `whole_folders`. Otherwise its files are
    /// listed, since to git a hidden folder would look emptied.
    pub(super) fn scan(&self, walks: &[Walk], whole_folders: bool) -> Hidden {
        let mut folders: Vec<_> = walks.iter().flat_map(|walk| &walk.folders).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        if self.mode() == Mode::Full && !self.has_read_rules() {
            return Hidden::default();
        }
        let Some((first, others)) = folders.split_first() else {
            return Hidden::default();
        };
        let scan = Scan {
            policy: self,
            whole_folders,
            follows_links: walks.iter().any(|walk| walk.follows_links),
            entries: AtomicUsize::new(0),
            hidden: Mutex::default(),
        };
        let mut builder = WalkBuilder::new(first);
        for folder in others {
            builder.add(folder);
        }
        builder.standard_filters(false).build_parallel().run(|| {
            Box::new(|entry| entry.map_or(WalkState::Continue, |entry| scan.visit(&entry)))
        });
        let mut hidden = std::mem::take(&mut *lock(&scan.hidden));
        hidden.paths.sort();
        hidden.paths.dedup();
        hidden
    }
}

struct Scan<'a> {
    policy: &'a Policy,
    whole_folders: bool,
    follows_links: bool,
    entries: AtomicUsize,
    hidden: Mutex<Hidden>,
}

impl Scan<'_> {
    fn visit(&self, entry: &DirEntry) -> WalkState {
        let path = entry.path();
        if self.entries.fetch_add(1, Ordering::Relaxed) >= MAX_ENTRIES {
            return self.give_up("it searches too many files to check them for secrets".into());
        }
        if entry.path_is_symlink() {
            return self.visit_link(path);
        }
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        if is_folder && entry.file_name() == ".git" {
            return WalkState::Skip;
        }
        if (self.whole_folders || !is_folder) && self.policy.hides(path) {
            return self.hide(path.into());
        }
        WalkState::Continue
    }

    fn visit_link(&self, link: &Path) -> WalkState {
        let policy = self.policy;
        let is_hidden = policy.hides(link);
        if !is_hidden && !self.follows_links {
            return WalkState::Continue;
        }
        let target = file::real_path(link);
        let is_outside = !policy.config.folders.is_in_roots(&target);
        if (is_hidden || policy.hides(&target))
            && (target.is_file() || (target.is_dir() && self.whole_folders && !is_outside))
        {
            self.hide(target)
        } else if self.follows_links && (is_outside || target.is_dir()) && target.exists() {
            self.give_up(format!("it follows the link {}", policy.show(link)))
        } else {
            WalkState::Continue
        }
    }

    fn hide(&self, path: PathBuf) -> WalkState {
        let mut hidden = lock(&self.hidden);
        hidden.paths.push(path);
        if hidden.paths.len() <= MAX_HIDDEN {
            return WalkState::Skip;
        }
        drop(hidden);
        self.give_up(format!("it searches over {MAX_HIDDEN} secret or denied files"))
    }

    fn give_up(&self, why: String) -> WalkState {
        lock(&self.hidden).gap.get_or_insert(why);
        WalkState::Quit
    }
}
