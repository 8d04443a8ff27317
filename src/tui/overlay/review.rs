//! A review of changes: the files first, then their hunks one at a time.

use ratatui::layout::Size;

use super::{Gesture, OverlayResponse};
use crate::text::diff::Diff;
use crate::text::human;
use crate::tui::composer::Editor;
use crate::tui::keymap::Action;
use crate::tui::panel::Panel;
use crate::tui::render::Look;
use crate::tui::theme::Role;
use crate::tui::transcript::{Content, Viewport};

/// Which changes are under review.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Scope {
    #[default]
    Session,
    Turn,
}

#[derive(Debug)]
pub struct Review {
    scope: Scope,
    files: Vec<Diff>,
    file: usize,
    /// This is `None` while the list of files shows.
    hunk: Option<OpenHunk>,
    comment: Option<Editor>,
    /// A revert is under way, so what shows may no longer be true.
    is_stale: bool,
}

#[derive(Debug)]
struct OpenHunk {
    index: usize,
    count: usize,
    diff: Diff,
    viewport: Viewport,
}

impl Review {
    pub fn new(scope: Scope, files: Vec<Diff>) -> Self {
        Self { scope, files, file: 0, hunk: None, comment: None, is_stale: false }
    }

    /// Shows `files`, and stays as near as it can to where it was.
    pub fn update(&mut self, files: Vec<Diff>) {
        self.files = files;
        self.file = self.file.min(self.files.len().saturating_sub(1));
        if let Some(hunk) = self.hunk.take() {
            self.open(hunk.index);
        }
    }

    /// The command that fetches the changes again, if a revert has outdated them.
    pub fn take_refresh(&mut self) -> Option<String> {
        if std::mem::take(&mut self.is_stale) { Some(self.fetch()) } else { None }
    }

    /// With no changes left there will be no diffs in reply, so the old ones go now.
    fn fetch(&mut self) -> String {
        self.files.clear();
        if self.scope == Scope::Turn { "/diff turn" } else { "/diff" }.into()
    }

    /// Opens a hunk of the chosen file, or its last. A binary file counts as one hunk.
    fn open(&mut self, index: usize) {
        let Some(file) = self.files.get(self.file) else { return };
        let hunks = file.split();
        let count = hunks.len().max(1);
        let index = index.min(count - 1);
        let diff = hunks.get(index).unwrap_or(file).clone();
        let viewport = Viewport::of(Content::Diffs(vec![diff.clone()]).into());
        self.hunk = Some(OpenHunk { index, count, diff, viewport });
    }

    fn next(&mut self) {
        match &self.hunk {
            None => self.open(0),
            Some(hunk) if hunk.index + 1 < hunk.count => self.open(hunk.index + 1),
            Some(_) if self.file + 1 < self.files.len() => {
                self.file += 1;
                self.open(0);
            }
            Some(_) => self.hunk = None,
        }
    }

    fn previous(&mut self) {
        match &self.hunk {
            Some(hunk) if hunk.index > 0 => self.open(hunk.index - 1),
            Some(_) if self.file > 0 => {
                self.file -= 1;
                self.open(usize::MAX);
            }
            _ => self.hunk = None,
        }
    }

    /// The hunk or the file that keys act on.
    fn chosen(&self) -> Option<&Diff> {
        let file = self.files.get(self.file)?;
        Some(self.hunk.as_ref().map_or(file, |hunk| &hunk.diff))
    }

    pub fn handle(&mut self, gesture: Gesture, look: &Look) -> OverlayResponse {
        if self.comment.is_some() {
            return self.write_comment(gesture);
        }
        if let Some(step) = gesture.step(self.hunk.as_ref().map_or(10, |it| it.viewport.page())) {
            let last = self.files.len().saturating_sub(1);
            match &mut self.hunk {
                Some(hunk) => hunk.viewport.scroll(step, look),
                None => self.file = self.file.saturating_add_signed(step).min(last),
            }
            return OverlayResponse::Stay;
        }
        let revert = |diff: &Diff| format!("/undo change {}", diff.id());
        match gesture {
            Gesture::Action(Action::Escape) if self.hunk.is_some() => self.hunk = None,
            Gesture::Action(Action::Escape) | Gesture::Char('q') => return OverlayResponse::Close,
            Gesture::Action(Action::Submit | Action::Right) | Gesture::Char('n' | ' ') => {
                self.next()
            }
            Gesture::Action(Action::Left) | Gesture::Char('p') => self.previous(),
            Gesture::Char('c') => self.comment = self.chosen().map(|_| Editor::default()),
            Gesture::Char('r') => return self.change(self.chosen().map(revert)),
            Gesture::Char('R') => return self.change(self.files.get(self.file).map(revert)),
            Gesture::Char('u') => return self.change(Some("/undo revert".into())),
            Gesture::Char('t') => {
                let scope = if self.scope == Scope::Turn { Scope::Session } else { Scope::Turn };
                *self = Self::new(scope, Vec::new());
                return OverlayResponse::Send(self.fetch());
            }
            _ => {}
        }
        OverlayResponse::Stay
    }

    fn change(&mut self, command: Option<String>) -> OverlayResponse {
        let (Some(command), false) = (command, self.is_stale) else {
            return OverlayResponse::Stay;
        };
        self.is_stale = true;
        OverlayResponse::Send(command)
    }

    fn write_comment(&mut self, gesture: Gesture) -> OverlayResponse {
        match (gesture, self.comment.take(), self.chosen()) {
            (Gesture::Action(Action::Escape), ..) => {}
            (Gesture::Action(Action::Submit), Some(field), Some(diff)) => {
                let line = if self.hunk.is_some() { diff.first_line() } else { None };
                let quote = match line {
                    Some(line) => {
                        format!("{}:{line}\n```diff\n{}```\n", diff.path, diff.hunks)
                    }
                    None => format!("{}: ", diff.path),
                };
                let quote = quote.replace("\r\n", "\n");
                return OverlayResponse::Comment { quote, words: field.text().into() };
            }
            (gesture, Some(mut field), _) => {
                gesture.edit(&mut field);
                self.comment = Some(field);
            }
            _ => {}
        }
        OverlayResponse::Stay
    }

    pub fn view(&mut self, room: Size, look: &Look) -> Panel {
        let foot = self.foot(room, look);
        let height = room.height.saturating_sub(foot.height() + 1).max(1);
        let scope = if self.scope == Scope::Turn { "the last turn" } else { "this session" };
        let mut panel = Panel::new(room.width);
        let open = if self.files.is_empty() { None } else { self.hunk.as_mut() };
        match open {
            Some(OpenHunk { index, count, viewport, .. }) => {
                let rows = viewport.rows(Size { height, ..room }, look);
                let more = if viewport.is_pinned() { " · ↓ more" } else { "" };
                let file = format!("file {} of {}", self.file + 1, self.files.len());
                let title =
                    format!("Review of {scope} · {file} · hunk {} of {count}{more}", *index + 1);
                panel.rule(&title, Role::Accent, look);
                panel.rows.extend(rows);
            }
            None => {
                let files = human::plural(self.files.len(), "file");
                panel.rule(&format!("Review of {scope} · {files}"), Role::Accent, look);
                let size = |diff: &Diff| format!("+{} -{}", diff.added, diff.removed);
                let sizes: Vec<_> = self.files.iter().map(size).collect();
                let names = self.files.iter().map(|diff| diff.path.as_str());
                let items: Vec<_> = names.zip(sizes.iter().map(String::as_str)).collect();
                panel.list(&items, Some(self.file), height.into(), look);
            }
        }
        panel.append(foot);
        panel
    }

    fn foot(&self, room: Size, look: &Look) -> Panel {
        let mut foot = Panel::new(room.width);
        foot.rule("", Role::Muted, look);
        if let Some(field) = &self.comment {
            foot.field(field, 3, 0..0, look);
            foot.keys(&[("Enter", "add to the draft"), ("Esc", "back")], look);
            return foot;
        }
        let other = if self.scope == Scope::Turn { "whole session" } else { "last turn" };
        let keys: &[_] = match self.hunk {
            Some(_) => &[("n p", "move"), ("r", "revert hunk"), ("R", "revert file")],
            None => &[("Enter", "hunks"), ("r", "revert file"), ("t", other)],
        };
        let escape = if self.hunk.is_some() { "files" } else { "close" };
        foot.keys(
            &[keys, &[("u", "undo revert"), ("c", "comment"), ("Esc", escape)]].concat(),
            look,
        );
        foot
    }
}
