//! Turning the terminal's bytes into keys and pastes.
//!
//! Text that arrives faster than anyone types is a paste even without brackets around it, and the
//! line ends in a paste are never Enter.

use std::time::Duration;

use memchr::memmem;
use terminput::{KeyCode, KeyEvent, KeyModifiers};

use super::input::Input;
use super::sequences::{self, ESC};
use crate::host::terminal::BracketedPastes;
use crate::present::paste::{self, MAX_PASTE_BYTES};

/// More text than this in one read may be the start of a paste without brackets.
const MAX_TYPED_BYTES: usize = 64;
const PASTE_START: &[u8] = BracketedPastes::START.as_bytes();
const PASTE_END: &[u8] = BracketedPastes::END.as_bytes();
/// A paste whose closing bracket is lost ends after this much silence.
const BRACKET_TIMEOUT: Duration = Duration::from_secs(1);
/// A paste without brackets ends after this much silence.
const BURST_TIMEOUT: Duration = Duration::from_millis(15);
/// A slow link may deliver the pieces of one sequence 100 ms apart.
const SEQUENCE_TIMEOUT: Duration = Duration::from_millis(130);

/// Whether this kind of terminal puts brackets around pastes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Pastes {
    /// A line and its Enter that come at once were typed ahead, or came over a slow link.
    #[default]
    Bracketed,
    Bare,
}

#[derive(Debug, Default)]
pub struct Decoder {
    pastes: Pastes,
    /// The start of a sequence or a character.
    unread: Vec<u8>,
    /// Text that has come without a pause.
    burst: Vec<u8>,
    in_brackets: bool,
    overflowed: bool,
    pub ready: Vec<Input>,
}

impl Decoder {
    pub fn new(pastes: Pastes) -> Self {
        Self { pastes, ..Self::default() }
    }

    /// Returns how long to wait for more before calling [`Decoder::pause`], if it has to wait.
    pub fn feed(&mut self, bytes: &[u8]) -> Option<Duration> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend(bytes);
        let mut rest = unread.as_slice();
        while let Some(after) = self.step(rest) {
            rest = after;
        }
        self.unread = rest.into();
        let may_go_on = self.burst.len() > MAX_TYPED_BYTES
            || (self.burst.len() > 1 && self.burst.iter().any(is_line_end));
        let is_mid_character = str::from_utf8(&self.burst).is_err();
        if self.in_brackets {
            Some(BRACKET_TIMEOUT)
        } else if is_mid_character || !self.unread.is_empty() {
            Some(SEQUENCE_TIMEOUT)
        } else if may_go_on || self.overflowed {
            Some(BURST_TIMEOUT)
        } else {
            self.end_burst();
            None
        }
    }

    /// Nothing more has come, so what there is must be all.
    pub fn pause(&mut self) {
        let mut unread = std::mem::take(&mut self.unread);
        if self.in_brackets {
            self.gather(&std::mem::take(&mut unread));
        }
        self.end_burst();
        match unread[..] {
            [ESC] | [ESC, ESC] => {
                for _ in unread.iter() {
                    self.press(KeyCode::Esc.into());
                }
            }
            // Keys such as Alt+] send what a longer sequence starts with.
            [ESC, key] if key.is_ascii() => {
                self.press(KeyEvent::new(KeyCode::Char(key.into())).modifiers(KeyModifiers::ALT));
            }
            _ => {}
        }
    }

    /// Takes one thing off `bytes`. `None` if that needs more.
    fn step<'a>(&mut self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        if self.in_brackets {
            let end = memmem::find(bytes, PASTE_END);
            let sure = end.unwrap_or(bytes.len().saturating_sub(PASTE_END.len()));
            let (text, rest) = bytes.split_at(sure);
            self.gather(text);
            return match rest.strip_prefix(PASTE_END) {
                Some(rest) => {
                    self.end_burst();
                    Some(rest)
                }
                None => {
                    if text.is_empty() {
                        None
                    } else {
                        Some(rest)
                    }
                }
            };
        }
        let (text, rest) = bytes.split_at(bytes.iter().take_while(|byte| is_text(byte)).count());
        if !text.is_empty() {
            self.gather(text);
            return Some(rest);
        }
        if bytes.len() < PASTE_START.len() && PASTE_START.starts_with(bytes) {
            return None;
        }
        self.end_burst();
        if let Some(rest) = bytes.strip_prefix(PASTE_START) {
            self.in_brackets = true;
            return Some(rest);
        }
        let (sequence, rest) = bytes.split_at(sequences::length(bytes)?);
        self.ready.extend(sequences::meaning(sequence));
        Some(rest)
    }

    fn press(&mut self, key: KeyEvent) {
        self.ready.push(Input::Key(key.into()));
    }

    fn gather(&mut self, text: &[u8]) {
        self.overflowed |= self.burst.len() + text.len() > MAX_PASTE_BYTES;
        if !self.overflowed {
            self.burst.extend(text);
        }
    }

    fn end_burst(&mut self) {
        let burst = std::mem::take(&mut self.burst);
        let bracketed = std::mem::take(&mut self.in_brackets);
        if std::mem::take(&mut self.overflowed) {
            return self.ready.push(Input::PasteTooLarge);
        }
        let (text, last_key) = match burst.split_last() {
            _ if bracketed => (burst.as_slice(), None),
            Some((last @ (b'\r' | b'\n' | b'\t'), text))
                if text.is_empty()
                    || (self.pastes == Pastes::Bracketed && !text.iter().any(is_line_end)) =>
            {
                (text, sequences::meaning(&[*last]))
            }
            _ => (burst.as_slice(), None),
        };
        let text = paste::with_plain_line_ends(&String::from_utf8_lossy(text));
        match text.parse::<char>() {
            Ok(c) if !bracketed && !c.is_control() && last_key.is_none() => {
                self.press(KeyCode::Char(c).into());
            }
            _ if text.is_empty() => {}
            _ => self.ready.push(Input::Paste(text)),
        }
        self.ready.extend(last_key);
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn is_text(byte: &u8) -> bool {
    !byte.is_ascii_control() || is_line_end(byte) || *byte == b'\t'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn decode<'a>(pastes: Pastes, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let mut decoder = Decoder::new(pastes);
        for chunk in chunks {
            _ = decoder.feed(chunk);
        }
        decoder.pause();
        let show = |input| match input {
            Input::Key(key) => key.to_string(),
            other => format!("{other:?}"),
        };
        decoder.ready.into_iter().map(show).collect()
    }

    #[test]
    fn line_ends_in_a_paste_are_never_enter() {
        let one = |pastes, bytes: &str| decode(pastes, [bytes.as_bytes()]);
        assert_eq!(one(Pastes::Bracketed, "a\rb\r"), [r#"Paste("a\nb\n")"#]);
        assert_eq!(one(Pastes::Bracketed, "\x1b[200~y\r\x1b[201~"), [r#"Paste("y\n")"#]);
        assert_eq!(one(Pastes::Bracketed, "go\r"), [r#"Paste("go")"#, "Enter"]);
        assert_eq!(one(Pastes::Bare, "go\r"), [r#"Paste("go\n")"#]);
        assert_eq!(one(Pastes::Bare, "\r"), ["Enter"]);
        assert_eq!(decode(Pastes::Bracketed, [&b"ab\r"[..], b"c"]), [r#"Paste("ab\nc")"#]);
    }

    #[test]
    fn sequences_become_keys() {
        let keys = decode(Pastes::Bare, [&b"\x1b\r\x1b[13;2u\x1f\x1b[Z\x1b[<64;1;1M\x1b\x1b"[..]]);
        let expected =
            ["Alt+Enter", "Shift+Enter", "Ctrl+_", "Shift+Tab", "Wheel(-3)", "Esc", "Esc"];
        assert_eq!(keys, expected);
    }

    #[test]
    fn other_layouts_and_encodings_give_the_same_keys() {
        let one = |bytes: &str| decode(Pastes::Bracketed, [bytes.as_bytes()]);
        assert_eq!(one("\x1b[1089::99;5u\x1b[1080::98;3u"), ["Ctrl+C", "Alt+B"]);
        // On Dvorak the letter counts, and not where it is.
        assert_eq!(one("\x1b[106::99;5u"), ["Ctrl+J"]);
        assert_eq!(one("\x1b[27;2;13~\x1b[27;5;99~"), ["Shift+Enter", "Ctrl+C"]);
        let pasted = one("\x1b[200~a\x1b[106;5ub\x1b[27;5;109~\x1b[27;5;106~c\x1b[201~");
        assert_eq!(pasted, [r#"Paste("a\nb\nc")"#]);
    }

    #[test]
    fn a_sequence_may_be_cut_anywhere_by_a_slow_link() {
        let light = "\x1b]11;rgb:ffff/ffff/dddd\x1b\\";
        for sequence in ["\x1b[<65;10;10M", "\x1bOA", "\x1b[1;5C", "é", light] {
            let whole = decode(Pastes::Bracketed, [sequence.as_bytes()]);
            assert_eq!(whole.len(), 1);
            for cut in 1..sequence.len() {
                let (start, rest) = sequence.as_bytes().split_at(cut);
                assert!(Decoder::default().feed(start) > Some(Duration::from_millis(100)));
                assert_eq!(decode(Pastes::Bracketed, [start, rest]), whole);
            }
        }
        assert_eq!(decode(Pastes::Bare, [light.as_bytes()]), ["Background(Light)"]);
    }

    #[test]
    fn a_reply_that_nobody_asked_for_is_neither_typed_nor_swallows_typing() {
        let replies = [
            "\x1b]10;rgb:ffff/ffff/ffff\x07",
            "\x1bP>|tmux 3.3\x1b\\",
            "\x1b_Gi=1;OK\x1b\\",
            "\x1b[>0;276;0c",
            "\x1b[?2026;2$y",
            "\x1b[?997;1n",
            "\x1b[3$",
            "\x1bO5C",
        ];
        for reply in replies {
            let bytes = format!("a{reply}z");
            assert_eq!(
                decode(Pastes::Bracketed, bytes.as_bytes().chunks(1)),
                ["A", "Z"],
                "{reply:?}"
            );
        }
    }

    #[test]
    fn keys_that_start_like_something_else_keep_their_meaning() {
        let one = |bytes: &str| decode(Pastes::Bracketed, [bytes.as_bytes()]);
        assert_eq!(one("\x1b\x1b[D\x1b_x\x1bé\x1b]"), ["Alt+Left", "Alt+_", "X", "Alt+É", "Alt+]"]);
        assert_eq!(one("\x1b\x1b[<65;1;1M\x1b[1;\x03"), ["Esc", "Wheel(3)", "Ctrl+C"]);
    }

    #[test]
    fn a_pointer_outside_the_window_is_at_its_edge() {
        let one = |bytes: &str| decode(Pastes::Bracketed, [bytes.as_bytes()]);
        assert_eq!(one("\x1b[<32;0;-4M\x1b[M#!\""), one("\x1b[<32;1;1M\x1b[<0;1;2m"));
        assert_eq!(one("\x1b[<32;1;1M"), ["Mouse(Drag, Position { x: 0, y: 0 })"]);
    }

    #[test]
    fn a_huge_paste_is_refused_whole() {
        let huge = vec![b'\r'; MAX_PASTE_BYTES + 1];
        assert_eq!(decode(Pastes::Bare, [PASTE_START, &huge, PASTE_END]), ["PasteTooLarge"]);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_bracketed_paste_survives_any_chunking(text in "[a-cé😀\n\x1b\\[2]{1,30}", size in 1..9usize) {
            let bytes = [PASTE_START, text.as_bytes(), PASTE_END].concat();
            prop_assert_eq!(decode(Pastes::Bare, bytes.chunks(size)), [format!("Paste({text:?})")]);
        }

        #[test]
        fn any_control_sequence_is_one_input_at_most(sequence in "\x1b\\[[<?>]?[0-9]{1,2}([;:][0-9]{0,5}){0,4}[@-~]") {
            let inputs = decode(Pastes::Bracketed, format!("{sequence}z").as_bytes().chunks(1));
            prop_assert!(inputs.len() <= 2 && inputs.last().unwrap() == "Z", "{inputs:?}");
        }

        #[test]
        fn after_any_noise_keys_work_again(noise in "(\x1b\\[?|\x1b\\]11;|27;|[0-9;<:/]|[Mm~uOPR$]|\\PC){0,30}") {
            let mut decoder = Decoder::default();
            decoder.feed(noise.as_bytes());
            decoder.pause();
            decoder.feed(b"x");
            let x = Input::Key(KeyEvent::new(KeyCode::Char('x')).into());
            prop_assert_eq!(decoder.ready.last(), Some(&x));
        }
    }
}
