//! Finds known values and telltale forms in a text, in one pass for each.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};

use super::forms;
use crate::host::{OrLog, debug_log};
use crate::text::credentials::Credential;
use crate::text::truncate;

/// Past this many values, further ones are found only by their form.
const MAX_VALUES: usize = 20_000;
const MAX_NAME_BYTES: usize = 60;

/// The values that are known to be secret. None is ever forgotten.
#[derive(Default)]
pub struct Finder {
    values: Vec<String>,
    names: HashMap<String, Vec<String>>,
    /// It is built when it is first needed after a change.
    automaton: Option<AhoCorasick>,
    /// The agent's own keys, which no approval shows.
    own: HashSet<String>,
    /// What the user has agreed to show.
    revealed: HashSet<String>,
}

impl Finder {
    /// A program may print the value with or without the escapes of a quoted string.
    pub fn add(&mut self, Credential { name, value }: Credential) {
        if value.contains(|c: char| !c.is_ascii() || "\"\\".contains(c)) {
            let plain = serde_json::from_str(&format!("\"{value}\"")).unwrap_or(value.clone());
            let quoted = plain.replace('\\', r"\\");
            let json = quoted.replace('"', r#"\""#);
            for spelling in [ascii_escaped(&json), json, quoted, plain] {
                self.add_spelling(&name, spelling);
            }
        }
        self.add_spelling(&name, value);
    }

    fn add_spelling(&mut self, name: &str, value: String) {
        if value.is_empty() || self.values.len() >= MAX_VALUES {
            return;
        }
        let name = truncate::head(name, MAX_NAME_BYTES).replace(['[', ']', '"', '\\', '\n'], "");
        let names = self.names.entry(value.clone()).or_default();
        if names.is_empty() {
            if is_distinctive(&value) && !forms::is_name(&name) {
                debug_log::hide(&value);
            }
            self.values.push(value);
            self.automaton = None;
        }
        if !names.contains(&name) {
            names.push(name);
        }
    }

    pub fn add_own(&mut self, key: Credential) {
        self.own.insert(key.value.clone());
        self.add(key);
    }

    /// Stops finding whatever is in `text`.
    pub fn reveal(&mut self, text: &str) {
        let spans: Vec<_> = self.find(text).into_iter().map(|(span, _)| span).collect();
        let values = spans.into_iter().filter_map(|span| text.get(span));
        self.revealed.extend(values.filter(|value| !self.own.contains(*value)).map(String::from));
    }

    pub fn conceal(&mut self) {
        self.revealed.clear();
    }

    /// Whether a mask could have this name.
    pub fn knows_name(&self, name: &str) -> bool {
        forms::is_name(name) || self.names.values().flatten().any(|known| known == name)
    }

    /// The place and name of each secret. They are in order, and do not overlap.
    pub fn find(&mut self, text: &str) -> Vec<(Range<usize>, &str)> {
        if self.automaton.is_none() {
            let builder =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.values);
            self.automaton = builder.ok_or_log("index the secrets");
        }
        let mut all = Vec::new();
        for found in self.automaton.iter().flat_map(|automaton| automaton.find_iter(text)) {
            let value = &self.values[found.pattern().as_usize()];
            let mut names = self.names[value].iter();
            let name =
                names.find(|name| is_distinctive(value) || is_assigned(text, found.range(), name));
            all.extend(name.map(|name| (found.range(), name.as_str())));
        }
        all.extend(forms::find(text));
        all.retain(|(span, _)| {
            text.get(span.clone()).is_some_and(|it| !self.revealed.contains(it))
        });
        all.sort_by_key(|(span, _)| span.start);
        all.dedup_by(|(later, _), (earlier, _)| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        all
    }
}

fn ascii_escaped(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

/// Whether `value` is unlikely to occur by chance. A password such as `postgres` is also a word,
/// and masking that everywhere would garble the work.
fn is_distinctive(value: &str) -> bool {
    let has = |class: fn(char) -> bool| value.contains(class);
    let has_symbol = has(|c| !c.is_alphanumeric() && !" -_.".contains(c));
    let is_mixed = has(char::is_alphabetic) && (has(char::is_numeric) || has_symbol);
    value.len() >= 16 || (value.len() >= 8 && is_mixed)
}

/// Whether the value at `span` stands after its `name`, as in `NAME=value` or `'NAME': 'value'`.
fn is_assigned(text: &str, span: Range<usize>, name: &str) -> bool {
    let before = truncate::tail(text.get(..span.start).unwrap_or_default(), 2 * MAX_NAME_BYTES);
    let label = before.trim_end_matches([' ', '\t', '"', '\'', '\\', '=', ':', '>', ',']);
    let goes_on = |c: char| c.is_alphanumeric() || c == '_';
    label.len() < before.len()
        && truncate::tail(label, name.len()).eq_ignore_ascii_case(name)
        && !text.get(span.end..).is_some_and(|after| after.starts_with(goes_on))
}
