//! Decoding text, and its line endings. An encoding is never guessed.

use std::borrow::Cow;

use anyhow::{Context, Result};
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

/// If `decode` would lose characters of `bytes`, names the encoding in which they are not valid.
pub fn invalid_in(bytes: &[u8]) -> Option<&'static str> {
    let (_, encoding, is_lossy) = UTF_8.decode(bytes);
    if is_lossy { Some(encoding.name()) } else { None }
}

/// The line that tells the model what decoding did to such a file.
pub fn notice_for(encoding: &str) -> String {
    format!(
        "[this file is not valid {encoding}. U+FFFD stands for what did not decode; `read` and \
         `edit` take an `encoding`]"
    )
}

/// That line, if `bytes` need it.
pub fn notice(bytes: &[u8]) -> Option<String> {
    invalid_in(bytes).map(notice_for)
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

/// The line ending that most lines of `text` have, if it has any.
pub fn line_ending(text: &[u8]) -> Option<&'static str> {
    let all = memchr::memchr_iter(b'\n', text).count();
    let crlf = memchr::memmem::find_iter(text, b"\r\n").count();
    if all > 0 { Some(if crlf * 2 > all { "\r\n" } else { "\n" }) } else { None }
}

/// `text` with its lines ended by `ending`. A `\r\n` that was written out is kept.
pub fn with_line_ending<'a>(text: &'a str, ending: &str) -> Cow<'a, str> {
    if ending == "\n" {
        text.into()
    } else {
        text.replace("\r\n", "\n").replace('\n', ending).into()
    }
}
