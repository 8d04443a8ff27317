use proptest::prelude::*;

use super::parse::{Action, parse};
use super::*;

fn wrapped(body: &str) -> String {
    format!("*** Begin Patch\n{body}*** End Patch\n")
}

fn patched(text: &str, lines: &str) -> Result<String> {
    let mut file = TextFile::parse(text.as_bytes(), None)?;
    for section in parse(&wrapped(&format!("*** Update File: a\n{lines}")))? {
        let Action::Update { hunks, .. } = section.action else { panic!("no update") };
        hunks::apply(&mut file, &hunks)?;
    }
    Ok(String::from_utf8(file.to_bytes())?)
}

#[test]
fn a_hunk_finds_its_place_and_takes_the_files_style() {
    for (before, lines, after) in [
        ("ab\nb\n", "-b\n+c\n", "ab\nc\n"),
        ("\u{feff}a\r\nb", "@@\n a\n-b\n+c\n+d\n", "\u{feff}a\r\nc\r\nd"),
        ("f\n  x\n", "-x\n+y\n+z\n", "f\n  y\n  z\n"),
        ("“a”  \nb\n", " \"a\"\n-b\n+c\n", "“a”  \nc\n"),
        ("a\n\nb\nc\nd\n", " a\n b\n c\n-d\n+D\n", "a\n\nb\nc\nD\n"),
        ("a\n\nb\n", " a\n\n-b\n+c\n\n", "a\n\nc\n"),
        ("cafe\u{301}\n", "-café\n+thé\n", "the\u{301}\n"),
        ("fn f() {\nx\nfn g() {\nx\nx\n", "@@ fn g\n-x\n+y\n", "fn f() {\nx\nfn g() {\ny\nx\n"),
        ("A\nm\nx\nB\nm\nx\n", "@@ B\n@@ m\n-x\n", "A\nm\nx\nB\nm\n"),
        ("m\nx\nB\nx\nasync m\nx\n", "@@ B\n@@ m\n-x\n", "m\nx\nB\nx\nasync m\n"),
        ("f\na\nb\n", "@@ f\n-a\n+A\n@@ f\n-b\n+B\n", "f\nA\nB\n"),
        ("x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2\n", "1\n2\n"),
        ("x\nx\n", "-x\n+y\n*** End of File\n", "x\ny\n"),
        ("a\r\nb\r\n", "@@ a\n+new\n@@\n+last\n", "a\r\nnew\r\nb\r\nlast\r\n"),
        ("a\nb", "@@ -9,1 +9,1 @@\n-b\n\\ No newline at end of file\n+c\n", "a\nc"),
        ("", "+a\n", "a\n"),
    ] {
        assert_eq!(patched(before, lines).unwrap(), after, "{lines}");
    }
}

#[test]
fn doubt_is_an_error_that_says_where() {
    for (before, lines, said) in [
        ("x\ny\nx\n", "-x\n+z\n", "hunk 1 fits at line 1 and at line 3"),
        ("a\nb\n", "@@\n-b\n@@\n-a\n", "hunk 2 failed: its lines come before"),
        ("f\nx\ng\na\nx\n", "@@ g\n-a\n@@ f\n-x\n", "its `@@` line comes before"),
        ("let total = 1;\n", "-let totl = 1;\n", "1\tlet total = 1;"),
        ("a\n", "@@ class B\n-a\n", "no line `class B`"),
        ("a\n", "a\n", "line 3 of the patch is wrong"),
        ("a\n", "@@\n", "no lines for a"),
        ("a\n", &"@@\n+x\n".repeat(1001), "1000 hunks"),
        ("a\n", &"+x\n".repeat(700_000), "over 2 MB"),
    ] {
        let error = format!("{:#}", patched(before, lines).unwrap_err());
        assert!(error.contains(said), "{error}");
    }
    assert!(parse("*** Begin Patch\n*** Add File: a\n+cut of").is_err());
    assert!(parse(&(wrapped("*** Delete File: a\n") + "*** Delete File: b\n")).is_err());
    assert!(parse(&wrapped(&"*** Delete File: a\n".repeat(201))).is_err());
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    /// Lines may look like the patch's own marks, since each has a mark before it.
    #[test]
    fn the_patch_between_two_files_turns_one_into_the_other(
        lines in prop::collection::vec(("[ +-]?(@@|\\*\\*\\* End Patch|é|)", "[ +-]"), 0..12),
        (file_ending, patch_ending) in ("\r?\n", "\r?\n"),
    ) {
        let side = |absent: &str| {
            let kept = lines.iter().filter(|(_, mark)| mark != absent);
            let lines = kept.map(|(line, _)| format!("{line}{file_ending}"));
            format!("first{file_ending}{}", lines.collect::<String>())
        };
        let hunk: String = lines.iter().map(|(line, mark)| format!("{mark}{line}\n")).collect();
        let hunk = format!("@@\n first\n{hunk}").replace('\n', &patch_ending);
        prop_assert_eq!(patched(&side("+"), &hunk).unwrap(), side("-"));
    }

    #[test]
    fn any_text_is_refused_or_loses_no_added_line(
        body in "((\\*\\*\\* (Add File:|Update File:|Delete File:|Move to:|End of File|End Patch)\
                 |@@|\\+N|-| |é|)( a| @@)?\r?\n){0,8}",
    ) {
        if let Ok(sections) = parse(&wrapped(&format!("*** Update File: a\n x\n{body}"))) {
            let added = sections.iter().map(|section| match &section.action {
                Action::Add { content } => content.matches('N').count(),
                Action::Update { hunks, .. } => {
                    hunks.iter().map(|hunk| hunk.new.matches('N').count()).sum()
                }
                Action::Delete => 0,
            });
            prop_assert_eq!(added.sum::<usize>(), body.matches("+N").count());
        }
    }
}
