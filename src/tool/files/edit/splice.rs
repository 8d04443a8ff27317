//! Putting `new_text` into the file's own text. Lines that the model only repeated for context
//! stay as they were, with whatever endings, spaces and quotes they had.

use std::cell::LazyCell;

use similar::DiffTag;

use super::find::Match;
use crate::text::diff;
use crate::text::encoding::{line_ending, with_line_ending};

/// The `matches` are in order and do not overlap.
pub fn splice(text: &mut String, matches: &[Match], old: &str, new: &str) {
    if let (Some(first), Some(last)) = (matches.first(), matches.last()) {
        let stretch = rewrite(text, matches, old, new);
        text.replace_range(first.span.start..last.span.end, &stretch);
    }
}

/// The new text from the first match to the last.
fn rewrite(text: &str, matches: &[Match], old: &str, new: &str) -> String {
    let old: Vec<_> = old.split_inclusive('\n').collect();
    let new: Vec<_> = new.split_inclusive('\n').collect();
    let steps = diff::steps(&old, &new);
    // A model that writes out `\r` is in charge of the endings.
    let explicit = old.iter().any(|line| line.ends_with("\r\n"));
    let usual = LazyCell::new(|| line_ending(text.as_bytes()).unwrap_or("\n"));
    let mut result = String::new();
    let mut done = matches.first().map_or(0, |first| first.span.start);
    let mut line_end = 0;
    let mut local = "\n";
    for Match { span, indent } in matches {
        result.extend(text.get(done..span.start));
        done = span.end;
        // The end of a line is looked for once, however many matches the line has.
        if span.start >= line_end {
            let rest = &text.as_bytes()[span.start..];
            let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
            line_end = span.start + length;
            local = line_ending(&rest[..length]).unwrap_or_else(|| *usual);
        }
        let real: Vec<_> =
            text.get(span.clone()).unwrap_or_default().split_inclusive('\n').collect();
        for (tag, from, to) in steps.iter().map(|step| step.as_tag_tuple()) {
            let was: String = real.iter().skip(from.start).take(from.len()).copied().collect();
            if tag == DiffTag::Equal {
                result += &was;
                continue;
            }
            let ending = if explicit { "\n" } else { line_ending(was.as_bytes()).unwrap_or(local) };
            let lines: String = new[to].iter().map(|line| indent.line(line)).collect();
            result += &with_line_ending(&lines, ending);
        }
    }
    result
}
