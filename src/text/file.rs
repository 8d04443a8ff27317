//! A text file as characters, with the way back to exactly the same bytes.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A byte that is no character stands in the text as this private-use character plus its value.
const FIRST_STAND_IN: u32 = 0x10_ff00;
const MAX_CHARACTER_BYTES: usize = 4;
/// In no encoding is a byte below this the second half of a character.
const LOWEST_TRAIL_BYTE: char = '0';
/// After this, ISO-2022 text is Japanese or Korean, although its bytes are ASCII.
const SHIFT_TO_DOUBLE_BYTES: &[u8] = b"\x1b$";

/// A file taken apart for changing.
#[derive(Debug, Clone)]
pub struct TextFile {
    bom: Vec<u8>,
    encoding: &'static Encoding,
    /// Whether a byte-order mark or the caller has named the encoding.
    is_named: bool,
    has_stand_ins: bool,
    has_shifts: bool,
    pub text: String,
}

impl TextFile {
    /// A byte-order mark decides the encoding. Without one it is `stated`, or else UTF-8.
    pub fn parse(bytes: &[u8], stated: Option<&'static Encoding>) -> Result<Self> {
        let marked = Encoding::for_bom(bytes);
        let (bom, rest) = bytes.split_at(marked.map_or(0, |(_, length)| length));
        let known = marked.map(|(encoding, _)| encoding).or(stated);
        let encoding = known.unwrap_or(UTF_8);
        let exact = decode_exactly(encoding, rest);
        ensure!(
            exact.is_some() || encoding.is_ascii_compatible(),
            "it is damaged {}, which a change would damage further",
            encoding.name()
        );
        Ok(Self {
            bom: bom.to_vec(),
            encoding,
            is_named: known.is_some(),
            has_shifts: memchr::memmem::find(rest, SHIFT_TO_DOUBLE_BYTES).is_some(),
            has_stand_ins: exact.is_none(),
            text: exact.unwrap_or_else(|| decode_with_stand_ins(encoding, rest)),
        })
    }

    /// Whether it is not UTF-8, and nobody has said what it is.
    fn has_unknown_encoding(&self) -> bool {
        !self.is_named && self.has_stand_ins
    }

    /// Whether `read` shows U+FFFD for parts of this file, unless it is given the encoding.
    pub fn is_misread(&self) -> bool {
        self.has_stand_ins || (self.bom.is_empty() && self.encoding != UTF_8)
    }

    /// Fails unless the file can hold `text` as it is.
    pub fn check_fits(&self, text: &str) -> Result<()> {
        ensure!(
            !self.has_unknown_encoding() || text.is_ascii(),
            "the file is not UTF-8, so only ASCII can be put in it. Call again with its `encoding`"
        );
        let is_taken = self.has_stand_ins && text.chars().any(|c| byte_of(c).is_some());
        let bytes = encode(self.encoding, text);
        ensure!(
            !is_taken && decode_strictly(self.encoding, &bytes).is_some_and(|back| back == text),
            "the file is in {}, which lacks some of the new characters. Use escapes for them, or \
             convert the file with iconv",
            self.encoding.name()
        );
        Ok(())
    }

    /// Whether this part of the text is the same whole characters in any encoding that the file
    /// may be in.
    pub fn is_certain(&self, span: Range<usize>) -> bool {
        let before = self.text.get(..span.start).unwrap_or_default();
        let part = self.text.get(span).unwrap_or_default();
        if self.is_named {
            true
        } else if self.has_stand_ins {
            let may_end_a_character = part.starts_with(|first| first >= LOWEST_TRAIL_BYTE)
                && before.ends_with(|last: char| !last.is_ascii());
            part.is_ascii() && !may_end_a_character
        } else {
            !self.has_shifts || !before.rsplit('\n').next().unwrap_or_default().contains('\x1b')
        }
    }

    /// The text for people to read, with U+FFFD for each byte that is no character.
    pub fn readable(&self) -> Cow<'_, str> {
        if self.has_stand_ins {
            self.text.replace(|c| byte_of(c).is_some(), "\u{fffd}").into()
        } else {
            self.text.as_str().into()
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.bom[..], &self.encode(&self.text)].concat()
    }

    fn encode<'a>(&self, text: &'a str) -> Cow<'a, [u8]> {
        if !self.has_stand_ins {
            return encode(self.encoding, text);
        }
        let mut bytes = Vec::new();
        for piece in text.split_inclusive(|c| byte_of(c).is_some()) {
            let characters = piece.trim_end_matches(|c| byte_of(c).is_some());
            bytes.extend(encode(self.encoding, characters).iter());
            bytes.extend(piece.chars().next_back().and_then(byte_of));
        }
        bytes.into()
    }
}

fn stand_in(byte: u8) -> Option<char> {
    char::from_u32(FIRST_STAND_IN + u32::from(byte))
}

fn byte_of(stand_in: char) -> Option<u8> {
    u32::from(stand_in).checked_sub(FIRST_STAND_IN)?.try_into().ok()
}

fn encode<'a>(encoding: &'static Encoding, text: &'a str) -> Cow<'a, [u8]> {
    match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding.encode(text).0,
    }
}

fn decode_strictly<'a>(encoding: &'static Encoding, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    encoding.decode_without_bom_handling_and_without_replacement(bytes)
}

/// Some characters have two spellings, so valid text does not always encode back to its bytes.
fn decode_exactly(encoding: &'static Encoding, bytes: &[u8]) -> Option<String> {
    let text = decode_strictly(encoding, bytes)?;
    if encode(encoding, &text) == bytes { Some(text.into_owned()) } else { None }
}

fn decode_with_stand_ins(encoding: &'static Encoding, bytes: &[u8]) -> String {
    let plain = |bytes| {
        decode_exactly(encoding, bytes).filter(|text| text.chars().all(|c| byte_of(c).is_none()))
    };
    let mut text = String::with_capacity(bytes.len());
    for mut line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if let Some(whole) = plain(line) {
            text += &whole;
            continue;
        }
        while !line.is_empty() {
            let is_whole = |length: &usize| decode_strictly(encoding, &line[..*length]).is_some();
            let length = (1..=line.len().min(MAX_CHARACTER_BYTES)).find(is_whole).unwrap_or(1);
            let (character, rest) = line.split_at(length);
            match plain(character) {
                Some(character) => text += &character,
                None => text.extend(character.iter().copied().filter_map(stand_in)),
            }
            line = rest;
        }
    }
    text
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(500))]

    #[test]
    fn any_bytes_come_back_unchanged(bytes: Vec<u8>, which in 0..5_usize) {
        let bytes = [b"a", &bytes[..], "\u{10ff41}".as_bytes()].concat();
        use encoding_rs::{BIG5, GB18030, SHIFT_JIS};
        let stated = [None, Some(UTF_8), Some(SHIFT_JIS), Some(BIG5), Some(GB18030)][which];
        assert_eq!(TextFile::parse(&bytes, stated).unwrap().to_bytes(), bytes);
    }
}

#[test]
fn japanese_between_escape_sequences_is_not_taken_for_ascii() {
    let bytes = encoding_rs::ISO_2022_JP.encode("$1 こんにちは").0;
    let file = TextFile::parse(&bytes, None).unwrap();
    let dollars = file.text.match_indices('$').filter(|(at, _)| file.is_certain(*at..at + 1));
    assert_eq!(dollars.count(), 1);
}
