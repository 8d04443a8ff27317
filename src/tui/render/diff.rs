//! A diff with line numbers, syntax colours, tinted lines, and the changed words marked.

use std::ops::Range;
use std::rc::Rc;

use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use similar::ChangeTag;
use unicode_segmentation::UnicodeSegmentation;

use super::code::Listing;
use super::{Body, Look, Margin, Piece, Row};
use crate::text::diff::{self, Diff, Hunk, Line, Sign};
use crate::text::sanitise;
use crate::tui::theme::{Role, Tint};

/// Longer lines are not compared word by word.
const MAX_COMPARED_BYTES: usize = 500;
/// A line's other version is looked for this many lines around its own place.
const MAX_SHIFT: usize = 4;
/// Two lines are versions of each other if they share this much of their words.
const MIN_SIMILARITY: f32 = 0.5;

/// An added or a removed line. It is coloured and compared only when it comes into view.
#[derive(Debug, Clone)]
pub struct ChangedLine {
    pub listing: Listing,
    pub number: usize,
    role: Role,
    tint: Option<Tint>,
    /// The lines that its run replaces, or is replaced by.
    opposite: Rc<[String]>,
}

/// Lazy, so that a preview of a huge diff is cheap.
///
/// A hunk may start inside a string or a comment, whose end would then be read as a start. So each
/// line of context, and each run of added or removed lines, is highlighted as a block of its own.
pub fn pieces<'a>(diff: &'a Diff, look: &'a Look) -> impl Iterator<Item = Piece> + 'a {
    let hunks = &diff.hunks.list;
    let last_line = hunks.last().map_or(0, |hunk| hunk.old_range().end.max(hunk.new_range().end));
    let digits = last_line.to_string().len();
    let language = diff.path.rsplit(['/', '.']).next().unwrap_or_default();
    hunks.iter().enumerate().flat_map(move |(index, hunk)| {
        let gap = Margin::bar(look.span(Role::Muted, format!("{:>digits$}", "⋮")));
        let gap = if index > 0 { Some(Piece::line(gap, "")) } else { None };
        gap.into_iter().chain(hunk_pieces(hunk, language, digits, look))
    })
}

fn hunk_pieces<'a>(
    hunk: &'a Hunk,
    language: &'a str,
    digits: usize,
    look: &'a Look,
) -> impl Iterator<Item = Piece> + 'a {
    let tints = [Role::Removed, Role::Added].map(|role| look.theme.tint(role, look.shade));
    let mut old_number = hunk.old_start;
    let mut new_number = hunk.new_start;
    let mut block = Block::default();
    hunk.lines.iter().enumerate().flat_map(move |(index, line)| {
        old_number += usize::from(line.sign != Sign::Added);
        new_number += usize::from(line.sign != Sign::Removed);
        let (line_number, change) = match line.sign {
            Sign::Removed => (old_number, Some(("- ", Role::Removed, tints[0]))),
            Sign::Added => (new_number, Some(("+ ", Role::Added, tints[1]))),
            Sign::Same => (new_number, None),
        };
        if !block.lines.contains(&index) {
            block = Block::starting_at(index, &hunk.lines, language);
        }
        let listing = block.listing.clone();
        let number = index - block.lines.start;
        let label = look.span(Role::Muted, format!("{line_number:>digits$} "));
        let mut pieces = vec![match change {
            None => {
                let margin = Margin::hanging(label).then(Margin::bar("  ".into()));
                Piece::new(margin, Body::Code(listing, number))
            }
            Some((sign, role, tint)) => {
                let [label, sign] = [label, look.span(role, sign)].map(|span| {
                    let style = tint.map_or(span.style, |tint| tint.under(span.style));
                    Margin::hanging(span.style(style))
                });
                let opposite = block.opposite.clone();
                let line = ChangedLine { listing, number, role, tint, opposite };
                Piece::new(label.then(sign), Body::Changed(Box::new(line)))
            }
        }];
        if line.lacks_ending() {
            let remark = look.span(Role::Muted, "\\ No newline at end of file");
            pieces.push(Piece::line(Margin::default(), remark));
        }
        pieces
    })
}

/// A line of context, or a run of added or removed lines.
#[derive(Default)]
struct Block {
    /// Where it is among the lines of the diff.
    lines: Range<usize>,
    listing: Listing,
    opposite: Rc<[String]>,
}

impl Block {
    fn starting_at(start: usize, lines: &[Line], language: &str) -> Self {
        let (before, rest) = lines.split_at(start);
        let (own, opposite) = match rest[0].sign {
            Sign::Removed => {
                let removed = run_of(Sign::Removed, rest.iter());
                let added = run_of(Sign::Added, rest[removed.len()..].iter());
                (removed, added)
            }
            Sign::Added => {
                let mut removed = run_of(Sign::Removed, before.iter().rev());
                removed.reverse();
                (run_of(Sign::Added, rest.iter()), removed)
            }
            Sign::Same => (run_of(Sign::Same, rest.iter().take(1)), Vec::new()),
        };
        let listing = Listing::default();
        listing.update(language, &(own.join("\n") + "\n"));
        Self { lines: start..start + own.len(), listing, opposite: opposite.into() }
    }
}

/// The text of the first `lines` that have `sign`.
fn run_of<'a>(sign: Sign, lines: impl Iterator<Item = &'a Line>) -> Vec<String> {
    let run = lines.take_while(|line| line.sign == sign);
    run.map(|line| sanitise::reveal(line.without_ending()).into_owned()).collect()
}

impl ChangedLine {
    /// The style that fills the rest of its rows.
    pub fn backdrop(&self) -> Option<Style> {
        self.tint.map(|tint| Style::new().bg(tint.line))
    }

    /// Restyles the highlighted line. Without a tint, its whole text has the colour of its sign.
    pub fn mark(&self, code: &Row, look: &Look) -> Row {
        let changed = self.changed_words(&code.to_string());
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

    /// The bytes of the words that the line's other version lacks, if it has such a version.
    fn changed_words(&self, text: &str) -> Vec<Range<usize>> {
        let places = self.number.saturating_sub(MAX_SHIFT)..=self.number + MAX_SHIFT;
        let comparisons = places.filter_map(|place| {
            Some((Comparison::of(text, self.opposite.get(place)?)?, place.abs_diff(self.number)))
        });
        let best = comparisons.max_by(|(one, one_shift), (other, other_shift)| {
            one.similarity.total_cmp(&other.similarity).then(other_shift.cmp(one_shift))
        });
        best.map(|(comparison, _)| comparison.new_words).unwrap_or_default()
    }
}

/// How a line differs from another version of it.
struct Comparison {
    similarity: f32,
    new_words: Vec<Range<usize>>,
}

impl Comparison {
    /// Returns `None` if the two have little in common, or are too long to compare.
    fn of(text: &str, other: &str) -> Option<Self> {
        if text.len().max(other.len()) > MAX_COMPARED_BYTES {
            return None;
        }
        let [ours, theirs] = [text, other].map(|line| line.split_word_bounds().collect::<Vec<_>>());
        let mut new_words = Vec::new();
        let mut shared = 0;
        let mut offset = 0;
        for (tag, text) in diff::items(&theirs, &ours) {
            let word = offset..offset + text.len();
            match tag {
                ChangeTag::Delete => continue,
                ChangeTag::Insert => new_words.push(word.clone()),
                // Any two sentences have spaces in common.
                ChangeTag::Equal => shared += usize::from(!text.trim().is_empty()),
            }
            offset = word.end;
        }
        let all = ours.iter().chain(&theirs).filter(|word| !word.trim().is_empty()).count();
        let similarity = (2 * shared) as f32 / all.max(1) as f32;
        if similarity < MIN_SIMILARITY {
            return None;
        }
        Some(Self { similarity, new_words })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;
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

    #[test]
    fn a_change_below_a_docstring_and_a_new_comment_has_its_colours_and_its_changed_word() {
        let start = "def f():\n    \"\"\"One.\n    Two.\n    \"\"\"\n";
        let old = format!("{start}    return g(a, 1)\n");
        let new = format!("{start}    # Why not.\n    return g(b, 1)\n");
        let look = Look::for_test();
        let diff = Diff::new("a.py", &old, &new);
        let rows: Vec<_> =
            pieces(&diff, &look).map(|mut it| it.rows(40, &look)[0].clone()).collect();
        let tint = look.theme.tint(Role::Added, look.shade).unwrap();
        assert_eq!(texts_with(&rows, |style| style.bg == Some(tint.word)), ["b"]);
        let keyword = tint.under(look.theme[Role::Keyword]);
        assert_eq!(texts_with(&rows, |style| style == keyword), ["return"]);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn each_line_shows_its_own_number_and_text(old in "[ab é@+\n\n\\\\-]{0,40}", new in "[ab é@+\n\n\\\\-]{0,40}") {
            let look = Look { theme: Theme::built_in(Palette::None), ..Look::for_test() };
            let diff = Diff::new("a", &old, &new);
            let mut changed = 0;
            for mut piece in pieces(&diff, &look) {
                let row = piece.rows(80, &look)[0].to_string();
                let Some((number, rest)) = row.trim_start().split_once(' ') else { continue };
                let Ok(number) = number.parse::<usize>() else { continue };
                let (sign, text) = rest.split_at(2);
                let file = if sign == "- " { &old } else { &new };
                prop_assert_eq!(file.lines().nth(number - 1), Some(text));
                changed += usize::from(sign != "  ");
            }
            prop_assert_eq!(changed, diff.added + diff.removed);
        }
    }
}
