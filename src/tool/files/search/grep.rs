//! `grep`: lines that match, as ripgrep would print them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use serde::Deserialize;
use serde_json::json;

use super::utf8_check::Utf8Check;
use super::{Search, matcher};
use crate::host::{OrLog, lock};
use crate::protocol::{Intent, Note, Tier, ToolKind, ToolSpec};
use crate::text::human;
use crate::tool::{Arguments, Context, Prepared, Tool, arguments};

const MAX_CONTEXT: usize = 20;
/// Of a longer line, this many bytes around the match are shown.
const MAX_SHOWN_BYTES: usize = 400;
/// The search of a file stops at a longer line.
const MAX_LINE_LENGTH: usize = 32 << 20;

pub struct Grep;

#[derive(Deserialize)]
struct Call {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    files_only: bool,
    limit: Option<usize>,
    offset: Option<usize>,
}

impl Tool for Grep {
    fn spec(&self) -> ToolSpec {
        let parameters = json!({
            "type": "object",
            "properties": {
                "pattern": {"type": "string", "description": "Regex"},
                "path": {"type": "string"},
                "glob": {"type": "string", "description": "Such as *.rs"},
                "ignore_case": {"type": "boolean"},
                "context": {"type": "integer", "description": "Lines around each match"},
                "files_only": {"type": "boolean"},
                "limit": {"type": "integer"},
                "offset": {"type": "integer"},
            },
            "required": ["pattern"],
        });
        ToolSpec::new("grep", "Search the text of files.", parameters)
    }

    fn kind(&self) -> ToolKind {
        ToolKind::Search
    }

    fn tier(&self) -> Tier {
        Tier::Read
    }

    fn prepare(&self, arguments: Arguments, context: &Context) -> Result<Prepared> {
        let call: Call = arguments::parse(arguments)?;
        let mut search = Search::new(call.path.as_deref(), call.offset, context)?;
        // Other agents take a limit of 0 to mean none.
        if let Some(limit) = call.limit.filter(|limit| *limit > 0) {
            search.page.rows = search.page.rows.min(limit);
        }
        let files_only = call.files_only;
        let root = &search.root;
        ensure!(
            root.stored.is_dir() || root.stored.is_file(),
            "{} is not a regular file. Name a file or a folder.",
            root.shown
        );
        let regex = regex(&call)?;
        let glob = call.glob.as_deref().filter(|glob| !glob.is_empty());
        let excludes = glob.is_some_and(|glob| glob.starts_with('!'));
        let glob = glob.map(|glob| matcher(glob.trim_start_matches('!'))).transpose()?;
        let mut searcher = SearcherBuilder::new();
        let around = if files_only { 0 } else { call.context.min(MAX_CONTEXT) };
        searcher.before_context(around).after_context(around).heap_limit(Some(MAX_LINE_LENGTH));
        searcher.binary_detection(BinaryDetection::quit(0));
        let subject = match root.shown.as_str() {
            "." => call.pattern,
            path => format!("{} in {path}", call.pattern),
        };
        Ok(Prepared::blocking(Intent { subject, ..root.intent() }, move |context| {
            let context = &context;
            let search = &search;
            let policy = &context.gate.policy();
            // Models write a glob from the working folder as often as from `path`.
            let chosen = |path: &Path| {
                let from_cwd = path.strip_prefix(&context.config.folders.cwd).unwrap_or(path);
                glob.as_ref().is_none_or(|glob| {
                    excludes != (glob.is_match(search.inside(path)) || glob.is_match(from_cwd))
                })
            };
            let not_utf8 = &Mutex::new(BTreeSet::new());
            let noun = if files_only { "file" } else { "line" };
            let mut output = search.run(context, noun, || {
                let mut searcher = searcher.build();
                let regex = regex.clone();
                move |entry: &DirEntry| {
                    let path = entry.path();
                    if !entry.file_type().is_some_and(|kind| kind.is_file()) || !chosen(path) {
                        return Vec::new();
                    }
                    // One unreadable file must not hide the others.
                    let Ok(file) = File::open(path) else { return Vec::new() };
                    let path = &*search.name_of(entry);
                    let mut file = Utf8Check::new(file);
                    let needed = if files_only { 1 } else { search.page.rows_needed() };
                    let mut sink = Rows { rows: Vec::new(), needed, path, regex: &regex, context };
                    searcher.search_reader(&regex, &mut file, &mut sink).or_log("search a file");
                    let has_news = !sink.rows.is_empty() || file.is_other_text();
                    // A file that the call names has been judged already.
                    if !has_news || (entry.depth() > 0 && policy.hides(path)) {
                        return Vec::new();
                    }
                    let name = context.config.folders.show(path);
                    if file.is_other_text() {
                        lock(not_utf8).insert(name.clone());
                    }
                    if files_only && !sink.rows.is_empty() { vec![name] } else { sink.rows }
                }
            })?;
            let names = human::some_of(lock(not_utf8).iter().cloned(), 1);
            if !names.is_empty() {
                output.notes.push(Note::SearchedAsAscii { names });
            }
            Ok(output)
        }))
    }
}

fn regex(call: &Call) -> Result<RegexMatcher> {
    ensure!(!call.pattern.is_empty(), "`pattern` is empty. Give one, or list files with `glob`.");
    let mut builder = RegexMatcherBuilder::new();
    // `$` must match before `\r\n` too.
    builder.case_insensitive(call.ignore_case).multi_line(true).crlf(true);
    builder.line_terminator(Some(b'\n')).build(&call.pattern).map_err(|error| {
        anyhow!("{error}\nCorrect `pattern`: it is a regex on one line, so escape ( [ {{ with \\.")
    })
}

/// The rows that one file gives.
struct Rows<'a> {
    rows: Vec<String>,
    needed: usize,
    path: &'a Path,
    regex: &'a RegexMatcher,
    context: &'a Context,
}

impl Rows<'_> {
    /// Returns whether to go on.
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> bool {
        let line = line.trim_ascii_end();
        let found = if line.len() > MAX_SHOWN_BYTES {
            Some(self.regex.find(line).ok().flatten())
        } else {
            None
        };
        let start =
            found.flatten().map_or(0, |found| found.start().saturating_sub(MAX_SHOWN_BYTES / 2));
        let end = line.len().min(start + MAX_SHOWN_BYTES);
        let dots = |cut: bool| if cut { "…" } else { "" };
        self.rows.push(format!(
            "{}{mark}{}{mark}{}{}{}",
            self.context.config.folders.show(self.path),
            number.unwrap_or(0),
            dots(start > 0),
            String::from_utf8_lossy(&line[start..end]),
            dots(end < line.len())
        ));
        self.rows.len() < self.needed && !self.context.cancel.is_cancelled()
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        Ok(self.add(':', line.line_number(), line.bytes()))
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.add('-', line.line_number(), line.bytes()))
    }
}
