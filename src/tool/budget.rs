//! How much of the window tool output may take, and where the rest goes.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::{Context, Output};
use crate::host::scratch::ScratchFolder;
use crate::host::{Folders, OrLog, file, lock};
use crate::protocol::Note;
use crate::text::{human, short_hash, truncate};

const MAX_BUDGET_BYTES: usize = 40_000;
const MIN_BUDGET_BYTES: usize = 400;
/// The most that is kept of one output. Past it, even the spilled copy loses its middle.
pub const MAX_KEPT_BYTES: usize = 4_000_000;
/// The oldest spilled files go when a project has more than this.
const MAX_SPILL_BYTES: u64 = 200_000_000;
/// Longer lines are folded in a spilled file, so that `read` can show every one.
const MAX_LINE_BYTES: usize = 2000;

/// The bytes for each of `calls` results. Together they get about a quarter of the window.
pub fn share(context_window: u64, calls: usize) -> usize {
    (context_window as usize / calls.max(1)).clamp(MIN_BUDGET_BYTES, MAX_BUDGET_BYTES)
}

pub fn fit(output: &mut Output, budget: usize, context: &Context) {
    let budget = budget.saturating_sub(Note::after("", &output.notes).len() + 1).max(budget / 2);
    if output.paged || output.text.len() <= budget {
        return;
    }
    // Folding or cutting could split a key, and the spilled copy must not hold one.
    output.text = context.secrets.mask(std::mem::take(&mut output.text));
    // Output that was collected up to the cap has a line or two more, and is not cut twice.
    let whole = fold(&truncate::middle(&output.text, MAX_KEPT_BYTES + MIN_BUDGET_BYTES));
    let notice = match context.spill.save(&whole) {
        Ok(path) => {
            let lines = human::plural(whole.lines().count(), "line");
            format!("[... truncated; read or grep all {lines} in {} ...]", path.display())
        }
        Err(error) => format!("[... truncated, and not saved: {error}. Ask for less ...]"),
    };
    output.text = cut(&output.text, budget, &notice);
}

/// Whole lines from both ends of `text` around `notice`. No one line may take most of the room.
fn cut(text: &str, budget: usize, notice: &str) -> String {
    let half = budget.saturating_sub(notice.len()) / 2;
    let mut lines = text.lines().map(|line| shorten(line, half / 2)).collect::<Vec<_>>();
    let head = fitting(lines.iter(), half);
    let tail = fitting(lines.iter().skip(head).rev(), half);
    lines.splice(head..lines.len() - tail, [notice.into()]);
    lines.join("\n")
}

fn fitting(lines: impl Iterator<Item = impl AsRef<str>>, room: usize) -> usize {
    let left = |room: &mut usize, length: usize| room.checked_sub(length + 1).map(|n| *room = n);
    lines.map(|line| line.as_ref().len()).scan(room, left).count()
}

/// `line` within `bytes`, without its middle if need be.
fn shorten(line: &str, bytes: usize) -> std::borrow::Cow<'_, str> {
    const GAP: &str = " [...] ";
    if line.len() <= bytes {
        return line.into();
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    format!("{}{GAP}{}", truncate::head(line, half), truncate::tail(line, half)).into()
}

/// `text` with no line so long that it could not be paged through.
pub fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len() + 1);
    for mut line in text.lines() {
        loop {
            let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_LINE_BYTES));
            folded.extend([piece, "\n"]);
            line = rest;
            if line.is_empty() {
                break;
            }
        }
    }
    folded
}

/// The folder that keeps the whole of each long output.
#[derive(Debug, Clone)]
pub enum Spill {
    /// It lies beside the sessions, so that it is still there after a resume.
    Kept { folder: PathBuf, session: String },
    /// It is made at first use, and removed with a conversation that must leave nothing behind.
    Temporary { folder: PathBuf, made: Arc<Mutex<Option<ScratchFolder>>> },
}

impl Spill {
    /// `session` is the id of a session that is saved.
    pub fn new(folders: &Folders, session: Option<&str>) -> Self {
        let Some(session) = session else {
            return Self::Temporary { folder: ScratchFolder::unused_path(), made: Arc::default() };
        };
        let session = session.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Self::Kept { folder: folders.project_data().join("spill"), session }
    }

    /// The folder may not exist yet.
    pub fn folder(&self) -> PathBuf {
        match self {
            Self::Kept { folder, .. } | Self::Temporary { folder, .. } => folder.clone(),
        }
    }

    /// Creates an empty file, in place of any other of this name.
    pub fn create(&self, name: &str) -> io::Result<(PathBuf, File)> {
        let file_name = match self {
            Self::Kept { folder, session } => {
                make_room(folder);
                format!("{session}-{name}.txt")
            }
            Self::Temporary { folder, made } => {
                let mut made = lock(made);
                if made.is_none() {
                    *made = Some(ScratchFolder::at(folder)?);
                }
                format!("{name}.txt")
            }
        };
        let path = self.folder().join(file_name);
        let file = file::append_private(&path)?;
        file.set_len(0)?;
        Ok((path, file))
    }

    /// Named by content, so that a repeated call gets the very same result.
    pub fn save(&self, text: &str) -> io::Result<PathBuf> {
        let (path, mut file) = self.create(&short_hash(text, 8))?;
        file.write_all(text.as_bytes())?;
        Ok(path)
    }
}

fn make_room(folder: &Path) {
    let files =
        file::entries(folder).filter_map(|path| Some((path.symlink_metadata().ok()?, path)));
    let mut files: Vec<_> = files.collect();
    files.sort_unstable_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in files {
        total += metadata.len();
        if total > MAX_SPILL_BYTES {
            std::fs::remove_file(path).or_log("remove old spilled output");
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn a_cut_text_fits_and_says_so(text in "(é{0,300}x?\n){0,20}", budget in 400..2000usize) {
            let cut = cut(&text, budget, "[cut]");
            prop_assert!(cut.len() <= budget && cut.contains("[cut]"));
        }
    }
}
