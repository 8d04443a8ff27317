//! Picks from a long output what explains a failure. A miss costs the model a look at the whole
//! output, and decides nothing.

use std::collections::BTreeSet;

use crate::text::truncate;

const MAX_LINE_BYTES: usize = 400;
/// This many lines after the sign of a failure are taken to explain it.
const CONTEXT_LINES: usize = 4;
const FAILURE_SIGNS: [&str; 7] =
    ["error", "fail", "panic", "assert", "traceback", "expected", "not ok"];

/// The one line of `output` that says most.
pub fn gist(output: &str) -> String {
    let telling = output.lines().rfind(|line| is_failure_sign(line));
    truncate::one_line(telling.or(output.lines().last()).unwrap_or_default(), 200)
}

fn is_failure_sign(line: &str) -> bool {
    let line = line.to_lowercase();
    let is_a_pass = [" ok", "passed"].iter().any(|end| line.trim_end().ends_with(end));
    !is_a_pass && FAILURE_SIGNS.iter().any(|sign| line.contains(sign))
}

/// Keeps about `room` bytes of `output`: its end, which has the totals, and the first failures,
/// which may be anywhere among the tests that passed.
pub fn excerpt(output: &str, room: usize) -> String {
    if output.len() <= room {
        return output.into();
    }
    let lines: Vec<_> = output.lines().map(|line| truncate::middle(line, MAX_LINE_BYTES)).collect();
    let mut kept = BTreeSet::new();
    let mut used = 0;
    let mut keep = |candidates: &mut dyn Iterator<Item = usize>, limit: usize| {
        for index in candidates {
            let Some(line) = lines.get(index) else { continue };
            if kept.contains(&index) {
                continue;
            }
            if used + line.len() >= limit && !kept.is_empty() {
                break;
            }
            used += line.len() + 1;
            kept.insert(index);
        }
    };
    keep(&mut (0..lines.len()).rev(), room / 4);
    let signs = (0..lines.len()).filter(|index| is_failure_sign(&lines[*index]));
    keep(
        &mut signs.flat_map(|index| index.saturating_sub(1)..=index + CONTEXT_LINES),
        room * 7 / 8,
    );
    keep(&mut (0..CONTEXT_LINES), room);
    keep(&mut (0..lines.len()).rev(), room);
    let show = |index: &usize| {
        let follows_gap = index.checked_sub(1).is_some_and(|before| !kept.contains(&before));
        format!("{}{}", if follows_gap { "[...]\n" } else { "" }, lines[*index])
    };
    kept.iter().map(show).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::excerpt;

    #[test]
    fn a_failure_among_many_passes_is_kept_with_the_totals() {
        let passes = "test handles_an_error ... ok\n".repeat(2000);
        let output = format!("{passes}test sums ... FAILED\n  left: 4\n{passes}4000 of 4001");
        let kept = excerpt(&output, 1000);
        assert!(kept.contains("FAILED\n  left: 4") && kept.ends_with("4000 of 4001"), "{kept}");
        assert!(kept.len() < 1100, "{}", kept.len());
    }
}
