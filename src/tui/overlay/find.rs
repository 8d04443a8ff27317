//! Stepping through the matches of `/find`.

use ratatui::layout::Size;
use ratatui::text::Span;

use super::{Gesture, OverlayResponse};
use crate::tui::keymap::Action;
use crate::tui::panel::Panel;
use crate::tui::render::{Look, Row};
use crate::tui::theme::Role;
use crate::tui::transcript::{Place, Viewport};

#[derive(Debug)]
pub struct Find {
    /// The text to find, in lower case.
    needle: String,
    /// The latest first. Never empty.
    places: Vec<Place>,
    at: usize,
}

impl Find {
    /// Shows the latest match, if there is one.
    pub fn start(text: &str, viewport: &mut Viewport, look: &Look) -> Option<Self> {
        let needle = text.to_lowercase();
        let places = viewport.find(&needle, look);
        viewport.show(*places.first()?, look);
        Some(Self { needle, places, at: 0 })
    }

    pub fn handle(
        &mut self,
        gesture: Gesture,
        viewport: &mut Viewport,
        look: &Look,
    ) -> OverlayResponse {
        let count = self.places.len();
        self.at = match gesture {
            Gesture::Action(Action::Submit | Action::Up) => (self.at + 1) % count,
            Gesture::Action(Action::Down) => (self.at + count - 1) % count,
            Gesture::Action(Action::Escape) => return OverlayResponse::Close,
            Gesture::Char(c) => return OverlayResponse::Draft(c.into()),
            Gesture::Paste(text) => return OverlayResponse::Draft(text),
            gesture => return OverlayResponse::Stray(gesture),
        };
        viewport.show(self.places[self.at], look);
        OverlayResponse::Stay
    }

    /// Marks the matches in a row of the transcript.
    pub fn mark(&self, row: &mut Row, look: &Look) {
        let lower = |c: char| c.to_lowercase().next().unwrap_or(c);
        let needle: Vec<_> = self.needle.chars().collect();
        let text: Vec<_> = row.to_string().chars().map(lower).collect();
        let starts: Vec<_> =
            (0..text.len()).filter(|at| text[*at..].starts_with(&needle)).collect();
        let mut spans: Vec<Span> = Vec::new();
        let chars = row.spans.iter().flat_map(|span| span.content.chars().map(|c| (c, span.style)));
        for (at, (c, style)) in chars.enumerate() {
            let is_match = starts.iter().any(|start| (*start..start + needle.len()).contains(&at));
            let style = if is_match { look.theme[Role::Selected] } else { style };
            match spans.last_mut().filter(|last| last.style == style) {
                Some(last) => last.content.to_mut().push(c),
                None => spans.push(Span::styled(c.to_string(), style)),
            }
        }
        row.spans = spans;
    }

    pub fn view(&self, room: Size, look: &Look) -> Panel {
        let mut panel = Panel::new(room.width);
        let title = format!("Find \"{}\" · {} of {}", self.needle, self.at + 1, self.places.len());
        panel.rule(&title, Role::Accent, look);
        panel.keys(&[("↑", "earlier"), ("↓", "later"), ("Esc", "close")], look);
        panel
    }
}
