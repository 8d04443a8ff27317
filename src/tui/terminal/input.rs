//! What the terminal has to tell, once its bytes are decoded.

use ratatui::layout::Position;

use crate::tui::keymap::Key;
use crate::tui::theme::Shade;

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Key(Key),
    Paste(String),
    PasteTooLarge,
    /// Rows to scroll; up is negative.
    Wheel(isize),
    Mouse(Button, Position),
    Focus(bool),
    /// The terminal has told the colour of its background.
    Background(Shade),
}

/// What the left mouse button does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Button {
    Press,
    Drag,
    Release,
}
