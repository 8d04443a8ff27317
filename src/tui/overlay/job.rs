//! A job's live output. While the job has a terminal, keys go to that.

use ratatui::layout::{Position, Size};

use crate::protocol::{JobInput, JobScreen};
use crate::tui::keymap::{Action, Keymap};
use crate::tui::panel::Panel;
use crate::tui::render::{Look, plain, wrap};
use crate::tui::terminal::Input;
use crate::tui::theme::Role;

#[derive(Debug)]
pub struct JobView {
    screen: JobScreen,
    /// What has come while the user was scrolled up. The text holds still meanwhile.
    latest: Option<JobScreen>,
    /// The lines below those that show.
    scrolled: usize,
    page: usize,
    /// Whether it is the user's `!command`, which the engine waits for.
    pub is_foreground: bool,
    /// Whether the user has typed a part of a line. The rest of it must not reach the draft.
    is_typing: bool,
    leave_key: String,
}

/// What a key means while a job is open.
#[derive(Debug, PartialEq)]
pub enum JobResponse {
    Stay,
    Type(String),
    /// Close the view, and let the job go on.
    Leave,
    /// Stop the user's command.
    Stop,
}

impl JobView {
    pub fn new(job: usize, is_foreground: bool, keymap: &Keymap) -> Self {
        // Keys may come before the first picture does.
        let input = if is_foreground { JobInput::Lines } else { JobInput::None };
        Self {
            screen: JobScreen { job, input, ..JobScreen::default() },
            latest: None,
            scrolled: 0,
            page: 1,
            is_foreground,
            is_typing: false,
            leave_key: keymap.name(Action::Background),
        }
    }

    pub fn job(&self) -> usize {
        self.screen.job
    }

    pub fn update(&mut self, screen: JobScreen) {
        if self.scrolled > 0 {
            self.latest = Some(screen);
        } else {
            self.screen = screen;
        }
    }

    /// Call this when the engine no longer waits for the command. Returns whether the view must stay.
    pub fn outlast_command(&mut self) -> bool {
        self.is_foreground = false;
        self.is_typing
    }

    fn now(&self) -> &JobScreen {
        self.latest.as_ref().unwrap_or(&self.screen)
    }

    pub fn handle(&mut self, input: &Input, keymap: &Keymap) -> JobResponse {
        let reads = self.now().input;
        let key = match input {
            Input::Key(key) => *key,
            Input::Paste(text) => return self.type_in(text.clone()),
            Input::Wheel(rows) => return self.scroll(*rows),
            _ => return JobResponse::Stay,
        };
        let page = self.page as isize;
        match (keymap.action(key), reads) {
            (Some(Action::Background), _) => JobResponse::Leave,
            (Some(Action::Escape), JobInput::Lines) if self.is_foreground => JobResponse::Stop,
            (Some(Action::Escape), JobInput::Lines | JobInput::None) => JobResponse::Leave,
            (Some(Action::Interrupt | Action::Submit), JobInput::None) => JobResponse::Leave,
            (Some(Action::PageUp), reads) if reads != JobInput::FullScreen => self.scroll(-page),
            (Some(Action::PageDown), reads) if reads != JobInput::FullScreen => self.scroll(page),
            (Some(Action::Up), JobInput::Lines | JobInput::None) => self.scroll(-1),
            (Some(Action::Down), JobInput::Lines | JobInput::None) => self.scroll(1),
            (Some(Action::Home), JobInput::Lines | JobInput::None) => self.scroll(isize::MIN + 1),
            (Some(Action::End), JobInput::Lines | JobInput::None) => self.scroll(isize::MAX),
            _ => key.sequence().map_or(JobResponse::Stay, |keys| self.type_in(keys)),
        }
    }

    fn type_in(&mut self, keys: String) -> JobResponse {
        let reads = self.now().input;
        if reads == JobInput::None {
            return JobResponse::Stay;
        }
        self.is_typing = reads == JobInput::Lines && !keys.ends_with(char::is_control);
        self.scroll(isize::MAX);
        JobResponse::Type(keys)
    }

    fn scroll(&mut self, rows: isize) -> JobResponse {
        let most = self.screen.text.split('\n').count().saturating_sub(self.page);
        self.scrolled = self.scrolled.saturating_add_signed(-rows).min(most);
        if let Some(latest) = self.latest.take_if(|_| self.scrolled == 0) {
            self.screen = latest;
        }
        JobResponse::Stay
    }

    pub fn view(&mut self, room: Size, look: &Look) -> Panel {
        let height = usize::from(room.height).saturating_sub(2).max(1);
        // The rows are gathered from the bottom up, so that only those in view are laid out.
        let mut rows = Vec::new();
        let mut caret = None;
        let mut lines = 0;
        for (below, line) in self.screen.text.rsplit('\n').enumerate().skip(self.scrolled) {
            if rows.len() >= height {
                break;
            }
            if let Some((column, at)) = self.screen.cursor
                && usize::from(at) == below
            {
                caret = Some((column, rows.len()));
            }
            rows.extend(wrap::line(plain(line).into(), room.width.into()).into_iter().rev());
            lines += 1;
        }
        rows.truncate(height);
        if self.scrolled == 0 {
            self.page = lines.max(1);
        }

        let mut panel = Panel::new(room.width);
        let JobScreen { job, title, ended, url, .. } = self.now();
        let name = if self.is_foreground { "!".into() } else { format!("Job {job} · ") };
        let state =
            ended.as_ref().or(url.as_ref()).map(|state| format!("{state} · ")).unwrap_or_default();
        panel.rule(&format!("{state}{name}{title}"), Role::Accent, look);
        panel.caret = caret.map(|(x, below)| Position::new(x, (rows.len() - below) as u16));
        panel.rows.extend(rows.into_iter().rev());
        panel.rule(&self.hint(), Role::Muted, look);
        panel
    }

    fn hint(&self) -> String {
        let key = &self.leave_key;
        let keys = match self.now().input {
            JobInput::None if self.is_typing => {
                "it has ended, so your keys go nowhere · Enter closes".into()
            }
            JobInput::None => "↑↓ PgUp PgDn scroll · Esc closes".into(),
            _ if self.is_foreground => {
                format!("keys go to the command · {key} sends it to the background")
            }
            _ => format!("keys go to the job · {key} leaves"),
        };
        if self.scrolled > 0 { format!("↓ more below · {keys}") } else { keys }
    }
}
