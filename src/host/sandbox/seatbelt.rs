//! macOS: the system's `sandbox-exec`, given a Seatbelt profile.

use std::io;
use std::path::{Path, PathBuf};

use tokio::net::TcpSocket;
use tokio::process::Command;

use super::Sandbox;
use super::enclosure::{Facilities, Port};
use crate::host::descendants::Mark;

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
    if Path::new(PROGRAM).exists() { Some("seatbelt") } else { None }
}

pub fn can_hide_anywhere() -> bool {
    true
}

pub fn describe() -> Option<Result<&'static str, &'static str>> {
    name().map(|_| Ok("Seatbelt (untested): writes, network, keys, git's hooks and .agents/"))
}

/// macOS has no private networks. Commands share the user's loopback, where they may listen, but may
/// connect only to their proxy.
#[derive(Debug)]
pub struct Network;

impl Network {
    pub fn create() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn mark(&self) -> Option<Mark> {
        None
    }

    pub fn socket(&self, is_ipv6: bool) -> io::Result<TcpSocket> {
        if is_ipv6 { TcpSocket::new_v6() } else { TcpSocket::new_v4() }
    }

    /// The user reaches these ports already, so none needs forwarding.
    pub fn listening_ports(&self) -> Vec<Port> {
        Vec::new()
    }

    pub fn overlay(&self, _: &Path, _: &Path, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub fn command(
    program: &Path,
    _cwd: &Path,
    sandbox: &Sandbox,
    facilities: &Facilities,
) -> io::Result<Command> {
    let own: Vec<_> = facilities.folders.iter().map(|(_, path)| path.clone()).collect();
    let (profile, paths) = profile(sandbox, &own);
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
fn profile<'a>(sandbox: &'a Sandbox, own: &'a Vec<PathBuf>) -> (String, Vec<&'a PathBuf>) {
    let mut profile = BASE.to_owned();
    if let Some(port) = sandbox.proxy_port {
        profile += "(allow network-bind network-inbound (local ip \"localhost:*\"))\n";
        profile += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    let mut paths = Vec::new();
    for (rule, group) in [
        ("allow file-write*", &sandbox.writable),
        ("deny file-write*", &sandbox.frozen),
        ("allow file-write*", own),
        ("deny file-read* file-write*", &sandbox.hidden),
        ("deny file-read* file-write*", &sandbox.blanked),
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
    let sandbox = Sandbox { writable, frozen, proxy_port: Some(81), ..Sandbox::default() };
    let own = Vec::new();
    let (profile, paths) = profile(&sandbox, &own);
    assert!(profile.contains("(allow network-outbound (remote ip \"localhost:81\"))"));
    let end = "(allow file-write* (subpath (param \"P0\")))\n\
               (deny file-write* (subpath (param \"P1\")))\n";
    assert!(profile.ends_with(end), "{profile}");
    assert_eq!(paths, [&sandbox.writable[0], &sandbox.frozen[0]]);
}
