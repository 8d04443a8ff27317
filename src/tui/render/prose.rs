//! Paragraphs and tables, styled by tui-markdown.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_markdown::{Options, StyleSheet, from_str_with_options};

use super::{Row, plain};
use crate::tui::theme::{Role, Theme};

/// Starts each line, so that text such as a heading's `1. Plan` is not read as a block again.
const GUARD: &str = "\u{e000} ";

impl StyleSheet for Theme {
    fn code(&self) -> Style {
        self[Role::Code]
    }

    fn link(&self) -> Style {
        self[Role::Link]
    }

    // `Vec<T>` and `$HOME/$USER` are far more common here than HTML and formulas.
    fn html(&self) -> Style {
        Style::new()
    }

    fn math_inline(&self) -> Style {
        Style::new()
    }

    fn math_display(&self) -> Style {
        Style::new()
    }

    fn table_header(&self) -> Style {
        Style::new().bold()
    }

    fn table_border(&self) -> Style {
        self[Role::Muted]
    }
}

/// Line ends are kept, as models use them to mean it.
pub fn paragraph(source: &str, style: Style, theme: Theme) -> Vec<Row> {
    let guarded = format!("{GUARD}{}", source.replace('\n', &format!("  \n{GUARD}")));
    let text = from_str_with_options(&guarded, &Options::new(theme));
    text.lines.iter().map(|line| own(line).style(style)).collect()
}

pub fn table(source: &str, room: usize, theme: Theme) -> Vec<Row> {
    let options = Options::new(theme).table_width(room.try_into().unwrap_or(u16::MAX));
    from_str_with_options(source, &options).lines.iter().map(own).collect()
}

fn own(line: &Line) -> Row {
    let mut row = Row::default();
    let mut spans = line.spans.as_slice();
    while let [span, rest @ ..] = spans {
        // Cleaned again, since `&#27;` has only now become a control character.
        row.push_span(plain(span.content.replace(GUARD, "")).style(span.style));
        let is = |span: &Span, text: &str| span.content == text;
        spans = match rest {
            // A link whose text is its address need not say it twice.
            [open, address, close, rest @ ..]
                if is(open, " (") && is(address, &span.content) && is(close, ")") =>
            {
                rest
            }
            _ => rest,
        };
    }
    row
}
