//! The first screen: what the agent is working with, and how to begin.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::config::Mode;
use crate::protocol::Overview;
use crate::text::human;
use crate::tui::render::{Look, Margin, Piece, plain};
use crate::tui::theme::Role;

const MAX_NAMES: usize = 5;
const TO_TRY: [(&str, &str); 3] = [
    ("Explain this project", "ask anything, or describe a change"),
    ("What does @FILE do?", "@ finds a file and attaches it"),
    ("!git status", "! runs a command, / opens the menu"),
];

/// The session that was last used at the keyboard.
#[derive(Debug, Clone, PartialEq)]
pub struct LatestSession {
    pub id: String,
    pub description: String,
}

/// The parts arrive one by one, so that the first frame waits for none of them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Welcome {
    pub model: String,
    pub mode: Mode,
    pub mode_key: String,
    pub overview: Overview,
    pub latest: Option<LatestSession>,
    /// The advice on how to begin goes once the user has begun.
    pub has_begun: bool,
}

impl Welcome {
    pub fn pieces(&self, look: &Look) -> Vec<Piece> {
        let muted = |text: &str| look.span(Role::Muted, text);
        let row = |label: &str, spans: Vec<Span<'static>>| {
            Piece::line(Margin::hanging(muted(&format!("  {label:14}"))), spans)
        };
        let bold = |text: &str| plain(text).style(Style::new().bold());
        let name = look.span(Role::Accent, concat!("agent ", env!("CARGO_PKG_VERSION")));
        let Overview { endpoint, instructions, skills, servers } = &self.overview;
        let at = if endpoint.is_empty() { String::new() } else { format!(" at {endpoint}") };
        if self.has_begun {
            let model = muted(&format!(" · {}{at}", self.model));
            return vec![Piece::line(Margin::default(), vec![name, model])];
        }
        let meaning = format!(": {} · {} switches", self.mode.meaning(), self.mode_key);
        let mut pieces = vec![
            Piece::line(Margin::default(), name),
            Piece::blank(),
            row("model", vec![bold(&self.model), muted(&at)]),
            row("mode", vec![bold(&self.mode.to_string()), muted(&meaning)]),
        ];
        for (label, names) in
            [("instructions", instructions), ("skills", skills), ("MCP servers", servers)]
        {
            let listed = plain(human::some_of(names.iter().cloned(), MAX_NAMES));
            if !names.is_empty() {
                pieces.push(row(label, vec![listed]));
            }
        }
        if let Some(LatestSession { id, description }) = &self.latest {
            let command = look.span(Role::Code, format!("/resume {id}"));
            pieces.push(row("last session", vec![command, muted(&format!("  {description}"))]));
        }
        pieces.push(Piece::blank());
        for (label, (example, effect)) in ["try", "", ""].into_iter().zip(TO_TRY) {
            let example = look.span(Role::Code, format!("{example:23}"));
            pieces.push(row(label, vec![example, muted(effect)]));
        }
        pieces
    }
}
