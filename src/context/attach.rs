//! `@path` in a prompt. A word counts only if it names something on disk, which is what tells a
//! file from a decorator or a handle.

use std::iter::successors;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use super::project;
use crate::config::Settings;
use crate::host::{Folders, file, image, lock, walk};
use crate::protocol::{Attachment, Image};
use crate::text::{encoding, truncate, unicode};

const MAX_FILE_BYTES: u64 = 50_000_000;
const MAX_MENTION_LENGTH: usize = 1024;
/// A word with one of these is meant as a file, and not as a decorator or a handle.
const DOCUMENT_ENDINGS: [&str; 11] =
    [".md", ".txt", ".json", ".toml", ".yaml", ".yml", ".csv", ".log", ".pdf", ".png", ".jpg"];
/// Words looked up on disk, in a prompt that may be a huge paste.
const MAX_LOOKED_UP: usize = 1000;
/// A name in a script without spaces may end at any of this many characters.
const MAX_UNSPACED: usize = 60;
const PUNCTUATION: &str = ".,;:!?)]}>\"'*。、，";

/// A file that a prompt names with `@`.
#[derive(Debug, Clone, PartialEq)]
pub struct Mention {
    /// The path is absolute and free of symlinks.
    pub path: PathBuf,
    /// The path is absolute, with links as they are.
    pub given: PathBuf,
    /// The name as it was typed, with any range.
    pub name: String,
    lines: Option<RangeInclusive<usize>>,
}

/// What `text` mentions, and the words that were surely meant as paths but name nothing.
pub fn mentions(text: &str, folders: &Folders) -> (Vec<Mention>, Vec<String>) {
    let mut found = Vec::new();
    let mut missing = Vec::new();
    for word in own_words(text) {
        match readings(&word).find_map(|reading| look_up(reading, folders)) {
            Some(mention) if found.contains(&mention) => {}
            Some(mention) => found.push(mention),
            None => {
                let folder = word.rsplit_once('/').map(|(folder, _)| folders.resolve(folder));
                let is_file_name = |name: &&str| {
                    project::is_code(name) || DOCUMENT_ENDINGS.iter().any(|end| name.ends_with(end))
                };
                if let Some(name) = readings(&word).find(is_file_name) {
                    missing.push(name.into());
                } else if word.contains(' ') || folder.is_some_and(|folder| folder.is_dir()) {
                    missing.push(without_punctuation(&word).into());
                }
            }
        }
    }
    (found, missing)
}

/// The files that `text`, from a file in `folder`, imports; and the Markdown files that it names in
/// vain.
pub fn imports(text: &str, folder: &Path, folders: &Folders) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let locate = |name: &str| {
        if name.starts_with('~') {
            folders.resolve(name)
        } else {
            folders.resolve(folder.join(name))
        }
    };
    let mut found = Vec::new();
    let mut missing = Vec::new();
    for word in words(text).take(MAX_LOOKED_UP) {
        let name = without_punctuation(&word);
        // Markdown may go on with a heading's anchor or a link's target.
        let unlinked = word.split(['#', ']']).next();
        match readings(&word).chain(unlinked).map(locate).find(|path| path.is_file()) {
            Some(path) => found.push(path),
            None if name.ends_with(".md") => missing.push(locate(name)),
            None => {}
        }
    }
    (found, missing)
}

/// The words after an `@` in a prompt.
pub fn own_words(prompt: &str) -> impl Iterator<Item = String> {
    words(prompt).take(MAX_LOOKED_UP)
}

pub fn without_punctuation(word: &str) -> &str {
    word.trim_end_matches(|c| PUNCTUATION.contains(c))
}

/// The names that `word` may mean, the longest first.
fn readings(word: &str) -> impl Iterator<Item = &str> {
    let ends = word.char_indices().filter(|(at, c)| *at > 0 && unicode::needs_no_space(*c));
    let starts: Vec<_> = ends.take(MAX_UNSPACED).filter_map(|(at, _)| word.get(..at)).collect();
    std::iter::once(word).chain(starts.into_iter().rev()).flat_map(unpunctuated)
}

/// `word`, and then `word` with more and more of the punctuation at its end left off.
fn unpunctuated(word: &str) -> impl Iterator<Item = &str> {
    let readings = successors(Some(word), |word| {
        let rest = word.strip_suffix(|c| PUNCTUATION.contains(c)).or(word.strip_suffix("'s"))?;
        // `@foo...` must not come down to `@.`.
        if rest.contains(char::is_alphanumeric) { Some(rest) } else { None }
    });
    readings.take(6)
}

/// The bytes that each of `count` attachments may have. Together they get about a third of the window.
pub fn limit(settings: &Settings, window: u64, count: usize) -> usize {
    settings.max_attachment_bytes.min(window as usize * 4 / 3 / count.max(1))
}

/// Cuts `text`, which starts at line `first` of `total`, to `limit` bytes, and returns the
/// description that it now ends with.
pub fn cut(text: &mut String, limit: usize, first: usize, total: usize) -> Option<String> {
    let size = text.len();
    if size <= limit {
        return None;
    }

    let head = truncate::head(text, limit);
    let head = head.rsplit_once('\n').map_or(head, |(whole, _)| whole);
    let end = first + head.matches('\n').count();
    let cut = format!("cut to {} of {size} bytes, at line {end} of {total}", head.len());
    *text = format!("{head}\n[{cut}]");
    Some(cut)
}

/// Remembers which URLs and words with an `@` came from a paste or a pipe. The user has not typed
/// those, so they are not consent to fetching a page or reading a file.
#[derive(Default, Clone)]
pub struct Untyped {
    mentions: Arc<Mutex<String>>,
    /// For each paste, its words that could be URLs.
    addresses: Arc<Mutex<Vec<String>>>,
}

impl Untyped {
    pub fn addresses(&self) -> Vec<String> {
        lock(&self.addresses).clone()
    }

    pub fn note(&self, text: &str) {
        let words =
            text.split_whitespace().filter(|word| word.contains('/') || word.contains("www."));
        lock(&self.addresses).push(words.collect::<Vec<_>>().join(" "));
        // Each is taken alone, since what counts as code depends on the text around the paste.
        let found = text
            .split('@')
            .skip(1)
            .filter_map(|after| word(truncate::head(after.lines().next()?, MAX_MENTION_LENGTH)));
        lock(&self.mentions).extend(found.map(|word| format!("\n{word}")));
    }

    pub fn holds(&self, name: &str) -> bool {
        let start = name.split('@').next().unwrap_or_default();
        lock(&self.mentions).contains(&format!("\n{start}"))
    }
}

/// What follows each `@` that starts a word outside code, with quotes and escapes undone.
fn words(text: &str) -> impl Iterator<Item = String> {
    let mut fence: Option<&str> = None;
    let prose = text.lines().filter(move |line| {
        let line = line.trim();
        let ticks =
            line.strip_suffix(line.trim_start_matches('`')).filter(|ticks| ticks.len() >= 3);
        match (fence, ticks) {
            (Some(open), Some(close)) if close == line && close.len() >= open.len() => fence = None,
            (None, Some(open)) if line.matches('`').count() == open.len() => fence = Some(open),
            _ => {}
        }
        fence.is_none()
    });
    prose.flat_map(|line| line.split('`').step_by(2)).flat_map(|prose| {
        prose.match_indices('@').filter_map(move |(at, _)| {
            let (before, after) = prose.split_at(at);
            let opens =
                |c: char| c.is_whitespace() || "([{\"'*,".contains(c) || unicode::needs_no_space(c);
            let starts_word = before.chars().next_back().is_none_or(opens);
            if starts_word {
                word(truncate::head(after.get(1..)?, MAX_MENTION_LENGTH))
            } else {
                None
            }
        })
    })
}

fn word(text: &str) -> Option<String> {
    let quoted = |quote| text.strip_prefix(quote)?.split_once(quote);
    let (quoted, rest) = quoted('"').or_else(|| quoted('\'')).unwrap_or(("", text));
    let rest = rest.replace("\\ ", "\0").replace(",@", " ");
    let rest = rest.split(char::is_whitespace).next()?.replace('\0', " ");
    Some(format!("{quoted}{rest}")).filter(|word| !word.is_empty())
}

fn look_up(name: &str, folders: &Folders) -> Option<Mention> {
    let ranged = name.rsplit_once(':').and_then(|(path, range)| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let last = if last.is_empty() { usize::MAX } else { last.parse().ok()? };
        if path.is_empty() { None } else { Some((path, Some(first.parse().ok()?..=last))) }
    });
    [Some((name, None)), ranged].into_iter().flatten().find_map(|(path, lines)| {
        let given = folders.resolve(path);
        Some(Mention { path: given.canonicalize().ok()?, given, name: name.into(), lines })
    })
}

/// What a mention turned out to be.
pub enum Content {
    /// Text, and a description of what was cut if anything was.
    Text(Attachment, Option<String>),
    Picture(Image),
}

impl Mention {
    /// Reads at most `limit` bytes of the file.
    pub fn load(&self, folders: &Folders, limit: usize) -> Result<Content> {
        let mut notice = None;
        let text = if self.path.is_dir() {
            walk::names(&folders.project, &self.path).join("\n")
        } else {
            let bytes = file::read(&self.path, MAX_FILE_BYTES)?;
            if encoding::is_binary(&bytes) {
                return Ok(Content::Picture(
                    image::prepare(&bytes).context("it is binary")?.into(),
                ));
            }
            notice = encoding::notice(&bytes);
            encoding::decode(&bytes).into_owned()
        };
        let total = text.lines().count();
        let (first, last) = self.lines.clone().map_or((1, total), RangeInclusive::into_inner);
        ensure!(
            self.lines.is_none() || (1..=total.min(last)).contains(&first),
            "it has lines 1-{total}; give a range within those"
        );
        let lines = text.lines().take(last).skip(first - 1);
        let mut text = lines.collect::<Vec<_>>().join("\n");
        let cut = cut(&mut text, limit, first, total);
        text.extend(notice.map(|notice| format!("\n{notice}")));
        Ok(Content::Text(Attachment { name: self.name.clone(), text }, cut))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::words;

    #[test]
    fn only_words_that_start_with_an_at_sign_outside_code_count() {
        let text = "me@x.org (@a), @\"b c\":1-2 @d\\ e `@no` @f,@g @\n````\n```\n@no\n````\n@h";
        assert_eq!(words(text).collect::<Vec<_>>(), ["a),", "b c:1-2", "d e", "f", "g", "h"]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn a_mention_is_found_whatever_follows(rest in "[@\"'`\\\\ é\n:,]{0,20}") {
            prop_assert_eq!(words(&format!("é @a.rs {rest}")).next(), Some("a.rs".into()));
        }
    }
}
