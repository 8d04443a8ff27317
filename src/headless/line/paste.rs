//! Joining the lines of a paste, which a terminal in line mode hands over one by one.

use crate::host::terminal::BracketedPastes;
use crate::present::paste::{self, MAX_PASTE_BYTES};
use crate::text::sanitise;

/// Linux drops the rest of a line that has this many bytes.
const CUT_LINE_BYTES: usize = 4095;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "that is too long for line mode, which takes 4 KB a line and 8 MB in all, so none of it is \
     sent. Press Ctrl+C, then put the text in a file and name it with @."
)]
pub struct TooLong;

#[derive(Debug, Default, PartialEq)]
pub enum Paste {
    #[default]
    None,
    /// It has these lines so far.
    Open(String),
    /// The closing bracket may be lost with the end of a line, so only the user can end this.
    Refused,
}

impl Paste {
    /// Returns what the user has entered, once `line` completes it.
    pub fn add(&mut self, line: String) -> Result<Option<String>, TooLong> {
        let (mut text, was_open) = match std::mem::replace(self, Self::Refused) {
            Self::None => (String::new(), false),
            Self::Open(text) => (text, true),
            Self::Refused => return Ok(None),
        };
        text += &line;
        if line.len() >= CUT_LINE_BYTES || text.len() > MAX_PASTE_BYTES {
            return Err(TooLong);
        }
        let start = line.rfind(BracketedPastes::START);
        let end = line.rfind(BracketedPastes::END);
        if start > end || (was_open && end.is_none()) {
            *self = Self::Open(text + "\n");
            return Ok(None);
        }
        *self = Self::None;
        Ok(Some(sanitise::strip(&paste::with_plain_line_ends(&text)).trim_end().into()))
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn pastes_and_typing_up_to_enter_are_one_text(
        parts in proptest::collection::vec(("[a/ ]{0,3}", "[bé\t\n]{0,6}"), 0..4),
    ) {
        let bracketed = |(typed, pasted): &(_, _)| format!("{typed}\x1b[200~{pasted}\x1b[201~");
        let input: String = parts.iter().map(bracketed).collect();
        let mut paste = Paste::default();
        let texts: Vec<_> = input.split('\n').filter_map(|line| paste.add(line.into()).unwrap()).collect();
        let whole: String = parts.iter().flat_map(|(typed, pasted)| [&**typed, &**pasted]).collect();
        proptest::prop_assert_eq!(texts, [whole.trim_end()]);
    }
}
