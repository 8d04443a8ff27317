//! The user's `!command` while it has the keyboard.

use crate::host::terminal::Hidden;
use crate::present::console;
use crate::text::{screen, truncate};

/// A flood is thinned out to this much at a time.
const MAX_SHOWN_BYTES: usize = 8000;

pub struct Attached {
    pub job: usize,
    shown: String,
    /// The command's own terminal echoes what is typed, unless that is a password.
    _hidden: Hidden,
}

impl Attached {
    pub fn new(job: usize) -> Self {
        Self { job, shown: String::new(), _hidden: Hidden::begin() }
    }

    pub fn show(&mut self, text: String) {
        console::prompt(truncate::tail(screen::unseen(&self.shown, &text), MAX_SHOWN_BYTES));
        self.shown = text;
    }

    pub fn has_shown_output(&self) -> bool {
        !self.shown.is_empty()
    }
}
