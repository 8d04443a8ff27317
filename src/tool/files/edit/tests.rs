use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn edited(before: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    let mut file = TextFile::parse(before, None)?;
    apply(&mut file, &Replacement { old_text: old.into(), new_text: new.into() }, false)?;
    Ok(file.to_bytes())
}

#[test]
fn each_step_of_leniency_gives_the_files_own_style() {
    let cases: [(&[u8], &str, &str, &[u8]); 15] = [
        ("cafe\u{301} o\u{308}".as_bytes(), "café", "thé", "the\u{301} o\u{308}".as_bytes()),
        (b"a\n\nb\nc\nd\n", "a\nb\nc\nd", "a\nb\nc\nD", b"a\n\nb\nc\nD\n"),
        (b"a\r\nb\r\n", "a\n\nb", "a\nB", b"a\r\nB\r\n"),
        (b"a\nb", "b\n\n", "c\n\n", b"a\nc"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a  \r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a  \r\nB\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n", b"a\nb\n"),
        (b"  if a:\n    b\n", "if a:\n  b\n", "if a:\n  c\n  d\n", b"  if a:\n    c\n    d\n"),
        (b"a\n b\n", "  a\n   b", "  a\n   c", b"a\n c\n"),
        (b"\ta\n\t\tb\n", "  a\n    b", "  a\n    c", b"\ta\n\t\tc\n"),
        ("“a”\nb – c\n".as_bytes(), "\"a\"\nb - c", "\"a\"\nd", "“a”\nd\n".as_bytes()),
        (b"\xc3\xa9\xff = 1\n", "= 1", "= 2", b"\xc3\xa9\xff = 2\n"),
        (b"le caf\xe9 est pr\xeat\n", "est", "fut", b"le caf\xe9 fut pr\xeat\n"),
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
    assert!(error(b"a\n", "", "b\n").contains(r#"{"old_text":"a","new_text":"b\na"}"#));
    assert!(error(b"a\n\nb\na\n\nb\n", "a\nb", "c").contains("not found"));
    assert!(error(b"aaa", "aa", "b").contains("matches 2 places"));
    assert!(error(b" a\n b\n\ta\n\tb\n", "a\nb", "c").contains("at lines 1, 3"));
    assert!(error(b"foobar\n", "foo ", "x").contains("not found"));
    assert!(error(b"a\nlet total = 1;\n", "let totl = 1;", "").ends_with("2\tlet total = 1;"));
    assert!(error(b"le caf\xe9 est pr\xeat\n", "est", "中").contains("only ASCII"));
    assert!(error(b"caf\xe9 = 1\n", "caf\u{fffd} = 1", "x").contains("U+FFFD is not in the file"));
    assert!(error(b"\xe9ONE", "ONE", "").contains("part of a character"));
    assert!(error(b"'\xc4\xe0'\n", "'Ок'", "'OK'").contains("not found"));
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
        // A letter after a Latin-1 byte could be half of a Shift-JIS character.
        let stated = str::from_utf8(&file).is_err().then_some(encoding_rs::WINDOWS_1252);
        let mut file = TextFile::parse(&file, stated).unwrap();
        let edit = Replacement { old_text: "ONE\nTWO".into(), new_text: new.clone() };
        apply(&mut file, &edit, false).unwrap();
        let result = file.to_bytes();
        let middle = result.strip_prefix(&before[..]).and_then(|r| r.strip_suffix(&after[..]));
        prop_assert_eq!(String::from_utf8_lossy(middle.unwrap()).replace("\r\n", "\n"), new);
    }

    /// With the encoding stated the edit is exact. Without it, the edit is exact or refused.
    #[test]
    fn legacy_text_is_matched_by_whole_characters(
        (label, letters) in prop::sample::select(vec![
            ("shift_jis", "表ソ能設あ"),
            ("big5", "功許蓋中文"),
            ("gbk", "乗俓僜中文"),
            ("euc-kr", "한국어설정"),
            ("windows-1251", "ДаОкя"),
            ("windows-1252", "üöé€ß"),
        ]),
        picks in prop::collection::vec(0..10_usize, 1..40),
        old in 0..8_usize,
        is_stated: bool,
    ) {
        let alphabet: Vec<_> = letters.chars().chain("\\a| \n".chars()).collect();
        let text: String = picks.iter().map(|pick| alphabet[*pick]).collect();
        let old = alphabet[old].to_string();
        let encoding = crate::text::encoding::named(label).unwrap();
        let bytes = encoding.encode(&text).0;
        prop_assume!(is_stated || str::from_utf8(&bytes).is_err());
        let mut file = TextFile::parse(&bytes, is_stated.then_some(encoding)).unwrap();
        let edit = Replacement { old_text: old.clone(), new_text: "/".into() };
        if apply(&mut file, &edit, true).is_ok() {
            let bytes = file.to_bytes();
            let result = encoding.decode_without_bom_handling(&bytes).0;
            // A match can be hidden inside what looks like a UTF-8 character.
            let restored = result.replace('/', &old);
            prop_assert_eq!(&restored, &text);
            prop_assert!(!is_stated || result == text.replace(&old, "/"));
        } else {
            prop_assert!(!is_stated || !text.contains(&old));
        }
    }

    #[test]
    fn repeating_old_text_changes_no_byte(file in surroundings(), old in "[a \t\n\"é\u{fffd}]{1,6}") {
        if let Ok(result) = edited(&file, &old, &old) {
            prop_assert_eq!(result, file);
        }
    }
}
