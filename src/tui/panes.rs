//! The two panes that stay open beside the prompt: work, and debug.

use std::collections::VecDeque;
use std::time::Instant;

use ratatui::layout::Size;

use super::panel::Panel;
use super::render::Look;
use super::theme::Role;
use super::transcript::todo_mark;
use crate::present::progress;
use crate::protocol::{Event, Status, TodoStatus, WorkItem, WorkKind};

/// The todo list, subagents and background jobs.
#[derive(Debug, Default)]
pub struct WorkPane {
    /// Among the rows that can be opened.
    chosen: usize,
}

impl WorkPane {
    fn openable(status: &Status) -> impl Iterator<Item = &WorkItem> {
        status.work.iter().filter(|item| item.kind == WorkKind::Job || item.transcript.is_some())
    }

    pub fn chosen<'a>(&self, status: &'a Status) -> Option<&'a WorkItem> {
        Self::openable(status).nth(self.chosen)
    }

    /// `false` if there is no row in that direction.
    pub fn step(&mut self, step: isize, status: &Status) -> bool {
        let next = self.chosen.checked_add_signed(step);
        let next = next.filter(|next| *next < Self::openable(status).count());
        self.chosen = next.unwrap_or(self.chosen);
        next.is_some()
    }

    pub fn view(&self, status: &Status, room: Size, look: &Look) -> Panel {
        let mut panel = Panel::new(room.width);
        let chosen = self.chosen(status);
        let hint = chosen.map_or("", |_| " · ↑↓ choose · Enter opens");
        panel.rule(&format!("Work{hint}"), Role::Accent, look);
        if status.todo.is_empty() && status.work.is_empty() {
            panel.text(look.span(Role::Muted, "No todo list, subagents or jobs yet."));
        }
        let rows = usize::from(room.height).saturating_sub(1).max(2);
        let for_todo = rows - status.work.len().min(rows / 2);
        let first_open = status.todo.iter().position(|item| item.status != TodoStatus::Done);
        let skipped = first_open.unwrap_or(0).min(status.todo.len().saturating_sub(for_todo));
        for item in status.todo.iter().skip(skipped).take(for_todo) {
            let (mark, style) = todo_mark(item.status, look);
            panel.clipped(mark, &item.text, style);
        }
        let name = |item: &WorkItem| match item.kind {
            WorkKind::Job => format!("job {}: {}", item.id, item.title),
            WorkKind::Task => format!("task: {}", item.title),
        };
        let names: Vec<_> = status.work.iter().map(name).collect();
        let states = status.work.iter().map(|item| {
            item.ended.as_ref().or(item.urls.first()).map_or("running", String::as_str)
        });
        let items: Vec<_> = names.iter().map(String::as_str).zip(states).collect();
        let chosen = status.work.iter().position(|item| Some(item) == chosen);
        panel.list(&items, chosen, (rows + 1).saturating_sub(panel.rows.len()), look);
        panel
    }
}

/// Recent events with their times. It records while shut, so it can be opened after the fact.
#[derive(Debug)]
pub struct DebugPane {
    pub is_open: bool,
    began: Instant,
    lines: VecDeque<String>,
    /// When the request that has brought nothing yet was sent.
    waiting_since: Option<Instant>,
}

impl DebugPane {
    const KEPT: usize = 50;

    pub fn new(now: Instant) -> Self {
        Self { is_open: false, began: now, lines: VecDeque::new(), waiting_since: None }
    }

    pub fn observe(&mut self, event: &Event, now: Instant) {
        if matches!(event, Event::Request { .. }) {
            self.waiting_since = Some(now);
        }
        let first = self.waiting_since.take_if(|_| event.is_delta());
        let first = first.map(|sent| format!("first token after {}ms", (now - sent).as_millis()));
        if let Some(line) = first.or_else(|| progress::debug_line(event)) {
            self.lines.push_back(format!("{:8.3}  {line}", (now - self.began).as_secs_f64()));
            self.lines.drain(..self.lines.len().saturating_sub(Self::KEPT));
        }
    }

    pub fn view(&self, room: Size, look: &Look) -> Panel {
        let mut panel = Panel::new(room.width);
        panel.rule("Debug", Role::Accent, look);
        let rows = usize::from(room.height).saturating_sub(1).max(1);
        for line in self.lines.iter().skip(self.lines.len().saturating_sub(rows)) {
            panel.clipped("".into(), line, look.theme[Role::Muted]);
        }
        panel
    }
}
