//! Copying text, with a program of the system or through the terminal.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::config::variable;
use crate::host;
use crate::text::human;

/// Puts `text` on the clipboard, and says how that went.
pub async fn copy(text: String) -> Result<String> {
    let size = human::plural(text.lines().count(), "line");
    let sequence = format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(&text));
    // Over SSH, a clipboard program would fill the wrong computer's clipboard.
    let is_local = variable("SSH_CONNECTION").is_none();
    if is_local && host::blocking(move || host::clipboard::copy(&text)).await {
        return Ok(format!("Copied {size}."));
    }
    let mut stdout = io::stdout();
    ensure!(stdout.is_terminal(), "There is no clipboard here. /export writes a file instead.");
    stdout.write_all(sequence.as_bytes()).and_then(|()| stdout.flush())?;
    Ok(format!("Sent {size} to the terminal's clipboard."))
}
