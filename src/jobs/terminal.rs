//! A job's terminal.

use std::num::NonZeroU16;
use std::sync::Arc;

use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents};
use vt100::{Callbacks, Parser, Screen};

use super::typed::Typed;
use crate::host::pty::{Pty, Size};
use crate::protocol::JobInput;
use crate::text::sanitise;

pub struct Terminal {
    pty: Arc<Pty>,
    parser: Parser<Scrolled>,
    typed: Typed,
}

/// What a piece of output has led to.
pub struct Effects {
    /// The text that has left the top of the screen.
    pub scrolled: String,
    /// The terminal's answers to the program's questions.
    pub replies: String,
}

#[derive(Default)]
struct Scrolled {
    text: String,
    state: BasicFormattedCaptureState,
    replies: String,
}

impl Callbacks for Scrolled {
    fn on_scroll(&mut self, row: RowContents<'_>, is_full_screen: bool) {
        if !is_full_screen {
            // Writing to a string cannot fail.
            _ = row.write_formatted_basic(&mut self.text, &mut self.state);
        }
    }

    /// Line editors wait for the answers to these two questions.
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, parameters, action) {
            (None, [[6]], 'n') => self.replies += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, [] | [[0]], 'c') => self.replies += "\x1b[?6c",
            _ => {}
        }
    }
}

impl Terminal {
    pub fn new(pty: Arc<Pty>) -> Self {
        let Size { rows, columns } = pty.size;
        let [rows, columns] =
            [rows, columns].map(|n| NonZeroU16::new(n).unwrap_or(NonZeroU16::MIN));
        let parser = Parser::new_with_callbacks(rows, columns, 0, Scrolled::default());
        Self { pty, parser, typed: Typed::default() }
    }

    pub fn process(&mut self, bytes: &[u8]) -> Effects {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = piece.strip_suffix(b"\n");
            self.parser.process(line.unwrap_or(piece));
            if line.is_some() {
                if self.typed.is_in_line() {
                    self.typed.note_newline(&self.current_line(), self.pty.reads_lines());
                }
                self.parser.process(b"\n");
            }
        }
        let Scrolled { text, replies, .. } = self.parser.callbacks_mut();
        Effects { scrolled: std::mem::take(text), replies: std::mem::take(replies) }
    }

    /// The line that the cursor is in, with all the rows over which it wraps.
    fn current_line(&self) -> String {
        let screen = self.parser.screen();
        let (row, _) = screen.cursor_position();
        let Size { rows, columns } = self.pty.size;
        let first = (0..row).rev().take_while(|row| screen.row_wrapped(*row)).last();
        let last = (row..rows).find(|row| !screen.row_wrapped(*row));
        screen.contents_between(first.unwrap_or(row), 0, last.unwrap_or(row), columns)
    }

    /// What a keyboard would send for `keys`, in which a newline stands for Enter.
    pub fn encode(&self, keys: &str) -> String {
        let mut keys = keys.replace("\r\n", "\r").replace('\n', "\r");
        if self.parser.screen().application_cursor() {
            for arrow in ['A', 'B', 'C', 'D'] {
                keys = keys.replace(&format!("\x1b[{arrow}"), &format!("\x1bO{arrow}"));
            }
        }
        keys
    }

    /// Call this before the user's encoded `keys` reach the program.
    pub fn note_typed(&mut self, keys: &str) {
        let screen = self.parser.screen();
        if screen.alternate_screen() {
            self.typed.note_on_full_screen(keys);
        } else {
            let (row, column) = screen.cursor_position();
            let prompt = screen.contents_between(row, 0, row, column);
            self.typed.note(keys, &prompt, self.pty.reads_lines());
        }
    }

    /// `text` came from this terminal.
    pub fn without_typed(&self, text: String) -> String {
        if self.is_full_screen() {
            self.typed.hide_on_full_screen(text)
        } else {
            self.typed.hide(text, &self.current_line())
        }
    }

    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    pub fn input(&self) -> JobInput {
        if self.is_full_screen() {
            JobInput::FullScreen
        } else if self.pty.reads_lines() {
            JobInput::Lines
        } else {
            JobInput::Keys
        }
    }

    /// The screen, as it goes on from the text that has scrolled off it.
    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        if screen.alternate_screen() {
            return screen.contents();
        }
        let mut text = String::new();
        let mut state = self.parser.callbacks().state.clone();
        let range = BasicFormattedCaptureRange::Full(&mut state);
        _ = screen.write_contents_formatted_basic(&mut text, range);
        sanitise::strip(&text).trim_end_matches('\n').into()
    }

    /// The rows that are in use, and the cursor's column and distance from the last.
    pub fn rows(&self) -> (Vec<String>, Option<(u16, u16)>) {
        let screen = self.parser.screen();
        let (row, column) = screen.cursor_position();
        let mut rows: Vec<_> = screen.rows(0, self.pty.size.columns).collect();
        let last = rows.iter().rposition(|text| !text.trim().is_empty()).unwrap_or(0) as u16;
        let below = last.saturating_sub(row);
        rows.truncate(usize::from(row + below) + 1);
        (rows, if screen.hide_cursor() { None } else { Some((column, below)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::process::{self, Running};

    fn terminal() -> Terminal {
        let size = Size { rows: 3, columns: 40 };
        let command = process::shell("", "/".as_ref());
        Terminal::new(Arc::new(Running::start_on_terminal(command, size, None).unwrap().1))
    }

    /// What the model reads after each step's keys were typed and its output has come.
    fn seen(steps: &[(&str, &str)]) -> String {
        let mut terminal = terminal();
        let mut scrolled = String::new();
        for (keys, output) in steps {
            terminal.note_typed(keys);
            scrolled += &terminal.process(output.as_bytes()).scrolled;
        }
        let text =
            terminal.without_typed(sanitise::strip(&scrolled).to_string() + &terminal.text());
        text.replace("[typed by the user]", "*")
    }

    #[tokio::test]
    async fn the_model_gets_neither_the_echo_nor_a_repeat_of_what_the_user_types() {
        let prompt = ("", "Token? ");
        assert_eq!(seen(&[prompt, ("s3", "s3")]), "Token? *");
        let corrected =
            [prompt, ("s3crex", "s3crex"), ("\x7f", "\x08 \x08"), ("t\r", "t\r\nSaved s3cret")];
        assert_eq!(seen(&corrected), "Token? *\nSaved *");
        let unechoed = [prompt, ("oops", ""), ("\x15", ""), ("s3cret\r", "\r\nSaved s3cret")];
        assert_eq!(seen(&unechoed), "Token? \nSaved *");
        let shortened = [prompt, ("my word\x17own\r", "my own\r\n")];
        assert_eq!(seen(&shortened), "Token? *");
    }

    #[tokio::test]
    async fn typing_hides_no_real_output() {
        assert_eq!(seen(&[("", "ok? "), ("y", "y failed\r\nyes")]), "ok? * failed\nyes");
        assert_eq!(seen(&[("next", "next"), ("", "1\r\n2")]), "*1\n2");
        assert_eq!(seen(&[("a\x15\t", ""), ("", "one\r\ntwo\r\n")]), "one\ntwo");
        let editor = [("", "\x1b[?1049h"), ("imine", "mine")];
        assert_eq!(seen(&editor), "*");
        assert_eq!(seen(&[&editor[..], &[(":x\r", "\x1b[?1049ldone")]].concat()), "done");
    }

    #[tokio::test]
    async fn a_program_that_asks_for_the_cursor_is_answered() {
        assert_eq!(terminal().process(b"a\r\nbc\x1b[6n").replies, "\x1b[2;3R");
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn any_output_and_any_keys_leave_printable_text(
            pieces in proptest::collection::vec(
                "(\x1b\\[(\\?1049|[0-9;]{0,5})[a-nrA-M@PX]|\x1b[78M]|[\r\n\x08\x7f\ta世\u{301}]){0,30}",
                0..8,
            ),
        ) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let _entered = runtime.enter();
            let mut terminal = terminal();
            for pair in pieces.chunks(2) {
                terminal.process(pair[0].as_bytes());
                terminal.note_typed(pair.get(1).map_or("", String::as_str));
            }
            let (rows, _) = terminal.rows();
            let text = terminal.without_typed(terminal.text()) + &rows.concat();
            assert!(rows.len() <= 3 && sanitise::strip(&text) == text, "{text:?}");
        }
    }
}
