//! Drawing. The rows below the transcript take what they need, and it gets the rest.

use std::time::Instant;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect, Size};
use ratatui::style::Style;

use super::App;
use crate::config::keys;
use crate::protocol::TodoStatus;
use crate::tui::keymap::Action;
use crate::tui::overlay::Overlay;
use crate::tui::panel::Panel;
use crate::tui::render::{Row, links};
use crate::tui::status_line;
use crate::tui::theme::Role;
use crate::tui::transcript::{Stretch, Transcript};

/// The columns that stay empty on the left and on the right.
pub const SIDE_MARGIN: u16 = 1;
const MAX_SUGGESTIONS: usize = 8;
const MAX_QUEUED: usize = 3;

impl App {
    pub fn view(&mut self, frame: &mut Frame, now: Instant) {
        let area = frame.area().inner(Margin::new(SIDE_MARGIN, 0));
        self.now = now;
        self.width = area.width;
        self.look.is_flooded = self.is_flooded();
        let bottom = self.bottom(area.as_size());
        // One more row tells what is going on.
        let height = area.height.saturating_sub(bottom.height().saturating_add(1));
        self.transcript.greet(self.welcome());
        let Transcript { selection, viewport, .. } = &mut self.transcript;
        selection.scroll(now, viewport, &self.look);
        let mut rows = viewport.rows(Size { height, ..area.as_size() }, &self.look);
        selection.follow(viewport, &self.look);
        self.transcript.has_unseen &= self.transcript.viewport.is_pinned();
        if let Some(Overlay::Find(find)) = self.overlays.last() {
            for row in rows.iter_mut() {
                find.mark(row, &self.look);
            }
        }
        rows.resize(height.into(), Row::default());
        let mut screen = Panel::new(area.width);
        screen.rows = rows;
        screen.append(self.activity_line());
        screen.append(bottom);
        paint(screen, area, frame);
        self.decorate(area, frame.buffer_mut());
    }

    /// Adds the selection and the hyperlinks to the transcript's rows.
    fn decorate(&mut self, area: Rect, buffer: &mut Buffer) {
        let Transcript { selection, viewport, .. } = &mut self.transcript;
        let on_screen = |Stretch { row, columns }| {
            Rect::new(area.x + columns.start as u16, row as u16, columns.len() as u16, 1)
                .intersection(area)
        };
        if let Some(text) = selection.text() {
            for stretch in viewport.stretches_of(text, &self.look) {
                buffer.set_style(on_screen(stretch), self.look.theme[Role::Selected]);
            }
        }
        for (stretch, url) in viewport.links(&self.look) {
            let cells = on_screen(stretch);
            links::paint(buffer, cells.y, cells.left()..cells.right(), &url);
        }
    }

    fn bottom(&mut self, size: Size) -> Panel {
        let look = &self.look;
        let mut panel = Panel::new(size.width);
        let third = Size { height: size.height / 3, ..size };
        let mut height = size.height - size.height / 4;
        if matches!(self.overlays.last(), Some(Overlay::Job(_))) {
            // A job's terminal gets all but the status line and the activity.
            height = size.height.saturating_sub(2);
        } else {
            if let Some(work) = &self.work {
                panel.append(work.view(&self.status, third, look));
            }
            if self.debug.is_open {
                panel.append(self.debug.view(third, look));
            }
        }
        let height = height.saturating_sub(panel.height());
        match self.overlays.last_mut() {
            Some(overlay) => panel.append(overlay.view(Size { height, ..size }, look)),
            None => panel.append(self.prompt(third)),
        }
        panel.rows.push(status_line::row(&self.status, &self.place, size.width.into(), look));
        panel
    }

    fn prompt(&self, room: Size) -> Panel {
        let look = &self.look;
        let mut panel = Panel::new(room.width);
        let key = |action| self.keymap.name(action);
        for text in self.queue.iter().rev().take(MAX_QUEUED).rev() {
            panel.clipped(look.span(Role::Muted, "queued: "), text, Style::new());
        }
        for text in self.follow_ups.iter().take(MAX_QUEUED) {
            panel.clipped(look.span(Role::Muted, "next: "), &keys::hide(text), Style::new());
        }
        let completion = &self.composer.completion;
        let max_rows = usize::from(room.height).max(1);
        if !completion.items.is_empty() {
            let items = completion.items.iter().map(|item| (&*item.line, &*item.help));
            let items: Vec<_> = items.collect();
            let shown = MAX_SUGGESTIONS.min(max_rows);
            let among =
                if items.len() > shown { format!(" among {}", items.len()) } else { String::new() };
            let title = format!("{} completes · ↑↓ choose{among}", key(Action::Complete));
            panel.rule(&title, Role::Muted, look);
            panel.list(&items, completion.chosen, shown, look);
        }
        let title = match self.queue.len() + self.follow_ups.len() {
            0 if self.composer.nearest_fold().is_some() => {
                format!("{} opens the paste", key(Action::OpenPaste))
            }
            0 => self.current_todo(),
            count => format!("{count} queued · {} takes back", key(Action::Unqueue)),
        };
        panel.rule(&title, Role::Muted, look);
        panel.field(&self.composer.editor, max_rows, self.composer.secret(), look);
        let submit = key(Action::Submit);
        let newline = key(Action::Newline);
        let hint = match &self.activity {
            Some(activity) if activity.is_run => {
                let (follow_up, escape) = (key(Action::FollowUp), key(Action::Escape));
                format!(
                    "{submit} steers · {follow_up} queues · {newline} new line · {escape} stops"
                )
            }
            _ => format!("{submit} sends · {newline} new line · /help"),
        };
        panel.rule(&hint, Role::Muted, look);
        panel
    }

    /// The item in hand while a run works on the list, unless the work panel shows it already.
    fn current_todo(&self) -> String {
        let todo = &self.status.todo;
        let is_running = self.activity.as_ref().is_some_and(|activity| activity.is_run);
        let first = |status| todo.iter().position(|item| item.status == status);
        let current = first(TodoStatus::InProgress).or(first(TodoStatus::Pending));
        let current =
            if self.is_todo_current && is_running && self.work.is_none() { current } else { None };
        current.map(|at| format!("{}/{} {}", at + 1, todo.len(), todo[at].text)).unwrap_or_default()
    }

    fn activity_line(&self) -> Panel {
        let look = &self.look;
        let mut panel = Panel::new(self.width);
        let below = match self.transcript.has_unseen {
            _ if !self.transcript.viewport.is_pinned() => String::new(),
            true => format!("↓ new text below ({})  ", self.keymap.name(Action::End)),
            false => format!("↓ more below ({})  ", self.keymap.name(Action::End)),
        };
        let is_asking = self.overlays.iter().any(Overlay::is_awaited);
        let activity = if !is_asking { self.activity.as_ref() } else { None };
        let (mark, mut text) = match activity.and_then(|activity| activity.line(self.now)) {
            Some((spinner, text)) => (format!("{below}{spinner} "), text),
            None if is_asking && !self.overlays.last().is_some_and(Overlay::is_awaited) => {
                (format!("{below}A question waits until you close this."), String::new())
            }
            None => (below, String::new()),
        };
        if self.overlays.is_empty() && activity.is_some_and(|it| it.is_in_slow_command(self.now)) {
            text +=
                &format!(" · {} sends it to the background", self.keymap.name(Action::Background));
        }
        let text = self.flash.as_ref().unwrap_or(&text);
        panel.clipped(look.span(Role::Accent, mark), text, look.theme[Role::Muted]);
        panel
    }
}

/// On a screen too small for everything, the top is what goes.
fn paint(screen: Panel, area: Rect, frame: &mut Frame) {
    let excess = screen.height().saturating_sub(area.height);
    for (row, y) in screen.rows.iter().skip(excess.into()).zip(area.top()..) {
        frame.buffer_mut().set_line(area.x, y, row, area.width);
    }
    if let Some(Position { x, y }) = screen.caret {
        frame.set_cursor_position((area.x + x, y.saturating_sub(excess)));
    }
}
