//! Removes the copies of projects that are gone.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::stamp::Stamp;
use super::store::{Baseline, FOLDER_NAME, Store};
use crate::host::{OrLog, file};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A project that seems gone may have been moved, or be on a disk that is not mounted.
const GRACE: Duration = Duration::from_secs(30 * 24 * 3600);
/// It is made in a store when its project is first missed.
const MISSED_MARKER: &str = "missed";

/// The store in `project_data`, and the folders of which it holds copies.
pub fn store_in(project_data: &Path, data: &Path) -> (Store, Vec<PathBuf>) {
    let store = Store::new(project_data.join(FOLDER_NAME), data);
    let mut roots: Vec<_> = store.baselines().filter_map(place_now).collect();
    roots.sort();
    (store, roots)
}

/// The root of a baseline, under its new name if it was renamed within its folder.
fn place_now(Baseline { root, index }: Baseline) -> Option<PathBuf> {
    let root = root?;
    if root.exists() {
        return Some(root);
    }
    let is_same =
        |path: &PathBuf| Stamp::at(path).is_some_and(|it| Some(it.inode) == index.inode_of(&root));
    let renamed = file::entries(root.parent()?).find(|path| path.is_dir() && is_same(path));
    Some(renamed.unwrap_or(root))
}

/// Whether the project is known to be gone.
pub fn are_gone(roots: &[PathBuf]) -> bool {
    !roots.is_empty() && roots.iter().all(|root| matches!(root.try_exists(), Ok(false)))
}

/// Once a day, removes the stores whose projects have been missing for a month.
pub fn now_and_then(data: &Path) {
    let marker = data.join("cleaned");
    if age(&marker).is_some_and(|age| age < DAY) || fs::write(marker, "").is_err() {
        return;
    }
    for project_data in file::entries(&data.join("projects")) {
        let (store, roots) = store_in(&project_data, data);
        let missed = store.folder().join(MISSED_MARKER);
        match (are_gone(&roots), age(&missed)) {
            (true, None) => fs::write(missed, "").or_log("note that a project is gone"),
            (true, Some(age)) if age > GRACE => {
                fs::remove_dir_all(store.folder()).or_log("remove a project's copies");
            }
            (false, Some(_)) => fs::remove_file(missed).or_log("note that a project is back"),
            _ => {}
        }
    }
}

fn age(path: &Path) -> Option<Duration> {
    Some(path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

#[cfg(test)]
#[test]
fn a_store_goes_a_month_after_its_project() {
    let project = crate::testing::TestProject::new();
    let folders = &project.config.folders;
    let checkpoints = super::Checkpoints::new(folders, true);
    checkpoints.watcher.catch_up(folders);
    let store = checkpoints.watcher.store.folder();
    fs::remove_dir_all(&folders.project).unwrap();
    now_and_then(&folders.data);
    assert!(store.exists());

    for marker in [folders.data.join("cleaned"), store.join(MISSED_MARKER)] {
        let long_ago = std::time::SystemTime::now() - GRACE - DAY;
        fs::File::open(marker).unwrap().set_modified(long_ago).unwrap();
    }
    now_and_then(&folders.data);
    assert!(!store.exists());
}
