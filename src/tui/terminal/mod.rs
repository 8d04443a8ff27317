//! Owning the terminal, and giving it back however the program ends. It is asked only for its
//! background colour, and nothing waits for the answer.

mod decode;
mod input;
mod keyboard;
mod sequences;

use std::io::{self, BufWriter, Stdout, Write};

use crossterm::event::{
    DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::style::Print;
use crossterm::terminal::{
    BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{cursor, execute, queue, terminal};
#[cfg(test)]
pub use decode::Decoder;
pub use input::{Button, Input};
pub use keyboard::Keyboard;
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;

use crate::config::variable;
use crate::host::OrLog;
use crate::text::sanitise;

/// Buttons, drags and the wheel only. crossterm's capture would also wake us for every movement.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";
const SAVE_TITLE: &str = "\x1b[22;2t";
/// The title is emptied first, for terminals that keep no stack of titles.
const RESTORE_TITLE: &str = "\x1b]2;\x1b\\\x1b[23;2t";

/// Whether this is a console that predates bracketed pastes and hyperlinks.
pub fn is_old() -> bool {
    let term = variable("TERM").unwrap_or_default();
    ["linux", "vt", "ansi", "cons"].iter().any(|old| term.starts_with(old))
}

/// The terminal while the program has it. Dropping this restores it.
pub struct Terminal {
    /// ratatui's own clean-up prints, and so panics, when the terminal has gone.
    screen: std::mem::ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    mouse: bool,
    title: String,
}

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = std::mem::ManuallyDrop::new(ratatui::Terminal::new(backend)?);
        let mut terminal = Self { screen, mouse: true, title: String::new() };
        terminal.enter()?;
        Ok(terminal)
    }

    pub fn enter(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        execute!(
            self.screen.backend_mut(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            EnableFocusChange,
            // These tell Shift+Enter from Enter, and name the Latin letter of a key on another
            // layout. Terminals that do not know how ignore them.
            PushKeyboardEnhancementFlags(
                KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES
                    | KeyboardEnhancementFlags::REPORT_ALTERNATE_KEYS
            ),
            Print(if self.mouse { MOUSE_ON } else { "" }),
            Print(if is_old() { "" } else { SAVE_TITLE }),
        )?;
        self.title.clear();
        let size = self.screen.size()?;
        self.screen.resize(size.into())
    }

    pub fn leave(&mut self) {
        execute!(
            self.screen.backend_mut(),
            EndSynchronizedUpdate,
            Print(MOUSE_OFF),
            Print(if is_old() { "" } else { RESTORE_TITLE }),
            PopKeyboardEnhancementFlags,
            DisableFocusChange,
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show,
        )
        .or_log("restore the screen");
        terminal::disable_raw_mode().or_log("leave raw mode");
    }

    pub fn draw(&mut self, view: impl FnOnce(&mut Frame)) -> io::Result<()> {
        queue!(self.screen.backend_mut(), BeginSynchronizedUpdate)?;
        self.screen.draw(view)?;
        execute!(self.screen.backend_mut(), EndSynchronizedUpdate)
    }

    /// The answer, if there is one, comes as [`Input::Background`].
    pub fn ask_for_background(&mut self) -> io::Result<()> {
        self.send(sequences::BACKGROUND_QUERY)
    }

    pub fn capture_mouse(&mut self, on: bool) -> io::Result<()> {
        self.mouse = on;
        self.send(if on { MOUSE_ON } else { MOUSE_OFF })
    }

    pub fn set_title(&mut self, title: String) -> io::Result<()> {
        if title == self.title || is_old() {
            return Ok(());
        }
        self.send(&format!("\x1b]2;{}\x1b\\", sanitise::strip(&title).replace(['\n', '\t'], " ")))?;
        self.title = title;
        Ok(())
    }

    /// A desktop notification where the terminal has them, and the bell.
    pub fn notify(&mut self, text: &'static str) -> io::Result<()> {
        self.send(&format!("\x1b]9;{text}\x1b\\\x07"))
    }

    fn send(&mut self, sequence: &str) -> io::Result<()> {
        let output = self.screen.backend_mut();
        output.write_all(sequence.as_bytes())?;
        output.flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.leave();
    }
}
