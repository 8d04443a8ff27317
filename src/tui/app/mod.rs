//! The state of the screen. Changing it does no I/O: what must be done comes back as [`Effect`]s.

mod events;
mod input;
#[cfg(test)]
mod tests;
mod view;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::activity::{self, Activity};
use super::composer::{Composer, Query};
use super::keymap::{Action, Keymap};
use super::overlay::{Overlay, Scope};
use super::panes::{DebugPane, WorkPane};
use super::render::Look;
use super::status_line::Location;
use super::terminal::Input;
use super::theme::Theme;
use super::transcript::{Content, LatestSession, Selection, Transcript, Welcome};
use crate::present::QuitGuard;
use crate::protocol::{Event, Level, Op, Overview, Status, Suggestion, Termination};

/// Above this many bytes a second, nobody is reading along.
const FLOOD_BYTES_PER_SECOND: usize = 10_000;
const FLOOD_WINDOW: Duration = Duration::from_millis(100);

/// Something that happened.
#[derive(Debug)]
pub enum News {
    Input(Input),
    Engine(Event),
    Paths {
        query: String,
        paths: Vec<String>,
    },
    Notice(Level, String),
    /// The draft came back from the user's editor.
    Edited(String),
    Theme(Box<Theme>),
    Branch(Option<String>),
    LatestSession(Option<LatestSession>),
    /// Picture files were dropped on the terminal, which pasted their names as `text`.
    Dropped {
        text: String,
        paths: Vec<PathBuf>,
    },
    /// The picture on the clipboard is now in this file.
    Picture(PathBuf),
    /// Something to show until the next key, outside the transcript.
    Flash(String),
}

/// Something to be done.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Send(Op),
    Remember(String),
    FindPaths(String),
    ReadBranch,
    LoadTheme(String),
    EditDraft(String),
    Edit(PathBuf),
    Page(PathBuf),
    Copy(String),
    CopySelection(String),
    PastePicture,
    FindLatestSession,
    CaptureMouse(bool),
    Notify(&'static str),
    Suspend,
    Quit,
}

/// The state of the screen. `update` changes it and returns effects, and `view` draws it.
#[derive(Debug)]
pub struct App {
    pub status: Status,
    overview: Overview,
    latest_session: Option<LatestSession>,
    place: Location,
    look: Look,
    keymap: Keymap,

    transcript: Transcript,
    composer: Composer,
    /// The last is the one that shows.
    overlays: Vec<Overlay>,
    /// What the last `/diff` that was typed asked for.
    review_scope: Scope,
    work: Option<WorkPane>,
    debug: DebugPane,
    /// `None` when the engine is idle.
    activity: Option<Activity>,
    /// The steering that the engine holds.
    queue: Vec<String>,
    /// The prompts that wait for the run to end.
    follow_ups: VecDeque<String>,
    /// The latest prompt, and how the run on it ended.
    task: Option<(String, Option<Termination>)>,
    quit_guard: QuitGuard,
    /// Whether the run under way has touched the todo list.
    is_todo_current: bool,
    flash: Option<String>,

    is_focused: bool,
    captures_mouse: bool,
    width: u16,
    now: Instant,
    last_typed: Option<Instant>,
    /// When Esc was pressed with nothing to close or stop.
    last_escape: Option<Instant>,
    /// Until then, keys cannot answer the dialog on top: they were meant for the draft.
    guarded_until: Instant,
    /// When the current count of streamed bytes began, and the count.
    inflow: (Instant, usize),
    flooded_until: Instant,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(
        look: Look,
        keymap: Keymap,
        history: Vec<String>,
        folder: String,
        now: Instant,
    ) -> Self {
        Self {
            status: Status::default(),
            overview: Overview::default(),
            latest_session: None,
            place: Location { folder, branch: None },
            look,
            keymap,
            transcript: Transcript::new(&[]),
            composer: Composer::new(history),
            overlays: Vec::new(),
            review_scope: Scope::default(),
            work: None,
            debug: DebugPane::new(now),
            activity: None,
            queue: Vec::new(),
            follow_ups: VecDeque::new(),
            task: None,
            quit_guard: QuitGuard::default(),
            is_todo_current: false,
            flash: None,
            is_focused: true,
            captures_mouse: true,
            width: 80,
            now,
            last_typed: None,
            last_escape: None,
            guarded_until: now,
            inflow: (now, 0),
            flooded_until: now,
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, news: News, now: Instant) -> Vec<Effect> {
        self.now = now;
        match news {
            News::Input(input) => self.on_input(input),
            News::Engine(event) => self.on_event(event),
            News::Paths { query, paths } => {
                let items = paths.into_iter().map(|line| Suggestion::new(line, ""));
                self.offer(&Query::Path(query), items.collect());
            }
            News::Notice(level, text) => self.notify(level, text),
            News::Edited(text) => self.composer.set(&text),
            News::Theme(theme) => {
                self.look.theme = *theme;
                self.restyle();
            }
            News::Branch(branch) => self.place.branch = branch,
            News::LatestSession(latest) => self.latest_session = latest,
            News::Dropped { paths, .. }
                if self.overlays.is_empty() && !self.composer.expects_path() =>
            {
                for path in paths.iter() {
                    self.composer.mention(path);
                }
            }
            News::Dropped { text, .. } => self.on_input(Input::Paste(text)),
            News::Picture(path) => self.composer.mention(&path),
            News::Flash(text) => self.flash = Some(text),
        }
        match self.composer.completion.refresh(&self.composer.editor) {
            Some(Query::Command(line)) => self.send(Op::Complete { line }),
            Some(Query::Path(query)) => self.effects.push(Effect::FindPaths(query)),
            None => {}
        }
        std::mem::take(&mut self.effects)
    }

    /// When the picture will next change by itself. `None` when idle, so that nothing wakes us.
    pub fn next_change(&self) -> Option<Instant> {
        let is_waiting = self.activity.is_some() && !self.overlays.iter().any(Overlay::is_awaited);
        let tick = if is_waiting { Some(self.now + activity::TICK) } else { None };
        let calm = if self.look.is_flooded { Some(self.flooded_until) } else { None };
        let scroll = self.transcript.selection.next_scroll(&self.transcript.viewport);
        [tick, calm, scroll].into_iter().flatten().min()
    }

    /// What the terminal's window is called, so that one of several can be told at a glance.
    pub fn title(&self) -> String {
        let Some((task, ending)) = &self.task else {
            return format!("agent · {}", self.place.folder);
        };
        let state = match ending {
            _ if self.overlays.iter().any(Overlay::is_awaited) => "waiting for you",
            None => "working",
            Some(Termination::Stop) => "done",
            Some(_) => "stopped",
        };
        format!("{state} · {task}")
    }

    pub fn last_answer(&self) -> Option<&str> {
        self.transcript.last_answer()
    }

    fn welcome(&self) -> Welcome {
        Welcome {
            model: self.status.model.clone(),
            mode: self.status.mode,
            mode_key: self.keymap.name(Action::CycleMode),
            overview: self.overview.clone(),
            latest: self.latest_session.clone(),
            has_begun: self.transcript.has_begun,
        }
    }

    pub fn is_flooded(&self) -> bool {
        self.now < self.flooded_until
    }

    fn send(&mut self, op: Op) {
        self.effects.push(Effect::Send(op));
    }

    fn notify(&mut self, level: Level, text: impl Into<String>) {
        self.transcript.push(Content::Notice(level, text.into()));
    }

    fn offer(&mut self, query: &Query, items: Vec<Suggestion>) {
        self.composer.completion.offer(query, items, &mut self.composer.editor);
    }

    fn restyle(&mut self) {
        self.transcript.selection = Selection::default();
        for cell in self.transcript.viewport.cells.iter_mut() {
            cell.restyle();
        }
    }

    fn count_inflow(&mut self, bytes: usize) {
        if self.now > self.inflow.0 + FLOOD_WINDOW {
            self.inflow = (self.now, 0);
        }
        self.inflow.1 += bytes;
        if self.inflow.1 as f64 > FLOOD_BYTES_PER_SECOND as f64 * FLOOD_WINDOW.as_secs_f64() {
            self.flooded_until = self.now + FLOOD_WINDOW;
        }
    }
}
