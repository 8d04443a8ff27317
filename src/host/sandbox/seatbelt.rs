//! macOS: the system's `sandbox-exec`, given a Seatbelt profile.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::Sandbox;
use super::enclosure::{Facilities, Graft, Port};
use crate::host::child::Command;
use crate::host::descendants::Mark;
use tokio::net::TcpSocket;

const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// Commands share the user's loopback.
pub const HAS_PRIVATE_NETWORK: bool = false;
/// A file that the user could write to, with no harm done.
pub const HARMLESS_FILE: &str = "/dev/random";

/// Later rules win. The two `fcntl` commands change a file through a read-only descriptor, and the
/// `ioctl` types into a terminal. `ps` is setuid, and no sandbox runs such a program.
const BASE: &str = r#"(version 1)
(allow default)
(deny network* system-socket appleevent-send lsopen job-creation file-mount file-unmount)
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(deny signal mach-priv-task-port mach-task-name)
(allow signal mach-priv-task-port mach-task-name (target same-sandbox))
(deny mach-lookup)
(allow mach-lookup (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.logd")
  (global-name "com.apple.system.logger") (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.PowerManagement.control") (global-name "com.apple.fonts")
  (global-name "com.apple.FontObjectsServer") (global-name "com.apple.FSEvents"))
(deny system-fcntl (fcntl-command 80 110))
(deny file-ioctl (ioctl-command TIOCSTI))
(allow process-exec (with no-sandbox) (literal "/bin/ps"))
(deny file-write*)
(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
  (literal "/dev/tty") (literal "/dev/dtracehelper") (regex #"^/dev/fd/"))
(allow file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
"#;
/// Checking a server's certificate takes these services.
const TLS: &str = r#"(allow mach-lookup (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SecurityServer") (global-name "com.apple.SystemConfiguration.configd"))
"#;
/// Java's sockets bind only under `*:*`.
const LOCALHOST: &str = r#"(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))
"#;

pub fn name() -> Option<&'static str> {
    if Path::new(PROGRAM).exists() { Some("seatbelt") } else { None }
}

pub fn can_hide_anywhere() -> bool {
    true
}

pub fn has_unix_sockets() -> bool {
    true
}

pub fn remedy() -> String {
    "macOS gives commands no localhost and no home folder of their own.".into()
}

/// Commands reach these already.
pub fn users_ports() -> Vec<Port> {
    Vec::new()
}

pub fn mount_points() -> Vec<PathBuf> {
    Vec::new()
}

/// macOS has no private networks or mounts, so this stands for the user's own.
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

    pub fn next_refusal(&self) -> Option<u16> {
        None
    }

    pub fn reach(&self, path: &Path) -> PathBuf {
        path.into()
    }

    pub fn forget_names(&self, _: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }

    pub fn graft(&self, _: &Graft) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn overlay(&self, _: &Path, _: &Path, _: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

pub fn command(
    program: &Path,
    cwd: &Path,
    sandbox: &Sandbox,
    facilities: &Facilities,
) -> io::Result<Command> {
    let Profile { text, paths } = Profile::of(sandbox, facilities);
    let mut command = Command::new(PROGRAM, cwd);
    command.arg("-p").arg(text);
    for (number, path) in paths.iter().enumerate() {
        let mut definition = std::ffi::OsString::from(format!("-DP{number}="));
        definition.push(path);
        command.arg(definition);
    }
    command.arg("--").arg(program);
    Ok(command)
}

/// Paths go in as parameters, so that no name can be read as part of the profile.
struct Profile {
    text: String,
    paths: Vec<PathBuf>,
}

impl Profile {
    fn of(sandbox: &Sandbox, facilities: &Facilities) -> Self {
        let mut profile = Self { text: BASE.into(), paths: Vec::new() };
        if let Some(port) = sandbox.proxy_port {
            profile.text += TLS;
            profile.text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
        }
        if !sandbox.is_read_only() {
            profile.text += LOCALHOST;
            // The temp folders hold sockets of the user's.
            let shared = super::temp_folders();
            let own =
                sandbox.writable.iter().chain(&facilities.temp).filter(|it| !shared.contains(it));
            profile.add("allow network-bind (local unix-socket (subpath PATH))", own.clone());
            profile.add("allow network-outbound (remote unix-socket (subpath PATH))", own);
        }
        if let Some(home) = &facilities.emptied {
            let shown = facilities.shown.iter().map(|(graft, _)| &graft.from);
            profile.add("deny file-read-data (subpath PATH)", [home]);
            let readable = shown.chain(&sandbox.frozen).chain(&facilities.writable);
            profile.add("allow file-read-data (subpath PATH)", readable);
        }
        profile.add("allow file-write* (subpath PATH)", &sandbox.writable);
        profile.add("deny file-write* (subpath PATH)", &sandbox.frozen);
        profile.add("allow file-write* (subpath PATH)", &facilities.writable);
        // A rule is about a path, so renaming a folder above it would take a file out from under it.
        let kept = sandbox.frozen.iter().chain(sandbox.unreadable());
        let mut above: BTreeSet<_> = kept.flat_map(|path| path.ancestors().skip(1)).collect();
        above.retain(|folder| sandbox.writable.iter().any(|writable| folder.starts_with(writable)));
        profile.add("deny file-write-unlink (literal PATH)", above);
        // A rule for one operation outranks a rule for its family, whatever their order.
        profile
            .add("deny file-read* file-read-data file-write* (subpath PATH)", sandbox.unreadable());
        profile
    }

    /// Adds `rule` once for each of `paths`, which takes the place of `PATH` in it.
    fn add(&mut self, rule: &str, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for path in paths {
            let parameter = format!("(param \"P{}\")", self.paths.len());
            self.text += &format!("({})\n", rule.replace("PATH", &parameter));
            self.paths.push(path.as_ref().into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rules that follow the fixed ones, with their paths filled in.
    fn rules(sandbox: &Sandbox) -> String {
        let Profile { mut text, paths } = Profile::of(sandbox, &Facilities::default());
        assert_eq!(text.matches('(').count(), text.matches(')').count());
        for (number, path) in paths.iter().enumerate() {
            text = text.replace(&format!("(param \"P{number}\")"), path.to_str().unwrap());
        }
        text.replace(BASE, "")
    }

    #[test]
    fn denials_come_after_what_they_narrow_and_pin_its_parents() {
        let writable = vec!["/p\")".into(), "/p".into()];
        let frozen = vec!["/p/.git/hooks".into()];
        let rules = rules(&Sandbox { writable, frozen, ..Sandbox::default() });
        let end = "(allow file-write* (subpath /p))\n\
                   (deny file-write* (subpath /p/.git/hooks))\n\
                   (deny file-write-unlink (literal /p))\n\
                   (deny file-write-unlink (literal /p/.git))\n";
        assert!(rules.starts_with(LOCALHOST) && rules.ends_with(end), "{rules}");
    }

    #[test]
    fn a_command_that_only_reads_reaches_its_proxy_at_most() {
        assert_eq!(rules(&Sandbox::default()), "");
        let rules = rules(&Sandbox { proxy_port: Some(81), ..Sandbox::default() });
        assert_eq!(
            rules.replace(TLS, ""),
            "(allow network-outbound (remote ip \"localhost:81\"))\n"
        );
    }
}
