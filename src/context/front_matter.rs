//! The `key: value` lines between `---` at the top of a Markdown file. They look like YAML, but
//! what people write there often is not (`description: Use when: deploying`), so no YAML parser
//! would do.

use crate::text::truncate;

const MAX_DESCRIPTION_LENGTH: usize = 1024;

#[derive(Debug, Default)]
pub struct Parsed<'a> {
    fields: Vec<(&'a str, String)>,
    pub body: &'a str,
}

/// Returns `None` if the front matter is never closed.
pub fn parse(text: &str) -> Option<Parsed<'_>> {
    let mut parsed = Parsed { body: text, ..Parsed::default() };
    let mut lines = text.split_inclusive('\n');
    let Some(opening) = lines.next().filter(|line| line.trim() == "---") else {
        return Some(parsed);
    };
    let mut length = opening.len();
    for line in lines {
        length += line.len();
        let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        match line.split_once(':').filter(|(key, _)| is_key(key.trim_end())) {
            _ if line.trim_end() == "---" => {
                parsed.body = text.get(length..)?.trim();
                return Some(parsed);
            }
            _ if line.starts_with('#') => {}
            Some((key, value)) => parsed.fields.push((key.trim_end(), value.into())),
            None => {
                if let Some((_, value)) = parsed.fields.last_mut() {
                    *value += line;
                }
            }
        }
    }
    None
}

impl Parsed<'_> {
    fn written(&self, key: &str) -> Option<&str> {
        let (_, value) = self.fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value)
    }

    /// Free text, in which a `#` may well be meant: `Fixes #12`.
    pub fn get(&self, key: &str) -> Option<String> {
        plain(self.written(key)?)
    }

    /// A name, a list of names or a flag, without its comments.
    pub fn setting(&self, key: &str) -> Option<String> {
        let lines = self.written(key)?.lines().filter_map(|line| line.split(" #").next());
        plain(&lines.collect::<Vec<_>>().join("\n"))
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|flag| ["true", "yes", "on"].contains(&&*flag.to_lowercase()))
    }

    /// The `description`, else the first line of the body.
    pub fn description(&self) -> String {
        let first = || self.body.lines().next().unwrap_or_default().trim_start_matches('#').into();
        truncate::one_line(&self.get("description").unwrap_or_else(first), MAX_DESCRIPTION_LENGTH)
    }
}

/// A value on one line, without its quotes or block marker.
fn plain(value: &str) -> Option<String> {
    let mut words = value.split_whitespace().peekable();
    words.next_if(|word| matches!(word.trim_end_matches(['-', '+']), "|" | ">"));
    let value = words.collect::<Vec<_>>().join(" ");
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let value = match (inside('"'), inside('\'')) {
        (Some(text), _) => serde_json::from_str(&value).unwrap_or(text.into()),
        (_, Some(text)) => text.replace("''", "'"),
        _ => value.clone(),
    };
    Some(value).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    #[test]
    fn values_are_read_in_each_style() {
        let styles =
            ["it's: b", "\"it's: b\"", "'it''s: b'", ">-\n  it's:\n  b", "it's:\n\tb\n# no"];
        for style in styles {
            let text = format!("---\nDescription : {style}\nmeta:\n  description: no\n--- \nBody");
            assert_eq!(parse(&text).unwrap().description(), "it's: b", "{style}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn the_body_is_whole_whatever_comes_first(head in "[a:'\"|> é#\n]{0,30}", body in "b[-\n:]{0,9}b") {
            let text = format!("---\n{head}\nname: x\n---\n{body}");
            let parsed = parse(&text).unwrap();
            prop_assert_eq!((parsed.body, parsed.get("name")), (body.as_str(), Some("x".into())));
            prop_assert!(parsed.get("a").is_none_or(|value| !value.contains('\n')));
        }
    }
}
