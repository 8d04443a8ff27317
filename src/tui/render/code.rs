//! Highlighting a code block that may still be growing. Each line is parsed once.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Span;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::{Look, Row};
use crate::host::OrLog;
use crate::tui::theme::{Role, Theme};

/// Past these, colour would cost a pause that shows.
const MAX_LINES: usize = 3000;
const MAX_LINE_LENGTH: usize = 1000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first that fits a scope decides.
static ROLES: LazyLock<Vec<(Scope, Option<Role>)>> = LazyLock::new(|| {
    let roles = [
        ("comment", Some(Role::Comment)),
        ("string", Some(Role::String)),
        ("constant", Some(Role::Constant)),
        ("keyword.operator", None),
        ("keyword", Some(Role::Keyword)),
        ("storage", Some(Role::Keyword)),
        ("entity", Some(Role::Name)),
        ("support", Some(Role::Name)),
        ("markup.inserted", Some(Role::Added)),
        ("markup.deleted", Some(Role::Removed)),
    ];
    roles.into_iter().filter_map(|(name, role)| Some((Scope::new(name).ok()?, role))).collect()
});

/// The lines of one block, shared by its pieces.
#[derive(Debug, Clone, Default)]
pub struct Listing(Rc<RefCell<Inner>>);

#[derive(Debug, Default)]
struct Inner {
    language: String,
    lines: Vec<String>,
    /// These rows never include the last line, which may be unfinished.
    coloured: Vec<Row>,
    /// The state after `coloured`.
    parser: Option<Parser>,
}

#[derive(Debug, Clone)]
struct Parser(ParseState, ScopeStack);

impl Listing {
    /// Takes the block's latest text, and returns how many lines that is.
    pub fn update(&self, language: &str, code: &str) -> usize {
        let mut inner = self.0.borrow_mut();
        let kept = inner.lines.iter().zip(code.lines()).take_while(|(old, new)| old == new).count();
        if language != inner.language || kept < inner.coloured.len() {
            inner.language = language.into();
            inner.coloured = Vec::new();
            inner.parser = None;
        }
        inner.lines.truncate(kept);
        inner.lines.extend(code.lines().skip(kept).map(String::from));
        inner.lines.len()
    }

    pub fn text(&self, number: usize) -> String {
        self.0.borrow().lines.get(number).cloned().unwrap_or_default()
    }

    /// Returns `None` if that has to wait for a calmer frame.
    pub fn coloured(&self, number: usize, look: &Look) -> Option<Row> {
        if let Some(row) = self.0.borrow().coloured.get(number) {
            return Some(row.clone());
        }
        if look.is_flooded {
            return None;
        }
        let row = self.0.borrow_mut().colour_up_to(number, &look.theme);
        Some(row.unwrap_or_else(|| self.text(number).into()))
    }
}

impl Inner {
    fn colour_up_to(&mut self, number: usize, theme: &Theme) -> Option<Row> {
        if self.language.is_empty() || number >= MAX_LINES {
            return None;
        }
        if self.parser.is_none() {
            let token = match self.language.as_str() {
                "shell" | "console" => "bash",
                "jsx" => "tsx",
                other => other,
            };
            let state = ParseState::new(SYNTAXES.find_syntax_by_token(token)?);
            self.parser = Some(Parser(state, ScopeStack::new()));
        }
        let parser = self.parser.as_mut()?;
        let (last, whole) = self.lines.split_last()?;
        let wanted = whole.iter().take(number + 1).skip(self.coloured.len());
        self.coloured.extend(wanted.map(|line| parser.colour(line, theme)));
        Some(
            self.coloured
                .get(number)
                .cloned()
                .unwrap_or_else(|| parser.clone().colour(last, theme)),
        )
    }
}

impl Parser {
    fn colour(&mut self, line: &str, theme: &Theme) -> Row {
        let Self(state, scopes) = self;
        let ended = format!("{line}\n");
        let parsed = if line.len() <= MAX_LINE_LENGTH {
            Some(state.parse_line(&ended, &SYNTAXES))
        } else {
            None
        };
        let Some(Ok(changes)) = parsed else { return line.to_owned().into() };
        let mut spans: Vec<Span> = Vec::new();
        for (text, change) in ScopeRegionIterator::new(&changes, &ended) {
            scopes.apply(change).or_log("highlight a line");
            let role = |scope: &Scope| ROLES.iter().find(|(kind, _)| kind.is_prefix_of(*scope));
            let role = scopes.as_slice().iter().rev().find_map(role).and_then(|(_, role)| *role);
            let style = role.map_or(Style::new(), |role| theme[role]);
            match (text.trim_end_matches('\n'), spans.last_mut()) {
                ("", _) => {}
                (text, Some(last)) if last.style == style => last.content.to_mut().push_str(text),
                (text, _) => spans.push(Span::styled(text.to_owned(), style)),
            }
        }
        spans.into()
    }
}
