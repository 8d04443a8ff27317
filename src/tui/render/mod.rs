//! Text as rows of the screen. Content is cut into [`Piece`]s, and a piece is laid out only when it
//! comes into view, so the cost of a frame does not depend on how much content there is.

mod code;
pub mod diff;
pub mod links;
pub mod markdown;
mod piece;
mod prose;
pub mod wrap;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use self::links::Linker;
use self::piece::Body;
pub use self::piece::Piece;
#[cfg(test)]
pub use self::piece::WORK;
use super::theme::{Role, Shade, Theme};
use crate::text::sanitise;

pub type Row = Line<'static>;

/// What decides how content looks.
#[derive(Debug, Clone)]
pub struct Look {
    pub theme: Theme,
    pub shade: Shade,
    /// This is `None` on a terminal that would garble hyperlinks.
    pub linker: Option<Linker>,
    pub user_name: String,
    /// The key that sets `expanded`.
    pub expand_key: String,
    /// The key that stops a run, whatever is open.
    pub stop_key: String,
    /// Whether output and reasoning are shown whole.
    pub expanded: bool,
    /// Text is flying past too fast to read, so code is coloured only once it holds still.
    pub is_flooded: bool,
}

impl Look {
    /// Makes a span of untrusted text, with control characters made harmless.
    pub fn span(&self, role: Role, text: impl AsRef<str>) -> Span<'static> {
        Span::styled(sanitise::strip(text.as_ref()).into_owned(), self.theme[role])
    }

    /// Makes a row of one of our own messages, in which backticks mark code.
    pub fn message(&self, text: &str, style: Style) -> Row {
        if text.matches('`').count() % 2 == 1 {
            return plain(text).style(style).into();
        }
        let styles = [style, self.theme[Role::Code]].into_iter().cycle();
        text.split('`').zip(styles).map(|(part, style)| plain(part).style(style)).collect()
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
        let backdrop = Style { bg: mark.style.bg, ..Style::new() };
        Self { rest: vec![Span::styled(" ".repeat(mark.width()), backdrop)], first: vec![mark] }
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

    pub fn then(mut self, inner: Self) -> Self {
        self.first.extend(inner.first);
        self.rest.extend(inner.rest);
        self
    }
}

#[cfg(test)]
impl Look {
    pub fn for_test() -> Self {
        Self {
            theme: Theme::built_in(super::theme::Palette::Indexed),
            shade: Shade::Dark,
            linker: None,
            user_name: "you".into(),
            expand_key: "Ctrl+O".into(),
            stop_key: "Ctrl+C".into(),
            expanded: false,
            is_flooded: false,
        }
    }
}
