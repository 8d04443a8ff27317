//! `grep`: lines that match, as ripgrep would print them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context as _, Result, anyhow, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use ignore::types::{Types, TypesBuilder};
use serde::Deserialize;
use serde_json::json;

use super::utf8_check::Utf8Check;
use super::{Search, matcher};
use crate::host::{OrLog, lock};
use crate::protocol::{Intent, Note, Tier, ToolKind, ToolSpec};
use crate::text::{encoding, human};
use crate::tool::{Arguments, Context, Prepared, Tool, arguments};

const MAX_CONTEXT: usize = 20;
/// Of a longer line, this many bytes around the match are shown.
const MAX_SHOWN_BYTES: usize = 400;
/// The search of a file stops at a longer line, and a multiline search reads no more than this.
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
    multiline: bool,
    #[serde(default)]
    context: usize,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    #[serde(default)]
    files_only: bool,
    #[serde(default)]
    output_mode: OutputMode,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    #[serde(alias = "")]
    Content,
    FilesWithMatches,
    Count,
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
                "multiline": {"type": "boolean"},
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
        let mode = if call.files_only { OutputMode::FilesWithMatches } else { call.output_mode };
        let multiline = call.multiline;
        let root = &search.root;
        ensure!(
            root.stored.is_dir() || root.stored.is_file(),
            "{} is not a regular file. Name a file or a folder.",
            root.shown
        );
        let regex = regex(&call)?;
        let glob = call.glob.as_deref().filter(|glob| !glob.is_empty());
        let excludes = glob.is_some_and(|glob| glob.starts_with('!'));
        let glob =
            glob.map(|glob| matcher(&alternatives(glob.trim_start_matches('!')))).transpose()?;
        let types = types(call.file_type.as_deref().unwrap_or_default())?;
        let mut searcher = SearcherBuilder::new();
        if mode == OutputMode::Content {
            searcher.before_context(call.before.unwrap_or(call.context).min(MAX_CONTEXT));
            searcher.after_context(call.after.unwrap_or(call.context).min(MAX_CONTEXT));
        }
        searcher.multi_line(multiline).heap_limit(Some(MAX_LINE_LENGTH));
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
                !types.matched(path, false).is_ignore()
                    && glob.as_ref().is_none_or(|glob| {
                        excludes != (glob.is_match(search.inside(path)) || glob.is_match(from_cwd))
                    })
            };
            let not_utf8 = &Mutex::new(BTreeSet::new());
            let noun = if mode == OutputMode::Content { "line" } else { "file" };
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
                    let needed = search.page.rows_needed();
                    let regex = &regex;
                    let mut sink =
                        Rows { mode, count: 0, rows: Vec::new(), needed, path, regex, context };
                    let searched = if multiline {
                        whole_text(&mut file).and_then(|text| {
                            searcher.search_slice(regex, text.as_bytes(), &mut sink)
                        })
                    } else {
                        searcher.search_reader(regex, &mut file, &mut sink)
                    };
                    searched.or_log("search a file");
                    let is_reported = sink.count > 0 || file.is_other_text();
                    // A file that the call names has been judged already.
                    if !is_reported || (entry.depth() > 0 && policy.hides(path)) {
                        return Vec::new();
                    }
                    let name = context.config.folders.show(path);
                    if file.is_other_text() {
                        lock(not_utf8).insert(name.clone());
                    }
                    match mode {
                        OutputMode::Content => sink.rows,
                        _ if sink.count == 0 => Vec::new(),
                        OutputMode::FilesWithMatches => vec![name],
                        OutputMode::Count => vec![format!("{name}:{}", sink.count)],
                    }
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
    builder.dot_matches_new_line(call.multiline);
    builder.line_terminator(if call.multiline { None } else { Some(b'\n') });
    builder.build(&call.pattern).map_err(|error| {
        anyhow!(
            "{error}\nCorrect `pattern`: it is a regex, so escape ( [ {{ with \\. To match across \
             lines, set `multiline`."
        )
    })
}

/// The files of a type as ripgrep names it, such as `rust` or `py`. No name means every file.
fn types(name: &str) -> Result<Types> {
    if name.is_empty() {
        return Ok(Types::empty());
    }
    let types = TypesBuilder::new().add_defaults().select(&name.to_lowercase()).build().ok();
    types.with_context(|| format!("`{name}` is no known `type`. Use a `glob`, such as *.{name}."))
}

/// A file with plain line ends, so that `\n` in a pattern matches however it was saved.
fn whole_text(file: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.take(MAX_LINE_LENGTH as u64).read_to_end(&mut bytes)?;
    if encoding::is_binary(&bytes) {
        return Ok(String::new());
    }
    Ok(encoding::decode(&bytes).replace("\r\n", "\n"))
}

/// The rows that one file gives.
struct Rows<'a> {
    mode: OutputMode,
    /// The lines that match.
    count: usize,
    rows: Vec<String>,
    needed: usize,
    path: &'a Path,
    regex: &'a RegexMatcher,
    context: &'a Context,
}

/// Models list several globs as `*.py,*.rst` or `*.py *.rst`.
fn alternatives(glob: &str) -> String {
    let parts: Vec<_> = glob.split([',', ' ']).filter(|part| !part.is_empty()).collect();
    if parts.len() < 2 || glob.contains('{') || !parts.iter().all(|part| part.contains('*')) {
        return glob.into();
    }
    let anywhere =
        |part: &&str| if part.contains('/') { part.to_string() } else { format!("**/{part}") };
    format!("{{{}}}", parts.iter().map(anywhere).collect::<Vec<_>>().join(","))
}

impl Rows<'_> {
    /// Returns whether to go on.
    fn add(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> bool {
        let mut line = line.trim_ascii_end();
        // Half a secret would not be found later.
        let masked;
        if line.len() > MAX_SHOWN_BYTES {
            masked = self.context.secrets.mask(String::from_utf8_lossy(line).into());
            line = masked.as_bytes();
        }
        let found =
            if line.len() > MAX_SHOWN_BYTES { self.regex.find(line).ok().flatten() } else { None };
        let start = found.map_or(0, |found| found.start().saturating_sub(MAX_SHOWN_BYTES / 2));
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

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        for (line, number) in found.lines().zip(found.line_number().unwrap_or(1)..) {
            self.count += 1;
            let goes_on = match self.mode {
                OutputMode::Content => self.add(':', Some(number), line),
                OutputMode::FilesWithMatches => false,
                OutputMode::Count => !self.context.cancel.is_cancelled(),
            };
            if !goes_on {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        Ok(self.add('-', line.line_number(), line.bytes()))
    }
}
