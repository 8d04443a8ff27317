//! Finding `old_text`, ever more leniently. The first step that finds anything decides.

use std::cmp::Reverse;
use std::ops::Range;

use memchr::memmem::Finder;
use memchr::{memchr_iter, memrchr_iter};

use crate::text::truncate;

pub struct Match {
    /// The match's place in the file's text. It has as many line ends as `old_text`.
    pub span: Range<usize>,
    pub indent: Reindent,
}

/// How the model's indentation becomes the file's.
#[derive(Debug, Clone, PartialEq)]
pub enum Reindent {
    Same,
    Add(String),
    Remove(String),
    /// This many spaces make a tab.
    ToTabs(usize),
    /// A tab makes this many spaces.
    ToSpaces(usize),
}

impl Reindent {
    pub fn line(&self, line: &str) -> String {
        let (indent, rest) = split_indent(line);
        let indent = match self {
            _ if rest.trim().is_empty() => indent.to_owned(),
            Self::Same => indent.to_owned(),
            Self::Add(more) => format!("{more}{indent}"),
            Self::Remove(less) => indent.strip_prefix(less).unwrap_or_default().to_owned(),
            Self::ToTabs(width) => indent.replace(&" ".repeat(*width), "\t"),
            Self::ToSpaces(width) => indent.replace('\t', &" ".repeat(*width)),
        };
        indent + rest
    }

    /// The one change that turns every line of `old` into its counterpart in `real`.
    fn between(old: &[&str], real: &[&str]) -> Option<Self> {
        let pairs = || old.iter().zip(real);
        if pairs().any(|(old, real)| old.trim_start() != real.trim_start()) {
            return None;
        }
        let (from, to) = pairs().find(|(old, _)| !old.is_empty())?;
        let from = split_indent(from).0;
        let to = split_indent(to).0;
        let shifts = [
            to.strip_suffix(from).map(|more| Self::Add(more.into())),
            from.strip_suffix(to).map(|less| Self::Remove(less.into())),
        ];
        let tabs = [4, 2, 8, 3].into_iter().flat_map(|n| [Self::ToTabs(n), Self::ToSpaces(n)]);
        let mut candidates = shifts.into_iter().flatten().chain(tabs);
        candidates.find(|change| pairs().all(|(old, real)| change.line(old) == **real))
    }
}

fn split_indent(line: &str) -> (&str, &str) {
    line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len())
}

#[derive(Clone, Copy, PartialEq)]
enum Leniency {
    /// Ignores line endings and trailing space.
    Spacing,
    /// Look-alike quotes and dashes count as equal too.
    LookAlikes,
}

/// Text in the form in which it is compared, with the way back to the text it came from.
struct View {
    text: String,
    /// For each byte of `text`, and for its end, the offset of its source.
    source: Vec<u32>,
}

impl View {
    /// `text` starts at `offset` in the file.
    fn new(text: &str, offset: usize, leniency: Leniency) -> Self {
        let mut view = Self { text: String::new(), source: Vec::new() };
        for (at, c) in text.char_indices() {
            let at = (offset + at) as u32;
            // A line end stands for the space before it too, so a span never splits `\r\n`.
            let start = if c == '\n' { view.trim().unwrap_or(at) } else { at };
            view.text.push(if leniency == Leniency::LookAlikes { fold(c) } else { c });
            view.source.resize(view.text.len(), start);
        }
        let end = view.trim().unwrap_or((offset + text.len()) as u32);
        view.source.push(end);
        view
    }

    /// Drops trailing space, and returns where it began.
    fn trim(&mut self) -> Option<u32> {
        let length = self.text.trim_end_matches([' ', '\t', '\r']).len();
        let start = self.source.get(length).copied();
        self.text.truncate(length);
        self.source.truncate(length);
        start
    }

    fn found(&self, start: usize, length: usize, indent: Reindent) -> Match {
        Match { span: self.source[start] as usize..self.source[start + length] as usize, indent }
    }

    fn occurrences(&self, old: &str, ends_line: bool) -> Vec<Match> {
        let text = self.text.as_bytes();
        starts(&self.text, old)
            .filter(|start| !ends_line || text.get(start + old.len()).is_none_or(|b| *b == b'\n'))
            .map(|start| self.found(start, old.len(), Reindent::Same))
            .collect()
    }

    /// Whole lines that differ from `old` by one change of indentation.
    fn reindented(&self, old: &str) -> Vec<Match> {
        let wanted: Vec<_> = old.split_terminator('\n').collect();
        let lines: Vec<_> = self.text.split('\n').collect();
        // Only a run of lines that is the same but for indentation needs the slow comparison.
        let bare = |lines: &[&str]| -> String {
            lines.iter().flat_map(|line| ["\n", line.trim_start()]).chain(["\n"]).collect()
        };
        let (haystack, needle) = (bare(&lines), bare(&wanted));
        let (mut line, mut start, mut counted) = (0, 0, 0);
        let mut found = Vec::new();
        for at in starts(&haystack, &needle) {
            let skipped = memchr_iter(b'\n', &haystack.as_bytes()[counted..at]).count();
            start += lines[line..line + skipped].iter().map(|line| line.len() + 1).sum::<usize>();
            (line, counted) = (line + skipped, at);
            let real = &lines[line..line + wanted.len()];
            if let Some(indent) = Reindent::between(&wanted, real) {
                let whole: usize = real.iter().map(|line| line.len() + 1).sum();
                let length = whole - usize::from(!old.ends_with('\n'));
                if start + length <= self.text.len() {
                    found.push(self.found(start, length, indent));
                }
            }
        }
        found
    }
}

fn fold(c: char) -> char {
    match c {
        '‘' | '’' | '‚' | '‛' | '′' => '\'',
        '“' | '”' | '„' | '‟' | '″' => '"',
        '\u{2010}'..='\u{2015}' | '−' => '-',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' => ' ',
        _ => c,
    }
}

/// The first overlapping occurrences count too, as each is a place that the model may have meant.
/// Finding all of them could take quadratic time.
fn starts<'a>(text: &'a str, old: &'a str) -> impl Iterator<Item = usize> + 'a {
    const MAX_OVERLAPS: usize = 20;
    let finder = Finder::new(old);
    let after = move |from: usize| Some(from + finder.find(text.as_bytes().get(from..)?)?);
    let (mut overlaps, mut free_from) = (0, 0);
    std::iter::successors(after(0), move |start| {
        if *start < free_from {
            overlaps += 1;
        } else {
            free_from = start + old.len().max(1);
        }
        after(if overlaps < MAX_OVERLAPS { start + 1 } else { free_from })
    })
}

/// Finds the matches in order of position. `old` must not be empty.
pub fn matches(text: &str, old: &str) -> Vec<Match> {
    matches_that(text, old, |_| true)
}

/// The same for an `old` of whole lines, which only whole lines match.
pub fn whole_lines(text: &str, old: &str) -> Vec<Match> {
    let starts_line = |found: &Match| {
        text.as_bytes()[..found.span.start].last().is_none_or(|before| *before == b'\n')
    };
    matches_that(text, old, starts_line)
}

fn matches_that(text: &str, old: &str, counts: impl Fn(&Match) -> bool) -> Vec<Match> {
    let exact = starts(text, old).map(|start| {
        let splits_ending = old.starts_with('\n') && text.as_bytes()[..start].ends_with(b"\r");
        let span = start - usize::from(splits_ending)..start + old.len();
        Match { span, indent: Reindent::Same }
    });
    let exact: Vec<_> = exact.filter(&counts).collect();
    if !exact.is_empty() || old.trim().is_empty() {
        return exact;
    }
    // With its trailing space gone, `foo ` must not match the start of `foobar`.
    let ends_line = old.ends_with([' ', '\t', '\r']);
    let regions = candidate_regions(text, old);
    let attempt = |leniency| {
        let view = |at: &Range<usize>| Some(View::new(text.get(at.clone())?, at.start, leniency));
        let views: Vec<_> = regions.iter().filter_map(view).collect();
        let old = View::new(old, 0, leniency).text;
        let mut found: Vec<_> = views
            .iter()
            .flat_map(|view| view.occurrences(&old, ends_line))
            .filter(&counts)
            .collect();
        if found.is_empty() {
            found = views.iter().flat_map(|view| view.reindented(&old)).collect();
        }
        Some(found).filter(|found| !found.is_empty())
    };
    attempt(Leniency::Spacing).or_else(|| attempt(Leniency::LookAlikes)).unwrap_or_default()
}

/// The one run of whole lines that differs from `old` in nothing but blank lines, as the file has
/// it but with plain line ends. Returns `None` if `old` would then be the same.
pub fn despite_blank_lines(text: &str, old: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().map(str::trim_end).collect();
    let filled: Vec<_> = (0..lines.len()).filter(|at| !lines[*at].is_empty()).collect();
    let wanted: Vec<_> = old.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    // One search of the joined lines takes linear time, which a comparison at each line would not.
    let joined: String = filled.iter().flat_map(|at| ["\n", lines[*at]]).chain(["\n"]).collect();
    let needle = format!("\n{}\n", wanted.join("\n"));
    let [start] = starts(&joined, &needle).take(2).collect::<Vec<_>>()[..] else { return None };
    let first = memchr_iter(b'\n', &joined.as_bytes()[..start]).count();
    let last = first + wanted.len().checked_sub(1)?;
    let real = lines.get(*filled.get(first)?..=*filled.get(last)?)?.join("\n");
    if real == old { None } else { Some(real) }
}

/// The runs of lines in which a lenient match could lie. Every such match has each word of `old`
/// as it is, so only the lines around a rare word need the slow comparison.
fn candidate_regions(text: &str, old: &str) -> Vec<Range<usize>> {
    const WORDS_TRIED: usize = 4;
    const MAX_REGIONS: usize = 200;
    let bytes = text.as_bytes();
    let mut words: Vec<_> = old.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    words.sort_by_key(|word| Reverse(word.len()));
    let rare = words.iter().take(WORDS_TRIED).find_map(|word| {
        let places: Vec<_> = starts(text, word).take(MAX_REGIONS + 1).collect();
        if places.len() <= MAX_REGIONS { Some(places) } else { None }
    });
    let Some(places) = rare else { return Vec::from_iter(Some(0..text.len())) };
    let reach = old.matches('\n').count() + 1;
    let mut regions: Vec<Range<usize>> = Vec::new();
    for at in places {
        let start = memrchr_iter(b'\n', &bytes[..at]).nth(reach).map_or(0, |end| end + 1);
        let end = memchr_iter(b'\n', &bytes[at..]).nth(reach).map_or(bytes.len(), |end| at + end);
        match regions.last_mut() {
            Some(last) if start <= last.end => last.end = end,
            _ => regions.push(start..end),
        }
    }
    regions
}

/// The stretch of the file that is most like `old`, for the model to copy from.
pub fn nearest_lines(text: &str, old: &str) -> String {
    const COMPARED: usize = 4;
    const SHOWN: usize = 12;
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = old.trim().lines().collect();
    let likeness = |(a, b): (&&str, &&str)| {
        strsim::sorensen_dice(truncate::head(a.trim(), 120), truncate::head(b.trim(), 120))
    };
    let score = |at: usize| wanted.iter().zip(&lines[at..]).take(COMPARED).map(likeness).sum();
    let scores = (0..lines.len().min(50_000)).rev().map(|at| (at, score(at)));
    match scores.max_by(|a: &(usize, f64), b| a.1.total_cmp(&b.1)) {
        Some((at, score)) if score > 0.3 => {
            let rows = lines.iter().zip(1..).skip(at).take(wanted.len().min(SHOWN));
            let rows = rows.map(|(line, n)| format!("\n{n:6}\t{}", truncate::head(line, 300)));
            format!("Copy it exactly from the nearest lines:{}", rows.collect::<String>())
        }
        _ => "Read the file again and copy the text exactly.".into(),
    }
}
