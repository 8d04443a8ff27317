//! A diff with line numbers, syntax colours, tinted lines, and the changed words marked.

use std::ops::Range;

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use similar::{ChangeTag, TextDiff};

use super::code::Listing;
use super::{Body, Look, Margin, Piece, Row};
use crate::text::diff::{Diff, hunk_start};
use crate::text::sanitise;
use crate::tui::theme::{Role, Tint};

/// Longer lines are not compared word by word.
const MAX_COMPARED_LENGTH: usize = 500;

/// An added or a removed line. It is coloured and compared only when it comes into view.
#[derive(Debug, Clone)]
pub struct ChangedLine {
    pub listing: Listing,
    pub number: usize,
    role: Role,
    tint: Option<Tint>,
    /// The line on the other side that stands in its place.
    partner: Option<String>,
}

/// The old or the new text of one hunk, which is highlighted as a block of its own.
#[derive(Default)]
struct Side {
    listing: Listing,
    /// The number in the file of the hunk's first line.
    first: usize,
    taken: usize,
}

impl Side {
    fn new(path: &str, hunk: &[&str], sign: char, first: u32) -> Self {
        let hunk = hunk.iter().take_while(|line| !line.starts_with('@'));
        let lines = hunk.filter_map(|line| line.strip_prefix([' ', sign]));
        let code: String = lines.map(|line| sanitise::reveal(line).into_owned() + "\n").collect();
        let listing = Listing::default();
        listing.update(path.rsplit(['/', '.']).next().unwrap_or_default(), &code);
        Self { listing, first: first as usize, taken: 0 }
    }
}

/// Lazy, so that a preview of a huge diff is cheap.
pub fn pieces<'a>(diff: &'a Diff, look: &'a Look) -> impl Iterator<Item = Piece> + 'a {
    let lines: Vec<_> = diff.hunks.lines().collect();
    let last_hunk = lines.iter().rev().find_map(|line| hunk_start(line));
    let digits =
        last_hunk.map_or(1, |(old, new)| (old.max(new) as usize + lines.len()).to_string().len());
    let partners = partners(&lines);
    let tints = [Role::Removed, Role::Added].map(|role| look.theme.tint(role, look.shade));
    let mut old = Side::default();
    let mut new = Side::default();
    (0..lines.len()).filter_map(move |index| {
        let line = lines[index];
        if let Some(start) = hunk_start(line) {
            old = Side::new(&diff.path, &lines[index + 1..], '-', start.0);
            new = Side::new(&diff.path, &lines[index + 1..], '+', start.1);
            let gap = Margin::bar(look.span(Role::Muted, format!("{:>digits$}", "⋮")));
            return (index > 0).then(|| Piece::line(gap, ""));
        }
        let (side, change) = match line.chars().next() {
            Some('-') => (&old, Some(("- ", Role::Removed, tints[0]))),
            Some('+') => (&new, Some(("+ ", Role::Added, tints[1]))),
            Some(' ') => (&new, None),
            _ => {
                let remark = look.span(Role::Muted, sanitise::reveal(line));
                return Some(Piece::line(Margin::default(), remark));
            }
        };
        let listing = side.listing.clone();
        let number = side.taken;
        let label = look.span(Role::Muted, format!("{:>digits$} ", side.first + number));
        old.taken += usize::from(!line.starts_with('+'));
        new.taken += usize::from(!line.starts_with('-'));
        let Some((sign, role, tint)) = change else {
            let margin = Margin::hanging(label).then(Margin::bar("  ".into()));
            return Some(Piece::new(margin, Body::Code(listing, number)));
        };
        let [label, sign] = [label, look.span(role, sign)].map(|span| {
            let style = tint.map_or(span.style, |tint| tint.under(span.style));
            Margin::hanging(span.style(style))
        });
        let partner = partners[index].and_then(|other| lines[other].get(1..)).map(String::from);
        let line = ChangedLine { listing, number, role, tint, partner };
        Some(Piece::new(label.then(sign), Body::Changed(Box::new(line))))
    })
}

impl ChangedLine {
    /// The style that fills the rest of its rows.
    pub fn backdrop(&self) -> Option<Style> {
        self.tint.map(|tint| Style::new().bg(tint.line))
    }

    /// Restyles the highlighted line. Without a tint, its whole text has the colour of its sign.
    pub fn mark(&self, code: &Row, look: &Look) -> Row {
        let changed = changed_words(&code.to_string(), self.partner.as_deref());
        let mut spans: Vec<Span> = Vec::new();
        let mut offset = 0;
        for span in &code.spans {
            let (usual, marked) = match self.tint {
                Some(tint) => (tint.under(span.style), Style::new().bg(tint.word).bold()),
                None => (look.theme[self.role], Style::new().add_modifier(Modifier::REVERSED)),
            };
            for c in span.content.chars() {
                let is_changed = changed.iter().any(|word| word.contains(&offset));
                let style = if is_changed { usual.patch(marked) } else { usual };
                offset += c.len_utf8();
                match spans.last_mut().filter(|last| last.style == style) {
                    Some(last) => last.content.to_mut().push(c),
                    None => spans.push(Span::styled(c.to_string(), style)),
                }
            }
        }
        spans.into()
    }
}

/// Pairs each removed line with the added line that stands in its place.
fn partners(lines: &[&str]) -> Vec<Option<usize>> {
    let mut partners = vec![None; lines.len()];
    let mut removed = 0..0;
    for (index, line) in lines.iter().enumerate() {
        match line.bytes().next() {
            Some(b'-') if removed.end == index => removed.end += 1,
            Some(b'-') => removed = index..index + 1,
            Some(b'+') => {
                if let Some(other) = removed.next() {
                    partners[index] = Some(other);
                    partners[other] = Some(index);
                }
            }
            Some(b'\\') => {}
            _ => removed = 0..0,
        }
    }
    partners
}

/// The bytes of the words that `partner` lacks. Lines with little in common have none.
fn changed_words(text: &str, partner: Option<&str>) -> Vec<Range<usize>> {
    let comparable = partner.filter(|other| other.len().max(text.len()) <= MAX_COMPARED_LENGTH);
    let Some(partner) = comparable else { return Vec::new() };
    let theirs = words(partner);
    let ours = words(text);
    let diff = TextDiff::from_slices(&theirs, &ours);
    if diff.ratio() < 0.5 {
        return Vec::new();
    }
    let mut end = 0;
    let kept = diff.iter_all_changes().filter(|change| change.tag() != ChangeTag::Delete);
    let added = kept.filter_map(|change| {
        let start = end;
        end += change.value().len();
        (change.tag() == ChangeTag::Insert).then_some(start..end)
    });
    added.collect()
}

fn words(line: &str) -> Vec<&str> {
    unicode_segmentation::UnicodeSegmentation::split_word_bounds(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tui::theme::{Palette, Shade, Theme};

    fn rows(look: &Look) -> Vec<Row> {
        let diff = Diff::new("a.rs", "one\nlet a = b - c;\n", "new\none\nlet a = b + c;\n");
        pieces(&diff, look).map(|mut piece| piece.rows(40, look)[0].clone()).collect()
    }

    fn texts_with(rows: &[Row], has: impl Fn(Style) -> bool) -> Vec<&str> {
        let spans = rows.iter().flat_map(|row| &row.spans).filter(|span| has(span.style));
        spans.map(|span| span.content.as_ref()).collect()
    }

    #[test]
    fn with_few_colours_lines_are_numbered_and_changed_words_reversed() {
        for palette in [Palette::None, Palette::Basic] {
            let rows = rows(&Look { theme: Theme::built_in(palette), ..Look::for_test() });
            let texts: Vec<_> = rows.iter().map(ToString::to_string).collect();
            assert_eq!(texts, ["1 + new", "2   one", "2 - let a = b - c;", "3 + let a = b + c;"]);
            let is_reversed = |style: Style| style.add_modifier.contains(Modifier::REVERSED);
            assert_eq!(texts_with(&rows, is_reversed), ["-", "+"]);
            assert_eq!(texts_with(&rows, |style| style.bg.is_some()), [""; 0]);
        }
    }

    #[test]
    fn a_changed_line_is_tinted_across_the_screen_and_keeps_its_syntax_colours() {
        for shade in [Shade::Dark, Shade::Light] {
            let look = Look { shade, ..Look::for_test() };
            let tint = look.theme.tint(Role::Added, shade).unwrap();
            let rows = rows(&look);
            assert_eq!(rows[3].width(), 40);
            assert!(rows[3].spans.iter().all(|span| span.style.bg.is_some()));
            assert_eq!(texts_with(&rows, |style| style.bg == Some(tint.word)), ["+"]);
            let keyword = tint.under(look.theme[Role::Keyword]);
            assert_eq!(texts_with(&rows, |style| style == keyword), ["let"]);
        }
    }
}
