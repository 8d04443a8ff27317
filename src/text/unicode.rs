//! Text that is not English.

use std::borrow::Cow;

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use unicode_width::UnicodeWidthChar;

/// The form that keyboards and models produce, in which `é` is one character.
pub fn composed(text: &str) -> Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfc().normalize(text)
}

/// The form that Macs often write, in which `é` is a letter and an accent.
pub fn decomposed(text: &str) -> Cow<'_, str> {
    DecomposingNormalizerBorrowed::new_nfd().normalize(text)
}

/// Whether `c` may stand right against another word: it is from a script that puts no spaces
/// between words, or it is punctuation from outside ASCII.
pub fn needs_no_space(c: char) -> bool {
    let is_south_east_asian = matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}');
    let is_punctuation = !c.is_ascii() && !c.is_alphanumeric() && c.width() == Some(1);
    c.width() == Some(2) || is_south_east_asian || is_punctuation
}
