//! A job's terminal. The user and the model each have a screen of their own, because the model's must
//! lack what the user types.

use std::num::NonZeroU16;
use std::sync::Arc;

use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents};
use vt100::{Callbacks, Parser, Screen};

use crate::host::pty::{Pty, Size};
use crate::protocol::JobInput;
use crate::text::sanitise;

/// What the model and the log have in place of the user's typing.
const TYPED: &str = "[typed by the user]";
/// A shorter line, such as `y`, is hidden only where it is echoed.
const MIN_SECRET_LENGTH: usize = 4;
const MAX_TYPED_LINES: usize = 100;

pub struct Terminal {
    pty: Arc<Pty>,
    users: Parser<Scrolled>,
    models: Parser<Scrolled>,
    typing: Typing,
}

/// What a piece of output has led to.
pub struct Effects {
    /// The text that has left the top of each screen.
    pub scrolled_for_user: String,
    pub scrolled_for_model: String,
    /// The terminal's answers to the program's questions.
    pub replies: String,
}

#[derive(Default)]
struct Scrolled {
    text: String,
    state: BasicFormattedCaptureState,
    replies: String,
}

/// What the user has typed.
#[derive(Default)]
struct Typing {
    /// The last is the line that is being typed.
    lines: Vec<String>,
    /// The lines of output to come that are the echo of whole lines.
    echoed_lines: usize,
    /// Whether the echo of a part of a line follows those.
    is_echoing: bool,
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
        let screen = || Parser::new_with_callbacks(rows, columns, 0, Scrolled::default());
        Self { pty, users: screen(), models: screen(), typing: Typing::default() }
    }

    pub fn process(&mut self, bytes: &[u8]) -> Effects {
        self.users.process(bytes);
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            if self.typing.echoed_lines == 0 && !self.typing.is_echoing {
                self.models.process(line);
            } else if line.ends_with(b"\n") {
                self.typing.note_echoed_line();
                self.models.process(format!("{TYPED}\r\n").as_bytes());
            }
        }
        let (users, models) = (self.users.callbacks_mut(), self.models.callbacks_mut());
        models.replies.clear();
        Effects {
            scrolled_for_user: std::mem::take(&mut users.text),
            scrolled_for_model: std::mem::take(&mut models.text),
            replies: std::mem::take(&mut users.replies),
        }
    }

    /// What a keyboard would send for `keys`, in which a newline stands for Enter.
    pub fn encode(&self, keys: &str) -> String {
        let mut keys = keys.replace("\r\n", "\r").replace('\n', "\r");
        if self.users.screen().application_cursor() {
            for arrow in ['A', 'B', 'C', 'D'] {
                keys = keys.replace(&format!("\x1b[{arrow}"), &format!("\x1bO{arrow}"));
            }
        }
        keys
    }

    /// Call this before the user's encoded `keys` reach the program.
    pub fn note_typed(&mut self, keys: &str) {
        self.typing.note(keys, !self.pty.reads_password());
    }

    /// A program may print what the user typed again, as one does that redraws its prompt.
    pub fn without_typed(&self, mut text: String) -> String {
        let mut lines: Vec<_> = self.typing.lines.iter().map(|line| line.trim()).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        for line in lines {
            if line.len() >= MIN_SECRET_LENGTH && !TYPED.contains(line) {
                text = text.replace(line, TYPED);
            }
        }
        text
    }

    pub fn is_full_screen(&self) -> bool {
        self.users.screen().alternate_screen()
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

    /// The model's screen, as it goes on from the text that has scrolled off it.
    pub fn models_text(&self) -> String {
        text_of(&self.models)
    }

    /// The same for the user's screen.
    pub fn users_text(&self) -> String {
        text_of(&self.users)
    }

    /// The rows of the user's screen that are in use, and the cursor's column and distance from the last.
    pub fn users_rows(&self) -> (Vec<String>, Option<(u16, u16)>) {
        let screen = self.users.screen();
        let (row, column) = screen.cursor_position();
        let mut rows: Vec<_> = screen.rows(0, self.pty.size.columns).collect();
        let last = rows.iter().rposition(|text| !text.trim().is_empty()).unwrap_or(0) as u16;
        let below = last.saturating_sub(row);
        rows.truncate(usize::from(row + below) + 1);
        (rows, if screen.hide_cursor() { None } else { Some((column, below)) })
    }
}

fn text_of(parser: &Parser<Scrolled>) -> String {
    let screen = parser.screen();
    if screen.alternate_screen() {
        return screen.contents();
    }
    let mut text = String::new();
    let mut state = parser.callbacks().state.clone();
    _ = screen
        .write_contents_formatted_basic(&mut text, BasicFormattedCaptureRange::Full(&mut state));
    sanitise::strip(&text).trim_end_matches('\n').into()
}

impl Typing {
    fn note(&mut self, keys: &str, is_echoed: bool) {
        if self.lines.is_empty() {
            self.lines.push(String::new());
        }
        // An arrow key is a sequence of printable characters.
        let keys = if keys.starts_with('\x1b') { "" } else { keys };
        for key in keys.chars() {
            let Some(line) = self.lines.last_mut() else { return };
            match key {
                '\r' => {
                    self.lines.push(String::new());
                    self.echoed_lines += usize::from(is_echoed);
                    self.is_echoing = false;
                }
                '\x7f' | '\x08' => _ = line.pop(),
                _ if key.is_control() => {}
                _ => {
                    line.push(key);
                    self.is_echoing = is_echoed;
                }
            }
        }
        self.lines.drain(..self.lines.len().saturating_sub(MAX_TYPED_LINES));
    }

    /// A program that acts on a single key gets no Enter, so any new line ends that echo.
    fn note_echoed_line(&mut self) {
        match self.echoed_lines {
            0 => self.is_echoing = false,
            _ => self.echoed_lines -= 1,
        }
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

    #[tokio::test]
    async fn the_model_gets_neither_the_echo_nor_a_repeat_of_what_the_user_types() {
        let mut terminal = terminal();
        terminal.process(b"Token? ");
        for key in "s3crex\x7ft\r".chars() {
            terminal.note_typed(&key.to_string());
            terminal.process(key.to_string().replace('\r', "\r\n").as_bytes());
            assert!(!terminal.models_text().contains("s3"));
        }
        terminal.process(b"Saved s3cret");
        let text = terminal.without_typed(terminal.models_text());
        assert_eq!(text, format!("Token? {TYPED}\nSaved {TYPED}"));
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
            let (rows, _) = terminal.users_rows();
            let text = terminal.without_typed(terminal.models_text()) + &rows.concat();
            assert!(rows.len() <= 3 && sanitise::strip(&text) == text, "{text:?}");
        }
    }
}
