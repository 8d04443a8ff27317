//! A diff with line numbers, and the changed words marked.

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use similar::{ChangeTag, TextDiff};

use super::{Look, Margin, Piece};
use crate::text::diff::{Diff, hunk_start};
use crate::text::sanitise;
use crate::tui::theme::Role;

/// Longer lines are not compared word by word.
const MAX_COMPARED_LENGTH: usize = 500;

/// Lazy, so that a preview of a huge diff is cheap.
pub fn pieces<'a>(diff: &'a Diff, look: &'a Look) -> impl Iterator<Item = Piece> + 'a {
    let lines: Vec<_> = diff.hunks.lines().collect();
    let last_hunk = lines.iter().rev().find_map(|line| hunk_start(line));
    let digits =
        last_hunk.map_or(1, |(old, new)| (old.max(new) as usize + lines.len()).to_string().len());
    let partners = partners(&lines);
    let mut old = 0;
    let mut new = 0;
    (0..lines.len()).filter_map(move |index| {
        if let Some(start) = hunk_start(lines[index]) {
            old = start.0 as usize;
            new = start.1 as usize;
            let gap = look.span(Role::Muted, format!("{:>digits$}", "⋮"));
            return (index > 0).then(|| Piece::line(Margin::default(), gap));
        }
        let (sign, text) = lines[index].split_at_checked(1).unwrap_or_default();
        let (number, style) = match sign {
            "-" => (old, look.theme[Role::Removed]),
            "+" => (new, look.theme[Role::Added]),
            "\\" => {
                return Some(Piece::line(Margin::default(), look.span(Role::Muted, lines[index])));
            }
            _ => (new, Style::new()),
        };
        old += usize::from(sign != "+");
        new += usize::from(sign != "-");
        let margin = Margin::hanging(look.span(Role::Muted, format!("{number:>digits$} ")))
            .then(Margin::hanging(Span::styled(format!("{sign} "), style)));
        let partner = partners[index].and_then(|other| lines[other].get(1..));
        Some(Piece::line(margin, marked(text, partner, style)))
    })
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

/// `text`, with the words that `partner` lacks reversed. Lines with little in common get no marks.
fn marked(text: &str, partner: Option<&str>, style: Style) -> Vec<Span<'static>> {
    let span = |text: &str, style| Span::styled(sanitise::reveal(text).into_owned(), style);
    let comparable = partner.filter(|other| other.len().max(text.len()) <= MAX_COMPARED_LENGTH);
    let Some(partner) = comparable else { return vec![span(text, style)] };
    let theirs = words(partner);
    let ours = words(text);
    let diff = TextDiff::from_slices(&theirs, &ours);
    if diff.ratio() < 0.5 {
        return vec![span(text, style)];
    }
    let spans = diff.iter_all_changes().filter_map(|change| match change.tag() {
        ChangeTag::Equal => Some(span(change.value(), style)),
        ChangeTag::Insert => Some(span(change.value(), style.add_modifier(Modifier::REVERSED))),
        ChangeTag::Delete => None,
    });
    spans.collect()
}

fn words(line: &str) -> Vec<&str> {
    unicode_segmentation::UnicodeSegmentation::split_word_bounds(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_changed_words_marked() {
        let look = Look::for_test();
        let diff = Diff::new("a", "one\nlet a = b - c;\n", "new\none\nlet a = b + c;\n");
        let rows: Vec<_> = pieces(&diff, &look).map(|mut p| p.rows(40, &look)[0].clone()).collect();
        let texts: Vec<_> = rows.iter().map(ToString::to_string).collect();
        assert_eq!(texts, ["1 + new", "2   one", "2 - let a = b - c;", "3 + let a = b + c;"]);
        let spans = rows.iter().flat_map(|row| &row.spans);
        let marked = spans.filter(|span| span.style.add_modifier.contains(Modifier::REVERSED));
        assert_eq!(marked.map(|span| span.content.as_ref()).collect::<Vec<_>>(), ["-", "+"]);
    }
}
