//! Building the blocks of rows that stand below the transcript.

use std::ops::Range;

use ratatui::layout::Position;
use ratatui::style::Style;
use ratatui::text::Span;

use super::composer::Editor;
use super::render::{Look, Row, plain, wrap};
use super::theme::Role;
use crate::text::sanitise;

/// The prompt's mark, and the cell that the caret needs after a full row.
const FIELD_MARGIN: usize = 3;

#[derive(Debug)]
pub struct Panel {
    width: usize,
    pub rows: Vec<Row>,
    pub caret: Option<Position>,
}

/// How wide the text of a field is on a screen of `width`.
pub fn field_width(width: u16) -> usize {
    usize::from(width).saturating_sub(FIELD_MARGIN).max(1)
}

impl Panel {
    pub fn new(width: u16) -> Self {
        Self { width: width.into(), rows: Vec::new(), caret: None }
    }

    pub fn height(&self) -> u16 {
        self.rows.len().try_into().unwrap_or(u16::MAX)
    }

    pub fn append(&mut self, below: Self) {
        let lower =
            |caret: Position| Position { y: caret.y.saturating_add(self.height()), ..caret };
        self.caret = below.caret.map(lower).or(self.caret);
        self.rows.extend(below.rows);
    }

    /// A horizontal line with `title` set into it.
    pub fn rule(&mut self, title: &str, role: Role, look: &Look) {
        let title = wrap::clip(&sanitise::strip(title), self.width.saturating_sub(4));
        let title = if title.is_empty() { title } else { format!(" {title} ") };
        let rest = "─".repeat(self.width.saturating_sub(1 + wrap::width(&title)));
        let line = [(Role::Muted, "─"), (role, &title), (Role::Muted, &rest)];
        self.rows.push(line.map(|(role, text)| look.span(role, text)).into_iter().collect());
    }

    /// Text that wraps.
    pub fn text(&mut self, line: impl Into<Row>) {
        self.rows.extend(wrap::line(line.into(), self.width));
    }

    /// One row, cut short if need be.
    pub fn clipped(&mut self, mark: Span<'static>, text: &str, style: Style) {
        let text = wrap::clip(&sanitise::strip(text), self.width.saturating_sub(mark.width()));
        self.rows.push(vec![mark, Span::styled(text, style)].into());
    }

    /// A field of at most `max_rows` rows, which gets the caret.
    pub fn field(&mut self, editor: &Editor, max_rows: usize, secret: Range<usize>, look: &Look) {
        let (rows, caret) = editor.view(field_width(self.width as u16), max_rows, secret);
        self.caret = Some(Position::new(caret.x + 2, caret.y + self.height()));
        let marks = std::iter::once("› ").chain(std::iter::repeat("  "));
        let rows =
            marks.zip(rows).map(|(mark, row)| vec![look.span(Role::Accent, mark), row.into()]);
        self.rows.extend(rows.map(Row::from));
    }

    /// At most `max_rows` rows of a list of names and details, around the chosen one.
    pub fn list(
        &mut self,
        items: &[(&str, &str)],
        chosen: Option<usize>,
        max_rows: usize,
        look: &Look,
    ) {
        let first = chosen
            .unwrap_or(0)
            .saturating_sub(max_rows / 2)
            .min(items.len().saturating_sub(max_rows));
        let shown = || items.iter().enumerate().skip(first).take(max_rows);
        let has_details = shown().any(|(_, (_, detail))| !detail.is_empty());
        let room = self.width.saturating_sub(2);
        let widest = if has_details { room * 2 / 3 } else { room };
        let name = |name| wrap::clip(&sanitise::strip(name), widest);
        let column = shown().map(|(_, item)| wrap::width(&name(item.0))).max().unwrap_or(0);
        for (index, (text, detail)) in shown() {
            let text = name(text);
            let is_chosen = chosen == Some(index);
            let padding = " ".repeat(column + 2 - wrap::width(&text));
            let detail = wrap::clip(&sanitise::strip(detail), room.saturating_sub(column + 2));
            self.rows.push(Row::from(vec![
                look.span(Role::Accent, if is_chosen { "› " } else { "  " }),
                if is_chosen { look.span(Role::Selected, text) } else { plain(text) },
                look.span(Role::Muted, padding + &detail),
            ]));
        }
    }

    /// Keys and what they do, as a hint.
    pub fn keys(&mut self, keys: &[(&str, &str)], look: &Look) {
        self.pairs(keys.iter().map(|(key, effect)| {
            [look.span(Role::Accent, key), look.span(Role::Muted, format!(" {effect}  "))]
        }));
    }

    /// Keys and what they do, where the user has to press one of them.
    pub fn choices(&mut self, keys: &[(&str, &str)], look: &Look) {
        let button = look.theme[Role::Accent].patch(look.theme[Role::Selected]);
        self.pairs(keys.iter().map(|(key, effect)| {
            [plain(format!(" {key} ")).style(button), plain(format!(" {effect}  "))]
        }));
    }

    /// Rows break only between the pairs.
    fn pairs(&mut self, pairs: impl Iterator<Item = [Span<'static>; 2]>) {
        let mut row = Row::default();
        for pair in pairs {
            if row.width() + pair[0].width() + pair[1].width() > self.width + 2 && row.width() > 0 {
                self.trimmed(std::mem::take(&mut row));
            }
            row.extend(pair);
        }
        self.trimmed(row);
    }

    fn trimmed(&mut self, mut row: Row) {
        if let Some(last) = row.spans.last_mut() {
            last.content = last.content.trim_end().to_owned().into();
        }
        self.text(row);
    }
}
