//! A text field with readline's keys. The caret moves by grapheme.

use std::ops::Range;

use ratatui::layout::Position;
use unicode_segmentation::UnicodeSegmentation;

use crate::text::sanitise;
use crate::tui::keymap::Action;
use crate::tui::render::wrap;

const UNDO_STEPS: usize = 100;

/// The text of the draft, with its cursor and its undo history.
#[derive(Debug, Default)]
pub struct Editor {
    text: String,
    /// A byte offset.
    caret: usize,
    undo: Vec<(String, usize)>,
    /// Letters typed in a row are undone together.
    in_word: bool,
    cut: String,
}

impl Editor {
    pub fn with(text: &str) -> Self {
        let mut editor = Self::default();
        editor.insert(text);
        editor
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_caret(&self) -> &str {
        self.text.split_at(self.caret).0
    }

    fn after_caret(&self) -> &str {
        self.text.split_at(self.caret).1
    }

    pub fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub fn insert(&mut self, text: &str) {
        let is_letter = text.parse::<char>().is_ok_and(|c| !c.is_whitespace());
        let goes_on = is_letter && self.in_word;
        self.replace(self.caret..self.caret, text);
        if goes_on {
            self.undo.pop();
        }
        self.in_word = is_letter;
    }

    /// Replaces the last `bytes` before the caret.
    pub fn replace_back(&mut self, bytes: usize, text: &str) {
        self.replace(self.caret - bytes..self.caret, text);
    }

    pub fn replace(&mut self, range: Range<usize>, text: &str) {
        if self.undo.len() == UNDO_STEPS {
            self.undo.remove(0);
        }
        self.undo.push((self.text.clone(), self.caret));
        let text = sanitise::strip(text);
        self.caret = range.start + text.len();
        self.in_word = false;
        self.text.replace_range(range, &text);
    }

    /// Other actions are ignored.
    pub fn apply(&mut self, action: Action) {
        let before = self.before_caret();
        let after = self.after_caret();
        let caret = self.caret;
        let previous = caret - before.graphemes(true).next_back().map_or(0, str::len);
        let next = caret + after.graphemes(true).next().map_or(0, str::len);
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let line_end = caret + after.find('\n').unwrap_or(after.len());
        let word_start = before.unicode_word_indices().next_back().map_or(0, |(at, _)| at);
        let next_word = after.unicode_word_indices().next();
        let word_end = caret + next_word.map_or(after.len(), |(at, word)| at + word.len());
        self.in_word = false;
        match action {
            Action::Left => self.caret = previous,
            Action::Right => self.caret = next,
            Action::WordLeft => self.caret = word_start,
            Action::WordRight => self.caret = word_end,
            Action::Home | Action::LineStart => self.caret = line_start,
            Action::End | Action::LineEnd => self.caret = line_end,
            Action::Backspace if previous < caret => self.replace(previous..caret, ""),
            Action::Delete if caret < next => self.replace(caret..next, ""),
            Action::KillWord => self.kill(word_start..caret),
            Action::KillNextWord => self.kill(caret..word_end),
            Action::KillToStart => self.kill(line_start.min(previous)..caret),
            Action::KillToEnd => self.kill(caret..line_end.max(next)),
            Action::Yank => self.insert(&self.cut.clone()),
            Action::Undo => {
                if let Some(earlier) = self.undo.pop() {
                    (self.text, self.caret) = earlier;
                }
            }
            _ => {}
        }
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cut = self.part(range.clone()).into();
            self.replace(range, "");
        }
    }

    fn part(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    /// The bytes of each row, and the row and column of the caret.
    fn layout(&self, room: usize) -> (Vec<Range<usize>>, usize, usize) {
        let mut rows = Vec::new();
        let mut start = 0;
        for line in self.text.split('\n') {
            let breaks = wrap::breaks(line, room).into_iter();
            rows.extend(breaks.map(|row| start + row.start..start + row.end));
            start += line.len() + 1;
        }
        let row = rows.iter().rposition(|row| row.start <= self.caret).unwrap_or(0);
        let column = wrap::width(self.part(rows[row].start..self.caret));
        (rows, row, column)
    }

    /// Moves the caret a row up or down. `false` if there is no such row.
    pub fn move_row(&mut self, step: isize, room: usize) -> bool {
        let (rows, row, column) = self.layout(room);
        let Some(index) = row.checked_add_signed(step).filter(|index| *index < rows.len()) else {
            return false;
        };
        let start = rows[index].start;
        let text = self.part(rows[index].clone());
        // The end of a wrapped row is the start of the next.
        let is_wrapped = rows.get(index + 1).is_some_and(|next| next.start == rows[index].end);
        let starts = text.grapheme_indices(true).map(|(at, _)| at);
        let end = if is_wrapped { None } else { Some(text.len()) };
        let stops = starts.chain(end);
        let stop = stops.take_while(|at| wrap::width(text.split_at(*at).0) <= column).last();
        self.caret = start + stop.unwrap_or(0);
        true
    }

    /// At most `max_rows` rows around the caret, with the bytes in `secret` masked.
    pub fn view(
        &self,
        room: usize,
        max_rows: usize,
        secret: Range<usize>,
    ) -> (Vec<String>, Position) {
        let (rows, row, column) = self.layout(room);
        let first = (row + 1).saturating_sub(max_rows);
        let show = |range: &Range<usize>| {
            let graphemes = self.part(range.clone()).grapheme_indices(true);
            let shown = graphemes.map(|(at, grapheme)| {
                if secret.contains(&(range.start + at)) {
                    "•".repeat(wrap::width(grapheme))
                } else {
                    grapheme.replace('\t', wrap::TAB)
                }
            });
            shown.collect()
        };
        let caret = Position::new(column.min(room) as u16, (row - first) as u16);
        (rows.iter().skip(first).take(max_rows).map(show).collect(), caret)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;
    use crate::tui::keymap::TABLE;

    #[test]
    fn keys_work_on_graphemes_and_words_and_can_be_undone() {
        let mut editor = Editor::default();
        for c in "one two e\u{301}👨‍👩‍👧".chars() {
            editor.insert(&c.to_string());
        }
        let mut after = |action| {
            editor.apply(action);
            editor.text().to_owned()
        };
        assert_eq!(after(Action::Backspace), "one two e\u{301}");
        assert_eq!(after(Action::Backspace), "one two ");
        assert_eq!(after(Action::KillWord), "one ");
        after(Action::LineStart);
        assert_eq!(after(Action::Yank), "two one ");
        assert_eq!(after(Action::Undo), "one ");
        assert_eq!(after(Action::Undo), "one two ");
    }

    #[test]
    fn the_caret_keeps_its_column_across_wide_characters() {
        let mut editor = Editor::with("日本語\nabcd");
        assert!(editor.move_row(-1, 20));
        assert_eq!(editor.before_caret(), "日本");
        assert_eq!(editor.view(20, 5, 0..0).1, Position::new(4, 0));
        assert!(!editor.move_row(-1, 20));
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn the_caret_stays_in_view(steps in prop::collection::vec(("[a \n\t日\u{301}]{0,4}", 0..TABLE.len(), -1..2isize), 0..20)) {
            let mut editor = Editor::default();
            for (text, action, step) in steps {
                editor.insert(&text);
                editor.apply(TABLE[action].0);
                editor.move_row(step, 5);
                let (rows, caret) = editor.view(5, 3, 0..0);
                prop_assert!(usize::from(caret.y) < rows.len() && caret.x <= 5);
            }
        }
    }
}
