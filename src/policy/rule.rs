//! Allow and deny rules: `TOOL` or `TOOL(ARGUMENT)`, with globs in both.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::host::{Folders, file};
use crate::protocol::tool_name;
use crate::shell::Part;
use crate::text::glob;

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// What these do depends on their first argument.
#[rustfmt::skip]
const HAVE_SUBCOMMANDS: &[&str] = &[
    "git", "cargo", "npm", "pnpm", "yarn", "bun", "deno", "go", "pip", "pip3", "uv", "poetry",
    "make", "just", "gradle", "./gradlew", "mvn", "dotnet", "bundle", "rake", "mix", "swift", "zig",
    "cmake", "ruff", "npx", "uvx", "rustup",
];
/// After these words, the second argument is part of the command too.
const RUNNERS: &[&str] = &["run", "exec", "x", "dlx", "tool", "stash", "-m"];
const GROUPED: &[&str] = &["gh", "docker", "kubectl", "python", "python3"];
/// Any use of these is much like any other.
#[rustfmt::skip]
const SINGLE_PURPOSE: &[&str] = &[
    "pytest", "tsc", "eslint", "prettier", "jest", "vitest", "mypy", "black", "rustfmt", "gofmt",
    "mkdir", "touch", "ctest", "rspec", "phpunit", "shellcheck",
];
/// What rules about connections are named for, although no tool has this name.
pub const NET: &str = "net";
/// The rule that an edit's question offers.
pub const ALL_EDITS: &str = "write(./**)";

/// How an allow rule came about, which decides how far it reaches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The user wrote it, so it means all that it says, and its commands run unconfined.
    #[default]
    Written,
    /// The user answered a question with it. It covers calls like the one that was shown.
    Answer,
    /// The same, for a question that said that the command would leave the sandbox.
    AnswerOutside,
}

/// A pattern such as `bash(cargo test*)` that allows or denies calls.
#[derive(Debug)]
pub struct Rule {
    pub text: String,
    pub origin: Origin,
    tool: Pattern,
    argument: Option<Pattern>,
}

#[derive(Debug)]
struct Pattern {
    source: String,
    /// This is `None` for a rule of plain text.
    glob: Option<GlobMatcher>,
}

impl Pattern {
    fn new(source: &str) -> Result<Self> {
        let mut plain = String::new();
        let mut characters = source.chars();
        while let Some(character) = characters.next() {
            if "*?[{".contains(character) {
                let glob = glob::compile(GlobBuilder::new(source).backslash_escape(true))?;
                return Ok(Self { source: source.into(), glob: Some(glob) });
            }
            plain.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        Ok(Self { source: plain, glob: None })
    }

    /// Hosts are compared in lower case, as URLs give them.
    fn of_host(source: &str) -> Result<Self> {
        ensure!(
            !source.contains('/'),
            "it takes a host, such as example.com or example.com:8080, and no URL"
        );
        Self::new(&source.trim().to_lowercase())
    }

    fn matches(&self, text: &str) -> bool {
        self.glob.as_ref().map_or(self.source == text, |glob| glob.is_match(text))
    }
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self> {
        let (tool, argument) = match text.trim().split_once('(') {
            None => (text, None),
            Some((tool, rest)) => {
                (tool, Some(rest.strip_suffix(')').context("it lacks its closing `)`")?))
            }
        };
        let tool = tool.trim().to_lowercase();
        let parse = if tool == NET { Pattern::of_host } else { Pattern::new };
        let argument = argument.map(parse).transpose()?;
        let tool = Pattern::new(&tool)?;
        Ok(Self { text: text.into(), origin: Origin::Written, tool, argument })
    }

    /// Whether it is about `tool`, by any of that tool's names or by its MCP server's.
    pub fn names(&self, tool: &str) -> bool {
        let aliases = tool_name::aliases_of(tool).iter();
        let lowercase = tool.to_lowercase();
        (!tool.is_empty() && self.tool.matches(&lowercase))
            || (self.tool.glob.is_none() && tool_name::is_server_of(&self.tool.source, &lowercase))
            || aliases.into_iter().any(|alias| self.tool.matches(alias))
    }

    pub fn has_argument(&self) -> bool {
        self.argument.is_some()
    }

    pub fn has_wildcard(&self) -> bool {
        self.argument.as_ref().is_none_or(|pattern| pattern.glob.is_some())
    }

    pub fn matches_everything(&self) -> bool {
        self.argument.as_ref().is_none_or(|pattern| pattern.glob.is_some() && pattern.source == "*")
    }

    /// `git commit *` also matches a bare `git commit`.
    pub fn matches(&self, tool: &str, subject: &str) -> bool {
        let fits = |pattern: &Pattern| {
            pattern.matches(subject)
                || (pattern.source.ends_with(" *") && pattern.matches(&format!("{subject} ")))
        };
        self.names(tool) && self.argument.as_ref().is_none_or(fits)
    }

    /// Whether it spells `subject` out, with no wildcard.
    pub fn is_exactly(&self, tool: &str, subject: &str) -> bool {
        let exact = |pattern: &Pattern| pattern.glob.is_none() && pattern.source == subject;
        self.names(tool) && self.argument.as_ref().is_some_and(exact)
    }

    /// A path may be written in full, from `~`, or from the project's root.
    pub fn matches_path(&self, tool: &str, path: &Path, folders: &Folders) -> bool {
        let inside = path.strip_prefix(&folders.project).ok().map(|p| p.display().to_string());
        let dotted = inside.as_ref().map(|inside| format!("./{inside}"));
        let outside = [path.display().to_string(), folders.show_from_home(path)];
        let mut spellings = inside.into_iter().chain(dotted).chain(outside);
        // `src/**` covers a search of `src`.
        spellings.any(|s| self.matches(tool, &s) || self.matches(tool, &format!("{s}/")))
    }

    /// Where its argument points, wildcards aside: as it is written, and free of symlinks.
    pub fn aims(&self, folders: &Folders) -> Vec<PathBuf> {
        let Some(pattern) = &self.argument else { return Vec::new() };
        let plain = match pattern.glob {
            Some(_) => pattern.source.replace("**/", "").replace(SPECIAL, ""),
            None => pattern.source.clone(),
        };
        let written = folders.resolve_in_project(plain.as_ref());
        vec![file::real_path(&written), written]
    }
}

/// The rule for `subject` and nothing else.
pub fn exact(tool: &str, subject: &str) -> String {
    format!("{tool}({})", escape(subject))
}

/// The rule for whatever starts with `start`.
fn prefix(tool: &str, start: &str) -> String {
    format!("{tool}({}*)", escape(start))
}

/// The rule for everything in `folder`.
pub fn within(tool: &str, folder: &Path) -> String {
    format!("{tool}({}/**)", escape(&folder.to_string_lossy()))
}

/// The rule for every address on the site of `subject`, if that is an address.
pub fn for_site(tool: &str, subject: &str) -> String {
    let site = url::Url::parse(subject).map(|url| url.origin().ascii_serialization() + "/");
    match site {
        Ok(site) if subject.starts_with(&site) => prefix(tool, &site),
        _ => exact(tool, subject),
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if SPECIAL.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// The narrowest rule that is useful for commands like `part`: `git commit`, never `git`. There is
/// none for a program whose uses have nothing in common.
pub fn for_commands_like(part: &Part) -> Option<String> {
    let text = part.text();
    let words: Vec<_> = text.split(' ').collect();
    let is_name = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_lowercase())
            && word.len() < 50
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    };
    let has_subcommands = HAVE_SUBCOMMANDS.contains(&words[0]);
    let is_group = |word| {
        if has_subcommands {
            RUNNERS.contains(&word)
        } else {
            GROUPED.contains(&words[0]) && (word == "-m" || is_name(word))
        }
    };
    let length = match words[..] {
        [program, ..] if SINGLE_PURPOSE.contains(&program) => 1,
        [_, first, second, ..] if is_group(first) && is_name(second) => 3,
        [_, first, ..] if has_subcommands && !is_group(first) && is_name(first) => 2,
        _ => return None,
    };
    Some(prefix("bash", &format!("{} ", words[..length].join(" "))))
}
