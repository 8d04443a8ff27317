//! Handing out a long list a page at a time.

use anyhow::{Result, ensure};

use crate::protocol::Note;
use crate::text::human;
use crate::tool::Output;

/// Room in the budget for the line that says how to go on.
const FOOTER_ROOM: usize = 60;

#[derive(Debug, Clone, Copy)]
pub struct Page {
    /// The rows before it.
    pub skip: usize,
    pub rows: usize,
    pub bytes: usize,
}

impl Page {
    /// `offset` counts from 1, as in `read`.
    pub fn new(offset: Option<usize>, rows: usize, budget: usize) -> Self {
        let skip = offset.unwrap_or(1).saturating_sub(1);
        Self { skip, rows, bytes: budget.saturating_sub(FOOTER_ROOM) }
    }

    /// Enough rows to fill the page and to know that there are more.
    pub fn rows_needed(&self) -> usize {
        self.skip.saturating_add(self.rows).saturating_add(1)
    }

    /// This page of `rows`, each of which is one `noun`. It is empty only if they are.
    pub fn show(&self, rows: impl IntoIterator<Item = String>, noun: &str) -> Result<Output> {
        let mut rows = rows.into_iter().skip(self.skip).peekable();
        ensure!(
            self.skip == 0 || rows.peek().is_some(),
            "`offset` is past the last {noun}. Use a smaller one."
        );
        let mut shown = Vec::new();
        let mut room = self.bytes;
        while shown.len() < self.rows
            && let Some(row) = rows.next_if(|row| row.len() < room || shown.is_empty())
        {
            room = room.saturating_sub(row.len() + 1);
            shown.push(row);
        }
        let mut gist = human::plural(shown.len(), noun);
        let mut notes = Vec::new();
        if rows.peek().is_some() {
            notes.push(Note::MoreRows { offset: self.skip + shown.len() + 1 });
            gist += ", and more";
        }
        Ok(Output { paged: true, notes, ..Output::text(shown.join("\n")).with_gist(gist) })
    }
}
