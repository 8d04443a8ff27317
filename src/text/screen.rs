//! Comparing two states of a terminal's text.

/// What someone who has `seen` one state has yet to read of the state `now`. A line that was redrawn
/// is new as a whole.
pub fn unseen<'a>(seen: &str, now: &'a str) -> &'a str {
    if let Some(added) = now.strip_prefix(seen) {
        return added;
    }
    let pairs = seen.split_inclusive('\n').zip(now.split_inclusive('\n'));
    let same = pairs.take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum();
    now.get(same..).unwrap_or(now)
}

#[test]
fn added_text_is_new_and_so_is_a_line_that_was_redrawn() {
    assert_eq!(unseen("a\n(Pdb) ", "a\n(Pdb) p x\n1\n(Pdb) "), "p x\n1\n(Pdb) ");
    assert_eq!(unseen("a\n10%", "a\n100%"), "100%");
    assert_eq!(unseen("a\nb", "a\nb"), "");
}
