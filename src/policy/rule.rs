//! Allow and deny rules: `TOOL` or `TOOL(ARGUMENT)`, with globs in both.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use super::path_pattern::{PathPattern, SPECIAL};
use super::places::Places;
use crate::host::Folders;
use crate::protocol::tool_name;
use crate::shell::Family;
use crate::text::glob;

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
    /// The second reading of an argument that ends in `:*`.
    with_arguments: Option<Pattern>,
    /// Whether the argument is matched against the host of a URL.
    is_about_host: bool,
    forbids: bool,
    /// The argument as a path, once it has been located.
    path: Option<PathPattern>,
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
        ensure!(!tool.is_empty(), "it names no tool");
        ensure!(
            !tool.contains([' ', ')']),
            "it must be a tool's name, with any command or path in brackets, as in `bash(git push *)`"
        );
        ensure!(argument.is_none_or(|it| !it.trim().is_empty()), "its brackets are empty");
        let domain = argument.and_then(|argument| argument.strip_prefix("domain:"));
        let pattern = match (domain, argument) {
            (Some(host), _) => Some(Pattern::of_host(host)?),
            (_, Some(host)) if tool == NET => Some(Pattern::of_host(host)?),
            _ => argument.map(Pattern::new).transpose()?,
        };
        // Claude Code writes `git commit:*` for our `git commit *`.
        let command = argument.and_then(|argument| argument.strip_suffix(":*")).map(str::trim_end);
        Ok(Self {
            text: text.into(),
            origin: Origin::Written,
            tool: Pattern::new(&tool)?,
            argument: pattern,
            with_arguments: command.map(|it| Pattern::new(&format!("{it} *"))).transpose()?,
            is_about_host: domain.is_some(),
            forbids: false,
            path: None,
        })
    }

    /// Makes it a deny rule, which is read in its widest sense.
    pub fn forbidding(self) -> Self {
        Self { forbids: true, ..self }
    }

    /// Finds the files that it is about. A link that the model may have made must not widen an
    /// allow rule, and an answer was about exactly the files that it names.
    pub fn locate(&mut self, folders: &Folders, places: &Places) {
        let Some((_, rest)) = self.text.trim().split_once('(') else { return };
        let source = rest.strip_suffix(')').unwrap_or(rest);
        let is_written = self.origin == Origin::Written;
        let covers_content = self.forbids || (is_written && !self.has_wildcard());
        let follows_links =
            |start: &Path| self.forbids || (is_written && !places.has_doubtful_link(start));
        self.path = PathPattern::new(source, folders, covers_content, follows_links);
    }

    /// Whether it is about `tool`, by any of that tool's names or by its MCP server's.
    pub fn names(&self, tool: &str) -> bool {
        let lowercase = tool.to_lowercase();
        let name = &self.tool.source;
        if self.tool.glob.is_none() {
            // Whichever tool changes a file, a rule against editing it was meant for that too.
            let forbids_changes = self.has_argument() && tool == "write" && tool_name::edits(name);
            if tool_name::is_server_of(name, &lowercase)
                || (self.forbids && (forbids_changes || tool_name::may_mean(name, tool)))
                || tool_name::is_spelt_elsewhere(name, tool)
            {
                return true;
            }
        }
        (!tool.is_empty() && self.tool.matches(&lowercase))
            || tool_name::aliases_of(tool).iter().any(|alias| self.tool.matches(alias))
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
            if self.is_about_host {
                let url = url::Url::parse(subject).ok();
                let host = url.as_ref().and_then(|url| url.host_str());
                return host.is_some_and(|host| pattern.matches(host.trim_end_matches('.')));
            }
            pattern.matches(subject)
                || (pattern.source.ends_with(" *") && pattern.matches(&format!("{subject} ")))
        };
        self.names(tool)
            && (self.argument.as_ref().is_none_or(fits)
                || self.with_arguments.as_ref().is_some_and(fits))
    }

    /// Whether `word` is one of the words of its argument.
    pub fn spells_out(&self, word: &str) -> bool {
        let escaped = escape(word);
        self.argument.as_ref().is_some_and(|it| it.source.split(' ').any(|own| own == escaped))
    }

    /// Whether it spells `subject` out, with no wildcard.
    pub fn is_exactly(&self, tool: &str, subject: &str) -> bool {
        let exact = |pattern: &Pattern| pattern.glob.is_none() && pattern.source == subject;
        self.names(tool) && self.argument.as_ref().is_some_and(exact)
    }

    pub fn matches_path(&self, tool: &str, path: &Path, folders: &Folders) -> bool {
        self.names(tool)
            && (!self.has_argument()
                || self.path.as_ref().is_some_and(|it| it.matches(path, folders)))
    }

    /// Where its argument points, wildcards aside.
    pub fn aims(&self) -> Vec<PathBuf> {
        self.path.as_ref().map(PathPattern::aims).unwrap_or_default()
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

/// The rule for every address on the site of `subject`, or for the whole tool if that is no address.
pub fn for_site(tool: &str, subject: &str) -> String {
    let site = url::Url::parse(subject).map(|url| url.origin().ascii_serialization() + "/");
    match site {
        Ok(site) if subject.starts_with(&site) => prefix(tool, &site),
        Ok(_) if subject.contains("://") => exact(tool, subject),
        _ => tool.into(),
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

/// The rule for the commands of `family`, with any operands.
pub fn for_family(tool: &str, family: &Family) -> String {
    prefix(tool, &format!("{} ", family.name()))
}
