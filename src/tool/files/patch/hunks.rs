//! Finds the place of each hunk in a file, as leniently as `edit` does, and puts its lines there.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::parse::Hunk;
use crate::text::encoding::line_ending;
use crate::text::file::TextFile;
use crate::text::{diff, line_at, truncate, unicode};
use crate::tool::files::edit::find::{self, Match, Reindent};
use crate::tool::files::edit::splice::splice;

/// A hunk, in the form in which the file has it.
struct Placed {
    found: Match,
    old: String,
    new: String,
    /// The next place that it fits, unless the patch says which one is meant.
    rival: Option<Range<usize>>,
}

pub fn apply(file: &mut TextFile, hunks: &[Hunk]) -> Result<()> {
    // A patch speaks of whole lines, so the last one is lent an end.
    let is_unended = !file.text.is_empty() && !file.text.ends_with('\n');
    if is_unended {
        let ending = line_ending(file.text.as_bytes()).unwrap_or("\n");
        file.text += ending;
    }
    let mut placed: Vec<Placed> = Vec::new();
    let mut earlier_anchors: &[String] = &[];
    for (hunk, number) in hunks.iter().zip(1..) {
        let from = placed.last().map_or(0, |last| last.found.span.end);
        let next = place(file, hunk, from, earlier_anchors);
        placed.push(next.with_context(|| format!("hunk {number} failed"))?);
        earlier_anchors = &hunk.anchors;
    }
    for (index, Placed { found, rival, .. }) in placed.iter().enumerate() {
        // Hunks come in order, so a place after the next hunk cannot be meant.
        let limit = placed.get(index + 1).map_or(file.text.len(), |next| next.found.span.start);
        if let Some(rival) = rival.as_ref().filter(|rival| rival.end <= limit) {
            let [one, other] =
                [&found.span, rival].map(|at| line_at(file.text.as_bytes(), at.start));
            bail!(
                "hunk {} fits at line {one} and at line {other}. Add neighbouring lines, or name \
                 the line of its function after `@@`.",
                index + 1
            );
        }
    }
    for Placed { found, old, new, .. } in placed.into_iter().rev() {
        splice(&mut file.text, &[found], &old, &new);
    }
    if is_unended && let Some(rest) = file.text.strip_suffix('\n') {
        let length = rest.strip_suffix('\r').unwrap_or(rest).len();
        file.text.truncate(length);
    }
    Ok(())
}

/// Looks for `hunk` from the start of the line at `from` on. `earlier` are the anchors of the previous
/// hunk, which may be in the same function.
fn place(file: &TextFile, hunk: &Hunk, mut from: usize, earlier: &[String]) -> Result<Placed> {
    let text = file.text.as_str();
    let mut below_anchor = None;
    for anchor in &hunk.anchors {
        // One that encloses a further anchor, as a class does, may lie above the previous hunk too.
        let may_be_passed = earlier.contains(anchor) || hunk.anchors.last() != Some(anchor);
        if let Some(line) = find_anchor(text, anchor, from, may_be_passed)? {
            from = line.start;
            below_anchor = Some(line.end);
        }
    }
    if hunk.old.is_empty() {
        ensure!(
            hunk.anchors.is_empty() || hunk.is_at_end || below_anchor.is_some(),
            "its `@@` line comes before the previous hunk. Add neighbouring lines."
        );
        file.check_fits(&hunk.new)?;
        let at = if hunk.is_at_end { text.len() } else { below_anchor.unwrap_or(text.len()) };
        let found = Match { span: at..at, indent: Reindent::Same };
        return Ok(Placed { found, old: String::new(), new: hunk.new.clone(), rival: None });
    }
    let rest = text.get(from..).unwrap_or_default();
    let Some((mut matches, old, new)) = search(rest, hunk) else {
        if search(text, hunk).is_some() {
            bail!(
                "its lines come before its `@@` line or the previous hunk. Keep to the file's order."
            );
        }
        let hint =
            if file.is_misread() { " Or use `edit`, with the file's `encoding`." } else { "" };
        bail!(
            "its lines were not found.{hint} {}",
            find::nearest_lines(&file.readable(), &hunk.old)
        );
    };
    file.check_fits(&new)?;
    for found in &mut matches {
        found.span = from + found.span.start..from + found.span.end;
    }
    let rival = matches.get(1).map(|other| other.span.clone());
    let rival = if hunk.is_at_end || below_anchor.is_some() { None } else { rival };
    let found = matches.swap_remove(if hunk.is_at_end { matches.len() - 1 } else { 0 });
    Ok(Placed { found, old, new, rival })
}

/// The places of the hunk's old lines, if it has any, and both of its sides in the form found.
fn search(text: &str, hunk: &Hunk) -> Option<(Vec<Match>, String, String)> {
    let attempt = |old: String, new: String| {
        let matches = find::whole_lines(text, &old);
        if matches.is_empty() { None } else { Some((matches, old, new)) }
    };
    let Hunk { old, new, .. } = hunk;
    attempt(old.clone(), new.clone())
        .or_else(|| attempt(unicode::decomposed(old).into(), unicode::decomposed(new).into()))
        .or_else(|| attempt(unicode::composed(old).into(), unicode::composed(new).into()))
        .or_else(|| {
            // The merge keeps the file's own blank lines, where the hunk leaves them alone.
            let real = find::despite_blank_lines(text, old)? + "\n";
            let merged = diff::merge(old.as_bytes(), real.as_bytes(), new.as_bytes())?;
            attempt(real, String::from_utf8(merged).ok()?)
        })
}

/// The first line from `from` on that is `anchor`, or else has it. It returns `None` for one that
/// lies before `from`, if it `may_be_passed`.
fn find_anchor(
    text: &str,
    anchor: &str,
    from: usize,
    may_be_passed: bool,
) -> Result<Option<Range<usize>>> {
    let mut is_passed = false;
    let tests: [&dyn Fn(&str) -> bool; 2] =
        [&|line| line.trim() == anchor, &|line| line.contains(anchor)];
    for fits in tests {
        let mut start = 0;
        for line in text.split_inclusive('\n') {
            if fits(line) {
                if start >= from {
                    return Ok(Some(start..start + line.len()));
                }
                is_passed = true;
            }
            start += line.len();
        }
        if is_passed && may_be_passed {
            return Ok(None);
        }
    }
    ensure!(!is_passed, "its `@@` line comes before the previous hunk. Keep to the file's order.");
    bail!(
        "the file has no line `{}`. After `@@`, copy a line from above the change, or nothing.",
        truncate::head(anchor, 200)
    )
}
