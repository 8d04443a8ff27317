//! Text as rows of the screen. Content is cut into [`Piece`]s, and a piece is laid out only when it
//! comes into view, so the cost of a frame does not depend on how much content there is.

mod code;
pub mod diff;
pub mod markdown;
mod prose;
pub mod wrap;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use self::code::Listing;
use super::theme::{Role, Theme};
use crate::text::sanitise;

pub type Row = Line<'static>;

/// What decides how content looks.
#[derive(Debug, Clone)]
pub struct Look {
    pub theme: Theme,
    pub user_name: String,
    /// The key that sets `expanded`.
    pub expand_key: String,
    /// Whether output and reasoning are shown whole.
    pub expanded: bool,
    /// Text is flying past too fast to read, so code is coloured only once it holds still.
    pub hurried: bool,
}

impl Look {
    /// Makes a span of untrusted text, with control characters made harmless.
    pub fn span(&self, role: Role, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(sanitise::strip(text.as_ref()).into_owned(), self.theme[role])
    }
}

/// Makes a span of untrusted text in the terminal's own colour.
pub fn plain(text: impl AsRef<str>) -> Span<'static> {
    Span::raw(sanitise::strip(text.as_ref()).into_owned())
}

/// What stands to the left of a piece: a bullet on its first row, and then an indent.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Margin {
    first: Vec<Span<'static>>,
    rest: Vec<Span<'static>>,
}

impl Margin {
    /// `mark` once, with the text hanging beside it.
    pub fn hanging(mark: Span<'static>) -> Self {
        Self { rest: vec![" ".repeat(mark.width()).into()], first: vec![mark] }
    }

    /// `mark` on every row.
    pub fn bar(mark: Span<'static>) -> Self {
        Self { first: vec![mark.clone()], rest: vec![mark] }
    }

    /// The margin for the next piece. From then on the bullet is spent.
    pub fn take(&mut self) -> Self {
        Self {
            first: std::mem::replace(&mut self.first, self.rest.clone()),
            rest: self.rest.clone(),
        }
    }

    fn then(mut self, inner: Self) -> Self {
        self.first.extend(inner.first);
        self.rest.extend(inner.rest);
        self
    }
}

#[derive(Debug, Clone)]
enum Body {
    Line(Row),
    /// Markdown of the inline sort.
    Prose(String, Style),
    Table(String),
    Rule,
    /// One line of a code block.
    Code(Listing, usize),
}

/// A line, a paragraph or a table: the unit of layout and of scrolling.
#[derive(Debug, Clone)]
pub struct Piece {
    margin: Margin,
    body: Body,
    rows: Vec<Row>,
    /// The width that `rows` are final for.
    width: Option<u16>,
}

#[cfg(test)]
thread_local! {
    /// How many pieces have been made or looked at.
    pub static WORK: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

impl Piece {
    fn new(margin: Margin, body: Body) -> Self {
        #[cfg(test)]
        WORK.set(WORK.get() + 1);
        Self { margin, body, rows: Vec::new(), width: None }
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

    /// Like [`Piece::lines`], for text in columns: what wraps stays in the last column.
    pub fn listing(text: &str) -> impl Iterator<Item = Self> {
        const MAX_MARGIN_WIDTH: usize = 36;
        text.lines().map(|line| {
            let gap =
                line.trim_end().rfind("  ").map(|at| at + 2).filter(|at| *at <= MAX_MARGIN_WIDTH);
            let (columns, last) = line.split_at(gap.unwrap_or(0));
            Self::line(Margin::hanging(plain(columns.replace('\t', wrap::TAB))), plain(last))
        })
    }

    pub fn within(self, outer: Margin) -> Self {
        Self::new(outer.then(self.margin), self.body)
    }

    /// Returns at least one row.
    pub fn rows(&mut self, width: u16, look: &Look) -> &[Row] {
        #[cfg(test)]
        WORK.set(WORK.get() + 1);
        if self.width != Some(width) {
            self.width = Some(width);
            // Deep nesting gives up its indent before it squeezes out the text.
            let indent: usize = self.margin.rest.iter().map(Span::width).sum();
            let (mut margin, room) = match usize::from(width).saturating_sub(indent) {
                ..8 => (Margin::default(), usize::from(width)),
                room => (self.margin.clone(), room),
            };
            let rows = self.logical_lines(room, look).into_iter().flat_map(|l| wrap::line(l, room));
            self.rows = rows.map(|row| [margin.take().first, row.spans].concat().into()).collect();
            if self.rows.is_empty() {
                self.rows.push(Row::default());
            }
        }
        &self.rows
    }

    fn logical_lines(&mut self, room: usize, look: &Look) -> Vec<Row> {
        match &self.body {
            Body::Line(line) => vec![line.clone()],
            Body::Prose(source, style) => prose::paragraph(source, *style, look.theme),
            Body::Table(source) => prose::table(source, room, look.theme),
            Body::Rule => vec![look.span(Role::Muted, "─".repeat(room.min(60))).into()],
            Body::Code(listing, number) => {
                vec![listing.coloured(*number, look).unwrap_or_else(|| {
                    self.width = None;
                    listing.text(*number).into()
                })]
            }
        }
    }

    /// Whether it has `needle`, which is in lower case.
    pub fn contains(&self, needle: &str) -> bool {
        let text = match &self.body {
            Body::Line(line) => line.to_string(),
            Body::Prose(source, _) | Body::Table(source) => source.clone(),
            Body::Rule => return false,
            Body::Code(listing, number) => listing.text(*number),
        };
        text.to_lowercase().contains(needle)
    }
}

#[cfg(test)]
impl Look {
    pub fn for_test() -> Self {
        let theme = Theme::built_in(super::theme::Palette::Indexed);
        let user_name = "you".into();
        let expand_key = "Ctrl+O".into();
        Self { theme, user_name, expand_key, expanded: false, hurried: false }
    }
}
