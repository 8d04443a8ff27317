//! Breaking lines to a width, between words where possible and never inside a grapheme.

use std::ops::Range;

use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Row;

pub const TAB: &str = "    ";

/// The cells that a grapheme takes.
fn cells(grapheme: &str) -> usize {
    if grapheme == "\t" { TAB.len() } else { grapheme.width() }
}

pub fn width(text: &str) -> usize {
    text.graphemes(true).map(cells).sum()
}

/// The byte range of each row. Together they cover `text`; a row's last space may overhang.
pub fn breaks(text: &str, room: usize) -> Vec<Range<usize>> {
    if text.len() <= room && !text.contains('\t') {
        return std::iter::once(0..text.len()).collect();
    }
    let mut rows = Vec::new();
    let mut start = 0;
    let mut used = 0;
    // The last place to break at, with the cells used up to there.
    let mut gap = None;
    let mut has_word = false;
    for (at, grapheme) in text.grapheme_indices(true) {
        let size = cells(grapheme);
        let is_space = grapheme == " ";
        if size > 1 && has_word {
            // CJK text has no spaces, and may break anywhere.
            gap = Some((at, used));
        }
        while at > start && used + size > room + usize::from(is_space) {
            let (end, taken) = gap.take().unwrap_or((at, used));
            rows.push(start..end);
            start = end;
            used -= taken;
        }
        used += size;
        has_word |= !is_space;
        if is_space && has_word {
            gap = Some((at + 1, used));
        }
    }
    rows.push(start..text.len());
    rows
}

pub fn line(line: Row, room: usize) -> Vec<Row> {
    let style = line.style;
    let tidy = |span: Span<'static>| {
        if span.content.contains(['\t', '\n']) {
            Span::styled(span.content.replace('\t', TAB).replace('\n', " "), span.style)
        } else {
            span
        }
    };
    let spans = line.spans.into_iter().map(tidy);
    let spans: Vec<_> = spans.map(|span| Span { style: style.patch(span.style), ..span }).collect();
    let text: String = spans.iter().map(|span| span.content.as_ref()).collect();
    let ranges = breaks(&text, room);
    if ranges.len() == 1 {
        return vec![spans.into()];
    }
    let mut rows = vec![Row::default(); ranges.len()];
    let mut row = 0;
    let mut at = 0;
    for span in &spans {
        let end = at + span.content.len();
        while at < end {
            row += usize::from(at == ranges[row].end);
            let until = end.min(ranges[row].end);
            let part = text.get(at..until).unwrap_or_default();
            rows[row].push_span(Span::styled(part.to_owned(), span.style));
            at = until;
        }
    }
    rows
}

/// The start of `text` within `room` cells, with an ellipsis if that is not all.
pub fn clip(text: &str, room: usize) -> String {
    let text = text.replace(['\n', '\t'], " ");
    if width(&text) <= room {
        return text;
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += cells(grapheme);
        used <= room
    };
    text.graphemes(true).take_while(fits).chain(["…"]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn rows(text: &str, room: usize) -> Vec<String> {
        line(text.to_owned().into(), room).iter().map(Row::to_string).collect()
    }

    #[test]
    fn words_stay_whole_until_they_cannot() {
        assert_eq!(rows("one two three", 7), ["one two ", "three"]);
        assert_eq!(rows("  abcdefgh", 6), ["  abcd", "efgh"]);
        assert_eq!(rows("日本語のe\u{301}👨‍👩‍👧", 5), ["日本", "語のe\u{301}", "👨‍👩‍👧"]);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn nothing_is_lost_and_every_row_fits(
            parts in prop::collection::vec("[a-c 日👍\u{301}\u{200d}]{0,12}", 0..6),
            room in 4..20usize,
        ) {
            let spans: Vec<_> = parts.iter().cloned().map(Span::raw).collect();
            let rows: Vec<_> = line(spans.into(), room).iter().map(Row::to_string).collect();
            prop_assert_eq!(rows.concat(), parts.concat());
            for row in rows {
                let is_one_grapheme = row.graphemes(true).count() == 1;
                prop_assert!(is_one_grapheme || width(row.trim_end_matches(' ')) <= room, "{row:?}");
            }
        }
    }
}
