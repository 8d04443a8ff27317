//! Pure functions on text: cutting, cleaning, decoding and comparing it.

pub mod credentials;
pub mod diff;
pub mod encoding;
pub mod file;
pub mod glob;
pub mod human;
mod hunk;
pub mod json;
pub mod json_schema;
pub mod sanitise;
pub mod screen;
pub mod truncate;
pub mod unicode;

/// The candidate that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A sentence to append to an error about `word`, or nothing when no candidate is close.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, candidates).map(|near| format!(" Did you mean `{near}`?")).unwrap_or_default()
}

/// The 1-based number of the line that holds byte `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', text.get(..offset).unwrap_or(text)).count() + 1
}

/// The first `digits` hexadecimal digits of the BLAKE3 hash. Stored names depend on them.
pub fn short_hash(bytes: impl AsRef<[u8]>, digits: usize) -> String {
    truncate::head(&blake3::hash(bytes.as_ref()).to_hex(), digits).into()
}
