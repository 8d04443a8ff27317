//! Finishes a restore that a kill cut short.
//!
//! A restore is in the session's log before it touches a file. While it runs, a locked note in the
//! store says where in which log, so that the next start in the project finds it in any session.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::plan::Restoration;
use super::restore;
use super::store::Store;
use crate::host::{OrLog, file};
use crate::session::Session;

const FOLDER_NAME: &str = "restoring";

#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(with = "crate::protocol::path")]
    log: PathBuf,
    record: u64,
}

/// Says that `record` of `log` is about to be carried out. Dropping the result says that it was.
pub fn begin(store: &Store, log: &Path, record: u64) -> io::Result<NamedTempFile> {
    let folder = store.folder().join(FOLDER_NAME);
    file::create_private_dir(&folder)?;
    let mut note = NamedTempFile::new_in(folder)?;
    note.as_file().try_lock().or_log("lock the note of a restore");
    note.write_all(&serde_json::to_vec(&Note { log: log.into(), record })?)?;
    Ok(note)
}

/// Carries out each restore that was begun and whose process is gone.
pub fn finish_interrupted(store: &Store, roots: &[PathBuf]) -> Vec<Restoration> {
    let finish = |path: PathBuf| {
        let file = File::open(&path).ok()?;
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return None;
        }
        let done = serde_json::from_reader(&file).ok().and_then(|it| resume(store, roots, &it));
        fs::remove_file(path).or_log("remove the note of a restore");
        done
    };
    file::entries(&store.folder().join(FOLDER_NAME)).filter_map(finish).collect()
}

/// `None` if the record never reached the log, in which case no file was touched.
fn resume(store: &Store, roots: &[PathBuf], note: &Note) -> Option<Restoration> {
    let session = Session::read(&note.log).ok()?;
    let record = session.all_records().iter().rfind(|record| record.id == note.record)?;
    let changes = record.entry.changes();
    let folders: HashSet<_> = changes.iter().filter_map(|change| change.path.parent()).collect();
    for folder in folders {
        file::sweep_temps_in(folder);
    }
    Some(restore::apply(store, roots, changes.to_vec(), drop))
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(30))]

    #[test]
    fn a_whole_note_is_carried_out_and_a_cut_one_is_dropped(
        lost in proptest::option::of(1..200_u64),
        name in "[a\"é ]{1,4}",
    ) {
        use crate::protocol::{Entry, FileChange, FileState};

        let project = crate::testing::TestProject::new();
        let folders = &project.config.folders;
        let store = super::kept_store(folders);
        let file = FileState::File { hash: store.put(b"text"), mode: 0o644, inode: None };
        let changes = vec![FileChange::new(project.path(&name), FileState::Absent, file)];
        let mut session = Session::start(&Default::default(), folders).unwrap();
        let record = session.append(Entry::Redo { changes }).id;
        let (note, path) = begin(&store, session.path().unwrap(), record).unwrap().keep().unwrap();
        note.set_len(note.metadata().unwrap().len().saturating_sub(lost.unwrap_or(0))).unwrap();
        assert!(finish_interrupted(&store, &folders.roots).is_empty(), "its process is alive");
        note.unlock().unwrap();

        finish_interrupted(&store, &folders.roots);
        assert_eq!((project.path(&name).exists(), path.exists()), (lost.is_none(), false));
    }
}
