//! Notices text that is not UTF-8 while it is being searched, so that no file is read twice.

use std::io::{self, Read};

use encoding_rs::Encoding;

/// A reader that passes everything on, and checks it.
pub struct Utf8Check<R> {
    inner: R,
    /// The start of a character that the last read cut in two.
    partial: Vec<u8>,
    is_invalid: bool,
    has_nul: bool,
}

impl<R> Utf8Check<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, partial: Vec::new(), is_invalid: false, has_nul: false }
    }

    /// Whether what was read is neither UTF-8 nor binary. UTF-16 has NULs, and is searched properly.
    pub fn is_other_text(&self) -> bool {
        self.is_invalid && !self.has_nul
    }

    fn check(&mut self, bytes: &[u8]) {
        let rest = &bytes[Encoding::utf8_valid_up_to(bytes)..];
        match str::from_utf8(rest) {
            Err(error) if error.error_len().is_some() => self.is_invalid = true,
            _ => self.partial = rest.into(),
        }
    }
}

impl<R: Read> Read for Utf8Check<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let bytes = &buffer[..length];
        self.has_nul |= memchr::memchr(0, bytes).is_some();
        match std::mem::take(&mut self.partial) {
            partial if partial.is_empty() => self.check(bytes),
            _ if bytes.is_empty() => self.is_invalid = true,
            partial => self.check(&[&partial, bytes].concat()),
        }
        Ok(length)
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn the_size_of_reads_does_not_matter(text in "[aé中]{0,9}", cut in 0..30_usize, size in 1..5_usize) {
        let bytes = &text.as_bytes()[..cut.min(text.len())];
        let mut check = Utf8Check::new(bytes);
        while check.read(&mut vec![0; size]).unwrap() > 0 {}
        assert_eq!(check.is_other_text(), str::from_utf8(bytes).is_err());
    }
}
