//! Tells which encoding and line endings a text file has.

use std::borrow::Cow;

use anyhow::{Context, Result};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

const SNIFFED_BYTES: usize = 8192;

/// Text from a file as people save it: UTF-8, or UTF-16 with a byte-order mark, which is dropped.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Whether there is a NUL near the start that UTF-16 does not explain.
pub fn is_binary(bytes: &[u8]) -> bool {
    decode(bytes.get(..SNIFFED_BYTES).unwrap_or(bytes)).contains('\0')
}

/// If `decode` would lose characters of `bytes`, says so and names the likely encoding.
pub fn why_undecodable(bytes: &[u8]) -> Option<String> {
    let (_, _, is_lossy) = UTF_8.decode(bytes);
    is_lossy.then(|| match Encoding::for_bom(bytes).map_or_else(|| guess(bytes), |bom| bom.0) {
        encoding if encoding == UTF_8 => "not valid UTF-8, in places".into(),
        encoding => format!("not UTF-8; it is probably {}", encoding.name()),
    })
}

/// The line that tells the model what `decode` did to such a file.
pub fn notice(bytes: &[u8]) -> Option<String> {
    why_undecodable(bytes).map(|why| {
        format!(
            "[this file is {why}. U+FFFD stands for what did not decode; `read` takes an \
             `encoding`]"
        )
    })
}

/// Finds an encoding by one of its labels on the web, in Python or in iconv.
pub fn named(label: &str) -> Result<&'static Encoding> {
    let label = label.trim().to_lowercase();
    let web_label = match label.as_str() {
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "utf-8-sig" => "utf-8",
        other => other,
    };
    [web_label.into(), web_label.replace('_', "-"), web_label.replace(['-', '_'], "")]
        .iter()
        .find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes()))
        .with_context(|| {
            format!("`{label}` is no known encoding. Use a name like windows-1252 or shift_jis.")
        })
}

/// UTF-8 with a few stray bytes is still UTF-8.
pub fn guess(bytes: &[u8]) -> &'static Encoding {
    let mut wide = 0;
    let mut stray = 0;
    for chunk in bytes.utf8_chunks() {
        wide += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        stray += usize::from(!chunk.invalid().is_empty());
    }
    if wide >= stray {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Deny)
}

/// The line ending that most lines of `text` have, if it has any.
pub fn line_ending(text: &[u8]) -> Option<&'static str> {
    let all = memchr::memchr_iter(b'\n', text).count();
    let crlf = memchr::memmem::find_iter(text, b"\r\n").count();
    (all > 0).then_some(if crlf * 2 > all { "\r\n" } else { "\n" })
}

/// `text` with its lines ended by `ending`. A `\r\n` that was written out is kept.
pub fn with_line_ending<'a>(text: &'a str, ending: &str) -> Cow<'a, str> {
    if ending == "\n" {
        text.into()
    } else {
        text.replace("\r\n", "\n").replace('\n', ending).into()
    }
}
