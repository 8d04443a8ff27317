//! Where an escape sequence ends, and what it means.
//!
//! The end is found from the sequence's form alone, so that no part of an unknown one is typed.

use std::borrow::Cow;

use ratatui::layout::Position;
use terminput::Event;

use super::input::{Button, Input};
use crate::tui::theme::Shade;

pub const ESC: u8 = 0x1b;
const BELL: u8 = 0x07;
pub const BACKGROUND_QUERY: &str = "\x1b]11;?\x1b\\";
const MAX_LENGTH: usize = 256;
const WHEEL_ROWS: isize = 3;

/// The length of the sequence or control character that `bytes` starts with, once it is whole.
pub fn length(bytes: &[u8]) -> Option<usize> {
    match bytes.get(..MAX_LENGTH) {
        Some(start) => Some(length_by_form(start).unwrap_or(MAX_LENGTH)),
        None => length_by_form(bytes),
    }
}

fn length_by_form(bytes: &[u8]) -> Option<usize> {
    let fixed = |length| if bytes.len() >= length { Some(length) } else { None };
    match bytes {
        [ESC] | [ESC, ESC | b']' | b'P' | b'_'] | [ESC, ESC, b'['] => None,
        // These are Alt with an arrow, F1 to F5 on the Linux console, and Shift with a key in rxvt.
        [ESC, ESC, b'[', b'A'..=b'D', ..]
        | [ESC, b'[', b'[', ..]
        | [ESC, b'[', b'1'..=b'9', b'$', ..] => fixed(4),
        [ESC, ESC, ..] => Some(1),
        // The oldest form of mouse report has three raw bytes.
        [ESC, b'[', b'M', ..] => fixed(6),
        [ESC, b'[' | b'O', rest @ ..] => {
            let end = rest.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
            // A key such as Ctrl+C breaks the sequence off, and is no part of it.
            Some(2 + end + usize::from(rest[end].is_ascii_graphic()))
        }
        // These replies carry a string.
        [ESC, b']' | b'P' | b'_', b'0'..=b'9' | b'>' | b'!' | b'G', rest @ ..] => {
            let end = rest.iter().position(u8::is_ascii_control)?;
            match rest[end..] {
                [ESC] => None,
                [BELL, ..] => Some(3 + end + 1),
                [ESC, b'\\', ..] => Some(3 + end + 2),
                _ => Some(3 + end),
            }
        }
        // Alt comes before one character, whose first byte tells its length.
        [ESC, first, ..] => fixed(1 + first.leading_ones().clamp(1, 4) as usize),
        _ => fixed(1),
    }
}

/// terminput reads the keys. It is kept from the mouse, as it overflows on a column of 0.
pub fn meaning(sequence: &[u8]) -> Option<Input> {
    match sequence {
        [ESC, b']', b'1', b'1', b';', colour @ ..] => shade(colour).map(Input::Background),
        [ESC, b'[', b'M', code, x, y] => {
            mouse([code, x, y].map(|byte| i32::from(*byte) - 32), false)
        }
        [ESC, b'[', b'<', numbers @ .., end @ (b'M' | b'm')] => {
            let numbers = str::from_utf8(numbers).ok()?.split(';').flat_map(str::parse);
            mouse(numbers.collect::<Vec<i32>>().try_into().ok()?, *end == b'm')
        }
        [ESC, b']' | b'P' | b'_', _, ..] | [ESC, b'[', .., b'M'] => None,
        [ESC, ESC, b'[', arrow] => meaning(&[b"\x1b[1;3", &[*arrow][..]].concat()),
        _ => match Event::parse_from(&normalise_key(sequence)).ok()?? {
            Event::Key(key) => Some(Input::Key(key.into())),
            Event::FocusGained => Some(Input::Focus(true)),
            Event::FocusLost => Some(Input::Focus(false)),
            _ => None,
        },
    }
}

/// Columns and rows count from 1, and may be less while a drag is outside the window.
fn mouse([code, column, row]: [i32; 3], is_release: bool) -> Option<Input> {
    const MODIFIER_BITS: i32 = 0b1_1100;
    let [x, y] = [column, row].map(|number| number.clamp(1, u16::MAX.into()) as u16 - 1);
    let button = match (code & !MODIFIER_BITS, is_release) {
        (0, false) => Button::Press,
        (0, true) | (3, _) => Button::Release,
        (32, _) => Button::Drag,
        (64, false) => return Some(Input::Wheel(-WHEEL_ROWS)),
        (65, false) => return Some(Input::Wheel(WHEEL_ROWS)),
        _ => return None,
    };
    Some(Input::Mouse(button, Position::new(x, y)))
}

/// Rewrites a key in the plain form of the kitty protocol, where it comes in another.
fn normalise_key(sequence: &[u8]) -> Cow<'_, [u8]> {
    let parameters = str::from_utf8(sequence).ok().and_then(|text| text.strip_prefix("\x1b["));
    match parameters.and_then(|text| xterm_key(text).or_else(|| base_layout_key(text))) {
        Some((code, modifiers)) => format!("\x1b[{code};{modifiers}u").into_bytes().into(),
        None => sequence.into(),
    }
}

/// Reads `27;MODIFIERS;CODE~`.
fn xterm_key(text: &str) -> Option<(&str, &str)> {
    let (modifiers, code) = text.strip_prefix("27;")?.strip_suffix('~')?.split_once(';')?;
    Some((code, modifiers))
}

/// Reads `CODE:SHIFTED:BASE;MODIFIERSu`. A letter outside ASCII has no binding, so the key that
/// is in its place on a US keyboard counts instead.
fn base_layout_key(text: &str) -> Option<(&str, &str)> {
    let (codes, modifiers) = text.strip_suffix('u')?.split_once(';')?;
    let mut codes = codes.split(':');
    let is_ascii = codes.next()?.parse::<u32>().ok()? < 128;
    if is_ascii { None } else { Some((codes.nth(1)?, modifiers)) }
}

/// Reads `rgb:RRRR/GGGG/BBBB`, in which the first digit of each level is precise enough.
fn shade(colour: &[u8]) -> Option<Shade> {
    let (_, levels) = str::from_utf8(colour).ok()?.split_once(':')?;
    let mut levels = levels.split('/').map(|level| level.chars().next()?.to_digit(16));
    let brightness = 3 * levels.next()?? + 6 * levels.next()?? + levels.next()??;
    Some(if brightness > 75 { Shade::Light } else { Shade::Dark })
}
