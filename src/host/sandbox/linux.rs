//! Linux: Landlock confines files, and seccomp takes the network away unless the command has a
//! private one. Landlock cannot make an exception inside a folder that it allows, so private mounts
//! do that where the system has them.
//!
//! Everything is built in the parent. The child only makes system calls, and does not start if
//! one of them fails.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::Sandbox;
use super::enclosure::{Facilities, Port};
use super::mounts::{self, Mounts, check};
pub use super::namespaces::Network;
use super::sockets::Table;
use crate::host::OrLog;
use crate::host::child::Command;

/// Whether a network that commands get is apart from the user's.
pub const HAS_PRIVATE_NETWORK: bool = true;
/// A file that the user could write to, with no harm done.
pub const HARMLESS_FILE: &str = "/proc/self/comm";
/// Ubuntu sets this, and then gives a user namespace no rights unless a profile says otherwise.
const APPARMOR_LIMIT: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
/// Before this version of Landlock, any file could be truncated.
const OLDEST_ABI: libc::c_long = 3;
/// From this version, Landlock keeps a command from signalling other programs.
const SIGNAL_ABI: libc::c_long = 6;
/// From this version, Landlock keeps a command away from other programs' Unix sockets.
const UNIX_SOCKET_ABI: libc::c_long = 9;
/// A command never has the user's terminal, so `/dev/tty` is harmless.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts", "/dev/tty"];

/// On x86_64, the x32 interface has every call again under a higher number, which would get round the
/// filter. These instructions load a call's number, and answer ENOSYS if it is that high.
const WITHOUT_X32: [sock_filter; 3] = {
    use libc::{BPF_ABS, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, ENOSYS, SECCOMP_RET_ERRNO};
    [
        sock_filter { code: (BPF_LD | BPF_ABS) as u16, jt: 0, jf: 0, k: 0 },
        sock_filter { code: (BPF_JMP | BPF_JGE) as u16, jt: 0, jf: 1, k: 0x4000_0000 },
        sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: SECCOMP_RET_ERRNO | ENOSYS as u32 },
    ]
};

static LANDLOCK_ABI: LazyLock<libc::c_long> = LazyLock::new(|| {
    // SAFETY: with this flag, the call reads no memory and only returns the version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) }
});

/// Only trying tells: containers and security modules forbid this in many ways.
static HAS_MOUNTS: LazyLock<bool> = LazyLock::new(|| {
    let trial = Sandbox { writable: super::temp_folders(), ..Sandbox::default() };
    let Ok(mut mounts) = Mounts::plan(&trial, &Facilities::default(), Path::new("/")) else {
        return false;
    };
    let mut command = Command::new("/bin/sh", "/");
    // SAFETY: `enter` only makes system calls, and keeps no descriptor of its own.
    unsafe { command.args(["-c", ":"]).pre_exec(move || mounts.enter()) };
    command.read_output().is_ok()
});

/// The sandbox in a word, if there is one. Quick enough for start-up.
pub fn name() -> Option<&'static str> {
    let has_seccomp = seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok();
    if *LANDLOCK_ABI >= OLDEST_ABI && has_seccomp { Some("landlock") } else { None }
}

/// Whether a file can be hidden inside a writable folder. It starts a process to find out.
pub fn can_hide_anywhere() -> bool {
    *HAS_MOUNTS
}

/// An older kernel cannot tell the user's sockets from a command's own, so commands get none.
pub fn has_unix_sockets() -> bool {
    *LANDLOCK_ABI >= UNIX_SOCKET_ABI
}

/// What the user can do about commands having no namespaces.
pub fn remedy() -> String {
    let is_limited = std::fs::read_to_string(APPARMOR_LIMIT).is_ok_and(|value| value.trim() == "1");
    match std::env::current_exe() {
        Ok(program) if is_limited => format!(
            "AppArmor allows no user namespaces. To allow them for this program alone, run this and \
             start it again:\n{}",
            apparmor_command(&program)
        ),
        _ => {
            "This system allows no user namespaces. In Docker, `--security-opt seccomp=unconfined` \
              does. Elsewhere, check `sysctl user.max_user_namespaces user.max_net_namespaces`."
                .into()
        }
    }
}

/// A command that installs and loads a profile, which gives `program` its namespaces and limits nothing.
fn apparmor_command(program: &Path) -> String {
    let mut path = String::new();
    for character in program.to_string_lossy().chars() {
        if r#"\"*?[]{}^"#.contains(character) {
            path.push('\\');
        }
        path.push(character);
    }
    let profile =
        format!("abi <abi/4.0>, profile agent \"{path}\" flags=(unconfined) {{ userns, }}");
    let profile = profile.replace('\'', r"'\''");
    let file = "/etc/apparmor.d/agent";
    format!("echo '{profile}' | sudo tee {file} && sudo apparmor_parser -r {file}")
}

/// The ports that the user's own loopback serves.
pub fn users_ports() -> Vec<Port> {
    let ports = Table::socket().and_then(|socket| Table(socket.into()).listening_ports());
    let mut ports = ports.ok_or_log("list ports").unwrap_or_default();
    ports.retain(|port| port.ip.to_canonical().is_loopback() || port.ip.is_unspecified());
    ports
}

pub fn mount_points() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let point = |row: &str| Some(row.split(' ').nth(4)?.replace(r"\040", " ").into());
    String::from_utf8_lossy(&table).lines().filter_map(point).collect()
}

pub fn command(
    program: &Path,
    cwd: &Path,
    sandbox: &Sandbox,
    facilities: &Facilities,
) -> io::Result<Command> {
    // Landlock is enough to keep a command from writing, and is quicker to set up.
    let wants_mounts =
        !sandbox.is_read_only() || !sandbox.blanked.is_empty() || facilities.network.is_some();
    let has_mounts = wants_mounts && (facilities.network.is_some() || *HAS_MOUNTS);
    let mounts = if has_mounts { Some(Mounts::plan(sandbox, facilities, cwd)?) } else { None };
    confine(Command::new(program, cwd), sandbox, facilities, mounts)
}

fn confine(
    mut command: Command,
    sandbox: &Sandbox,
    facilities: &Facilities,
    mut mounts: Option<Mounts>,
) -> io::Result<Command> {
    let readable = match mounts {
        Some(_) => vec!["/".into()],
        None => {
            let hidden: Vec<_> = sandbox.unreadable().filter(|path| path.exists()).collect();
            all_but_hidden(Path::new("/"), &hidden)
        }
    };
    let network = facilities.network.clone();
    let rules = ruleset(sandbox, facilities, &readable).map_err(io::Error::other)?;
    let own = facilities.writable.iter().map(|path| mounts::name(path));
    let own = own.collect::<Result<Vec<_>, _>>()?;
    let rules = rules.ok_or_else(|| io::Error::other("this kernel has no Landlock"))?;
    let filter =
        filter(sandbox, network.is_some() && sandbox.may_connect()).map_err(io::Error::other)?;
    let enter = move || {
        network.as_deref().map_or(Ok(()), Network::enter)?;
        mounts.as_mut().map_or(Ok(()), Mounts::enter)?;
        // Our own folders can be named only now, since some exist only inside.
        own.iter().try_for_each(|folder| allow_writing(&rules, folder))?;
        drop_capabilities()?;
        close_inherited_files()?;
        // Orphans stay its descendants, and so can be found and ended with it.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        // This also sets no_new_privs, which Landlock needs.
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: `rules` is an open Landlock ruleset.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0u32) })?;
        Ok(())
    };
    // SAFETY: `enter` only makes system calls, and keeps no descriptor of its own.
    unsafe { command.pre_exec(enter) };
    Ok(command)
}

/// What a command may do in a writable folder.
fn folder_access() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3) & !(AccessFs::MakeBlock | AccessFs::MakeChar) | AccessFs::ReadFile
}

/// The `landlock` crate allocates, so the child makes this call itself.
fn allow_writing(rules: &OwnedFd, folder: &CStr) -> io::Result<()> {
    const RULE_PATH_BENEATH: u32 = 1;
    #[repr(C, packed)]
    struct Rule(u64, RawFd);
    let Ok(folder) = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) else {
        return Ok(());
    };
    let rule = Rule(folder_access().bits(), folder.as_raw_fd());
    // SAFETY: `rule` has the layout of `landlock_path_beneath_attr`.
    check(unsafe {
        libc::syscall(
            libc::SYS_landlock_add_rule,
            rules.as_raw_fd(),
            RULE_PATH_BENEATH,
            &rule,
            0u32,
        )
    })
    .map(drop)
}

fn ruleset(
    sandbox: &Sandbox,
    facilities: &Facilities,
    readable: &[PathBuf],
) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let write = AccessFs::from_write(ABI::V3);
    // Abstract sockets belong to a network, so in a private one they are all the sandbox's own.
    let network = if sandbox.is_read_only() { None } else { facilities.network.as_ref() };
    let scopes = if network.is_some() { Scope::Signal.into() } else { Scope::from_all(ABI::V6) };
    // The temp folders hold sockets of the user's, such as tmux's, so there each is allowed by itself.
    let shared = super::temp_folders();
    let own = sandbox.writable.iter().chain(&facilities.temp).filter(|path| !shared.contains(path));
    let sockets = match network {
        Some(network) if has_unix_sockets() => Some(network.unix_sockets()),
        _ => None,
    };
    let sockets =
        sockets.into_iter().flatten().map(|file| PathBeneath::new(file, AccessFs::ResolveUnix));
    let rules = Ruleset::default()
        .handle_access(write | AccessFs::ReadFile | AccessFs::ResolveUnix)?
        .scope(scopes)?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(&sandbox.writable, folder_access()))?
        .add_rules(path_beneath_rules(own, AccessFs::ResolveUnix))?
        .add_rules(sockets.map(Ok::<_, landlock::RulesetError>))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate))?;
    Ok(rules.into())
}

/// Landlock only allows, so hiding a path means allowing everything beside the way to it.
fn all_but_hidden(path: &Path, hidden: &[&PathBuf]) -> Vec<PathBuf> {
    if hidden.iter().any(|hidden| *hidden == path) {
        return Vec::new();
    }
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return vec![path.into()];
    }
    let entries = path.read_dir().into_iter().flatten().flatten();
    // A rule on a link would apply to its target.
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| all_but_hidden(&entry.path(), hidden)).collect()
}

fn filter(sandbox: &Sandbox, has_network: bool) -> Result<BpfProgram, seccompiler::BackendError> {
    const OPEN_TREE_ATTR: libc::c_long = 467;
    const FCHMODAT2: libc::c_long = 452;
    let mut refused = vec![
        // It can open sockets without the `socket` call.
        libc::SYS_io_uring_setup,
        // Landlock stops `mount`, but not these.
        libc::SYS_mount_setattr,
        libc::SYS_open_tree,
        OPEN_TREE_ATTR,
    ];
    if sandbox.is_read_only() {
        // Landlock does not guard metadata.
        refused.extend([libc::SYS_fchmod, libc::SYS_fchmodat, FCHMODAT2, libc::SYS_utimensat]);
        refused.extend([libc::SYS_fchown, libc::SYS_fchownat]);
        #[cfg(target_arch = "x86_64")]
        refused.extend([libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown]);
    }
    if sandbox.is_sealed() && *LANDLOCK_ABI < SIGNAL_ABI {
        refused.extend([libc::SYS_kill, libc::SYS_rt_sigqueueinfo, libc::SYS_pidfd_send_signal]);
    }
    let mut rules: BTreeMap<_, _> = refused.into_iter().map(|call| (call, Vec::new())).collect();
    let mut families = Vec::new();
    if has_unix_sockets() {
        families.push(libc::AF_UNIX);
    }
    if has_network {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    let is_not =
        |family| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let others = families.into_iter().map(is_not).collect::<Result<Vec<_>, _>>()?;
    // With no rule, the call is refused whatever its family.
    let sockets = if others.is_empty() { Vec::new() } else { vec![SeccompRule::new(others)?] };
    rules.insert(libc::SYS_socket, sockets);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?;
    Ok([&WITHOUT_X32[..], &BpfProgram::try_from(filter)?].concat())
}

/// Whoever started us may have left a file or a socket open, and Landlock checks only an opening.
fn close_inherited_files() -> io::Result<()> {
    let (first, last, flags) = (3u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
    // SAFETY: no memory is involved, and nothing is closed until the program runs.
    check(unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) }).map(drop)
}

/// Root keeps its power over file permissions, as in a container, and loses the rest. With
/// no_new_privs, running a program does not bring them back.
fn drop_capabilities() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID;
    let mut sets = rustix::thread::capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

#[cfg(test)]
#[tokio::test]
async fn without_mounts_writes_and_keys_are_still_confined() {
    if name().is_none() {
        return eprintln!("skipped: this kernel has no Landlock");
    }
    let root = tempfile::tempdir().unwrap();
    let root = root.path().canonicalize().unwrap();
    for folder in ["project", "keys", "other"] {
        std::fs::create_dir(root.join(folder)).unwrap();
        std::fs::write(root.join(folder).join("f"), folder).unwrap();
    }
    let writable = vec![root.join("project")];
    let hidden = vec![root.join("keys")];
    let sandbox = Sandbox { writable, hidden, ..Sandbox::default() };
    let mut command =
        confine(Command::new("/bin/sh", &root), &sandbox, &Facilities::default(), None).unwrap();
    let script = "exec 2>/dev/null; echo new > project/g; echo new > other/g; cat project/g keys/f other/f other/g";
    command.args(["-c", script]);
    assert_eq!(command.read_output().unwrap(), b"new\nother");
}

#[cfg(test)]
#[tokio::test]
async fn a_file_that_was_left_open_does_not_reach_the_command() {
    if name().is_none() {
        return eprintln!("skipped: this kernel has no Landlock");
    }
    let mut command = Command::new("bash", "/");
    command.args(["-c", "exec 2>/dev/null; echo open >&200 || echo closed"]);
    // SAFETY: it is one system call.
    unsafe { command.pre_exec(|| check(libc::dup2(1, 200).into()).map(drop)) };
    let command = confine(command, &Sandbox::default(), &Facilities::default(), None).unwrap();
    assert_eq!(command.read_output().unwrap(), b"closed\n");
}

#[test]
fn the_apparmor_profile_names_this_program_alone() {
    let words = shlex::split(&apparmor_command(Path::new("/it's here/a*"))).unwrap();
    let profile = r#"abi <abi/4.0>, profile agent "/it's here/a\*" flags=(unconfined) { userns, }"#;
    assert_eq!(words[..2], ["echo", profile]);
}
