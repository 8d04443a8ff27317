//! Taking a shell script apart into the commands that it runs and the files that it names.
//!
//! Only a short list of constructs is trusted. Anything else makes the script opaque, though the
//! commands found inside it still count against it.

pub mod catastrophe;
pub mod destructive;
mod family;
mod file_use;
pub mod git;
mod operands;
mod part;
pub mod pipeline;
pub mod read_only;
mod word;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use family::Family;
pub use file_use::{Access, FileUse};
pub use operands::Walk;
pub use part::Part;
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};
use word::{Kind, Word};

use crate::host::file;

/// Linux takes no longer argument, so nothing longer could run.
const MAX_SCRIPT_BYTES: usize = 128 * 1024;
/// The grammar takes quadratic time to recover from some nonsense.
const PARSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_DEPTH: usize = 500;
const MAX_MENTIONS: usize = 1000;
const MAX_FOLDERS: usize = 16;
/// Each script inside another, as in `sh -c`, uses up this much of the depth.
const NESTING_COST: usize = 50;
const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "ksh", "fish"];

/// A shell script, taken apart into the commands that it would run.
#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub parts: Vec<Part>,
    /// The files that redirections open.
    pub redirects: Vec<FileUse>,
    /// The first thing in it that cannot be judged.
    pub opaque: Option<String>,
    /// Some of it was not even looked at.
    pub too_big: bool,
    has_pipeline: bool,
    /// Where the commands of each subshell start, in order. Those whose output is captured are left out.
    subshells: Vec<usize>,
    /// Its first words and texts, also in constructs that cannot be judged. Any may name a file.
    pub mentions: Vec<Mention>,
    /// A function in it starts copies of itself side by side.
    forks_itself: bool,
    /// It redirects some command's input. The grammar does not reliably say which command's.
    redirects_input: bool,
}

/// A word or a text in a script, without its quotes.
#[derive(Debug, PartialEq)]
pub struct Mention {
    pub text: String,
    /// Where the shell may be when it gets there.
    pub folders: Vec<PathBuf>,
}

impl Script {
    /// Stands for a script that was not read, and so may do anything.
    pub fn unread() -> Self {
        Self { opaque: Some("text that was not read".into()), ..Self::default() }
    }

    pub fn parse(source: &str, cwd: &Path, home: Option<&Path>) -> Self {
        let mut reader = Reader { script: Self::default(), folders: vec![cwd.into()], home };
        reader.source(source, 0);
        for part in &mut reader.script.parts {
            part.is_fed |= reader.script.redirects_input;
        }
        reader.script
    }

    /// Every file that it names, and what it may do to it.
    pub fn files(&self) -> Vec<FileUse> {
        self.parts.iter().flat_map(Part::files).chain(self.redirects.iter().cloned()).collect()
    }

    /// How many of its commands are not known to only read.
    pub fn acting_parts(&self) -> usize {
        self.parts.iter().filter(|part| !read_only::covers(part, &[])).count()
    }

    pub fn redirected_writes(&self) -> impl Iterator<Item = &FileUse> {
        self.redirects.iter().filter(|file| file.access == Access::Write)
    }
}

struct Reader<'a> {
    script: Script,
    /// Where the shell may be by now. A `cd` that might not happen leaves several.
    folders: Vec<PathBuf>,
    home: Option<&'a Path>,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    source: &'a str,
    depth: usize,
    /// A command here always runs, and in the main shell.
    certain: bool,
}

impl<'a> Place<'a> {
    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }
}

impl Reader<'_> {
    fn give_up(&mut self, what: impl Into<String>) {
        self.script.opaque.get_or_insert_with(|| what.into());
    }

    fn mention(&mut self, text: &str) {
        if self.script.mentions.len() < MAX_MENTIONS {
            self.script.mentions.push(Mention { text: text.into(), folders: self.folders.clone() });
        }
    }

    fn source(&mut self, source: &str, depth: usize) {
        let mut parser = Parser::new();
        let ready = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).is_ok();
        let is_readable = ready && source.len() <= MAX_SCRIPT_BYTES;
        let tree = if is_readable { parse_in_time(&mut parser, source) } else { None };
        let Some(tree) = tree else { return self.script.too_big = true };
        // The grammar and the shell disagree on where these split words.
        let odd = |c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c);
        let joins_words = source.matches("\\\n").count() > source.matches(" \\\n").count();
        if tree.root_node().has_error() || source.contains(odd) || joins_words {
            self.give_up("unusual syntax");
        }
        self.node(tree.root_node(), Place { source, depth, certain: depth == 0 });
        if depth == 0 && !tree.root_node().has_error() && !self.script.too_big {
            find_subshells(tree.root_node(), &mut self.script.subshells);
        }
    }

    fn node(&mut self, node: Node, place: Place) {
        if place.depth > MAX_DEPTH {
            return self.script.too_big = true;
        }
        let place = Place { depth: place.depth + 1, ..place };
        let unsure = Place { certain: false, ..place };
        if let Some(line) = swallowed_line(node, place) {
            self.give_up("unusual syntax");
            self.source(line, place.depth + NESTING_COST);
        }
        self.script.redirects_input |= node.kind().ends_with("_redirect")
            && place.text(node).trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('<')
            && !matches!(place.text(node), "</dev/null" | "< /dev/null");
        match node.kind() {
            "comment" => {}
            "program" | "list" | "redirected_statement" => {
                let children: Vec<_> = node.children(&mut node.walk()).collect();
                for (index, child) in children.iter().enumerate().filter(|(_, c)| c.is_named()) {
                    let detached = children.get(index + 1).is_some_and(|next| next.kind() == "&");
                    let sure = !detached && (index == 0 || node.kind() == "program");
                    let folders = self.folders.clone();
                    self.node(*child, if sure { place } else { unsure });
                    // Redirections are opened before the command that they follow has run.
                    if node.kind() == "redirected_statement" {
                        self.may_be_in(folders);
                    }
                }
            }
            "pipeline" | "subshell" | "negated_command" | "compound_statement"
                if !place.text(node).starts_with("((") =>
            {
                self.script.has_pipeline |= node.kind() == "pipeline";
                for (index, child) in node.named_children(&mut node.walk()).enumerate() {
                    let first = self.script.parts.len();
                    self.node(child, unsure);
                    for part in self.script.parts.iter_mut().skip(first) {
                        part.is_fed |= node.kind() == "pipeline" && index > 0;
                    }
                }
            }
            "command" => self.command(node, place),
            "test_command" if !place.text(node).starts_with("[[") => self.test(node, unsure),
            "file_redirect" => self.redirect(node, unsure),
            "heredoc_redirect" => self.heredoc(node, unsure),
            "herestring_redirect" => {
                for child in node.named_children(&mut node.walk()) {
                    if self.word(child, unsure).kind == Kind::Variable {
                        self.give_up("a variable");
                    }
                }
            }
            kind => {
                if matches!(kind, "word" | "string" | "raw_string" | "concatenation") {
                    self.mention(&Word::read(place.text(node), self.home).text);
                }
                self.script.forks_itself |= forks_itself(node, place);
                self.give_up(match kind {
                    "command_substitution" | "process_substitution" => "a command substitution",
                    "variable_assignment" | "declaration_command" => "a variable",
                    "for_statement" | "while_statement" => "a loop",
                    "if_statement" | "case_statement" | "test_command" => "a condition",
                    "function_definition" => "a function",
                    _ => "unusual syntax",
                });
                self.children(node, unsure);
            }
        }
    }

    fn children(&mut self, node: Node, place: Place) {
        for child in node.named_children(&mut node.walk()) {
            self.node(child, place);
        }
    }

    fn word(&mut self, node: Node, place: Place) -> Word {
        let word = Word::read(place.text(node), self.home);
        self.mention(&word.text);
        if word.kind == Kind::Unknown {
            let runs = word.text.contains("$(") || word.text.contains('`');
            self.give_up(if runs { "a command substitution" } else { "an expansion" });
            self.children(node, Place { certain: false, ..place });
        }
        word
    }

    fn command(&mut self, node: Node, place: Place) {
        let mut part = Part { folders: self.folders.clone(), ..Part::default() };
        let mut redirects = Vec::new();
        let mut end = None;
        for child in node.named_children(&mut node.walk()) {
            if end.replace(child.end_byte()) == Some(child.start_byte())
                && !child.kind().ends_with("_redirect")
            {
                self.give_up("unusual syntax");
            }
            match child.kind() {
                "variable_assignment" => part.assignments.push(self.word(child, place)),
                kind if kind.ends_with("_redirect") => redirects.push(child),
                _ => match word::alternatives(place.text(child)) {
                    Some(sources) => {
                        for source in sources {
                            let word = Word::read(&source, self.home);
                            self.mention(&word.text);
                            part.words.push(word);
                        }
                    }
                    None => part.words.push(self.word(child, place)),
                },
            }
        }
        let inner = part.inner_script();
        if matches!(part.program(), "cd" | "pushd" | "popd") {
            self.change_folder(&part, place.certain);
        }
        self.script.parts.push(part);
        for redirect in redirects {
            self.node(redirect, place);
        }
        if let Some(inner) = inner {
            self.give_up("a script inside a command");
            self.source(&inner, place.depth + NESTING_COST);
        }
    }

    /// The grammar reads `[ ... ]` as an expression, but to the shell it is a command like any.
    fn test(&mut self, node: Node, place: Place) {
        let inside = place.text(node).trim_start_matches('[').trim_end_matches(']');
        self.source(&format!("test {inside}"), place.depth + NESTING_COST);
    }

    fn change_folder(&mut self, part: &Part, certain: bool) {
        let target = match &part.words[..] {
            [_, to] if to.kind == Kind::Literal && !to.text.starts_with('-') => {
                Some(Path::new(&to.text))
            }
            [_] if part.program() == "cd" => self.home,
            _ => None,
        };
        if target.is_none() || part.words.len() == 1 {
            self.give_up("a change to a folder that it does not name");
        }
        let Some(target) = target else { return };
        let reached: Vec<_> =
            self.folders.iter().map(|f| file::real_path(&f.join(target))).collect();
        // The shell takes `..` from the name it came by, which differs after a symlink.
        if certain && reached.iter().all(|folder| folder.is_dir()) && !target.starts_with("..") {
            self.folders.clear();
        }
        self.may_be_in(reached);
    }

    fn may_be_in(&mut self, folders: Vec<PathBuf>) {
        self.folders.extend(folders);
        self.folders.sort();
        self.folders.dedup();
        if self.folders.len() > MAX_FOLDERS {
            self.folders.truncate(MAX_FOLDERS);
            self.give_up("many changes of folder");
        }
    }

    fn redirect(&mut self, node: Node, place: Place) {
        let mut cursor = node.walk();
        let operator = node.children(&mut cursor).find(|child| !child.is_named());
        let operator = operator.map_or("", |operator| place.text(operator));
        let words = node.children_by_field_name("destination", &mut cursor);
        let mut words: Vec<_> = words.map(|word| self.word(word, place)).collect();
        if !operator.ends_with('-') && !words.is_empty() {
            let target = words.remove(0);
            let is_descriptor = operator.ends_with('&') && target.text.parse::<u8>().is_ok();
            if target.kind != Kind::Literal {
                self.give_up("a redirection to a computed name");
            }
            let access = if operator == "<" { Access::Read } else { Access::Write };
            if !is_descriptor {
                for folder in &self.folders {
                    self.script.redirects.extend(operands::locate(folder, &target.text, access));
                }
            }
        }
        // In `find 2>/dev/null -delete`, the grammar gives the last word to the redirection.
        if let Some(part) = self.script.parts.last_mut() {
            part.words.extend(words);
        }
    }

    fn heredoc(&mut self, node: Node, place: Place) {
        let for_shell = self.script.parts.last().is_some_and(|p| SHELLS.contains(&p.program()));
        let mut delimiter = "";
        for child in node.named_children(&mut node.walk()) {
            let text = place.text(child);
            if child.kind() == "heredoc_body" {
                self.mention(text);
            }
            match child.kind() {
                "heredoc_start" => delimiter = text,
                "heredoc_end" if text == delimiter.trim_matches(['\'', '"']) => {}
                "heredoc_body" if for_shell => {
                    self.give_up("a script inside a command");
                    self.source(text, place.depth + NESTING_COST);
                }
                "heredoc_body" if delimiter.starts_with(['\'', '"']) => {}
                "heredoc_body" if !text.contains(['$', '`', '\\']) => {}
                _ => self.node(child, place),
            }
        }
    }
}

fn find_subshells(node: Node, starts: &mut Vec<usize>) {
    match node.kind() {
        "command" | "command_substitution" | "process_substitution" | "function_definition" => {
            return;
        }
        "subshell" => starts.push(node.start_byte() + 1),
        _ => {}
    }
    for child in node.named_children(&mut node.walk()) {
        find_subshells(child, starts);
    }
}

fn parse_in_time(parser: &mut Parser, source: &str) -> Option<Tree> {
    let began = Instant::now();
    let mut goes_on = |_: &ParseState| {
        if began.elapsed() < PARSE_TIMEOUT {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let mut rest_from = |offset: usize, _| source.as_bytes().get(offset..).unwrap_or_default();
    let options = ParseOptions::new().progress_callback(&mut goes_on);
    parser.parse_with_options(&mut rest_from, None, Some(options))
}

fn forks_itself(node: Node, place: Place) -> bool {
    let field = |name| node.child_by_field_name(name).map(|child| place.text(child));
    let (Some(name), Some(body)) = (field("name"), field("body")) else { return false };
    let body: String = body.split_whitespace().collect();
    ["|", "&"].iter().any(|between| body.contains(&format!("{name}{between}{name}")))
}

/// After a long pipeline, the grammar can take the next line for more arguments, with no error.
fn swallowed_line<'a>(node: Node, place: Place<'a>) -> Option<&'a str> {
    if !matches!(node.kind(), "command" | "file_redirect") {
        return None;
    }
    let children: Vec<_> = node.children(&mut node.walk()).collect();
    let ends_line = |pair: &&[Node]| {
        let gap = place.source.get(pair[0].end_byte()..pair[1].start_byte()).unwrap_or_default();
        gap.replace("\\\n", "").contains('\n')
    };
    place.source.get(children.windows(2).find(ends_line)?[1].start_byte()..node.end_byte())
}
