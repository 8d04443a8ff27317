//! Finds what a small model's changes have lost or left out, by comparing them with the task.

use std::path::{Path, PathBuf};

use crate::agent::step::StepContext;
use crate::context::project::is_test;
use crate::protocol::{FileChange, FileState, Note};
use crate::text::{encoding, human};
use crate::{guidance, host};

/// Each question about a file costs a request.
const MAX_UNCHANGED_FILES: usize = 3;
/// A small model does not change more files than this by hand.
const MAX_COMPARED_FILES: usize = 20;
/// A small model can copy this much without a slip.
const MAX_SHORT_FILE_BYTES: usize = 2000;

/// The name, the old text and the new text of each file that was changed in place.
async fn versions(work: &StepContext<'_>, changes: &[FileChange]) -> Vec<[String; 3]> {
    let workspace = &work.services.workspace;
    let mut versions = Vec::new();
    for change in changes.iter().take(MAX_COMPARED_FILES) {
        if work.services.gate.may_read_unasked(&change.path)
            && let Some(old) = workspace.content(&change.before).await
            && let Some(new) = workspace.content(&change.after).await
        {
            let name = work.step.config.folders.show(&change.path);
            versions.push([name, encoding::decode(&old).into(), encoding::decode(&new).into()]);
        }
    }
    versions
}

/// Names the first file that has lost much that the task does not mention.
pub async fn erased(
    work: &StepContext<'_>,
    changes: &[FileChange],
    task: &str,
    has_written_whole: bool,
) -> Option<Note> {
    for [name, old, new] in versions(work, changes).await {
        let mut lost = guidance::erased_names(&old, &new, task);
        // An edit quotes what it replaces, so only the loss of a function is in doubt there.
        if !has_written_whole {
            lost.retain(|name| old.contains(&format!(" {name}(")));
        }
        if !lost.is_empty() {
            let old_text = if old.len() <= MAX_SHORT_FILE_BYTES { Some(old) } else { None };
            return Some(Note::Erased { name, lost: human::some_of(lost, 10), old_text });
        }
    }
    None
}

/// Whether every file came back as it was, but for its blank lines and the ends of its lines.
pub async fn change_only_spacing(work: &StepContext<'_>, changes: &[FileChange]) -> bool {
    fn content(text: &str) -> impl Iterator<Item = &str> {
        text.lines().map(str::trim_end).filter(|line| !line.is_empty())
    }
    let versions = versions(work, changes).await;
    let is_respaced = |[_, old, new]: &[String; 3]| old != new && content(old).eq(content(new));
    versions.len() == changes.len() && versions.iter().all(is_respaced)
}

/// Shows where one of the task's identifiers is still used, after a change took it out of a file.
pub async fn leftovers(work: &StepContext<'_>, changes: &[FileChange], task: &str) -> Option<Note> {
    let versions = versions(work, changes).await;
    let is_removed = |word: &str| {
        let has = |text: &str| guidance::words(text).any(|own| own == word);
        versions.iter().any(|[_, old, new]| has(old) && !has(new))
            && !versions.iter().any(|[_, old, new]| !has(old) && has(new))
    };
    let mut removed: Vec<_> = guidance::words(task).map(String::from).collect();
    // A plain word counts too, if the code called or defined it.
    let identifiers = guidance::identifiers(task);
    removed.retain(|word| {
        let is_called = versions.iter().any(|[_, old, _]| old.contains(&format!("{word}(")));
        (identifiers.contains(word) || is_called) && is_removed(word)
    });
    let (gate, config) = (work.services.gate.clone(), work.step.config.clone());
    let may_read = move |path: &Path| gate.may_read_unasked(path);
    let found = host::blocking(move || guidance::search(&config.folders, &removed, may_read)).await;
    found.note()
}

/// The files that the task names, if it names several, and that have not changed.
pub fn unchanged_files(work: &StepContext, changes: &[FileChange], task: &str) -> Vec<String> {
    let folders = &work.step.config.folders;
    let named = guidance::named_files(folders, task);
    let is_changed = |path: &PathBuf| changes.iter().any(|change| change.path == *path);
    let has_edited_one = changes
        .iter()
        .any(|change| change.before != FileState::Absent && named.contains(&change.path));
    if !has_edited_one {
        return Vec::new();
    }
    let unchanged = named.iter().filter(|path| !is_changed(path)).map(|path| folders.show(path));
    unchanged.filter(|name| !is_test(name)).take(MAX_UNCHANGED_FILES).collect()
}
