//! Searches the project for the identifiers in a task. A small model has no search tool, and does
//! not think of `grep`.

use std::path::{Path, PathBuf};

use crate::host::{Folders, file, walk};
use crate::protocol::Note;
use crate::text::{encoding, truncate};

const MAX_IDENTIFIERS: usize = 5;
const MAX_TASK_BYTES: usize = 4000;
const MAX_ENTRIES: usize = 5000;
const MAX_FILE_BYTES: u64 = 200_000;
const MAX_LINES: usize = 12;
const MAX_LINES_OF_A_FILE: usize = 3;
const MAX_LINE_BYTES: usize = 160;

/// What a search found.
#[derive(Default)]
pub struct Found {
    pub files: Vec<PathBuf>,
    /// Each line, with the index of its file.
    lines: Vec<(usize, String)>,
}

impl Found {
    pub fn note(&self) -> Option<Note> {
        self.note_without(|_| false)
    }

    /// Leaves out the lines of the files that the model `is_shown` whole.
    pub fn note_without(&self, is_shown: impl Fn(&Path) -> bool) -> Option<Note> {
        let unseen = self.lines.iter().filter(|(file, _)| !is_shown(&self.files[*file]));
        let lines = unseen.map(|(_, line)| line.as_str()).collect::<Vec<_>>().join("\n");
        if lines.is_empty() { None } else { Some(Note::SearchResults { lines }) }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

/// The words in `task` whose form says that they are code: `a_b`, `aB`, `a()` or one in backticks.
pub fn identifiers(task: &str) -> Vec<String> {
    let task = truncate::head(task, MAX_TASK_BYTES);
    let mut found = Vec::new();
    for word in task.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        let has_hump = word
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_code = word.contains('_')
            || has_hump
            || task.contains(&format!("{word}("))
            || task.contains(&format!("`{word}`"));
        if word.len() > 2 && is_code && !found.iter().any(|known| known == word) {
            found.push(word.to_owned());
        }
    }
    found.truncate(MAX_IDENTIFIERS);
    found
}

/// Finds the first lines that have one of `wanted` as a whole word.
pub fn search(folders: &Folders, wanted: &[String], may_read: impl Fn(&Path) -> bool) -> Found {
    let mut found = Found::default();
    if wanted.is_empty() {
        return found;
    }
    let walk = walk::builder(&folders.project, &folders.cwd).sort_by_file_name(Ord::cmp).build();
    for entry in walk.flatten().take(MAX_ENTRIES) {
        let path = entry.path();
        if !entry.file_type().is_some_and(|kind| kind.is_file()) {
            continue;
        }
        let bytes = file::read(path, MAX_FILE_BYTES).unwrap_or_default();
        let text = encoding::decode(&bytes);
        let is_near = wanted.iter().any(|word| text.contains(word));
        if !is_near || encoding::is_binary(&bytes) || !may_read(path) {
            continue;
        }
        let has_word = |line: &str| words(line).any(|word| wanted.iter().any(|it| it == word));
        let hits = text.lines().zip(1..).filter(|(line, _)| has_word(line));
        let known = found.lines.len();
        for (line, number) in hits.take(MAX_LINES_OF_A_FILE.min(MAX_LINES - known)) {
            let mut line = line.trim();
            if line.len() > MAX_LINE_BYTES {
                // Half a secret would not be masked, so the cut comes between words.
                let head = truncate::head(line, MAX_LINE_BYTES);
                line = head.trim_end_matches(|c: char| !c.is_whitespace());
            }
            found
                .lines
                .push((found.files.len(), format!("{}:{number}: {line}", folders.show(path))));
        }
        if found.lines.len() > known {
            found.files.push(path.into());
        }
        if found.lines.len() == MAX_LINES {
            break;
        }
    }
    found
}

#[test]
fn identifiers_are_known_by_their_form_in_any_language() {
    let task = "Wo wird parse_date von `load` oder getName benutzt? 看看total()吧。";
    assert_eq!(identifiers(task), ["parse_date", "load", "getName", "total"]);
}
