//! Paths in JSON, for `#[serde(with)]`. JSON holds only Unicode, so a byte that is not UTF-8 is
//! written as a NUL, which no path has, and two hexadecimal digits.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::host::unix;

pub fn to_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\0{byte:02x}")));
    }
    text
}

pub fn from_text(text: &str) -> PathBuf {
    let mut pieces = text.split('\0');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16));
        bytes.extend(rest.as_bytes());
    }
    unix::path_from_bytes(&bytes).into()
}

/// A value made of paths, and the same value made of text.
pub trait Paths {
    type Text: Serialize + for<'de> Deserialize<'de>;
    fn to_text(&self) -> Self::Text;
    fn from_text(text: Self::Text) -> Self;
}

impl Paths for PathBuf {
    type Text = String;

    fn to_text(&self) -> String {
        to_text(self)
    }

    fn from_text(text: String) -> Self {
        from_text(&text)
    }
}

impl Paths for Option<PathBuf> {
    type Text = Option<String>;

    fn to_text(&self) -> Self::Text {
        self.as_deref().map(to_text)
    }

    fn from_text(text: Self::Text) -> Self {
        text.as_deref().map(from_text)
    }
}

impl Paths for Vec<PathBuf> {
    type Text = Vec<String>;

    fn to_text(&self) -> Self::Text {
        self.iter().map(Paths::to_text).collect()
    }

    fn from_text(text: Self::Text) -> Self {
        text.into_iter().map(Paths::from_text).collect()
    }
}

pub fn serialize<S: Serializer>(paths: &impl Paths, serializer: S) -> Result<S::Ok, S::Error> {
    paths.to_text().serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>, P: Paths>(deserializer: D) -> Result<P, D::Error> {
    P::Text::deserialize(deserializer).map(P::from_text)
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_path_comes_back(bytes in proptest::collection::vec(1..=255_u8, 0..12)) {
        let path = unix::path_from_bytes(&bytes);
        assert_eq!(from_text(&to_text(path)).as_os_str(), path.as_os_str());
    }
}
