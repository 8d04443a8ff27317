//! One simple command of a script.

use std::path::{Path, PathBuf};

use super::SHELLS;
use super::word::{Kind, Word};
use crate::host::file;
use crate::policy::Access;

/// Programs that run the rest of their line, and their options that take a value.
const WRAPPERS: [(&str, &[&str]); 14] = [
    ("sudo", &["-u", "-g", "-C", "-D", "-h", "-p", "--user", "--group"]),
    ("doas", &["-u"]),
    ("env", &["-u", "-C"]),
    ("nice", &["-n"]),
    ("ionice", &["-c", "-n"]),
    ("timeout", &["-s", "-k"]),
    ("xargs", &["-n", "-I", "-P", "-d", "-L"]),
    ("exec", &["-a"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("stdbuf", &[]),
    ("time", &[]),
    ("command", &[]),
    ("busybox", &[]),
];
/// Their arguments are never opened.
const TEXT_ONLY: [&str; 8] =
    ["echo", "printf", "basename", "dirname", "tr", "seq", "expr", "which"];
/// Their first operand is a pattern or a program.
const PATTERN_FIRST: [&str; 7] = ["grep", "egrep", "fgrep", "rg", "sed", "awk", "jq"];
/// They tell of files without showing what is in them.
pub const LISTERS: [&str; 11] =
    ["ls", "stat", "test", "wc", "du", "find", "tree", "realpath", "readlink", "cd", "df"];
/// They change every file that they name.
const WRITERS: [&str; 11] =
    ["rm", "rmdir", "mv", "tee", "touch", "mkdir", "truncate", "chmod", "chown", "shred", "unlink"];
/// Options whose value is text for people, or a pattern.
const TEXT_OPTIONS: [&str; 6] = ["-name", "-iname", "-path", "--grep", "--message", "--exclude"];
const STREAMS: [&str; 6] =
    ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/zero", "/dev/urandom"];

/// One simple command of a script.
#[derive(Debug, Clone, Default)]
pub struct Part {
    /// `NAME=value`, before the program.
    pub(super) assignments: Vec<String>,
    pub(super) words: Vec<Word>,
    /// Where it may run.
    pub(super) folders: Vec<PathBuf>,
}

impl Part {
    /// As an allow rule must match it: whole, and without quotes.
    pub fn text(&self) -> String {
        let words = self.assignments.iter().chain(self.words.iter().map(|word| &word.text));
        words.map(String::as_str).collect::<Vec<_>>().join(" ")
    }

    /// As a deny rule may also match it: `sudo /bin/git -C x push` is `git push`.
    pub fn bare_text(&self) -> String {
        let arguments = self.arguments();
        let mut rest = &arguments[..];
        while let ("git", [option, after @ ..]) = (self.program(), rest) {
            rest = match *option {
                "-C" | "-c" => after.get(1..).unwrap_or_default(),
                _ if option.starts_with('-') => after,
                _ => break,
            };
        }
        [&[self.program()], rest].concat().join(" ")
    }

    /// Whether every word is known before it runs.
    pub fn is_plain(&self) -> bool {
        self.words.iter().all(|word| word.kind <= Kind::Glob)
    }

    /// The words from the program that really runs, past `sudo`, `env` and the like.
    pub(super) fn unwrapped(&self) -> &[Word] {
        let mut words = &self.words[..];
        while let Some((first, mut rest)) = words.split_first()
            && let Some((_, valued)) = WRAPPERS.iter().find(|(name, _)| *name == base(&first.text))
        {
            while let Some((Word { text, .. }, after)) = rest.split_first()
                && (text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                    || text.contains('='))
            {
                if first.text == "command" && text.eq_ignore_ascii_case("-v") {
                    return words;
                }
                rest = after.get(valued.contains(&text.as_str()).into()..).unwrap_or_default();
            }
            if rest.is_empty() {
                break;
            }
            words = rest;
        }
        words
    }

    /// The name of the program that really runs.
    pub fn program(&self) -> &str {
        self.unwrapped().first().map_or("", |word| base(&word.text))
    }

    pub(super) fn arguments(&self) -> Vec<&str> {
        self.unwrapped().iter().skip(1).map(|word| word.text.as_str()).collect()
    }

    /// The script that it hands to another shell.
    pub(super) fn inner_script(&self) -> Option<String> {
        let arguments = self.arguments();
        if self.program() == "eval" {
            return Some(arguments.join(" "));
        }
        let is_shell = SHELLS.contains(&self.program()) || self.program() == "su";
        let flag = arguments.iter().position(|argument| has_flag(argument, "c"))?;
        let script = arguments.iter().skip(flag + 1).find(|argument| !argument.starts_with('-'));
        script.filter(|_| is_shell).map(|script| script.to_string())
    }

    /// What its arguments may name. Text that only looks like a path is among them.
    pub(super) fn files(&self) -> Vec<(PathBuf, Access)> {
        let program = self.program();
        let arguments = self.arguments();
        if TEXT_ONLY.contains(&program) {
            return Vec::new();
        }
        let has = |letters, long: &[&str]| {
            arguments.iter().any(|a| has_flag(a, letters) || long.iter().any(|l| a.starts_with(l)))
        };
        let pattern = (PATTERN_FIRST.contains(&program) && !has("ef", &["--reg", "--f", "--exp"]))
            .then(|| arguments.iter().position(|argument| !argument.starts_with('-')))
            .flatten();
        let writes_all =
            WRITERS.contains(&program) || (program == "sed" && has("i", &["--in-place"]));
        let writes_last = matches!(program, "cp" | "ln" | "install" | "rsync");
        let mut files = Vec::new();
        for (index, word) in self.unwrapped().iter().skip(1).enumerate() {
            let before = index.checked_sub(1).map_or("", |before| arguments[before]);
            let is_text = TEXT_OPTIONS.contains(&before) || word.text.starts_with("--exclude");
            if Some(index) == pattern || is_text || (program, before) == ("git", "-m") {
                continue;
            }
            let access = if writes_all || (writes_last && index + 1 == arguments.len()) {
                Access::Write
            } else if LISTERS.contains(&program) {
                Access::List
            } else {
                Access::Read
            };
            for folder in &self.folders {
                for argument in word.expand(folder).unwrap_or_else(|| vec![word.text.clone()]) {
                    let named = spellings(&argument, program).filter_map(|n| locate(folder, n));
                    // `git show HEAD:.env` needs no such file on disk.
                    let is_real = |path: &PathBuf| {
                        path.exists()
                            || (access == Access::Write && !argument.starts_with('-'))
                            || (program == "git" && argument.contains(':'))
                    };
                    files.extend(named.filter(is_real).map(|path| (path, access)));
                }
            }
        }
        files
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
    let revision = after(':').filter(|_| program == "git");
    [Some(argument), after('='), revision, argument.strip_prefix('@')]
        .into_iter()
        .flatten()
        .chain(attached)
}

/// The real path of `name`, unless it is a stream that anyone may use.
pub(super) fn locate(folder: &Path, name: &str) -> Option<PathBuf> {
    (!name.is_empty() && !STREAMS.contains(&name)).then(|| file::real_path(&folder.join(name)))
}

fn base(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `argument` is a cluster of short options with one of `letters` in it.
pub(super) fn has_flag(argument: &str, letters: &str) -> bool {
    let cluster = argument.strip_prefix('-').filter(|cluster| !cluster.starts_with('-'));
    cluster.is_some_and(|cluster| cluster.contains(|c| letters.contains(c)))
}
