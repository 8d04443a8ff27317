//! Printing to the standard streams. All text is cleaned, and a closed stream is no panic.

use std::io::{self, Write};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};

use crate::host::lock;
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

/// Prints a line on stderr.
pub fn err(text: &str) {
    prompt(&format!("{text}\n"));
}

/// Prints on stderr, leaving the line open for the user's answer.
pub fn prompt(text: &str) {
    _ = print(Stream::Stderr, sanitise::strip(text).into());
}

fn write_line(line: &str) -> io::Result<()> {
    print(Stream::Stdout, format!("{line}\n"))
}

#[derive(Clone, Copy)]
enum Stream {
    Stdout,
    Stderr,
}

/// The thread that does the writing while an engine runs. It ends at its first error.
struct Printer {
    texts: mpsc::Sender<(Stream, String)>,
    thread: JoinHandle<io::Result<()>>,
}

static PRINTER: Mutex<Option<Printer>> = Mutex::new(None);

/// Runs a front end with all printing on a thread of its own. The engine shares the front end's
/// thread, so a reader that falls behind would otherwise stop it, timeouts and all.
pub async fn without_blocking<T>(front_end: impl Future<Output = Result<T>>) -> Result<T> {
    let (texts, waiting) = mpsc::channel::<(Stream, String)>();
    let thread = thread::spawn(|| {
        for (stream, text) in waiting {
            write(stream, &text)?;
        }
        Ok(())
    });
    *lock(&PRINTER) = Some(Printer { texts, thread });
    let outcome = front_end.await;
    let printed = stop_printer();
    let value = outcome?;
    printed.context("cannot write to stdout")?;
    Ok(value)
}

/// Waits until everything has been written.
fn stop_printer() -> io::Result<()> {
    let Some(Printer { texts, thread }) = lock(&PRINTER).take() else { return Ok(()) };
    drop(texts);
    thread.join().unwrap_or_else(|_| Err(io::Error::other("printing crashed")))
}

fn print(stream: Stream, text: String) -> io::Result<()> {
    let sent = match &*lock(&PRINTER) {
        Some(printer) => printer.texts.send((stream, text)),
        None => return write(stream, &text),
    };
    match (sent, stream) {
        (Ok(()), _) => Ok(()),
        (Err(_), Stream::Stdout) => stop_printer(),
        // The thread's error is kept for whoever writes to stdout.
        (Err(mpsc::SendError((_, text))), Stream::Stderr) => write(stream, &text),
    }
}

fn write(stream: Stream, text: &str) -> io::Result<()> {
    match stream {
        Stream::Stdout => match io::stdout().lock().write_all(text.as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        },
        Stream::Stderr => {
            // There is nowhere left to report a failure.
            _ = io::stderr().lock().write_all(text.as_bytes());
            Ok(())
        }
    }
}
