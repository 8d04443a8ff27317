//! Printing to the standard streams. All text is cleaned, and a closed stream is no panic.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::wording::{self, Account};
use crate::config::variable;
use crate::host::clipboard;
use crate::protocol::{Entry, Event, Level, Message, Outcome, ToolResult, Usage};
use crate::session::transcript;
use crate::text::{human, sanitise, truncate};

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
                Some(error) if run.check.is_some() => {
                    format!("error: {error}\n{}", transcript::run_line(run))
                }
                Some(error) => format!("error: {error}"),
                None => transcript::run_line(run),
            }),
            (entry @ (Entry::Prune { .. } | Entry::Compact(_) | Entry::Attempt { .. }), _) => {
                transcript::event_line(entry)
            }
            (_, Some(Message::Tool(result))) if result.outcome != Outcome::Ok => {
                let why = match result.detail.exit_code {
                    Some(_) => transcript::outcome(result),
                    None => {
                        let Account { output, notes } = wording::of_result(&result.text);
                        let words = if notes.is_empty() { output } else { notes.join(" ") };
                        let words =
                            if words.is_empty() { result.outcome.to_string() } else { words };
                        truncate::one_line(&words, 200)
                    }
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

/// A line for `/debug`. It has sizes and counts, and never what was said, so never a key.
pub fn debug(event: &Event) -> Option<String> {
    Some(match event {
        Event::RunStart => "run started".into(),
        Event::Request { turn, messages, tokens } => {
            format!(
                "request {turn}: {}, about {tokens} tokens",
                human::plural(*messages, "message")
            )
        }
        Event::Retry { attempt, delay_ms, .. } => format!("retry {attempt} in {delay_ms}ms"),
        Event::Working { what } => what.clone(),
        Event::ToolStart { call_id, intent } => format!("start {} {call_id}", intent.tool),
        Event::Approval { approval, .. } => format!("approval wanted for {}", approval.call_id),
        Event::Entry { record } => match (&record.entry, record.message()) {
            (_, Some(Message::User(user))) => format!("input: {} bytes", user.full_text().len()),
            (_, Some(Message::Assistant(reply))) => {
                let Usage { input, output, cache_read, cache_write, .. } = reply.usage;
                let calls = human::plural(reply.calls.len(), "call");
                format!(
                    "reply: {calls}, {input} in, {output} out, cache {cache_read} read {cache_write} written"
                )
            }
            (_, Some(Message::Tool(ToolResult { tool, call_id, outcome, text, detail, .. }))) => {
                let bytes = text.len();
                let ms = detail.duration_ms;
                format!("end {tool} {call_id}: {outcome}, {bytes} bytes, {ms}ms")
            }
            (Entry::RunEnd(run), _) => {
                format!("run ended: {}, {}ms", run.termination, run.duration_ms)
            }
            (entry, _) => transcript::event_line(entry)?,
        },
        _ => return None,
    })
}

/// Puts `text` on the clipboard, and says how that went.
pub async fn copy(text: String) -> Result<String> {
    let size = human::plural(text.lines().count(), "line");
    let sequence = format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(&text));
    // Over SSH, a clipboard program would fill the wrong computer's clipboard.
    let is_local = variable("SSH_CONNECTION").is_none();
    if is_local && tokio::task::spawn_blocking(move || clipboard::copy(&text)).await? {
        return Ok(format!("Copied {size}."));
    }
    let mut stdout = io::stdout();
    ensure!(stdout.is_terminal(), "There is no clipboard here. /export writes a file instead.");
    stdout.write_all(sequence.as_bytes()).and_then(|()| stdout.flush())?;
    Ok(format!("Sent {size} to the terminal's clipboard."))
}
