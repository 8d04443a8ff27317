//! What a git command does to files that it does not name.

use std::path::PathBuf;

use super::Part;
use super::part::has_flag;
use super::read_only::among;
use crate::host::file;
use crate::protocol::ShellCommand;

/// These can change any tracked file.
const CHANGE_THE_TREE: &str =
    "checkout switch restore reset merge pull rebase cherry-pick revert stash bisect am apply";
/// With one of these and no option for a patch, a diff shows no content.
const SUMMARIES: &str =
    "--stat --numstat --shortstat --name-only --name-status --quiet -s --no-patch";
/// These would put other things than plain names into a listing.
const DECORATIONS: &str = "--format --pretty --oneline --graph --color --name-status --relative \
    --check --line-prefix --count --files-without-match --null";

/// A git command, past git's own options.
pub struct Git<'a> {
    pub command: &'a str,
    pub arguments: Vec<&'a str>,
    /// Where it may work, after any `-C`.
    pub folders: Vec<PathBuf>,
}

impl Part {
    pub fn git(&self) -> Option<Git<'_>> {
        let mut arguments = (self.program() == "git").then(|| self.arguments())?.into_iter();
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
    fn has(&self, options: &str) -> bool {
        self.arguments.iter().any(|argument| among(name(argument), options))
    }

    pub fn only_lists(&self) -> bool {
        among(self.command, "check-ignore check-attr ls-files status")
    }

    /// Whether it reads files from the disk as any search would.
    pub fn walks(&self) -> bool {
        self.command == "grep" || self.has("--no-index")
    }

    pub fn changes_the_tree(&self) -> bool {
        among(self.command, CHANGE_THE_TREE)
    }

    /// Commands that print the names of the files whose content this one would show. A sandbox
    /// cannot hide those, since they come from the repository's objects.
    pub fn listings(&self) -> Vec<ShellCommand> {
        let is_patch = |argument: &&str| {
            has_flag(argument, "pu")
                || ["-U", "--patch", "--unified", "--cc", "--word-diff"]
                    .iter()
                    .any(|option| argument.starts_with(option))
        };
        let has_patch = self.arguments.iter().any(is_patch);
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
            _ => return Vec::new(),
        };
        let is_kept = |argument: &&str| !among(name(argument), DECORATIONS) && *argument != "-z";
        let arguments = shlex::try_join(arguments.iter().copied().filter(is_kept));
        let script =
            format!("git -c core.quotePath=false {start} {}", arguments.unwrap_or_default());
        self.folders.iter().map(|cwd| ShellCommand::new(&script, cwd)).collect()
    }
}

fn name(option: &str) -> &str {
    option.split('=').next().unwrap_or(option)
}
