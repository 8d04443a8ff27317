//! Whether git would sign what a command makes.

use std::path::Path;
use std::process::{Command, Stdio};

/// These make commits.
const COMMITTING: [&str; 7] = ["commit", "merge", "rebase", "cherry-pick", "revert", "am", "pull"];

/// It blocks while git reads its settings.
pub fn is_needed(command: &str, arguments: &[&str], cwd: &Path) -> bool {
    let (setting, asking): (_, &[&str]) = match command {
        "tag" => ("tag.gpgSign", &["-s", "-u", "--sign", "--local-user"]),
        _ if COMMITTING.contains(&command) => ("commit.gpgSign", &["-S", "--gpg-sign"]),
        _ => return false,
    };
    let has = |options: &[&str]| {
        arguments.iter().any(|argument| options.iter().any(|option| argument.starts_with(option)))
    };
    let unsigned = ["--no-gpg-sign", "--no-sign", "--abort", "--ff-only", "--delete", "-d"];
    if arguments.iter().any(|argument| unsigned.contains(argument)) {
        return false;
    }
    has(asking) || is_set(setting, cwd)
}

fn is_set(setting: &str, cwd: &Path) -> bool {
    let Some(git) = super::process::find_program("git") else { return false };
    let mut command = Command::new(git);
    command.args(["config", "--type=bool", "--get", setting]).current_dir(cwd).stdin(Stdio::null());
    command.output().is_ok_and(|output| output.stdout.trim_ascii() == b"true")
}
