//! macOS: the system's `sandbox-exec`, given a Seatbelt profile.

use std::io;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::Sandbox;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Later rules win.
const BASE: &str = r#"(version 1)
(allow default)
(deny network*)
(deny appleevent-send)
(deny lsopen)
(deny job-creation)
(deny signal)
(allow signal (target same-sandbox))
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (regex #"^/dev/(fd/|ttys)"))
"#;

pub fn name() -> Option<&'static str> {
    Path::new(PROGRAM).exists().then_some("seatbelt")
}

pub fn describe() -> Option<&'static str> {
    name().map(|_| "Seatbelt: writes, network, keys, git's hooks and .agents/")
}

pub fn command(program: &Path, _cwd: &Path, sandbox: &Sandbox) -> io::Result<Command> {
    let (profile, paths) = profile(sandbox);
    let mut command = Command::new(PROGRAM);
    command.arg("-p").arg(profile);
    for (number, path) in paths.iter().enumerate() {
        let mut definition = std::ffi::OsString::from(format!("-DP{number}="));
        definition.push(path);
        command.arg(definition);
    }
    command.arg("--").arg(program);
    Ok(command)
}

/// Paths go in as parameters, so that no name can be read as part of the profile.
fn profile(sandbox: &Sandbox) -> (String, Vec<&PathBuf>) {
    let mut profile = BASE.to_owned();
    let mut paths = Vec::new();
    for (rule, group) in [
        ("allow file-write*", &sandbox.writable),
        ("deny file-write*", &sandbox.frozen),
        ("deny file-read* file-write*", &sandbox.hidden),
    ] {
        for path in group {
            profile += &format!("({rule} (subpath (param \"P{}\")))\n", paths.len());
            paths.push(path);
        }
    }
    (profile, paths)
}

#[test]
fn denials_come_after_what_they_narrow() {
    let writable = vec!["/p\")".into()];
    let frozen = vec!["/p/.agents".into()];
    let sandbox = Sandbox { writable, frozen, hidden: Vec::new() };
    let (profile, paths) = profile(&sandbox);
    let end = "(allow file-write* (subpath (param \"P0\")))\n\
               (deny file-write* (subpath (param \"P1\")))\n";
    assert!(profile.ends_with(end), "{profile}");
    assert_eq!(paths, [&sandbox.writable[0], &sandbox.frozen[0]]);
}
