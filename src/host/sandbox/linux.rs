//! Linux: Landlock confines files and seccomp takes the network away. Landlock cannot make an
//! exception inside a folder that it allows, so private mounts do that where the system has them.
//!
//! Everything is built in the parent. The child only makes system calls, and does not start if
//! one of them fails.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use tokio::process::Command;

use super::Sandbox;
use super::mounts::{Mounts, check};

/// Before this version of Landlock, any file could be truncated.
const OLDEST_ABI: libc::c_long = 3;
/// From this version, Landlock keeps a command away from other programs' Unix sockets.
const UNIX_SOCKET_ABI: libc::c_long = 9;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/ptmx", "/dev/pts"];

static LANDLOCK_ABI: LazyLock<libc::c_long> = LazyLock::new(|| {
    // SAFETY: with this flag, the call reads no memory and only returns the version.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) }
});

/// Only trying tells: containers and security modules forbid this in many ways.
static HAS_MOUNTS: LazyLock<bool> = LazyLock::new(|| {
    let trial = Sandbox { writable: super::temp_folders(), ..Sandbox::default() };
    let Ok(mut mounts) = Mounts::plan(&trial, Path::new("/")) else { return false };
    let mut command = std::process::Command::new("/bin/sh");
    // SAFETY: `enter` only makes system calls.
    unsafe { command.args(["-c", ":"]).pre_exec(move || mounts.enter()) };
    command.status().is_ok_and(|status| status.success())
});

/// The sandbox in a word, if there is one. Quick enough for start-up.
pub fn name() -> Option<&'static str> {
    let has_seccomp = seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok();
    (*LANDLOCK_ABI >= OLDEST_ABI && has_seccomp).then_some("landlock")
}

/// What is really enforced. It starts a process to find out.
pub fn describe() -> Option<&'static str> {
    name().map(|_| {
        if *HAS_MOUNTS {
            "Landlock, seccomp and mounts: writes, network, keys, git's hooks and .agents/"
        } else {
            "Landlock and seccomp: writes, network and keys outside the project; changes to git's \
         hooks and .agents/ are only reported, as this system has no user namespaces"
        }
    })
}

/// A command that runs `program` in `sandbox`.
pub fn command(program: &Path, cwd: &Path, sandbox: &Sandbox) -> io::Result<Command> {
    let mounts = HAS_MOUNTS.then(|| Mounts::plan(sandbox, cwd)).transpose()?;
    confine(Command::new(program), sandbox, mounts)
}

fn confine(
    mut command: Command,
    sandbox: &Sandbox,
    mut mounts: Option<Mounts>,
) -> io::Result<Command> {
    let readable = match mounts {
        Some(_) => vec!["/".into()],
        None => all_but_hidden(Path::new("/"), sandbox),
    };
    let rules = ruleset(sandbox, &readable).map_err(io::Error::other)?;
    let rules = rules.ok_or_else(|| io::Error::other("this kernel has no Landlock"))?;
    let filter = filter(sandbox).map_err(io::Error::other)?;
    let enter = move || {
        mounts.as_mut().map_or(Ok(()), Mounts::enter)?;
        drop_capabilities();
        // This also sets no_new_privs, which Landlock needs.
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: `rules` is an open Landlock ruleset.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0u32) })?;
        Ok(())
    };
    // SAFETY: `enter` only makes system calls.
    unsafe { command.pre_exec(enter) };
    Ok(command)
}

fn ruleset(
    sandbox: &Sandbox,
    readable: &[PathBuf],
) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let write = AccessFs::from_write(ABI::V3);
    let in_folders = write & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let rules = Ruleset::default()
        .handle_access(write | AccessFs::ReadFile | AccessFs::ResolveUnix)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(&sandbox.writable, in_folders | AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::WriteFile | AccessFs::Truncate))?;
    Ok(rules.into())
}

/// Landlock only allows, so hiding a path means allowing everything beside the way to it.
fn all_but_hidden(path: &Path, sandbox: &Sandbox) -> Vec<PathBuf> {
    if sandbox.hidden.iter().any(|hidden| hidden == path) {
        return Vec::new();
    }
    if !sandbox.hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return vec![path.into()];
    }
    let entries = path.read_dir().into_iter().flatten().flatten();
    // A rule on a link would apply to its target.
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| all_but_hidden(&entry.path(), sandbox)).collect()
}

fn filter(sandbox: &Sandbox) -> Result<BpfProgram, seccompiler::BackendError> {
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
    let mut rules: BTreeMap<_, _> = refused.into_iter().map(|call| (call, Vec::new())).collect();
    let not_unix =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX as u64)?;
    let sockets = (*LANDLOCK_ABI >= UNIX_SOCKET_ABI).then_some(SeccompRule::new(vec![not_unix])?);
    rules.insert(libc::SYS_socket, sockets.into_iter().collect());
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        rules.extend(rules.clone().into_iter().map(|(call, rule)| (call | X32, rule)));
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// Root keeps its power over file permissions, as in a container, and loses the rest.
fn drop_capabilities() {
    const KEPT: [libc::c_ulong; 4] = [0, 1, 3, 4];
    for capability in (0..64).filter(|capability| !KEPT.contains(capability)) {
        // SAFETY: no memory is involved. It fails only for a user who has nothing to drop.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize) };
    }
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
    let sandbox = Sandbox { writable, hidden, frozen: Vec::new() };
    let mut command = confine(Command::new("/bin/sh"), &sandbox, None).unwrap();
    let script = "echo new > project/g; echo new > other/g; cat project/g keys/f other/f other/g";
    let output = command.args(["-c", script]).current_dir(&root).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "new\nother");
}
