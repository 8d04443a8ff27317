//! Making outside text safe to print. No function here lets a control character through
//! other than newline and tab.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

fn is_unsafe(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || reorders
}

/// Drops escape sequences and control characters.
pub fn strip(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '\x1b' {
            skip_sequence(&mut chars);
        } else if !is_unsafe(c) {
            clean.push(c);
        }
    }
    clean.into()
}

/// A sequence never swallows a newline, so a damaged one costs a line at most.
fn skip_sequence(chars: &mut Peekable<Chars>) {
    match chars.next_if(char::is_ascii_graphic) {
        Some('[') => {
            while chars.next_if(|c| matches!(c, ' '..='?')).is_some() {}
            chars.next_if(|c| matches!(c, '@'..='~'));
        }
        Some(']' | 'P' | '_' | '^' | 'X') => while chars.next_if(|c| !c.is_control()).is_some() {},
        Some('(' | ')') => drop(chars.next_if(char::is_ascii_graphic)),
        _ => {}
    }
}

/// Shows control characters as symbols, for text that is up for approval and must hide nothing.
pub fn reveal(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let symbol = |c: char| match c {
        _ if !is_unsafe(c) => c,
        '\0'..' ' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ => char::REPLACEMENT_CHARACTER,
    };
    text.chars().map(symbol).collect::<String>().into()
}

/// JSON with the characters escaped that a terminal would obey, or a reader take for a line end.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    let needs_escape = |c| is_unsafe(c) || matches!(c, '\u{2028}' | '\u{2029}');
    if !json.contains(needs_escape) {
        return json.into();
    }
    let escape = |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect::<String>().into()
}

/// What a terminal would be left showing: of a line redrawn with `\r`, only the last state.
pub fn terminal_output(text: &str) -> String {
    let last_state = |line: &str| {
        let mut states = line.rsplit('\r').map(strip);
        states.find(|state| !state.is_empty()).unwrap_or_default().into_owned()
    };
    text.split('\n').map(last_state).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_are_dropped_and_text_is_kept() {
        assert_eq!(strip("a\x1b[31mb\x1b]0;title\x07c\x1b]8;;x\x1b\\d\0\u{9b}\n"), "abcd\n");
        assert_eq!(strip("\x1b]never closed\nnext"), "\nnext");
    }

    #[test]
    fn a_command_cannot_hide_behind_controls() {
        assert_eq!(reveal("rm x\r\x1b[Kls"), "rm x␍␛[Kls");
    }

    #[test]
    fn progress_lines_keep_their_last_state() {
        assert_eq!(terminal_output("10%\r100%\r\ndone\n"), "100%\ndone\n");
    }
}
