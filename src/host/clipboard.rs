//! The system's clipboard, through the programs that the system has for it.

use std::io::{self, ErrorKind, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::clock;
use super::image::MAX_FILE_BYTES;
use super::process::find_program;

const PASTE_PROGRAMS: [(&str, &[&str]); 3] = [
    ("pngpaste", &["-"]),
    ("wl-paste", &["--no-newline", "--type", "image/png"]),
    ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"]),
];
/// The application that owns the clipboard has to answer, and may be hung.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn picture() -> Result<Vec<u8>> {
    ensure!(
        PASTE_PROGRAMS.iter().any(|(program, _)| find_program(program).is_some()),
        "Pasting a picture needs wl-paste, xclip or pngpaste. Or drop its file on the terminal."
    );
    for (program, arguments) in PASTE_PROGRAMS {
        if let Ok(Some(bytes)) = clock::timeout(READ_TIMEOUT, read(program, arguments)).await {
            ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "That picture is over 30 MB.");
            return Ok(bytes);
        }
    }
    bail!("There is no picture on the clipboard. Paste text with your terminal's own key.")
}

async fn read(program: &str, arguments: &[&str]) -> Option<Vec<u8>> {
    let mut command = Command::new(find_program(program)?);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.kill_on_drop(true).spawn().ok()?;
    let mut bytes = Vec::new();
    child.stdout.take()?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).await.ok()?;
    // xclip gives text when the clipboard has nothing of the type that was asked for.
    if image::guess_format(&bytes).is_ok() { Some(bytes) } else { None }
}

/// Hands `text` to the system's clipboard program. `false` if there is none that works.
pub fn copy(text: &str) -> bool {
    const COPY_PROGRAMS: [(&str, &[&str]); 4] = [
        ("pbcopy", &[]),
        ("wl-copy", &[]),
        ("xclip", &["-selection", "clipboard"]),
        ("xsel", &["--clipboard", "--input"]),
    ];
    let feed = |program, arguments| -> io::Result<bool> {
        let mut command = std::process::Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let written = child.stdin.take().ok_or(ErrorKind::BrokenPipe)?.write_all(text.as_bytes());
        Ok(child.wait()?.success() && written.is_ok())
    };
    COPY_PROGRAMS.into_iter().any(|(program, arguments)| feed(program, arguments).unwrap_or(false))
}
