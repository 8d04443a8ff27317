//! Printing to the standard streams. All text is cleaned, and a closed stream is no panic.

use std::io::{self, Write};

use crate::text::sanitise;

/// Prints a line on stdout. A reader that has gone, as `head` does, is not an error.
pub fn out(text: &str) -> io::Result<()> {
    write_line(&sanitise::strip(text))
}

/// Prints a value as a line of JSON, with none of its text lost.
pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    json_text(&serde_json::to_string(value)?)
}

pub fn json_text(line: &str) -> io::Result<()> {
    write_line(&sanitise::escape_json(line))
}

fn write_line(line: &str) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints a line on stderr.
pub fn err(text: &str) {
    _ = writeln!(io::stderr().lock(), "{}", sanitise::strip(text));
}

/// Prints on stderr, leaving the line open for the user's answer.
pub fn prompt(text: &str) {
    _ = write!(io::stderr().lock(), "{}", sanitise::strip(text));
}
