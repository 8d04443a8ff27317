//! What the user has typed into a job, so that it can be left out of what the model reads.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};

/// What the model and the log have in place of the user's typing.
const TYPED: &str = "[typed by the user]";
/// Shorter text, such as `y`, is hidden only after the prompt at which it was typed.
const MIN_SECRET_BYTES: usize = 4;
/// Once the user has typed more than this, the model gets none of the output.
const MAX_TYPED_BYTES: usize = 1_000_000;

#[derive(Default)]
pub struct Typed {
    /// Each piece of text, with the prompt that it followed.
    pieces: BTreeSet<(String, String)>,
    bytes: usize,
    prompt: String,
    /// The characters since the last key that was none.
    run: String,
    line: Line,
    keys_on_full_screen: usize,
}

/// The state of the line that is being typed.
#[derive(Default, Clone, Copy, PartialEq)]
enum Line {
    #[default]
    Empty,
    Plain,
    /// Until the cursor leaves it, only the screen shows what keys such as the arrows have made of it.
    Edited,
}

impl Typed {
    /// `prompt` is what stands before the cursor. For a program that `reads_lines`, the system does
    /// the editing, and knows few keys.
    pub fn note(&mut self, keys: &str, prompt: &str, reads_lines: bool) {
        self.keys_on_full_screen = 0;
        if self.line == Line::Empty {
            self.prompt = prompt.trim_end().into();
        }
        // An arrow key is a sequence of printable characters.
        let keys = if keys.starts_with('\x1b') { "\x1b" } else { keys };
        for key in keys.chars() {
            match key {
                '\x7f' | '\x08' if !self.run.is_empty() => _ = self.run.pop(),
                '\r' => {
                    self.end_run();
                    self.line = if self.is_edited() { Line::Edited } else { Line::Empty };
                }
                // This is Ctrl+W.
                '\x17' if reads_lines => {
                    let kept = self.run.trim_end().trim_end_matches(|c: char| !c.is_whitespace());
                    self.run.truncate(kept.len());
                }
                // These end the input or the program, and edit nothing.
                '\x03' | '\x04' => self.end_run(),
                _ if key.is_control() && reads_lines => self.end_run(),
                _ if key.is_control() => {
                    self.end_run();
                    self.line = Line::Edited;
                }
                _ => {
                    self.run.push(key);
                    self.line = if self.is_edited() { Line::Edited } else { Line::Plain };
                }
            }
        }
    }

    pub fn note_on_full_screen(&mut self, keys: &str) {
        if !keys.starts_with('\x1b') {
            self.keys_on_full_screen += keys.len();
        }
    }

    pub fn is_in_line(&self) -> bool {
        self.line != Line::Empty
    }

    fn is_edited(&self) -> bool {
        self.line == Line::Edited
    }

    /// The cursor is about to leave `shown`. A program that does not read lines may have acted on a
    /// single key, and then no Enter follows.
    pub fn note_newline(&mut self, shown: &str, reads_lines: bool) {
        if let Some(text) = self.edited_in(shown) {
            self.keep(text.into());
        }
        if self.is_edited() || !reads_lines {
            self.end_run();
            self.line = Line::Empty;
        }
    }

    /// The text of an edited line, if `shown` is that line.
    fn edited_in<'a>(&self, shown: &'a str) -> Option<&'a str> {
        if self.is_edited() { shown.strip_prefix(&self.prompt) } else { None }
    }

    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        self.keep(run);
    }

    fn keep(&mut self, text: String) {
        self.bytes += text.len();
        if self.bytes <= MAX_TYPED_BYTES {
            self.pieces.insert((text, self.prompt.clone()));
        }
    }

    /// `shown` is the line that the cursor is in.
    pub fn hide(&self, text: String, shown: &str) -> String {
        let unfinished = [self.run.as_str()].into_iter().chain(self.edited_in(shown));
        let finished = self.pieces.iter().map(|(text, prompt)| (text.as_str(), prompt));
        let all = finished.chain(unfinished.map(|text| (text, &self.prompt)));
        let all = all.map(|(text, prompt)| (text.trim(), prompt)).filter(|it| !it.0.is_empty());
        let (long, short): (Vec<_>, Vec<_>) = all.partition(|it| it.0.len() >= MIN_SECRET_BYTES);
        if long.is_empty() && short.is_empty() {
            return text;
        }
        let patterns = long.iter().map(|(text, _)| text);
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        let (Ok(finder), ..=MAX_TYPED_BYTES) = (finder, self.bytes) else { return TYPED.into() };
        let text = finder.replace_all(&text, &vec![TYPED; long.len()]);
        let mut hidden = String::new();
        for line in text.split_inclusive('\n') {
            let changed = short.iter().find_map(|(typed, prompt)| hide_answer(line, prompt, typed));
            hidden += changed.as_deref().unwrap_or(line);
        }
        hidden
    }

    /// An editor can put typed text anywhere, so the whole screen is hidden once there is any.
    pub fn hide_on_full_screen(&self, text: String) -> String {
        if self.keys_on_full_screen < MIN_SECRET_BYTES { self.hide(text, "") } else { TYPED.into() }
    }
}

fn hide_answer(line: &str, prompt: &str, typed: &str) -> Option<String> {
    let answer = line.strip_prefix(prompt)?.trim_start();
    let rest = answer.strip_prefix(typed)?;
    if rest.starts_with(char::is_alphanumeric) {
        return None;
    }
    Some([line.strip_suffix(answer)?, TYPED, rest].concat())
}

#[test]
fn a_line_editors_line_is_taken_from_the_screen_and_no_line_after_it() {
    let mut typed = Typed::default();
    for keys in ["sret", "\x1b[H", "3c"] {
        typed.note(keys, ">>> ", false);
    }
    assert_eq!(typed.hide(">>> s3cret".into(), ">>> s3cret"), format!(">>> {TYPED}"));
    for shown in [">>> s3cret", ">>> output"] {
        typed.note_newline(shown, false);
    }
    assert_eq!(typed.hide("s3cret output".into(), ""), format!("{TYPED} output"));
}
