//! Splitting Markdown into pieces while it streams. Blocks that more text cannot change are
//! settled, and only the rest is parsed again.

use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;

use super::code::Listing;
use super::{Body, Look, Margin, Piece};
use crate::text::sanitise;
use crate::tui::theme::Role;

/// Deeper lists and quotes share the margin of this depth.
const MAX_DEPTH: usize = 12;
/// The parser reports nothing of a link definition, as in `[1]: text`, so it is shown this in place
/// of the colon. Cleaned text has none of its own.
const COLON: &str = "\u{1}";

#[derive(Debug, Default)]
pub struct Document {
    source: String,
    /// The bytes of the source that are settled, and the pieces that they came to.
    settled: (usize, usize),
    /// The unsettled code blocks, by their offset in the unsettled text.
    listings: HashMap<usize, Listing>,
}

pub fn pieces(source: &str, look: &Look) -> Vec<Piece> {
    let mut pieces = Vec::new();
    Document::new(source.into()).update(&mut pieces, look);
    pieces
}

impl Document {
    pub fn new(source: String) -> Self {
        Self { source, ..Self::default() }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn push(&mut self, text: &str) {
        self.source.push_str(text);
    }

    /// Brings `pieces`, the result of the last call, up to date. Give it none to start afresh.
    pub fn update(&mut self, pieces: &mut Vec<Piece>, look: &Look) {
        if pieces.is_empty() {
            *self = Self::new(std::mem::take(&mut self.source));
        }
        let (offset, count) = self.settled;
        pieces.truncate(count);
        let unsettled = self.source.get(offset..).unwrap_or_default();
        // Cleaning keeps every line, so lines are how places in the two texts are matched.
        let source = &*sanitise::strip(unsettled);
        let mut builder = Builder {
            source,
            look,
            pieces,
            old_listings: std::mem::take(&mut self.listings),
            listings: Vec::new(),
            containers: Vec::new(),
            numbers: Vec::new(),
            leaf: None,
            style: Style::new(),
            hashes: String::new(),
            settled: (0, count),
        };
        builder.build();
        let (settled, count) = builder.settled;
        let kept = builder.listings.into_iter();
        self.listings =
            kept.filter_map(|(at, listing)| Some((at.checked_sub(settled)?, listing))).collect();
        let lines = builder.source.get(..settled).unwrap_or_default().matches('\n').count();
        let bytes: usize = unsettled.split_inclusive('\n').take(lines).map(str::len).sum();
        self.settled = (offset + bytes, count);
    }
}

/// A list item or a quote.
struct Container {
    margin: Margin,
    is_quote: bool,
}

struct Builder<'a> {
    source: &'a str,
    look: &'a Look,
    pieces: &'a mut Vec<Piece>,
    old_listings: HashMap<usize, Listing>,
    listings: Vec<(usize, Listing)>,
    containers: Vec<Container>,
    /// The next number of each open list.
    numbers: Vec<Option<u64>>,
    /// The inline text that is being gathered, and its style.
    leaf: Option<Range<usize>>,
    style: Style,
    /// The mark of the heading that is being gathered.
    hashes: String,
    settled: (usize, usize),
}

impl<'a> Builder<'a> {
    fn build(&mut self) {
        let defused = self.source.replace("]:", &format!("]{COLON}"));
        let mut events = Parser::new_ext(&defused, Options::ENABLE_TABLES).into_offset_iter();
        while let Some((event, range)) = events.next() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    self.begin_block(&range);
                    let texts = events.by_ref().map_while(|(event, _)| match event {
                        Event::Text(text) => Some(text.replace(COLON, ":")),
                        _ => None,
                    });
                    self.code(&kind, &texts.collect::<String>(), range.start);
                }
                Event::Start(Tag::Table(_)) => {
                    self.begin_block(&range);
                    events.find(|(event, _)| *event == Event::End(TagEnd::Table));
                    self.push(Body::Table(self.unindented(range)));
                }
                Event::Start(tag) if is_block(tag.to_end()) => self.open(&tag, &range),
                Event::End(tag) if is_block(tag) => self.close(tag),
                Event::Rule => {
                    self.begin_block(&range);
                    self.push(Body::Rule);
                }
                Event::Html(line) => {
                    self.push(Body::Line(line.trim_end().replace(COLON, ":").into()))
                }
                _ => {
                    let leaf = self.leaf.get_or_insert(range.clone());
                    leaf.end = leaf.end.max(range.end);
                }
            }
        }
    }

    fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn begin_block(&mut self, range: &Range<usize>) {
        self.end_leaf();
        // Each look at the line takes time, and one line can open any number of blocks.
        if self.containers.len() > MAX_DEPTH {
            return;
        }
        let before = self.text(0..range.start);
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        if self.containers.is_empty() && self.numbers.is_empty() {
            // Until two lines are whole, as a table needs, this may yet be part of the last block.
            let is_sure = self.text(range.start..self.source.len()).matches('\n').nth(1).is_some();
            if is_sure {
                self.settled = (line_start, self.pieces.len());
            }
            return self.space();
        }
        let is_filler = |line: &str| line.trim_matches([' ', '\t', '>']).is_empty();
        let above = self.text(0..line_start).lines().next_back();
        let starts_line = is_filler(self.text(line_start..range.start));
        let last = self.pieces.last().map(|piece| &piece.body);
        let is_spaced = matches!(last, Some(Body::Line(line)) if line.spans.is_empty());
        if above.is_some_and(is_filler) && starts_line && !is_spaced {
            self.space();
        }
    }

    fn space(&mut self) {
        if !self.pieces.is_empty() {
            let bars =
                self.containers.iter().take(MAX_DEPTH).map(|outer| outer.margin.rest.clone());
            let rest: Vec<_> = bars.flatten().collect();
            self.pieces.push(Piece::line(Margin { first: rest.clone(), rest }, ""));
        }
    }

    fn open(&mut self, tag: &Tag, range: &Range<usize>) {
        self.begin_block(range);
        let mark = |text: &str| self.look.span(Role::Muted, text);
        match tag {
            Tag::Heading { level, .. } => {
                self.style = self.look.theme[Role::Heading];
                self.hashes = "#".repeat(*level as usize) + " ";
            }
            Tag::List(first) => self.numbers.push(*first),
            Tag::BlockQuote(_) => {
                self.containers
                    .push(Container { margin: Margin::bar(mark("│ ")), is_quote: true });
            }
            Tag::Item => {
                let bullet = match self.numbers.last_mut() {
                    Some(Some(next)) => format!("{}. ", std::mem::replace(next, *next + 1)),
                    _ => "• ".into(),
                };
                let margin = Margin::hanging(mark(&bullet));
                self.containers.push(Container { margin, is_quote: false });
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.end_leaf();
        self.style = Style::new();
        self.hashes.clear();
        match tag {
            TagEnd::List(_) => drop(self.numbers.pop()),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                if self.containers.len() <= MAX_DEPTH
                    && self
                        .containers
                        .last()
                        .is_some_and(|last| last.margin.first != last.margin.rest)
                {
                    self.push(Body::Line("".into()));
                }
                self.containers.pop();
            }
            _ => {}
        }
    }

    fn end_leaf(&mut self) {
        let Some(Range { start, end }) = self.leaf.take() else { return };
        // The parser's range leaves out a backslash that escapes the first character.
        let start = start - usize::from(self.text(0..start).ends_with('\\'));
        self.push(Body::Prose(self.unindented(start..end), self.style));
    }

    /// The text without the marks that put its later lines in a list or a quote.
    fn unindented(&self, range: Range<usize>) -> String {
        let quotes = self.containers.iter().filter(|outer| outer.is_quote).count();
        let bare = |line: &'a str| {
            let unquote = |line: &&'a str| Some(line.strip_prefix('>')?.trim_start());
            std::iter::successors(Some(line.trim()), unquote)
                .take(quotes + 1)
                .last()
                .unwrap_or(line)
        };
        self.text(range).lines().map(bare).collect::<Vec<_>>().join("\n")
    }

    fn code(&mut self, kind: &CodeBlockKind, code: &str, offset: usize) {
        let language = match kind {
            CodeBlockKind::Fenced(info) => info.split([' ', ',', ':']).next().unwrap_or_default(),
            CodeBlockKind::Indented => "",
        };
        let listing = self.old_listings.remove(&offset).unwrap_or_default();
        self.containers.push(Container { margin: Margin::bar("  ".into()), is_quote: false });
        for number in 0..listing.update(language, code) {
            self.push(Body::Code(listing.clone(), number));
        }
        self.containers.pop();
        self.listings.push((offset, listing));
    }

    fn push(&mut self, body: Body) {
        let margins = self.containers.iter_mut().take(MAX_DEPTH).map(|outer| outer.margin.take());
        let margin = margins.fold(Margin::default(), Margin::then);
        let marks: String = margin.first.iter().map(|span| span.content.as_ref()).collect();
        let mut piece = Piece::new(margin, body);
        piece.markup =
            marks.replace('•', "-").replace('│', ">") + &std::mem::take(&mut self.hashes);
        self.pieces.push(piece);
    }
}

fn is_block(tag: TagEnd) -> bool {
    use TagEnd::{BlockQuote, Heading, HtmlBlock, Item, List, Paragraph};
    matches!(tag, Paragraph | Heading(_) | BlockQuote(_) | HtmlBlock | List(_) | Item)
}

#[cfg(test)]
mod tests;
