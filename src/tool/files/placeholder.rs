//! Finds a remark that stands for code that a model left out of a `write`. What the remark says
//! does not matter, in any language. It is told by standing where many lines were.

use std::path::Path;

use crate::text::diff;

/// A remark must stand where at least this many more lines were.
const MIN_LINES_LOST: usize = 5;
const COMMENT_OPENERS: [&str; 7] = ["# ", "//", "/*", "<!--", "-- ", "{/*", "; "];

/// The first such remark in `new`, which is to replace the text `old` of the file at `path`.
pub fn find<'a>(path: &Path, old: &str, new: &'a str) -> Option<&'a str> {
    // In Markdown, what starts like a comment is a heading.
    let has_headings = path.extension().is_some_and(|it| it == "md" || it == "mdx");
    let is_remark = |line: &str| is_remark(line) && !(has_headings && line.starts_with("# "));
    let old = solid_lines(old);
    let new = solid_lines(new);
    for (removed, added) in diff::replacements(&old, &new) {
        let code_lost = removed.iter().filter(|line| !is_remark(line)).count();
        if code_lost < added.len() + MIN_LINES_LOST {
            continue;
        }
        // A real comment is followed by the new code that it is about.
        let trailing = added.last().filter(|line| is_remark(line));
        let elliptic = added.iter().find(|line| is_remark(line) && has_ellipsis(line));
        if let Some(remark) = elliptic.or(trailing) {
            return Some(remark);
        }
    }
    None
}

fn solid_lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect()
}

fn is_remark(line: &str) -> bool {
    let is_comment = COMMENT_OPENERS.iter().any(|opener| line.starts_with(opener));
    let is_aside = line.starts_with('[')
        && line.ends_with(']')
        && line.split_whitespace().count() > 2
        && !line.contains([',', '"', '\'']);
    // A spread such as `...rest` has no space after its dots.
    let words = line.trim_start_matches(['(', '[', '#']);
    is_comment || is_aside || words.starts_with("... ") || words.starts_with('…')
}

fn has_ellipsis(line: &str) -> bool {
    line.contains("...") || line.contains('…')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, middle: &str) -> bool {
        let body: String = (0..20).map(|n| format!("step({n})\n\n")).collect();
        let old = format!("first()\n{body}last()\n");
        find(Path::new(name), &old, &format!("first()\n\n{middle}\n\nlast()\n")).is_some()
    }

    #[test]
    fn a_remark_in_place_of_many_lines_is_found_whatever_it_says() {
        for middle in [
            "// ... existing code ...\nmore()",
            "changed()\n# der Rest bleibt",
            "<!-- 省略 -->",
            "[showing lines 1-1 of 42; continue with offset=2]",
            "(... and so on)",
        ] {
            assert!(found("a.py", middle), "{middle}");
        }
    }

    #[test]
    fn code_may_be_shortened_and_commented() {
        for middle in ["", "# The rest is unchanged.\nloop()", "[1, 2, 3]", "...rest", "#[test]"] {
            assert!(!found("a.py", middle), "{middle}");
        }
        assert!(!found("a.md", "# A heading"));
        let commented = "a()\n# ... the remaining code is unchanged\nb()\n";
        assert_eq!(find(Path::new("a.py"), "a()\nb()\n", commented), None);
    }
}
