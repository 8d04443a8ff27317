//! One simple command of a script.

use std::path::PathBuf;

use super::SHELLS;
use super::word::{Kind, Word};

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

/// One simple command of a script.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Part {
    /// `NAME=value`, before the program.
    pub(super) assignments: Vec<Word>,
    pub(super) words: Vec<Word>,
    /// Where it may run.
    pub folders: Vec<PathBuf>,
    /// Whether a pipe or a redirection may give it input, which to an interpreter is code.
    pub is_fed: bool,
}

impl Part {
    /// As an allow rule must match it: whole, and without quotes.
    pub fn text(&self) -> String {
        self.joined(|word| &word.text)
    }

    /// As it was written, with its quotes.
    pub fn source(&self) -> String {
        self.joined(|word| &word.source)
    }

    fn joined(&self, form: fn(&Word) -> &str) -> String {
        self.assignments.iter().chain(&self.words).map(form).collect::<Vec<_>>().join(" ")
    }

    /// As a deny rule may also match it: `sudo /bin/git -C x push` is `git push`.
    pub fn bare_text(&self) -> String {
        match self.git() {
            Some(git) => [&["git", git.command], &git.arguments[..]].concat().join(" "),
            None => [vec![self.program()], self.arguments()].concat().join(" "),
        }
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
        if is_shell { script.map(|script| script.to_string()) } else { None }
    }
}

fn base(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// Whether `argument` is a cluster of short options with one of `letters` in it.
pub(super) fn has_flag(argument: &str, letters: &str) -> bool {
    let cluster = argument.strip_prefix('-').filter(|cluster| !cluster.starts_with('-'));
    cluster.is_some_and(|cluster| cluster.contains(|c| letters.contains(c)))
}
