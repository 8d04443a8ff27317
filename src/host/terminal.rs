//! The user's terminal in its ordinary state: plain questions, and programs that take it over.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};

use super::OrLog;
use super::process::find_program;

/// Opens `path` in the user's editor and waits for it.
pub fn edit(path: &Path) -> Result<()> {
    open(path, &["VISUAL", "EDITOR"], &["nano", "vi"])
}

/// Shows `path` in the user's pager and waits for it.
pub fn page(path: &Path) -> Result<()> {
    open(path, &["PAGER"], &["less", "more"])
}

fn open(path: &Path, variables: &[&str], usual: &[&str]) -> Result<()> {
    let variable = variables.last().unwrap_or(&"");
    let chosen = variables.iter().filter_map(|name| std::env::var(name).ok());
    let installed = usual.iter().filter(|name| find_program(name).is_some());
    let mut programs = chosen.chain(installed.map(ToString::to_string));
    let program = programs.find(|program| !program.trim().is_empty());
    let program = program.with_context(|| format!("set {variable} to open {}", path.display()))?;
    // Through the shell, as git does it, so that `code --wait` works.
    let script = format!("{program} \"$1\"");
    let status = Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(path).status()?;
    ensure!(status.success(), "`{program}` failed on {}; check {variable}", path.display());
    Ok(())
}

/// Opens `url` in the user's browser, where there is a desktop or `BROWSER` names one.
pub fn browse(url: &str) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let program = match std::env::var("BROWSER") {
        Ok(program) if !program.trim().is_empty() => program,
        _ if cfg!(target_os = "macos") && !is_set("SSH_CONNECTION") => "open".into(),
        _ if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => "xdg-open".into(),
        _ => return,
    };
    // The shell leaves it in the background, in a group of its own, so that it outlasts us.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{program} \"$1\" &"), "sh", url]).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.status().or_log("open the browser");
}

/// Drops what was typed ahead, so that it cannot answer a question that the user has not seen.
pub fn discard_input() {
    termios::tcflush(io::stdin(), QueueSelector::IFlush).or_log("discard input");
}

/// Keeps typing off the screen until it is dropped. Without a terminal it does nothing.
#[derive(Debug)]
pub struct Hidden(Option<Termios>);

impl Hidden {
    pub fn begin() -> Self {
        let before = termios::tcgetattr(io::stdin()).ok();
        if let Some(mut quiet) = before.clone() {
            quiet.local_modes.remove(LocalModes::ECHO);
            quiet.local_modes.insert(LocalModes::ECHONL);
            termios::tcsetattr(io::stdin(), OptionalActions::Now, &quiet).or_log("turn echo off");
        }
        Self(before)
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        if let Some(before) = &self.0 {
            termios::tcsetattr(io::stdin(), OptionalActions::Now, before).or_log("turn echo on");
        }
    }
}

/// Has the terminal put brackets around pastes until it is dropped.
#[derive(Debug)]
pub struct BracketedPastes(Termios);

impl BracketedPastes {
    pub const START: &str = "\x1b[200~";
    pub const END: &str = "\x1b[201~";

    /// Returns `None` without a terminal that understands the request.
    pub fn begin() -> Option<Self> {
        let is_able = std::env::var("TERM").is_ok_and(|term| term != "dumb");
        let before = termios::tcgetattr(io::stdin()).ok()?;
        if !is_able || !io::stderr().is_terminal() {
            return None;
        }
        let mut during = before.clone();
        // Echoed as they are, the brackets do not show.
        during.local_modes.remove(LocalModes::ECHOCTL);
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &during).ok()?;
        write!(io::stderr(), "\x1b[?2004h").or_log("turn bracketed pastes on");
        Some(Self(before))
    }
}

impl Drop for BracketedPastes {
    fn drop(&mut self) {
        write!(io::stderr(), "\x1b[?2004l").or_log("turn bracketed pastes off");
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &self.0).or_log("restore the echo");
    }
}

/// Prints `prompt` on stderr and reads one line, trimmed. `None` at the end of the input.
pub fn ask(prompt: &str) -> io::Result<Option<String>> {
    write!(io::stderr(), "{prompt}")?;
    let mut line = String::new();
    let length = io::stdin().read_line(&mut line)?;
    Ok(if length > 0 { Some(line.trim().into()) } else { None })
}

/// Stops this program as Ctrl+Z does, and returns once the shell continues it.
pub fn suspend() {
    use rustix::process::{Signal, kill_current_process_group};
    kill_current_process_group(Signal::TSTP).or_log("suspend");
}
