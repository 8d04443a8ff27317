//! Questions from the model or from a command, one at a time.

use ratatui::layout::Size;

use super::{Gesture, OverlayResponse};
use crate::protocol::{Answer, Question, QuestionKind};
use crate::tui::composer::Editor;
use crate::tui::keymap::Action;
use crate::tui::panel::Panel;
use crate::tui::render::{Look, plain};
use crate::tui::theme::Role;

#[derive(Debug)]
pub struct QuestionDialog {
    id: u64,
    questions: Vec<Question>,
    answers: Vec<Vec<String>>,
    chosen: usize,
    /// The options whose tick the user has changed.
    toggled: Vec<usize>,
    field: Editor,
}

impl QuestionDialog {
    pub fn new(id: u64, questions: Vec<Question>) -> Self {
        Self {
            id,
            questions,
            answers: Vec::new(),
            chosen: 0,
            toggled: Vec::new(),
            field: Editor::default(),
        }
    }

    fn question(&self) -> Question {
        self.questions.get(self.answers.len()).cloned().unwrap_or_default()
    }

    fn is_ticked(&self, option: usize, kind: QuestionKind) -> bool {
        let toggles = self.toggled.iter().filter(|toggled| **toggled == option).count();
        (toggles % 2 == 1) != (kind == QuestionKind::Checklist)
    }

    pub fn handle(&mut self, gesture: Gesture) -> OverlayResponse {
        let Question { options, kind, .. } = self.question();
        if let Some(step) = gesture.step(1) {
            self.chosen =
                self.chosen.saturating_add_signed(step).min(options.len().saturating_sub(1));
            return OverlayResponse::Stay;
        }
        match gesture {
            Gesture::Action(Action::Escape) => return OverlayResponse::Answer(self.id, Answer::No),
            Gesture::Action(Action::Submit) => return self.submit(options, kind),
            Gesture::Char(' ') if has_ticks(kind) => self.toggled.push(self.chosen),
            gesture if has_field(kind) => gesture.edit(&mut self.field),
            _ => {}
        }
        OverlayResponse::Stay
    }

    fn submit(&mut self, options: Vec<String>, kind: QuestionKind) -> OverlayResponse {
        let typed = self.field.text().trim();
        let is_taken = |(index, _): &(usize, String)| {
            if has_ticks(kind) { self.is_ticked(*index, kind) } else { *index == self.chosen }
        };
        let answer = match (typed, options.is_empty()) {
            ("", true) if kind == QuestionKind::Open => return OverlayResponse::Stay,
            ("", false) => {
                options.into_iter().enumerate().filter(is_taken).map(|(_, o)| o).collect()
            }
            _ => vec![typed.to_owned()],
        };
        self.answers.push(answer);
        self.chosen = 0;
        self.toggled.clear();
        self.field = Editor::default();
        if self.answers.len() < self.questions.len() {
            return OverlayResponse::Stay;
        }
        OverlayResponse::Answer(self.id, Answer::Choices(std::mem::take(&mut self.answers)))
    }

    pub fn view(&self, room: Size, look: &Look) -> Panel {
        let Question { text, options, kind } = self.question();
        let mut panel = Panel::new(room.width);
        let title = match self.questions.len() {
            1 => "Question".into(),
            count => format!("Question {} of {count}", self.answers.len() + 1),
        };
        panel.rule(&title, Role::Warning, look);
        let mut lines = text.lines();
        panel.text(plain(lines.next().unwrap_or_default()));
        for line in lines {
            panel.text(look.span(Role::Muted, line));
        }
        let for_options = options.len().min(6) + 2;
        panel.rows.truncate(usize::from(room.height).saturating_sub(for_options).max(2));

        let label = |(index, option): (usize, &String)| match self.is_ticked(index, kind) {
            _ if !has_ticks(kind) => option.clone(),
            true => format!("[x] {option}"),
            false => format!("[ ] {option}"),
        };
        let labels: Vec<_> = options.iter().enumerate().map(label).collect();
        let items: Vec<_> = labels.iter().map(|label| (label.as_str(), "")).collect();
        let max_rows = usize::from(room.height.saturating_sub(panel.height() + 2)).max(1);
        let chosen = if self.field.text().is_empty() { Some(self.chosen) } else { None };
        panel.list(&items, chosen, max_rows, look);
        if has_field(kind) {
            let secret = if kind == QuestionKind::Secret { 0..usize::MAX } else { 0..0 };
            panel.field(&self.field, 3, secret, look);
        }
        let keys = [
            (!options.is_empty(), ("↑↓", "choose")),
            (has_ticks(kind), ("Space", "tick")),
            (has_field(kind) && !options.is_empty(), ("type", "your own answer")),
            (true, ("Enter", "confirm")),
            (true, ("Esc", "decline")),
        ];
        let keys: Vec<_> = keys
            .into_iter()
            .filter_map(|(shown, key)| if shown { Some(key) } else { None })
            .collect();
        panel.keys(&keys, look);
        panel
    }
}

fn has_ticks(kind: QuestionKind) -> bool {
    matches!(kind, QuestionKind::Many | QuestionKind::Checklist)
}

fn has_field(kind: QuestionKind) -> bool {
    matches!(kind, QuestionKind::Open | QuestionKind::Secret)
}
