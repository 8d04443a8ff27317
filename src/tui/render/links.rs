//! Finding addresses and paths in text, and making them terminal hyperlinks (OSC 8).

use std::num::NonZeroU16;
use std::ops::Range;
use std::rc::Rc;

use ratatui::buffer::{Buffer, CellDiffOption};
use url::Url;

use super::wrap;
use crate::host::Folders;

/// Terminals refuse longer addresses.
const MAX_URL_BYTES: usize = 2000;
/// Each candidate costs a look at the disk, so only this many in a piece get one.
const MAX_CANDIDATES: usize = 50;

#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub bytes: Range<usize>,
    pub url: String,
}

/// Finds links. A link's text is always its target, so it cannot lead somewhere unexpected.
#[derive(Debug, Clone)]
pub struct Linker {
    /// This is `None` over SSH, where the terminal would open a file of the wrong computer.
    pub folders: Option<Rc<Folders>>,
}

impl Linker {
    pub fn find(&self, text: &str) -> Vec<Link> {
        let words = words(text).filter_map(|bytes| Some((text.get(bytes.clone())?, bytes)));
        let candidates = words.filter(|(word, _)| word.contains(['/', '.'])).take(MAX_CANDIDATES);
        let link = |(word, bytes)| Some(Link { bytes, url: self.target(word)?.into() });
        candidates.filter_map(link).filter(|link| link.url.len() <= MAX_URL_BYTES).collect()
    }

    fn target(&self, word: &str) -> Option<Url> {
        if is_url(word) {
            return if word.contains('…') { None } else { word.parse().ok() };
        }
        // What follows `:` or `#` is a place in the file.
        let name = word.trim_start_matches('@').split([':', '#']).next()?;
        let path = self.folders.as_ref()?.resolve(name);
        let is_file = name.contains(char::is_alphanumeric) && path.exists();
        if is_file { Url::from_file_path(path).ok() } else { None }
    }
}

/// The words of `text` without the punctuation around them. A path or an address is one word.
pub fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next + text.get(next..)?.find(|c| !ends_word(c) && !"()[]".contains(c))?;
        let rest = text.get(start..)?;
        let is_url = is_url(rest);
        let mut depth = 0;
        // An address may have commas and equals signs, and brackets in pairs.
        let length = rest.find(|c| match c {
            '(' | '[' | ')' | ']' if !is_url => true,
            '(' | '[' => {
                depth += 1;
                false
            }
            ')' | ']' => {
                depth -= 1;
                depth < 0
            }
            ',' | ';' | '=' if is_url => false,
            c => ends_word(c),
        });
        let word = rest.get(..length.unwrap_or(rest.len()))?;
        next = start + word.len();
        Some(start..start + word.trim_end_matches(['.', ',', ';', ':', '!', '?', '*']).len())
    })
    .filter(|word| !word.is_empty())
}

fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || "\"'`<>{}|,;=│“”‘’，。、（）".contains(c)
}

/// Makes `columns` of row `y` a link to `url`.
///
/// ratatui has no notion of links, so the first cell of each run of one style gets the whole run.
pub fn paint(buffer: &mut Buffer, y: u16, columns: Range<u16>, url: &str) {
    // The id joins the parts of a link that wraps.
    let id = blake3::hash(url.as_bytes()).to_hex();
    let mut x = columns.start;
    while x < columns.end {
        let start = x;
        let style = buffer[(start, y)].style();
        let mut text = String::new();
        while x < columns.end && buffer[(x, y)].style() == style {
            text += buffer[(x, y)].symbol();
            x += wrap::width(buffer[(x, y)].symbol()).max(1) as u16;
        }
        // These cells must differ from any plain text, or they would stay links when it follows.
        for covered in start + 1..x.min(columns.end) {
            buffer[(covered, y)].set_symbol("\u{e000}");
        }
        let width = NonZeroU16::new(x - start).unwrap_or(NonZeroU16::MIN);
        buffer[(start, y)]
            .set_symbol(&format!("\x1b]8;id={:.8};{url}\x1b\\{text}\x1b]8;;\x1b\\", id.as_str()))
            .set_diff_option(CellDiffOption::ForcedWidth(width));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{TestProject, seeded};

    #[test]
    fn an_address_ends_before_the_punctuation_around_it() {
        let text = "See (https://a.example/x_(y)), <http://b.example/?q=1,2>. or file:///etc a.b";
        let urls: Vec<_> = Linker { folders: None }.find(text).into_iter().map(|l| l.url).collect();
        assert_eq!(urls, ["https://a.example/x_(y)", "http://b.example/?q=1,2"]);
    }

    #[test]
    fn a_path_is_found_after_a_flag_and_before_a_line_number() {
        let project = TestProject::new();
        std::fs::write(project.path("a.rs"), "").unwrap();
        let linker = Linker { folders: Some(Rc::new(project.config.folders.clone())) };
        let links = linker.find("--config=a.rs a.rs#L3 a.rs:3:1 b.rs");
        let places: Vec<_> = links.into_iter().map(|link| link.bytes).collect();
        assert_eq!(places, [9..13, 14..21, 22..30]);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn an_address_is_found_whole_among_any_text(
            before in "(\\PC{0,12}[ (<\"=])?",
            url in "https://a\\.example/([a-z,=?]{0,3}(\\([a-z]\\))?[a-z])?",
            after in "([.,!)>] \\PC{0,12})?",
        ) {
            let links = Linker { folders: None }.find(&format!("{before}{url}{after}"));
            prop_assert_eq!(links, [Link { bytes: before.len()..before.len() + url.len(), url }]);
        }
    }
}
