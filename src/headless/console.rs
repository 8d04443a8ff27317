//! Printing to the standard streams. All text is cleaned, and a closed stream is no panic.

use std::io::{self, Write};

use crate::protocol::{Entry, Event, Level, Message, Outcome};
use crate::session::transcript;
use crate::text::{human, sanitise, truncate};

/// Prints a line on stdout. A reader that has gone, as `head` does, is not an error.
pub fn out(text: &str) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{}", sanitise::strip(text)) {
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

/// A line about what the engine is doing, for the events that deserve one.
pub fn progress(event: &Event) -> Option<String> {
    let call =
        |tool, subject| format!("[{tool}] {}", sanitise::reveal(&truncate::one_line(subject, 200)));
    match event {
        Event::ToolStart { intent, .. } => Some(call(&intent.tool, &intent.subject)),
        Event::Retry { attempt, retries, delay_ms, reason } => Some(format!(
            "{reason}; retry {attempt} of {retries} in {}",
            human::duration(*delay_ms)
        )),
        Event::Working { what } => Some(format!("{what}...")),
        Event::Notice { level: Level::Info, text } => Some(text.clone()),
        Event::Notice { level, text } => Some(format!("{level}: {text}")),
        Event::Entry { record } => match (&record.entry, record.message()) {
            (Entry::RunEnd(run), _) => Some(match &run.error {
                Some(error) => format!("error: {error}"),
                None => transcript::run_line(run),
            }),
            (_, Some(Message::Tool(result))) if result.outcome != Outcome::Ok => {
                let why = match result.detail.exit_code {
                    Some(_) => transcript::outcome(result),
                    None => truncate::one_line(&result.text, 200),
                };
                Some(format!("{}: {why}", call(&result.tool, &result.detail.subject)))
            }
            (_, Some(Message::Tool(result))) if !result.detail.changed.is_empty() => {
                Some(format!("changed: {}", result.detail.changed.join(", ")))
            }
            _ => None,
        },
        _ => None,
    }
}
