//! Text files as they are on disk, and the way back to the same bytes.

use std::borrow::Cow;

use anyhow::{Result, bail};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const SNIFFED_BYTES: usize = 8192;

/// Text from a file as people save it: UTF-8, or UTF-16 with a byte-order mark, which is dropped.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Whether there is a NUL near the start that UTF-16 does not explain.
pub fn is_binary(bytes: &[u8]) -> bool {
    decode(bytes.get(..SNIFFED_BYTES).unwrap_or(bytes)).contains('\0')
}

/// A file taken apart for changing. `body` is ASCII-compatible, and keeps undecodable bytes.
#[derive(Debug, Clone)]
pub struct TextFile {
    bom: Vec<u8>,
    encoding: &'static Encoding,
    pub body: Vec<u8>,
}

impl TextFile {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
        let (bom, rest) = bytes.split_at(bom_length);
        let body = if is_utf16(encoding) {
            match encoding.decode_without_bom_handling_and_without_replacement(rest) {
                Some(text) => text.into_owned().into_bytes(),
                None => bail!("it is damaged UTF-16, which a change would damage further"),
            }
        } else {
            rest.to_vec()
        };
        Ok(Self { bom: bom.to_vec(), encoding, body })
    }

    /// New text as it belongs in `body`.
    pub fn encode<'a>(&self, text: &'a str) -> Result<Cow<'a, [u8]>> {
        match self.encoding.encode(text) {
            (bytes, _, false) => Ok(bytes),
            _ => bail!(
                "the file is in {}, which lacks some of the new characters. Use escapes for them, \
                 or convert the file with iconv",
                self.encoding.name()
            ),
        }
    }

    pub fn has_undecodable_bytes(&self) -> bool {
        str::from_utf8(&self.body).is_err()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.bom.clone();
        if is_utf16(self.encoding) {
            let order = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            bytes.extend(String::from_utf8_lossy(&self.body).encode_utf16().flat_map(order));
        } else {
            bytes.extend(&self.body);
        }
        bytes
    }
}

fn is_utf16(encoding: &Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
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
