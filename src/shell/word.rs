//! What a word comes to once the shell has taken its quotes off.
//!
//! This reads the word's own text, since the grammar misses some substitutions without an error.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::text::glob;

/// Past this many names, a glob counts as not understood.
const MAX_NAMES: usize = 20_000;
/// Past this many words, braces count as not understood.
const MAX_ALTERNATIVES: usize = 64;

/// One argument of a command, as far as it can be known without running anything.
#[derive(Debug, Clone, PartialEq)]
pub struct Word {
    /// The word without quotes, and with `~` and `$HOME` expanded.
    pub text: String,
    /// The word as it was written.
    pub source: String,
    pub kind: Kind,
}

/// How well a word is known, ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Literal,
    Glob,
    /// It holds a `$NAME`.
    Variable,
    /// It holds a substitution or another expansion, which may run anything.
    Unknown,
}

impl Word {
    pub fn read(source: &str, home: Option<&Path>) -> Self {
        let home = home.and_then(Path::to_str);
        let mut word = Self { text: String::new(), source: source.into(), kind: Kind::Literal };
        if let Some(text) = heredoc_text(source) {
            return Self { text, ..word };
        }
        let mut rest = source;
        if let Some(after) = source.strip_prefix('~') {
            match home {
                Some(home) if after.is_empty() || after.starts_with('/') => {
                    (word.text, rest) = (home.into(), after)
                }
                _ => word.kind = Kind::Unknown,
            }
        }
        let mut quote = None;
        let mut in_braces = false;
        let mut characters = rest.chars();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (None, '\'' | '"') => quote = Some(character),
                (Some(open), _) if open == character => quote = None,
                (Some('\''), _) => word.text.push(character),
                (_, '\\') => match characters.next() {
                    Some('\n') | None => {}
                    Some(next) if quote.is_none() || "$`\"\\".contains(next) => {
                        word.text.push(next)
                    }
                    Some(next) => word.text.extend(['\\', next]),
                },
                (_, '$') => {
                    characters = word.dollar(characters.as_str(), quote.is_some(), home).chars();
                }
                (_, '`') | (None, '(' | ')' | '<' | '>' | ';' | '&' | '|' | ' ' | '\t' | '\n') => {
                    word.push(character, Kind::Unknown);
                }
                (None, '*' | '?' | '[') => word.push(character, Kind::Glob),
                (None, ',' | '.') if in_braces => word.push(character, Kind::Unknown),
                _ => {
                    if quote.is_none() && "{}".contains(character) {
                        in_braces = character == '{' || word.text.matches('{').count() > 1;
                    }
                    word.text.push(character);
                }
            }
        }
        if quote.is_some() {
            word.kind = Kind::Unknown;
        }
        word
    }

    fn push(&mut self, character: char, kind: Kind) {
        self.text.push(character);
        self.kind = self.kind.max(kind);
    }

    /// Takes what follows a `$`, and returns the rest.
    fn dollar<'a>(&mut self, after: &'a str, quoted: bool, home: Option<&str>) -> &'a str {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let (name, rest) = match after.strip_prefix('{').and_then(|inner| inner.split_once('}')) {
            Some((name, rest)) if name.chars().all(in_name) => (name, rest),
            _ => after.split_at(after.find(|c| !in_name(c)).unwrap_or(after.len())),
        };
        match (name, home, after.chars().next()) {
            ("HOME", Some(home), _) => self.text += home,
            ("", _, None) => self.text.push('$'),
            ("", _, Some('"' | ' ' | '|' | ')' | '/')) if quoted => self.text.push('$'),
            ("", _, Some('?')) => self.push('$', Kind::Variable),
            ("", ..) => self.push('$', Kind::Unknown),
            _ => {
                self.push('$', Kind::Variable);
                self.text += name;
            }
        }
        rest
    }

    /// The arguments that it may become in `cwd`. `None` if that cannot be told.
    pub fn expand(&self, cwd: &Path) -> Option<Vec<String>> {
        match self.kind {
            Kind::Literal => return Some(vec![self.text.clone()]),
            Kind::Variable | Kind::Unknown => return None,
            Kind::Glob => {}
        }
        let mut found = vec![PathBuf::new()];
        let mut looked_at = 0;
        for step in Path::new(&self.text).iter().filter_map(|step| step.to_str()) {
            if !step.contains(['*', '?', '[']) {
                for path in found.iter_mut() {
                    path.push(step);
                }
                continue;
            }
            if step.len() > 255 || step.contains(['{', '\\']) || step.contains("[:") {
                return None;
            }
            let glob = glob::compile(GlobBuilder::new(step).allow_unclosed_class(true)).ok()?;
            for folder in std::mem::take(&mut found) {
                let entries = cwd.join(&folder).read_dir().into_iter().flatten().flatten();
                // Older shells match `..` too.
                for name in entries.map(|entry| entry.file_name()).chain(["..".into()]) {
                    looked_at += 1;
                    if looked_at > MAX_NAMES {
                        return None;
                    }
                    let visible = step.starts_with('.') || !name.to_string_lossy().starts_with('.');
                    if visible && glob.is_match(&name) {
                        found.push(folder.join(name));
                    }
                }
            }
        }
        if found.is_empty() {
            return Some(vec![self.text.clone()]);
        }
        found.into_iter().map(|path| path.into_os_string().into_string().ok()).collect()
    }
}

/// The text of `"$(cat <<'EOF' ... EOF)"`, which is how a message of several lines is often passed.
fn heredoc_text(source: &str) -> Option<String> {
    let (option, rest) = source.split_once("\"$(cat <<")?;
    let (opening, rest) = rest.split_once('\n')?;
    let opening = opening.trim_matches(' ');
    let unquoted = |quote| opening.strip_prefix(quote)?.strip_suffix(quote);
    let delimiter = unquoted('\'').or_else(|| unquoted('"')).unwrap_or(opening);
    // The shell ends the text at the first line that starts like this, if a bracket follows.
    let (text, closing) = rest.split_once(&format!("\n{delimiter}"))?;
    let is_literal = option.chars().all(|c| c.is_ascii_alphabetic() || "-=".contains(c))
        && !delimiter.is_empty()
        && delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.starts_with(delimiter)
        && (delimiter != opening || !text.contains(['$', '`', '\\']))
        && closing.strip_prefix('\n').is_some_and(|end| end.trim_start() == ")\"");
    if !is_literal {
        return None;
    }
    Some(format!("{option}{}", text.trim_end_matches('\n')))
}

/// The words that `a{b,c}` stands for. It returns `None` unless the braces are that simple.
pub fn alternatives(source: &str) -> Option<Vec<String>> {
    if source.contains(['\'', '"', '\\', '$', '`', '(']) {
        return None;
    }
    let mut pieces = source.split('{');
    let mut words = vec![pieces.next().filter(|start| *start != source)?.to_owned()];
    for piece in pieces {
        let (choices, after) = piece.split_once('}').filter(|(_, after)| !after.contains('}'))?;
        let count = choices.split(',').count();
        if count < 2 || words.len() * count > MAX_ALTERNATIVES {
            return None;
        }
        let extend = |word| choices.split(',').map(move |choice| format!("{word}{choice}{after}"));
        words = words.iter().flat_map(extend).collect();
    }
    words.retain(|word| !word.is_empty());
    Some(words)
}
