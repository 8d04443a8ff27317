//! Keys. One table drives the bindings, `/help` and the reference page.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};
use terminput::{Encoding, Event, KeyCode, KeyEvent, KeyModifiers};

use crate::text::{did_you_mean, human};

#[derive(Debug, Clone, Copy, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    Submit,
    FollowUp,
    Background,
    Newline,
    Escape,
    Interrupt,
    Complete,
    CycleMode,
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
    HistoryPrevious,
    HistoryNext,
    HistorySearch,
    Unqueue,
    Clear,
    Expand,
    WorkPanel,
    Debug,
    Pager,
    Editor,
    PastePicture,
    OpenPaste,
    Suspend,
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
    Backspace,
    Delete,
    KillWord,
    KillNextWord,
    KillToStart,
    KillToEnd,
    Yank,
    Undo,
}

/// Each action with its default keys and its help. Hints name the first key, so that one must work
/// in every terminal.
pub const TABLE: [(Action, &str, &str); 41] = [
    (Action::Submit, "enter", "Send; during a run, queue as steering"),
    (Action::FollowUp, "ctrl+s", "Queue the draft as the next prompt, for after the run"),
    (Action::Background, "ctrl+q alt+q", "Let the running command go on as a job; leave a job"),
    (Action::Newline, "ctrl+j shift+enter alt+enter", "New line"),
    (Action::Escape, "esc", "Close what is open, else stop the run; twice, rewind"),
    (Action::Interrupt, "ctrl+c", "Stop the run, else clear the draft, else quit"),
    (Action::Complete, "tab", "Complete a command or an @path"),
    (Action::CycleMode, "shift+tab", "Cycle plan, ask, auto"),
    (Action::Up, "up", "Scroll up, or move in the draft"),
    (Action::Down, "down", "Scroll down, or move in the draft"),
    (Action::PageUp, "pgup", "Scroll a page up"),
    (Action::PageDown, "pgdn", "Scroll a page down"),
    (Action::Home, "home", "Top of the transcript, or start of the line"),
    (Action::End, "end", "End of the transcript, or of the line"),
    (Action::HistoryPrevious, "ctrl+p", "Previous prompt"),
    (Action::HistoryNext, "ctrl+n", "Next prompt"),
    (Action::HistorySearch, "ctrl+r", "Search earlier prompts"),
    (Action::Unqueue, "ctrl+x alt+up", "Take back what is queued"),
    (Action::Clear, "ctrl+l", "Clear the conversation; the old one stays on disk"),
    (Action::Expand, "ctrl+o", "Expand tool output and reasoning"),
    (Action::WorkPanel, "ctrl+b", "Work panel: todo, subagents, jobs"),
    (Action::Debug, "ctrl+d", "Debug pane"),
    (Action::Pager, "ctrl+y", "Transcript in $PAGER"),
    (Action::Editor, "ctrl+g", "Draft in $EDITOR"),
    (Action::PastePicture, "ctrl+v", "Attach the picture on the clipboard"),
    (Action::OpenPaste, "ctrl+t", "Open a folded paste, to edit it"),
    (Action::Suspend, "ctrl+z", "Suspend"),
    (Action::Left, "left", "Back a character"),
    (Action::Right, "right ctrl+f", "Forward a character"),
    (Action::WordLeft, "alt+b ctrl+left alt+left", "Back a word"),
    (Action::WordRight, "alt+f ctrl+right alt+right", "Forward a word"),
    (Action::LineStart, "ctrl+a", "Start of the line"),
    (Action::LineEnd, "ctrl+e", "End of the line"),
    (Action::Backspace, "backspace ctrl+h shift+backspace", "Delete backwards"),
    (Action::Delete, "delete", "Delete forwards"),
    (Action::KillWord, "ctrl+w alt+backspace", "Cut the word before"),
    (Action::KillNextWord, "alt+d", "Cut the word after"),
    (Action::KillToStart, "ctrl+u", "Cut to the start of the line"),
    (Action::KillToEnd, "ctrl+k", "Cut to the end of the line"),
    (Action::Yank, "alt+y", "Put back what was cut"),
    (Action::Undo, "ctrl+_ ctrl+-", "Undo in the draft"),
];

/// The headings of `/help`, each with the action in [`TABLE`] at which it starts.
const TOPICS: [(Action, &str); 4] = [
    (Action::Submit, "Keys for the run"),
    (Action::Up, "Keys for scrolling and history"),
    (Action::Clear, "Keys for the screen"),
    (Action::Left, "Keys for editing"),
];

const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CTRL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

/// The first name of a key is the one shown.
const NAMES: [(&str, KeyCode); 17] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Escape", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PgUp", KeyCode::PageUp),
    ("PgDn", KeyCode::PageDown),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Key {
    code: KeyCode,
    modifiers: KeyModifiers,
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        let KeyEvent { mut code, mut modifiers, .. } = event.normalize_case();
        if let KeyCode::Char(c) = &mut code {
            modifiers.remove(KeyModifiers::SHIFT);
            // Terminals send one byte for both Ctrl+7 and Ctrl+_.
            if (*c, modifiers) == ('7', KeyModifiers::CTRL) {
                *c = '_';
            }
        }
        Self { code, modifiers }
    }
}

impl Key {
    /// The character that it types.
    pub fn char(self) -> Option<char> {
        match self.code {
            KeyCode::Char(c) if self.modifiers.is_empty() => Some(c),
            _ => None,
        }
    }

    /// What a terminal sends for it.
    pub fn sequence(self) -> Option<String> {
        let mut bytes = [0; 16];
        let event = Event::Key(KeyEvent::new(self.code).modifiers(self.modifiers));
        let length = event.encode(&mut bytes, Encoding::Xterm).ok()?;
        Some(str::from_utf8(&bytes[..length]).ok()?.into())
    }

    /// Reads `ctrl+j`, and also `c-j` and `escape,enter` as other agents write them.
    fn parse(text: &str) -> Result<Self> {
        const PREFIXES: [(&[&str], KeyModifiers); 3] = [
            (&["ctrl+", "ctrl-", "c-"], KeyModifiers::CTRL),
            (&["alt+", "alt-", "meta+", "m-", "escape,", "esc,"], KeyModifiers::ALT),
            (&["shift+", "shift-", "s-"], KeyModifiers::SHIFT),
        ];
        let lower = text.to_lowercase().replace(' ', "");
        let mut rest = lower.as_str();
        let mut modifiers = KeyModifiers::NONE;
        while let Some((after, modifier)) = PREFIXES.iter().find_map(|(prefixes, modifier)| {
            Some((prefixes.iter().find_map(|prefix| rest.strip_prefix(prefix))?, *modifier))
        }) {
            rest = after;
            modifiers |= modifier;
        }
        let named = NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(rest));
        let function = || rest.strip_prefix('f')?.parse().ok().map(KeyCode::F);
        let code = named.map(|(_, code)| *code).or(rest.parse().ok().map(KeyCode::Char));
        match code.or_else(function) {
            Some(code) => Ok(KeyEvent::new(code).modifiers(modifiers).into()),
            None => bail!("`{text}` is no key; write one like `ctrl+j`, `alt+enter` or `f2`."),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut held = MODIFIERS.iter().filter(|(_, modifier)| self.modifiers.contains(*modifier));
        held.try_for_each(|(name, _)| write!(f, "{name}+"))?;
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (_, KeyCode::Char(c)) => c.to_uppercase().fmt(f),
            (_, KeyCode::F(number)) => write!(f, "F{number}"),
            (_, code) => write!(f, "{code:?}"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Keymap(Vec<(Key, Action)>);

impl Default for Keymap {
    fn default() -> Self {
        let bindings = TABLE.iter().flat_map(|(action, keys, _)| {
            keys.split(' ').flat_map(Key::parse).map(|key| (key, *action))
        });
        Self(bindings.collect())
    }
}

impl Keymap {
    /// Gives the action called `name` the key or keys in `value`, taking them from any other.
    pub fn rebind(&mut self, name: &str, value: &Value) -> Result<()> {
        let action: Action = name.parse().map_err(|_| {
            anyhow!("`{name}` is no action.{}", did_you_mean(name, TABLE.map(|row| row.0.into())))
        })?;
        let key = |value: &Value| Key::parse(value.as_str().unwrap_or(&value.to_string()));
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let keys = values.iter().map(key).collect::<Result<Vec<_>>>()?;
        self.0.retain(|(key, bound)| *bound != action && !keys.contains(key));
        self.0.extend(keys.into_iter().map(|key| (key, action)));
        Ok(())
    }

    pub fn action(&self, key: Key) -> Option<Action> {
        self.0.iter().find(|(bound, _)| *bound == key).map(|(_, action)| *action)
    }

    fn keys(&self, action: Action) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |(_, bound)| *bound == action).map(|(key, _)| key.to_string())
    }

    /// The key to name in a hint.
    pub fn name(&self, action: Action) -> String {
        self.keys(action).next().unwrap_or("(no key)".into())
    }

    /// The keys under their headings.
    pub fn help(&self) -> String {
        let rows = human::columns(self.listing().map(|[keys, help, _]| [keys, help]));
        let lines = TABLE.iter().zip(rows.lines()).map(|((action, ..), row)| {
            match TOPICS.iter().find(|(first, _)| first == action) {
                Some((_, heading)) => format!("\n{heading}\n{row}\n"),
                None => format!("{row}\n"),
            }
        });
        lines.collect()
    }

    /// Each action's keys, help and name.
    pub fn listing(&self) -> impl Iterator<Item = [String; 3]> {
        TABLE.iter().map(|(action, _, help)| {
            let name: &str = action.into();
            [self.keys(*action).collect::<Vec<_>>().join(", "), help.to_string(), name.into()]
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_default_key_is_valid_and_bound_once() {
        let keymap = Keymap::default();
        for (action, keys, _) in TABLE {
            for key in keys.split(' ') {
                assert_eq!(keymap.action(Key::parse(key).unwrap()), Some(action), "{key}");
            }
        }
    }

    #[test]
    fn rebinding_replaces_keys_and_takes_them_from_others() {
        let mut keymap = Keymap::default();
        keymap.rebind("submit", &json!(["escape,enter", "C-s", "F2"])).unwrap();
        assert_eq!(keymap.keys(Action::Submit).collect::<Vec<_>>(), ["Alt+Enter", "Ctrl+S", "F2"]);
        assert_eq!(keymap.keys(Action::Newline).collect::<Vec<_>>(), ["Ctrl+J", "Shift+Enter"]);
        let error = keymap.rebind("sumbit", &json!("enter")).unwrap_err();
        assert_eq!(error.to_string(), "`sumbit` is no action. Did you mean `submit`?");
    }
}
