use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn edited(before: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    let mut file = TextFile::parse(before)?;
    apply(&mut file, &Replacement { old_text: old.into(), new_text: new.into() }, false)?;
    Ok(file.to_bytes())
}

#[test]
fn each_step_of_leniency_gives_the_files_own_style() {
    let cases: [(&[u8], &str, &str, &[u8]); 11] = [
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a  \r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a  \r\nB\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n", b"a\nb\n"),
        (b"  if a:\n    b\n", "if a:\n  b\n", "if a:\n  c\n  d\n", b"  if a:\n    c\n    d\n"),
        (b"a\n b\n", "  a\n   b", "  a\n   c", b"a\n c\n"),
        (b"\ta\n\t\tb\n", "  a\n    b", "  a\n    c", b"\ta\n\t\tc\n"),
        ("“a”\nb – c\n".as_bytes(), "\"a\"\nb - c", "\"a\"\nd", "“a”\nd\n".as_bytes()),
        (b"caf\xe9 = 1\n", "caf\u{fffd} = 1", "caf\u{fffd} = 2", b"caf\xe9 = 2\n"),
        (b"le caf\xe9 est pr\xeat\n", "café", "thé", b"le th\xe9 est pr\xeat\n"),
        (b"\xff\xfea\0\n\0", "a", "é", b"\xff\xfe\xe9\0\n\0"),
    ];
    for (before, old, new, after) in cases {
        let got = edited(before, old, new).unwrap();
        assert_eq!(got.escape_ascii().to_string(), after.escape_ascii().to_string());
    }
}

#[test]
fn doubt_is_an_error_that_helps() {
    let error = |before, old, new| edited(before, old, new).unwrap_err().to_string();
    assert!(error(b"x\ny\nx\n", "x", "z").contains("at lines 1, 3"));
    assert!(error(b"aaa", "aa", "b").contains("matches 2 places"));
    assert!(error(b" a\n b\n\ta\n\tb\n", "a\nb", "c").contains("at lines 1, 3"));
    assert!(error(b"foobar\n", "foo ", "x").contains("not found"));
    assert!(error(b"a\nlet total = 1;\n", "let totl = 1;", "").ends_with("2\tlet total = 1;"));
    assert!(error(b"le caf\xe9 est pr\xeat\n", "est", "中").contains("lacks some"));
}

/// Bytes in Latin-1 or UTF-8 with mixed endings, and no capital letter.
fn surroundings() -> impl Strategy<Value = Vec<u8>> {
    let pieces: Vec<&[u8]> =
        vec![b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", b"\xc3\xa9", b"\xe2\x80\x9c"];
    prop::collection::vec(prop::sample::select(pieces), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn nothing_outside_the_span_changes(
        before in surroundings(),
        after in surroundings(),
        gap in prop::sample::select(vec!["\n", "\r\n", "  \n", "\t\r\n"]),
        new in "[x-z \n]{0,8}",
    ) {
        let file = [&before[..], b"ONE", gap.as_bytes(), b"TWO", &after].concat();
        let result = edited(&file, "ONE\nTWO", &new).unwrap();
        let middle = result.strip_prefix(&before[..]).and_then(|r| r.strip_suffix(&after[..]));
        prop_assert_eq!(String::from_utf8_lossy(middle.unwrap()).replace("\r\n", "\n"), new);
    }

    #[test]
    fn repeating_old_text_changes_no_byte(file in surroundings(), old in "[a \t\n\"é\u{fffd}]{1,6}") {
        if let Ok(result) = edited(&file, &old, &old) {
            prop_assert_eq!(result, file);
        }
    }
}
