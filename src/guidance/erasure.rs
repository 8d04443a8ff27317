//! Notices that a change has erased what it should have added to. Asked for one more function or
//! line, a small model often puts it in place of the others.

use std::collections::HashSet;

use super::search::words;

const IMPORTS: [&str; 3] = ["import ", "from ", "use "];

/// The outermost definitions or entries of `old` that neither `new` nor the `task` mentions, if they
/// are at least half of all.
pub fn erased_names(old: &str, new: &str, task: &str) -> Vec<String> {
    let entries: Vec<_> = old.lines().filter_map(entry).collect();
    let outermost = entries.iter().map(|(indentation, _)| *indentation).min();
    let outer = entries.iter().filter(|(indentation, _)| Some(*indentation) == outermost);
    let names: Vec<_> = outer.map(|(_, name)| *name).collect();
    let known: HashSet<_> = words(new).chain(words(task)).collect();
    let lost: Vec<_> = names.iter().filter(|name| !known.contains(*name)).collect();
    if lost.len() * 2 < names.len() {
        return Vec::new();
    }
    lost.into_iter().map(|name| name.to_string()).collect()
}

/// A line's indentation, and what it is about: the last word before any punctuation.
fn entry(line: &str) -> Option<(usize, &str)> {
    let text = line.trim_start();
    if IMPORTS.iter().any(|start| text.starts_with(start)) {
        return None;
    }
    let is_plain = |c: char| c.is_alphanumeric() || c == '_' || c == ' ';
    let start = text.trim_start_matches(['"', '\'', '-', '*']).split(|c| !is_plain(c)).next()?;
    Some((line.len() - text.len(), words(start).last()?))
}

#[test]
fn what_the_task_does_not_mention_must_stay() {
    let code = "import os\n\ndef is_even(n):\n    return n % 2 == 0\n";
    assert_eq!(erased_names(code, "def is_odd(n):\n    return n % 2\n", "Add is_odd"), ["is_even"]);
    assert_eq!(erased_names("apples\nplums\n", "pears\n", "Add pears"), ["apples", "plums"]);
    assert_eq!(erased_names("{\n \"a\": 1,\n \"b\": 2\n}", "{\"b\": 3}", "Set b"), ["a"]);
    assert!(erased_names(code, "def even(n):\n    return 0\n", "Rename is_even").is_empty());
    assert!(erased_names(code, "def is_even(n):\n    return not n & 1\n", "Tidy").is_empty());
}
