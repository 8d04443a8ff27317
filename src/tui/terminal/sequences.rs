//! The sequences that terminput does not know.

use std::borrow::Cow;

use crate::tui::theme::Shade;

pub const BACKGROUND_QUERY: &str = "\x1b]11;?\x1b\\";
const BACKGROUND_REPLY: &[u8] = b"\x1b]11;";

/// Rewrites a key in the plain form of the kitty protocol, where it comes in another.
pub fn normalise_key(sequence: &[u8]) -> Cow<'_, [u8]> {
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
    Some((codes.nth(1).filter(|_| !is_ascii)?, modifiers))
}

/// tmux with extended keys sends the line ends and tabs of a paste as Ctrl+J, Ctrl+M and Ctrl+I.
pub fn decode_whitespace(mut paste: String) -> String {
    if paste.contains('\x1b') {
        for (letter, meant) in [(b'j', "\n"), (b'm', "\r"), (b'i', "\t")] {
            let code = letter & 0x1f;
            for form in [format!("{letter};5u"), format!("27;5;{letter}~"), format!("{code}u")] {
                paste = paste.replace(&format!("\x1b[{form}"), meant);
            }
        }
    }
    paste
}

pub fn may_be_background(bytes: &[u8]) -> bool {
    bytes.starts_with(BACKGROUND_REPLY) || BACKGROUND_REPLY.starts_with(bytes)
}

/// Takes the reply to [`BACKGROUND_QUERY`] off `bytes`. Returns `None` if it is not whole yet.
pub fn background(bytes: &[u8], max_length: usize) -> Option<(Option<Shade>, &[u8])> {
    let body = bytes.strip_prefix(BACKGROUND_REPLY)?;
    let Some(end) = body.iter().take(max_length).position(u8::is_ascii_control) else {
        return body.get(max_length..).map(|rest| (None, rest));
    };
    let (colour, rest) = body.split_at(end);
    match rest {
        [0x1b] => None,
        [0x07, rest @ ..] | [0x1b, b'\\', rest @ ..] => Some((shade(colour), rest)),
        _ => Some((None, rest)),
    }
}

/// Reads `rgb:RRRR/GGGG/BBBB`, in which the first digit of each level is precise enough.
fn shade(colour: &[u8]) -> Option<Shade> {
    let (_, levels) = str::from_utf8(colour).ok()?.split_once(':')?;
    let mut levels = levels.split('/').map(|level| level.chars().next()?.to_digit(16));
    let brightness = 3 * levels.next()?? + 6 * levels.next()?? + levels.next()??;
    Some(if brightness > 75 { Shade::Light } else { Shade::Dark })
}
