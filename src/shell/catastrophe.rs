//! Commands that no task needs and nothing undoes. This guards against accidents, not against
//! someone who hides what a command does.

use std::path::Path;

use super::part::has_flag;
use super::word::Kind;
use super::{Part, Script};
use crate::host::file;
use crate::shell::Access;

const SYSTEM: [&str; 13] = [
    "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/root", "/sbin", "/usr", "/var", "/usr/bin",
    "/Users", "/System",
];
const DISKS: [&str; 12] =
    ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "disk", "rdisk", "mapper", "dm-", "md", "root"];
const POWER: [&str; 4] = ["shutdown", "reboot", "halt", "poweroff"];

/// What `script` would do, if that is catastrophic.
pub fn find(script: &Script, home: Option<&Path>) -> Option<&'static str> {
    if script.forks_itself {
        return Some("it is a fork bomb");
    }
    if script.files().iter().any(|file| file.access == Access::Write && is_disk(&file.real)) {
        return Some("it writes to a disk device");
    }
    script.parts.iter().find_map(|part| in_part(part, home))
}

fn in_part(part: &Part, home: Option<&Path>) -> Option<&'static str> {
    let program = part.program();
    let arguments = part.arguments();
    let any = |test: &dyn Fn(&str) -> bool| arguments.iter().any(|argument| test(argument));
    let recursive = any(&|a| has_flag(a, "rR") || a.starts_with("--r") && !a.starts_with("--ref"));
    let on_disk = any(&|a| is_disk(Path::new(a)));
    match program {
        _ if arguments == ["--help"] || arguments == ["--version"] => None,
        "rm" if recursive && names_everything(part, home) => {
            Some("it removes the root, a system folder or the home folder")
        }
        "find" if deletes_unfiltered(&arguments) && names_everything(part, home) => {
            Some("it removes the root, a system folder or the home folder")
        }
        "chmod" | "chown" if recursive && names_everything(part, None) => {
            Some("it changes the permissions of the whole system")
        }
        "dd" if any(&|a| a.strip_prefix("of=").is_some_and(|to| is_disk(Path::new(to)))) => {
            Some("it writes to a disk device")
        }
        "wipefs" | "blkdiscard" | "mkswap" if on_disk => Some("it writes to a disk device"),
        "diskutil" if any(&|a| a.to_lowercase().contains("erase")) => Some("it formats a disk"),
        _ if ["mkfs", "mke2fs", "newfs"].iter().any(|name| program.starts_with(name)) => {
            Some("it formats a disk")
        }
        "init" | "telinit" if any(&|a| a == "0" || a == "6") => Some("it shuts the computer down"),
        "systemctl" if any(&|a| POWER.contains(&a)) => Some("it shuts the computer down"),
        _ => {
            if POWER.contains(&program) {
                Some("it shuts the computer down")
            } else {
                None
            }
        }
    }
}

fn deletes_unfiltered(arguments: &[&str]) -> bool {
    const FILTERS: [&str; 8] =
        ["-name", "-iname", "-path", "-regex", "-mtime", "-newer", "-empty", "-size"];
    arguments.iter().any(|argument| ["-delete", "rm"].contains(argument))
        && !arguments.iter().any(|argument| FILTERS.contains(argument))
}

/// Whether an operand is a vital folder, or everything in one.
fn names_everything(part: &Part, home: Option<&Path>) -> bool {
    let home = home.map(file::real_path);
    let is_vital = |path: &Path| {
        path.parent().is_none()
            || SYSTEM.iter().any(|folder| path == file::real_path(Path::new(folder)))
            || home.as_ref().is_some_and(|home| home.starts_with(path))
    };
    let operands = part.unwrapped().iter().skip(1);
    operands.filter(|word| !word.text.is_empty() && !word.text.starts_with('-')).any(|word| {
        // `${HOME:?}` is how careful people write it.
        let text = match (word.text.strip_prefix("${HOME:?}"), &home) {
            (Some(rest), Some(home)) => format!("{}{rest}", home.display()),
            _ => word.text.clone(),
        };
        let folder = match text.trim_end_matches('/').strip_suffix('*') {
            Some(start) if word.kind != Kind::Literal => start.trim_end_matches('*'),
            _ => &text,
        };
        part.folders.iter().any(|cwd| {
            let path = cwd.join(folder);
            // Removing a link leaves its target alone.
            let is_link = path.is_symlink() && !folder.ends_with('/');
            !is_link && is_vital(&file::real_path(&path))
        })
    })
}

fn is_disk(path: &Path) -> bool {
    let name = path.strip_prefix("/dev").ok().and_then(Path::to_str);
    name.is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk)))
}
