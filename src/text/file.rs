//! A text file as characters, with the way back to exactly the same bytes.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use encoding_rs::{
    BIG5, EUC_KR, Encoding, GB18030, ISO_2022_JP, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE,
};

use super::encoding::guess;

/// A byte that is no character stands in the text as this private-use character plus its value.
const FIRST_STAND_IN: u32 = 0x10_ff00;
const MAX_CHARACTER_BYTES: usize = 4;
/// In these, the second byte of a character can look like ASCII.
const DOUBLE_BYTE: [&Encoding; 4] = [SHIFT_JIS, GB18030, BIG5, EUC_KR];

/// A file taken apart for changing.
#[derive(Debug, Clone)]
pub struct TextFile {
    bom: Vec<u8>,
    encoding: &'static Encoding,
    /// Other encodings in which the file would be valid too, if its own is only a guess.
    rivals: Vec<&'static Encoding>,
    has_stand_ins: bool,
    pub text: String,
}

impl TextFile {
    /// A byte-order mark decides the encoding. Without one it is `stated`, or else guessed.
    pub fn parse(bytes: &[u8], stated: Option<&'static Encoding>) -> Result<Self> {
        let marked = Encoding::for_bom(bytes);
        let (bom, rest) = bytes.split_at(marked.map_or(0, |(_, length)| length));
        let known = marked.map(|(encoding, _)| encoding).or(stated);
        let is_utf8 = str::from_utf8(rest).is_ok();
        // This encoding is all ASCII, and switches to Japanese with an escape sequence.
        let is_escaped = memchr::memmem::find(rest, b"\x1b$B").is_some() && rest.is_ascii();
        let unmarked = if is_escaped { ISO_2022_JP } else { UTF_8 };
        let encoding = known.unwrap_or_else(|| if is_utf8 { unmarked } else { guess(rest) });
        // Models state UTF-8 out of habit, so that settles nothing about a file that is not.
        let is_guess = !is_utf8 && known.is_none_or(|known| known == UTF_8);
        let rivals = DOUBLE_BYTE.into_iter().filter(|rival| {
            is_guess && *rival != encoding && decode_strictly(rival, rest).is_some()
        });
        let exact = decode_exactly(encoding, rest);
        ensure!(
            exact.is_some() || encoding.is_ascii_compatible(),
            "it is damaged {}, which a change would damage further",
            encoding.name()
        );
        Ok(Self {
            bom: bom.to_vec(),
            encoding,
            rivals: rivals.collect(),
            has_stand_ins: exact.is_none(),
            text: exact.unwrap_or_else(|| decode_with_stand_ins(encoding, rest)),
        })
    }

    pub fn encoding_name(&self) -> &'static str {
        self.encoding.name()
    }

    /// Whether `read` shows U+FFFD for parts of this file, unless it is given the encoding.
    pub fn is_misread(&self) -> bool {
        self.has_stand_ins || (self.bom.is_empty() && self.encoding != UTF_8)
    }

    /// Fails unless the file can hold `text` as it is.
    pub fn check_fits(&self, text: &str) -> Result<()> {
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

    /// Names an encoding that the file may really be in, and in which cutting the text at these
    /// rising `offsets` would split a character.
    pub fn split_in(&self, offsets: impl Iterator<Item = usize>) -> Option<&'static str> {
        let mut start = 0;
        offsets.take_while(|_| !self.rivals.is_empty()).find_map(|end| {
            let piece = self.encode(self.text.get(std::mem::replace(&mut start, end)..end)?);
            let rival = self.rivals.iter().find(|rival| decode_strictly(rival, &piece).is_none());
            Some(rival?.name())
        })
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
    (encode(encoding, &text) == bytes).then(|| text.into_owned())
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
        let stated = [None, Some(UTF_8), Some(SHIFT_JIS), Some(BIG5), Some(GB18030)][which];
        assert_eq!(TextFile::parse(&bytes, stated).unwrap().to_bytes(), bytes);
    }
}

#[test]
fn japanese_between_escape_sequences_is_not_taken_for_ascii() {
    let bytes = ISO_2022_JP.encode("$1 こんにちは").0;
    assert_eq!(TextFile::parse(&bytes, None).unwrap().text.matches('$').count(), 1);
}
