//! The prompt: a draft, with folded pastes, earlier prompts and completion.

mod completion;
mod editor;

use std::ops::Range;
use std::path::Path;

pub use completion::{Completion, Query};
pub use editor::Editor;

use super::keymap::Action;
use crate::config::keys;
use crate::text::human;

/// A paste past either of these folds to a marker.
const FOLD_LINES: usize = 10;
const FOLD_BYTES: usize = 1500;
/// The field is laid out whole for each key, which would lag with more text than this.
const MAX_OPENED_BYTES: usize = 100_000;

/// The prompt box: the editor, with history and completion.
#[derive(Debug, Default)]
pub struct Composer {
    pub editor: Editor,
    pub completion: Completion,
    /// Each marker and the text that it stands for. Kept after sending, for undo.
    folded: Vec<(String, String)>,
    /// The pastes that were opened in this draft. They still do not count as typed.
    opened: Vec<String>,
    /// Oldest first.
    history: Vec<String>,
    /// The earlier prompt in the field, and the draft that it displaced.
    recalled: Option<(usize, String)>,
    /// The draft as the engine last handed it back.
    restored: Option<String>,
}

impl Composer {
    pub fn new(history: Vec<String>) -> Self {
        Self { history, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    pub fn history(&self) -> &[String] {
        &self.history
    }

    /// The draft, with its pastes unfolded.
    pub fn text(&self) -> String {
        let unfold = |text: String, (marker, paste): &(String, String)| text.replace(marker, paste);
        self.folded.iter().rfold(self.editor.text().into(), unfold)
    }

    /// The pastes in the draft that are or were folded.
    pub fn pastes(&self) -> Vec<String> {
        let present = self.folded.iter().filter(|(marker, _)| self.editor.text().contains(marker));
        present.map(|(_, paste)| paste).chain(&self.opened).cloned().collect()
    }

    /// The marker that is nearest to the caret, as its bytes in the field, and its paste.
    pub fn nearest_fold(&self) -> Option<(Range<usize>, &str)> {
        let caret = self.editor.before_caret().len();
        let present = self.folded.iter().filter_map(|(marker, paste)| {
            let start = self.editor.text().find(marker)?;
            Some((start..start + marker.len(), paste.as_str()))
        });
        present.min_by_key(|(bytes, _)| caret.abs_diff(caret.clamp(bytes.start, bytes.end)))
    }

    /// Puts a folded paste in place of its marker. Returns `false` if it is too large for that.
    pub fn open_paste(&mut self) -> bool {
        let Some((marker, paste)) = self.nearest_fold() else { return true };
        if paste.len() > MAX_OPENED_BYTES {
            return false;
        }
        let paste = paste.to_owned();
        self.editor.replace(marker, &paste);
        self.opened.push(paste);
        true
    }

    /// Whether a path that is pasted now would be part of a command or of an `@` mention.
    pub fn expects_path(&self) -> bool {
        let before = self.editor.before_caret();
        before.starts_with(['/', '!']) || before.ends_with(['@', '"', '\'', '`'])
    }

    /// Names a file with `@`, which attaches it.
    pub fn mention(&mut self, path: &Path) {
        let path = path.to_string_lossy();
        let quote = if path.contains('"') { '\'' } else { '"' };
        let is_mid_word = self.editor.before_caret().ends_with(|c: char| !c.is_whitespace());
        let space = if is_mid_word { " " } else { "" };
        self.editor.insert(&format!("{space}@{quote}{path}{quote} "));
    }

    pub fn set(&mut self, text: &str) {
        self.editor.set("");
        self.paste(text);
    }

    /// Puts text that the engine hands back before the draft, unless a command is being typed.
    pub fn restore(&mut self, text: &str) {
        let draft = self.text();
        if draft.starts_with('/') {
            return self.remember(text.into());
        }
        self.set(format!("{text}\n{draft}").trim_end());
        self.restored = if draft.is_empty() { Some(self.text()) } else { None };
    }

    /// Moves a restored draft that was not edited into the history, so that a command typed after
    /// it is not sent as part of it.
    pub fn make_way_for_command(&mut self) {
        if self.restored.take().is_some_and(|restored| restored == self.text()) {
            self.take();
        }
    }

    /// Adds a comment from a review to the end of the draft.
    pub fn comment(&mut self, quote: &str, words: &str) {
        let draft = self.editor.text().trim_end().to_owned();
        self.editor.set(&if draft.is_empty() { draft } else { draft + "\n\n" });
        self.paste(quote);
        self.editor.insert(words);
    }

    pub fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        if lines <= FOLD_LINES && text.len() <= FOLD_BYTES {
            return self.editor.insert(text);
        }
        let size = match lines {
            1 => human::plural(text.chars().count(), "character"),
            _ => human::plural(lines, "line"),
        };
        let marker = format!("[paste {}: {size}]", self.folded.len() + 1);
        self.editor.insert(&marker);
        self.folded.push((marker, text.into()));
    }

    pub fn apply(&mut self, action: Action) {
        let before = self.editor.before_caret();
        let mut markers = self.folded.iter().map(|(marker, _)| marker);
        match markers.find(|marker| before.ends_with(*marker)) {
            Some(marker) if matches!(action, Action::Backspace | Action::KillWord) => {
                self.editor.replace_back(marker.len(), "");
            }
            _ => self.editor.apply(action),
        }
    }

    /// Empties the field and returns what it held.
    pub fn take(&mut self) -> String {
        let text = self.text().trim_end().trim_start_matches('\n').to_owned();
        self.editor = Editor::default();
        self.opened.clear();
        self.recalled = None;
        self.restored = None;
        self.remember(text.clone());
        text
    }

    fn remember(&mut self, text: String) {
        if secret_in(&text).is_empty() && !text.is_empty() {
            self.history.retain(|earlier| *earlier != text);
            self.history.push(text);
        }
    }

    /// Steps through earlier prompts, and back to the draft.
    pub fn recall(&mut self, step: isize) {
        let (at, draft) = self.recalled.take().unwrap_or((self.history.len(), self.text()));
        let at = at.saturating_add_signed(step);
        let earlier = self.history.get(at).cloned();
        self.set(earlier.as_ref().unwrap_or(&draft));
        self.recalled = earlier.map(|_| (at, draft));
        self.completion.dismiss(&self.editor);
    }

    /// The bytes of the field that must not be shown.
    pub fn secret(&self) -> Range<usize> {
        secret_in(self.editor.text())
    }
}

/// Finds the secret from where the line and its hidden form differ.
fn secret_in(text: &str) -> Range<usize> {
    let hidden = keys::hide(text);
    text.bytes().zip(hidden.bytes()).take_while(|(a, b)| a == b).count()..text.len()
}
