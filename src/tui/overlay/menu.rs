//! A searchable list: models, sessions, earlier prompts.

use ratatui::layout::Size;

use super::{Gesture, OverlayResponse};
use crate::protocol::{Menu, MenuItem};
use crate::text::truncate;
use crate::tui::composer::Editor;
use crate::tui::keymap::Action;
use crate::tui::panel::Panel;
use crate::tui::render::Look;
use crate::tui::theme::Role;

const MAX_ROWS: usize = 12;

#[derive(Debug)]
pub struct Picker {
    menu: Menu,
    /// What choosing an item comes to.
    on_choice: fn(String) -> OverlayResponse,
    /// The items that fit the search.
    matches: Vec<usize>,
    chosen: usize,
    search: Editor,
    focus: Focus,
}

#[derive(Debug)]
enum Focus {
    /// Letters are the menu's actions.
    Actions,
    Search,
    /// An action's command waits for Enter, so that a stray letter deletes nothing.
    Command(Editor),
}

impl Picker {
    pub fn new(menu: Menu) -> Self {
        Self {
            matches: (0..menu.items.len()).collect(),
            chosen: menu.items.iter().position(|item| item.current).unwrap_or(0),
            focus: if menu.actions.is_empty() { Focus::Search } else { Focus::Actions },
            search: Editor::default(),
            on_choice: OverlayResponse::Run,
            menu,
        }
    }

    pub fn of_prompts(prompts: &[String]) -> Self {
        let item = |prompt: &String| MenuItem { value: prompt.clone(), ..MenuItem::default() };
        let items = prompts.iter().rev().map(item).collect();
        let title = "Earlier prompts".into();
        let command = "{}".into();
        Self {
            on_choice: OverlayResponse::Draft,
            ..Self::new(Menu { title, items, command, ..Menu::default() })
        }
    }

    /// `command` for the chosen item. `None` if it needs an item and there is none.
    fn filled(&self, command: &str) -> Option<String> {
        match self.matches.get(self.chosen) {
            Some(index) => Some(command.replace("{}", &self.menu.items[*index].value)),
            None => {
                if !command.contains("{}") {
                    Some(command.into())
                } else {
                    None
                }
            }
        }
    }

    pub fn handle(&mut self, gesture: Gesture) -> OverlayResponse {
        let step = match gesture {
            Gesture::Action(Action::HistoryPrevious) => Some(-1),
            Gesture::Action(Action::HistoryNext | Action::HistorySearch) => Some(1),
            _ => gesture.step(MAX_ROWS.cast_signed()),
        };
        let has_actions = !self.menu.actions.is_empty();
        let action = self.menu.actions.iter().find(|action| gesture == Gesture::Char(action.key));
        match (&mut self.focus, gesture) {
            (Focus::Command(_), Gesture::Action(Action::Escape)) => self.focus = Focus::Actions,
            (Focus::Command(field), Gesture::Action(Action::Submit)) => {
                return OverlayResponse::Run(field.text().into());
            }
            (Focus::Command(field), gesture) => gesture.edit(field),
            (_, Gesture::Action(Action::Escape)) => return OverlayResponse::Close,
            (_, Gesture::Action(Action::Submit)) => {
                return self
                    .filled(&self.menu.command)
                    .map_or(OverlayResponse::Stay, self.on_choice);
            }
            _ if step.is_some() => {
                let last = self.matches.len().saturating_sub(1);
                self.chosen = self.chosen.saturating_add_signed(step.unwrap_or(0)).min(last);
            }
            (Focus::Search, Gesture::Action(Action::Complete)) if has_actions => {
                self.focus = Focus::Actions
            }
            (Focus::Actions, Gesture::Char('/')) => self.focus = Focus::Search,
            (Focus::Actions, _) if action.is_some() => {
                if let Some(command) = action.and_then(|action| self.filled(&action.command)) {
                    self.focus = Focus::Command(Editor::with(&command));
                }
            }
            (_, gesture) => {
                gesture.edit(&mut self.search);
                self.focus = Focus::Search;
                self.narrow();
            }
        }
        OverlayResponse::Stay
    }

    fn narrow(&mut self) {
        let words = self.search.text().to_lowercase();
        let fits = |index: &usize| {
            let MenuItem { value, detail, .. } = &self.menu.items[*index];
            let text = format!("{value} {detail}").to_lowercase();
            words.split_whitespace().all(|word| text.contains(word))
        };
        self.matches = (0..self.menu.items.len()).filter(fits).collect();
        self.chosen = 0;
    }

    pub fn view(&self, room: Size, look: &Look) -> Panel {
        let mut foot = Panel::new(room.width);
        let field = if let Focus::Command(field) = &self.focus { field } else { &self.search };
        foot.field(field, 2, 0..0, look);
        let actions =
            self.menu.actions.iter().map(|action| (action.key.to_string(), &action.label));
        let actions: Vec<_> = actions.collect();
        let mut keys = vec![("Enter", "choose"), ("Esc", "close")];
        match self.focus {
            Focus::Command(_) => keys = vec![("Enter", "run this"), ("Esc", "back")],
            Focus::Search if actions.is_empty() => keys.push(("type", "to search")),
            Focus::Search => keys.push(("Tab", "more to do with it")),
            Focus::Actions => {
                keys.push(("/", "search"));
                keys.extend(actions.iter().map(|(key, label)| (key.as_str(), label.as_str())));
            }
        }
        foot.keys(&keys, look);

        let label = |index: &usize| {
            let MenuItem { value, detail, current } = &self.menu.items[*index];
            let mark = if *current { " ✓" } else { "" };
            (format!("{}{mark}", truncate::one_line(value, 400)), detail.as_str())
        };
        let labels: Vec<_> = self.matches.iter().map(label).collect();
        let items: Vec<_> = labels.iter().map(|(name, detail)| (name.as_str(), *detail)).collect();
        let max_rows =
            usize::from(room.height.saturating_sub(foot.height() + 1)).clamp(1, MAX_ROWS);
        let mut panel = Panel::new(room.width);
        let place = match items.len() {
            0 => " · nothing found".into(),
            count if count > max_rows => format!(" · {} of {count}", self.chosen + 1),
            _ => String::new(),
        };
        panel.rule(&format!("{}{place}", self.menu.title), Role::Accent, look);
        panel.list(&items, Some(self.chosen), max_rows, look);
        panel.append(foot);
        panel
    }
}
