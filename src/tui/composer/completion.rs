//! The list that offers commands, their arguments and `@` paths as the user types.

use super::Editor;
use crate::protocol::Suggestion;
use crate::text::unicode;

/// What the text before the caret asks for.
#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    Command(String),
    /// The text after an `@`.
    Path(String),
}

impl Query {
    fn at_caret(editor: &Editor) -> Option<Self> {
        let before = editor.before_caret();
        let word = before.rsplit(char::is_whitespace).next()?;
        let mut signs = word.match_indices('@').map(|(at, _)| word.split_at(at));
        let mention =
            signs.find(|(lead, _)| lead.chars().next_back().is_none_or(unicode::needs_no_space));
        match mention.and_then(|(_, mention)| mention.strip_prefix('@')) {
            Some(path) => Some(Self::Path(path.into())),
            None if before.starts_with('/')
                && before == editor.text()
                && !before.contains('\n') =>
            {
                Some(Self::Command(before.into()))
            }
            None => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Completion {
    query: Option<Query>,
    /// They may still be those of the query before.
    pub items: Vec<Suggestion>,
    /// Enter takes an item only if the user moved to it.
    pub chosen: Option<usize>,
    state: State,
}

#[derive(Debug, Default, PartialEq)]
enum State {
    #[default]
    Answered,
    Asked,
    /// Tab was pressed before the answer came.
    Accepted,
}

impl Completion {
    /// The question to put, if the draft now asks a new one.
    pub fn refresh(&mut self, editor: &Editor) -> Option<Query> {
        let query = Query::at_caret(editor);
        if query == self.query {
            return None;
        }
        if query.is_none() {
            self.items.clear();
        }
        self.state = if query.is_some() { State::Asked } else { State::Answered };
        self.query = query;
        self.chosen = None;
        self.query.clone()
    }

    /// Stays shut until the draft changes.
    pub fn dismiss(&mut self, editor: &Editor) {
        *self = Self { query: Query::at_caret(editor), ..Self::default() };
    }

    pub fn offer(&mut self, query: &Query, items: Vec<Suggestion>, editor: &mut Editor) {
        if self.query.as_ref() == Some(query) && self.state != State::Answered {
            self.items = items;
            self.chosen = None;
            if std::mem::take(&mut self.state) == State::Accepted {
                self.accept(editor);
            }
        }
    }

    pub fn step(&mut self, step: isize) {
        let from = self.chosen.map_or(-step.max(0), usize::cast_signed);
        self.chosen = (from + step)
            .checked_rem_euclid(self.items.len().cast_signed())
            .map(isize::cast_unsigned);
    }

    pub fn accept(&mut self, editor: &mut Editor) {
        if self.state != State::Answered {
            self.state = State::Accepted;
            return;
        }
        let Some(Suggestion { line, .. }) = self.items.get(self.chosen.unwrap_or(0)) else {
            return;
        };
        match &self.query {
            Some(Query::Path(typed)) if line.contains(' ') => {
                editor.replace_back(typed.len(), &format!("\"{line}\" "));
            }
            // A folder is left open, so that the list goes on into it.
            Some(Query::Path(typed)) if line.ends_with('/') => {
                editor.replace_back(typed.len(), line)
            }
            Some(Query::Path(typed) | Query::Command(typed)) => {
                editor.replace_back(typed.len(), &format!("{line} "));
            }
            None => {}
        }
    }
}
