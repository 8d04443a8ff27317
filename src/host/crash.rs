//! What is left behind when the program hits a fault of its own.

use std::backtrace::Backtrace;
use std::io::Write;
use std::sync::Mutex;

use super::{Folders, file, lock};

/// What to tell the user, once the terminal is theirs again.
static LAST: Mutex<Option<String>> = Mutex::new(None);

/// Logs panics instead of printing them. One in a tool is survived, and must not spoil the screen.
pub fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let version = env!("CARGO_PKG_VERSION");
        let time = jiff::Timestamp::now();
        let entry = format!("{time} agent {version} {panic}\n{}\n", Backtrace::force_capture());
        let write = || {
            let path = Folders::find(Some(&std::env::temp_dir())).ok()?.data.join("crash.log");
            file::append_private(&path).and_then(|mut log| log.write_all(entry.as_bytes())).ok()?;
            Some(format!(" Please report it with {}.", path.display()))
        };
        let advice = write().unwrap_or_default();
        *lock(&LAST) = Some(format!("agent {panic}\nThis is a bug.{advice} `agent -c` goes on."));
    }));
}

/// Words about the last panic, if there was one.
pub fn report() -> Option<String> {
    lock(&LAST).take()
}
