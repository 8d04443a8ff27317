//! What the full screen and line mode both do with pasted text.

pub const MAX_PASTE_BYTES: usize = 8_000_000;

/// Terminals paste line ends as `\r`. tmux with extended keys sends them, and tabs, as the
/// sequences for Ctrl+J, Ctrl+M and Ctrl+I.
pub fn with_plain_line_ends(paste: &str) -> String {
    let mut paste = paste.to_owned();
    if paste.contains('\x1b') {
        for (letter, meant) in [(b'j', "\n"), (b'm', "\r"), (b'i', "\t")] {
            let code = letter & 0x1f;
            for form in [format!("{letter};5u"), format!("27;5;{letter}~"), format!("{code}u")] {
                paste = paste.replace(&format!("\x1b[{form}"), meant);
            }
        }
    }
    paste.replace("\r\n", "\n").replace('\r', "\n")
}
