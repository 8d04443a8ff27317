//! What a git command does to files that it does not name.

use std::path::{Path, PathBuf};

use super::Part;
use super::part::has_flag;
use crate::host::file;

/// These can change any tracked file.
#[rustfmt::skip]
const CHANGE_THE_TREE: &[&str] = &[
    "checkout", "switch", "restore", "reset", "merge", "pull", "rebase", "cherry-pick", "revert",
    "stash", "bisect", "am", "apply",
];
/// With one of these and no option for a patch, a diff shows no content.
const SUMMARIES: &[&str] = &[
    "--stat",
    "--numstat",
    "--shortstat",
    "--name-only",
    "--name-status",
    "--quiet",
    "-s",
    "--no-patch",
];
/// An option that starts like one of these makes a log show content.
#[rustfmt::skip]
const PATCHES: &[&str] = &[
    "-U", "-L", "--patch", "--unified", "--cc", "--dd", "--binary", "--word-diff", "--color-words",
    "--remerge-diff", "--diff-merges",
];
/// These would put other things than plain names into a listing.
#[rustfmt::skip]
const DECORATIONS: &[&str] = &[
    "--format", "--pretty", "--oneline", "--graph", "--color", "--name-status", "--relative",
    "--check", "--line-prefix", "--count", "--files-without-match", "--null", "--stdout",
];

/// A git command, past git's own options.
pub struct Git<'a> {
    pub command: &'a str,
    pub arguments: Vec<&'a str>,
    /// Where it may work, after any `-C`.
    pub folders: Vec<PathBuf>,
}

impl Part {
    pub fn git(&self) -> Option<Git<'_>> {
        if self.program() != "git" {
            return None;
        }
        let mut arguments = self.arguments().into_iter();
        let mut folders = self.folders.clone();
        loop {
            match arguments.next()? {
                "-C" => {
                    let next = arguments.next()?;
                    folders =
                        folders.iter().map(|from| file::real_path(&from.join(next))).collect();
                }
                "-c" => drop(arguments.next()),
                option if option.starts_with('-') => {}
                command => return Some(Git { command, arguments: arguments.collect(), folders }),
            }
        }
    }
}

impl Git<'_> {
    fn has(&self, options: &[&str]) -> bool {
        self.arguments.iter().any(|argument| options.contains(&name(argument)))
    }

    pub fn only_lists(&self) -> bool {
        ["check-ignore", "check-attr", "ls-files", "status"].contains(&self.command)
            || (self.command == "log" && !self.has_patch())
            || (self.command == "rm" && self.has(&["--cached"]))
    }

    /// The top folder of each repository that it may work in.
    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().filter_map(|cwd| cwd.ancestors().find(|it| it.join(".git").exists()))
    }

    fn has_patch(&self) -> bool {
        let is_patch = |argument: &&str| {
            has_flag(argument, "puc") || PATCHES.iter().any(|option| argument.starts_with(*option))
        };
        self.arguments.iter().any(is_patch)
    }

    /// Whether it is sure to write to the repository's settings.
    pub fn changes_config(&self) -> bool {
        match (self.command, &self.arguments[..]) {
            ("config", _) => !self.has(&[
                "--get",
                "--get-all",
                "--get-regexp",
                "--list",
                "-l",
                "get",
                "list",
                "-f",
                "--file",
            ]),
            ("remote", [action, ..]) => {
                ["add", "remove", "rm", "rename", "set-url", "set-branches"].contains(action)
            }
            ("submodule", [action, ..]) => {
                ["add", "init", "deinit"].contains(action) || self.has(&["--init"])
            }
            ("push", _) => self.has(&["-u", "--set-upstream"]),
            ("branch", _) => self.has(&[
                "-m",
                "-M",
                "--move",
                "-u",
                "--set-upstream-to",
                "--unset-upstream",
                "-t",
                "--track",
            ]),
            ("checkout" | "switch", _) => self.has(&["-t", "--track"]),
            _ => false,
        }
    }

    /// Whether it reads files from the disk as any search would.
    pub fn walks(&self) -> bool {
        self.command == "grep" || self.has(&["--no-index"])
    }

    pub fn changes_the_tree(&self) -> bool {
        CHANGE_THE_TREE.contains(&self.command)
            && !matches!(self.arguments[..], ["list" | "show" | "log", ..])
    }

    /// Commands that print the names of the files whose content this one would show. A sandbox
    /// cannot hide those, since they come from the repository's objects.
    pub fn listings(&self) -> Vec<Listing> {
        let has_patch = self.has_patch();
        let shows_diff = has_patch || !self.has(SUMMARIES);
        let names_blobs = self.arguments.iter().all(|a| a.contains(':') || a.starts_with('-'))
            && self.arguments.iter().any(|a| !a.starts_with('-'));
        let (start, arguments) = match (self.command, &self.arguments[..]) {
            ("grep", rest) => ("grep -l --full-name --no-color".into(), rest),
            _ if self.walks() => return Vec::new(),
            ("stash", ["show", rest @ ..]) if has_patch => ("stash show --name-only".into(), rest),
            ("diff", rest) if shows_diff => ("diff --name-only --no-renames".into(), rest),
            ("show", rest) if shows_diff && !names_blobs => {
                ("show --name-only --no-renames --format=".into(), rest)
            }
            ("log" | "whatchanged" | "diff-tree" | "diff-index" | "diff-files", rest)
                if has_patch =>
            {
                (format!("{} --name-only --no-renames --format=", self.command), rest)
            }
            ("format-patch", rest) if self.has(&["--stdout"]) => {
                // A single revision stands for all that came after it, unless a count is given.
                let since = matches!(rest, [_, _]) && !rest.iter().any(|it| it.contains(".."));
                let has_count = rest.iter().any(|it| it.parse::<i32>().is_ok());
                let start = if since && !has_count { "diff" } else { "log --format=" };
                (format!("{start} --name-only --no-renames"), rest)
            }
            _ => return Vec::new(),
        };
        let is_kept = |argument: &&str| !DECORATIONS.contains(&name(argument)) && *argument != "-z";
        let arguments = shlex::try_join(arguments.iter().copied().filter(is_kept));
        let script =
            format!("git -c core.quotePath=false {start} {}", arguments.unwrap_or_default());
        self.folders
            .iter()
            .map(|cwd| Listing { script: script.clone(), cwd: cwd.clone() })
            .collect()
    }
}

/// A command that prints the names of the files that another would show.
#[derive(Debug, Clone)]
pub struct Listing {
    pub script: String,
    pub cwd: PathBuf,
}

fn name(option: &str) -> &str {
    option.split('=').next().unwrap_or(option)
}
