//! The files that a command's arguments name, and the folders that it searches.

use std::path::{Path, PathBuf};

use super::Part;
use super::part::has_flag;
use crate::shell::{Access, FileUse};

/// Their arguments are never opened.
#[rustfmt::skip]
const TEXT_ONLY: &[&str] = &[
    "echo", "printf", "basename", "dirname", "tr", "seq", "expr", "which",
];
/// Their first operand is a pattern or a program.
const PATTERN_FIRST: &[&str] = &["grep", "egrep", "fgrep", "rg", "sed", "awk", "jq"];
/// They tell of files without showing what is in them.
#[rustfmt::skip]
pub(super) const LISTERS: &[&str] = &[
    "ls", "stat", "test", "wc", "du", "find", "tree", "realpath", "readlink", "cd", "df",
];
/// They change every file that they name.
#[rustfmt::skip]
const WRITERS: &[&str] = &[
    "rm", "rmdir", "mv", "tee", "touch", "mkdir", "truncate", "chmod", "chown", "shred", "unlink",
];
/// They print what is in the files that they are given.
#[rustfmt::skip]
const PRINTERS: &[&str] = &[
    "cat", "tac", "head", "tail", "nl", "grep", "egrep", "fgrep", "sed", "awk", "cut", "sort",
    "strings", "xxd", "od", "jq",
];
/// Options of any program whose value is text for people, or a pattern.
const TEXT_OPTIONS: &[&str] = &["-name", "-iname", "-path", "--grep", "--message", "--exclude"];
/// More such options, for the programs named first.
const OWN_TEXT_OPTIONS: [(&[&str], &[&str]); 6] = [
    (&["cut", "paste"], &["-d", "--delimiter", "--output-delimiter"]),
    (&["sort", "join"], &["-t", "--field-separator"]),
    (&["awk"], &["-F", "-v"]),
    (&["sed"], &["-e"]),
    (&["grep", "egrep", "fgrep", "rg"], &["-e", "--regexp", "-A", "-B", "-C", "-m"]),
    (&["git"], &["-m", "-am", "-e", "-S", "-G", "-A", "-B"]),
];
#[rustfmt::skip]
const STREAMS: &[&str] = &[
    "/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom",
];

/// A command's way through folders, on which it reads files that it does not name.
#[derive(Debug)]
pub struct Walk {
    pub folders: Vec<PathBuf>,
    pub follows_links: bool,
    /// This is false if the command merely prints a file whose name is computed, or searches
    /// what git tracks, which a listing checks anyway.
    pub is_certain: bool,
}

impl Part {
    /// The files that its arguments name. Text that only looks like a path is among them, if there
    /// is such a file.
    pub(super) fn files(&self) -> Vec<FileUse> {
        self.named(|argument, file| {
            file.real.exists()
                || (file.access == Access::Write && !argument.starts_with('-'))
                // `git show HEAD:.env` needs no such file on disk.
                || (self.program() == "git" && argument.contains(':'))
        })
    }

    /// Every path that its arguments could mean, even where there is nothing yet.
    pub fn possible_files(&self) -> Vec<FileUse> {
        self.named(|_, _| true)
    }

    fn named(&self, keep: impl Fn(&str, &FileUse) -> bool) -> Vec<FileUse> {
        let program = self.program();
        let arguments = self.arguments();
        if TEXT_ONLY.contains(&program) {
            return Vec::new();
        }
        let is_text = |index: usize| {
            let option = index.checked_sub(1).map_or("", |before| arguments[before]);
            let mut own =
                OWN_TEXT_OPTIONS.iter().filter(|(programs, _)| programs.contains(&program));
            TEXT_OPTIONS.contains(&option)
                || own.any(|(_, options)| options.contains(&option))
                || ["--exclude", ":(exclude", ":!", ":^"]
                    .iter()
                    .any(|it| arguments[index].starts_with(it))
        };
        let git = self.git();
        let is_git_grep = git.as_ref().is_some_and(|git| git.command == "grep");
        let has_pattern = (is_git_grep || PATTERN_FIRST.contains(&program))
            && !self.has("ef", "--reg --file= --exp --from-file")
            && !arguments.contains(&"--file");
        let first = git.as_ref().map_or(0, |git| arguments.len() - git.arguments.len());
        let is_operand = |index: &usize| !arguments[*index].starts_with('-') && !is_text(*index);
        let pattern = if has_pattern { (first..arguments.len()).find(is_operand) } else { None };
        let mut folders = self.folders.clone();
        folders.extend(git.iter().flat_map(|git| git.folders.clone()));
        // The path in `HEAD:path` starts at the top of the repository.
        if let Some(git) = git.filter(|git| git.arguments.iter().any(|it| it.contains(':'))) {
            folders.extend(git.tops().map(PathBuf::from));
        }
        folders.dedup();
        let mut files = Vec::new();
        for (index, word) in self.unwrapped().iter().skip(1).enumerate() {
            if Some(index) == pattern || is_text(index) {
                continue;
            }
            let access = self.access(index + 1 == arguments.len());
            for folder in &folders {
                for argument in word.expand(folder).unwrap_or_else(|| vec![word.text.clone()]) {
                    let named = spellings(&argument, program);
                    let named = named.filter_map(|name| locate(folder, name, access));
                    files.extend(named.filter(|file| keep(&argument, file)));
                }
            }
        }
        files
    }

    fn access(&self, is_last: bool) -> Access {
        let program = self.program();
        let writes = WRITERS.contains(&program)
            || (program == "sed" && self.has("i", "--in-place"))
            || (is_last && ["cp", "ln", "install", "rsync"].contains(&program));
        if writes {
            Access::Write
        } else if LISTERS.contains(&program) || self.git().is_some_and(|git| git.only_lists()) {
            Access::List
        } else {
            Access::Read
        }
    }

    /// Whether it has a short option among `letters`, or a long one that starts like one of `long`.
    fn has(&self, letters: &str, long: &str) -> bool {
        let is_long = |argument: &str| long.split_whitespace().any(|l| argument.starts_with(l));
        self.arguments().iter().any(|argument| has_flag(argument, letters) || is_long(argument))
    }

    /// Where it would show files that it does not name, if it would.
    pub fn walk(&self) -> Option<Walk> {
        let program = self.program();
        let git = self.git();
        let prints = |program: &str| PRINTERS.contains(&program);
        let is_piped = self.words.iter().any(|word| word.text == "xargs");
        let is_fed = is_piped || !self.is_plain();
        let is_certain = match program {
            "grep" | "egrep" | "fgrep" if self.has("rRd", "--rec --der --dir") => true,
            "rg" | "rgrep" | "ag" | "ack" | "diff" => true,
            "find" | "fd" | "fdfind" => self.arguments().into_iter().any(prints),
            "git" => self.has("", "--no-index"),
            _ => is_piped && prints(program),
        };
        let is_likely = git.as_ref().is_some_and(|git| git.walks()) || (is_fed && prints(program));
        if !is_certain && !is_likely {
            return None;
        }
        let named: Vec<_> = self.files().into_iter().map(|file| file.real).collect();
        let mut folders: Vec<_> = named.iter().filter(|path| path.is_dir()).cloned().collect();
        // With no operand it starts where it is, and an option's value can look like an operand.
        let ends_with_operand = match self.arguments()[..] {
            [.., before, last] if !before.starts_with('-') => {
                let is_named = |folder: &PathBuf| named.contains(&folder.join(last));
                self.folders.iter().all(is_named)
                    && self.arguments().iter().rev().skip(2).all(|option| !option.starts_with("--"))
            }
            _ => false,
        };
        if is_fed || !(ends_with_operand || program == "diff") {
            folders.extend(git.map_or_else(|| self.folders.clone(), |git| git.folders));
        }
        let follows_links = program == "diff" && !self.has("", "--no-deref");
        Some(Walk { folders, follows_links, is_certain })
    }

    /// Whether it is of the sort that goes with a search, and opens no file that it does not name.
    pub fn only_passes_text(&self) -> bool {
        ["tee", "read", "echo", "printf", "test", "mkdir"].contains(&self.program())
    }
}

/// The argument itself, and what may be a path within it: `--file=x`, `-fx`, `HEAD:x`.
fn spellings<'a>(argument: &'a str, program: &str) -> impl Iterator<Item = &'a str> {
    let after = |separator| argument.split_once(separator).map(|(_, value)| value);
    let letters = argument.strip_prefix('-').unwrap_or_default();
    let letters = letters.chars().take(4).take_while(char::is_ascii_alphabetic).count();
    let attached = (2..letters + 2).filter_map(|start| argument.get(start..));
    // `cut -d/` and `awk -F/` name a separator.
    let attached = attached.filter(|value| value.len() > 1);
    let assigned = if program == "cut" { None } else { after('=') };
    let attached = attached.chain(assigned);
    let revision = if program == "git" { after(':') } else { None };
    [Some(argument), revision, argument.strip_prefix('@')].into_iter().flatten().chain(attached)
}

/// The file that `name` means in `folder`, unless it is a stream that anyone may use.
pub fn locate(folder: &Path, name: &str, access: Access) -> Option<FileUse> {
    if !name.is_empty() && !STREAMS.contains(&name) {
        Some(FileUse::new(&folder.join(name), access))
    } else {
        None
    }
}
