//! Reading a picture from the system's clipboard, through the program that the system has for it.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::image::MAX_FILE_BYTES;
use super::process::find_program;

const PROGRAMS: [(&str, &[&str]); 3] = [
    ("pngpaste", &["-"]),
    ("wl-paste", &["--no-newline", "--type", "image/png"]),
    ("xclip", &["-selection", "clipboard", "-target", "image/png", "-out"]),
];
/// The application that owns the clipboard has to answer, and may be hung.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn picture() -> Result<Vec<u8>> {
    ensure!(
        PROGRAMS.iter().any(|(program, _)| find_program(program).is_some()),
        "Pasting a picture needs wl-paste, xclip or pngpaste. Or drop its file on the terminal."
    );
    for (program, arguments) in PROGRAMS {
        if let Ok(Some(bytes)) = tokio::time::timeout(READ_TIMEOUT, read(program, arguments)).await
        {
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
    image::guess_format(&bytes).is_ok().then_some(bytes)
}
