//! The unit of layout, and the way from its rows back to its text.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;

use super::code::Listing;
use super::diff::ChangedLine;
use super::links::Link;
use super::{Look, Margin, Row, plain, prose, wrap};
use crate::tui::theme::Role;

#[derive(Debug, Clone)]
pub(super) enum Body {
    Line(Row),
    /// A row of a listing. Its first columns are in the margin, and are text all the same.
    LastColumn(Row),
    /// Markdown of the inline sort.
    Prose(String, Style),
    Table(String),
    Rule,
    /// One line of a code block.
    Code(Listing, usize),
    Changed(Box<ChangedLine>),
}

/// A line, a paragraph or a table: the unit of layout and of scrolling.
#[derive(Debug, Clone)]
pub struct Piece {
    margin: Margin,
    pub(super) body: Body,
    /// The Markdown that the margin stands for, such as the `- ` of a list item.
    pub(super) markup: String,
    /// Most pieces never come into view, and so never get one.
    layout: Option<Box<Layout>>,
}

#[derive(Debug, Clone, Default)]
struct Layout {
    /// The width that the rows are final for.
    width: Option<u16>,
    rows: Vec<Row>,
    extents: Vec<Extent>,
    /// What the rows say, without margins or wrapping. Offsets refer to this.
    text: String,
    /// The same with its tabs, which `text` has as spaces.
    tabbed: String,
    links: Option<Vec<Link>>,
}

/// Where the text of a row is.
#[derive(Debug, Clone, Default)]
struct Extent {
    indent: usize,
    bytes: Range<usize>,
}

#[cfg(test)]
thread_local! {
    /// How many pieces have been made or looked at.
    pub static WORK: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Piece {
    pub(super) fn new(margin: Margin, body: Body) -> Self {
        #[cfg(test)]
        WORK.set(WORK.get() + 1);
        Self { margin, body, markup: String::new(), layout: None }
    }

    pub fn line(margin: Margin, line: impl Into<Row>) -> Self {
        Self::new(margin, Body::Line(line.into()))
    }

    pub fn blank() -> Self {
        Self::line(Margin::default(), "")
    }

    /// A piece for each line of `text`.
    pub fn lines(mut margin: Margin, text: &str, style: Style) -> impl Iterator<Item = Self> {
        text.lines().map(move |line| Self::line(margin.take(), plain(line).style(style)))
    }

    /// A line of text in columns. What wraps stays in the last column.
    pub fn in_columns(line: &str, last_style: Style) -> Self {
        const MAX_MARGIN_WIDTH: usize = 48;
        let gap = line.trim_end().rfind("  ").map(|at| at + 2).filter(|at| *at <= MAX_MARGIN_WIDTH);
        let (columns, last) = line.split_at(gap.unwrap_or(0));
        let margin = Margin::hanging(plain(columns.replace('\t', wrap::TAB)));
        Self::new(margin, Body::LastColumn(plain(last).style(last_style).into()))
    }

    pub fn within(self, outer: Margin) -> Self {
        Self { margin: outer.then(self.margin), layout: None, ..self }
    }

    /// Returns at least one row.
    pub fn rows(&mut self, width: u16, look: &Look) -> &[Row] {
        #[cfg(test)]
        WORK.set(WORK.get() + 1);
        let kept = self.layout.take().filter(|layout| layout.width == Some(width));
        let layout = kept.unwrap_or_else(|| Box::new(self.lay_out(width, look)));
        &self.layout.insert(layout).rows
    }

    fn lay_out(&self, width: u16, look: &Look) -> Layout {
        // Deep nesting gives up its indent before it squeezes out the text.
        let indent: usize = self.margin.rest.iter().map(Span::width).sum();
        let (mut margin, indent) = match usize::from(width).saturating_sub(indent) {
            ..8 => (Margin::default(), 0),
            _ => (self.margin.clone(), indent),
        };
        let room = usize::from(width) - indent;
        let (mut lines, is_final) = self.logical_lines(room, look);
        lines.resize(lines.len().max(1), Row::default());
        let mut layout =
            Layout { width: if is_final { Some(width) } else { None }, ..Layout::default() };
        let has_columns = matches!(self.body, Body::LastColumn(_));
        if has_columns && indent == 0 {
            lines[0].spans.splice(..0, self.margin.first.clone());
        } else if has_columns {
            layout.text = margin.first.iter().map(|span| span.content.as_ref()).collect();
        }
        let texts: Vec<_> = lines.iter().map(Row::to_string).collect();
        layout.tabbed = format!("{}{}", layout.text, texts.join("\n"));
        let backdrop = match &self.body {
            Body::Changed(line) => line.backdrop(),
            _ => None,
        };
        for line in lines {
            for mut row in wrap::line(line, room) {
                let start = layout.text.len();
                layout.text.extend(row.spans.iter().map(|span| span.content.as_ref()));
                layout.extents.push(Extent { indent, bytes: start..layout.text.len() });
                if let Some(style) = backdrop {
                    let padding = " ".repeat(room.saturating_sub(row.width()));
                    row.push_span(Span::styled(padding, style));
                }
                layout.rows.push([margin.take().first, row.spans].concat().into());
            }
            layout.text.push('\n');
        }
        layout.text.pop();
        if let Some(first) = layout.extents.first_mut()
            && has_columns
        {
            *first = Extent { indent: 0, bytes: 0..first.bytes.end };
        }
        layout
    }

    /// Also returns whether the lines are final, which they are not while code waits for colours.
    fn logical_lines(&self, room: usize, look: &Look) -> (Vec<Row>, bool) {
        let code = |listing: &Listing, number| match listing.coloured(number, look) {
            Some(row) => (row, true),
            None => (listing.text(number).into(), false),
        };
        let lines = match &self.body {
            Body::Line(line) | Body::LastColumn(line) => vec![line.clone()],
            Body::Prose(source, style) => prose::paragraph(source, *style, look.theme),
            Body::Table(source) => prose::table(source, room, look.theme),
            Body::Rule => vec![look.span(Role::Muted, "─".repeat(room.min(60))).into()],
            Body::Code(listing, number) => {
                let (row, is_final) = code(listing, *number);
                return (vec![row], is_final);
            }
            Body::Changed(line) => {
                let (row, is_final) = code(&line.listing, line.number);
                return (vec![line.mark(&row, look)], is_final);
            }
        };
        (lines, true)
    }

    /// The text that it was made from.
    fn source(&self) -> String {
        match &self.body {
            Body::Line(line) | Body::LastColumn(line) => line.to_string(),
            Body::Prose(source, _) | Body::Table(source) => source.clone(),
            Body::Rule => "---".into(),
            Body::Code(listing, number) => listing.text(*number),
            Body::Changed(line) => line.listing.text(line.number),
        }
    }

    /// Whether it has `needle`, which is in lower case.
    pub fn contains(&self, needle: &str) -> bool {
        self.source().to_lowercase().contains(needle)
    }

    /// The bytes of the character at `column` of `row`. Beside the text, the range is empty.
    pub fn character_at(&self, row: usize, column: usize) -> Option<Range<usize>> {
        let layout = self.layout.as_ref()?;
        let Extent { indent, bytes } = layout.extents.get(row)?;
        let Some(column) = column.checked_sub(*indent) else {
            return Some(bytes.start..bytes.start);
        };
        let mut used = 0;
        let found = layout.text.get(bytes.clone())?.grapheme_indices(true).find(|(_, grapheme)| {
            used += wrap::width(grapheme);
            used > column
        });
        Some(found.map_or(bytes.end..bytes.end, |(at, grapheme)| {
            bytes.start + at..bytes.start + at + grapheme.len()
        }))
    }

    /// The word around `offset`. A path or an address counts as one word.
    pub fn word_at(&self, offset: usize) -> Option<Range<usize>> {
        let mut words = super::links::words(&self.layout.as_ref()?.text);
        words.find(|word| word.contains(&offset))
    }

    /// The columns of `row` that show any of `bytes`.
    pub fn columns(&self, row: usize, bytes: &Range<usize>) -> Option<Range<usize>> {
        let layout = self.layout.as_ref()?;
        let Extent { indent, bytes: shown } = layout.extents.get(row)?;
        let column = |offset: usize| {
            let before = layout.text.get(shown.start..offset.clamp(shown.start, shown.end))?;
            Some(indent + wrap::width(before))
        };
        Some(column(bytes.start)?..column(bytes.end)?).filter(|columns| !columns.is_empty())
    }

    /// What copying `bytes` gives. A whole paragraph or table gives its Markdown.
    pub fn copy(&self, bytes: &Range<usize>) -> String {
        let Some(layout) = &self.layout else { return String::new() };
        let is_whole = bytes.start == 0 && bytes.end >= layout.text.len();
        if is_whole && matches!(self.body, Body::Prose(..) | Body::Table(_) | Body::Rule) {
            return format!("{}{}", self.markup, self.source());
        }
        let mut end = 0;
        let is_selected = |c: &char| {
            let start = end;
            end += if *c == '\t' { wrap::TAB.len() } else { c.len_utf8() };
            start < bytes.end && bytes.start < end
        };
        layout.tabbed.chars().filter(is_selected).collect()
    }

    /// The columns of `row` that are links, each with its address.
    pub fn links(&mut self, row: usize, look: &Look) -> Vec<(Range<usize>, String)> {
        if let (Some(layout), Some(linker)) = (&mut self.layout, &look.linker)
            && !look.is_flooded
        {
            layout.links.get_or_insert_with(|| linker.find(&layout.text));
        }
        let links = self.layout.iter().flat_map(|layout| layout.links.iter().flatten());
        links.filter_map(|link| Some((self.columns(row, &link.bytes)?, link.url.clone()))).collect()
    }
}
