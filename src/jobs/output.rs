//! What a job has printed, in bounded memory: what the model has yet to read, and the latest for the
//! user.

use super::terminal::Terminal;
use crate::protocol::JobScreen;
use crate::secrets::Secrets;
use crate::text::truncate::{self, HeadTail};
use crate::text::{sanitise, screen};

const MAX_UNREAD_BYTES: usize = 1_000_000;
const MAX_RECENT_BYTES: usize = 200_000;
/// Of each of the two, this much is kept once the job has ended and its end has been read.
const MAX_ENDED_BYTES: usize = 30_000;
/// A program that buffers its output writes blocks of at least this size, and they end anywhere.
const MIN_BLOCK_BYTES: usize = 1024;

pub struct Output {
    unread: HeadTail,
    /// The line in which a block ended. It waits for its rest, since half a secret is not found.
    unfinished: Vec<u8>,
    secrets: Secrets,
    /// Whether anything has come since the model last read.
    has_news: bool,
    /// What was on the terminal then.
    seen: String,
    recent: Vec<u8>,
    /// What is on its screen is in neither `unread` nor `recent` yet.
    pub terminal: Option<Box<Terminal>>,
}

impl Output {
    pub fn new(terminal: Option<Terminal>, secrets: Secrets) -> Self {
        Self {
            unread: HeadTail::new(MAX_UNREAD_BYTES),
            unfinished: Vec::new(),
            secrets,
            has_news: false,
            seen: String::new(),
            recent: Vec::new(),
            terminal: terminal.map(Box::new),
        }
    }

    /// Returns what a terminal would answer.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.has_news |= !bytes.is_empty();
        let mut replies = String::new();
        match &mut self.terminal {
            Some(terminal) => {
                let effects = terminal.process(bytes);
                self.unread.push(effects.scrolled.as_bytes());
                self.recent.extend(effects.scrolled.as_bytes());
                replies = effects.replies;
            }
            None => {
                let last_line = memchr::memrchr2(b'\n', b'\r', bytes).map(|newline| newline + 1);
                let (whole, rest) = match last_line {
                    Some(start) if bytes.len() >= MIN_BLOCK_BYTES => bytes.split_at(start),
                    _ => (bytes, &[][..]),
                };
                self.unread.push(&std::mem::replace(&mut self.unfinished, rest.into()));
                self.unread.push(whole);
                self.recent.extend(bytes);
            }
        }
        if self.recent.len() > 2 * MAX_RECENT_BYTES {
            self.recent.drain(..self.recent.len() - MAX_RECENT_BYTES);
        }
        replies
    }

    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn is_full_screen(&self) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| terminal.is_full_screen())
    }

    /// What the model has not read, as a terminal would show it. It is masked here, before anything
    /// cuts it.
    pub fn unread(&self) -> String {
        let text = sanitise::terminal_output(&self.unread.text());
        self.secrets.mask(match &self.terminal {
            None => text,
            Some(terminal) if terminal.is_full_screen() => terminal.without_typed(terminal.text()),
            Some(terminal) => {
                screen::unseen(&self.seen, &terminal.without_typed(text + &terminal.text())).into()
            }
        })
    }

    pub fn mark_as_read(&mut self) {
        self.has_news = false;
        // What a full-screen program covers is still unread when it leaves.
        if self.is_full_screen() {
            return;
        }
        self.unread = HeadTail::new(MAX_UNREAD_BYTES);
        if let Some(terminal) = &self.terminal {
            self.seen = terminal.without_typed(terminal.text());
        }
    }

    /// The latest output, for the user.
    pub fn screen(&self) -> JobScreen {
        let mut text = sanitise::terminal_output(&String::from_utf8_lossy(&self.recent));
        let Some(terminal) = &self.terminal else {
            return JobScreen { text: text.trim_end().into(), ..JobScreen::default() };
        };
        let (rows, cursor) = terminal.rows();
        if terminal.is_full_screen() {
            text.clear();
        } else if !text.is_empty() {
            text.push('\n');
        }
        JobScreen {
            text: text + &rows.join("\n"),
            cursor,
            input: terminal.input(),
            ..JobScreen::default()
        }
    }

    /// Keeps the text of the terminal, and frees the rest of it.
    pub fn close(&mut self) {
        self.unread.push(&std::mem::take(&mut self.unfinished));
        self.replace_unread(MAX_UNREAD_BYTES);
        if let Some(terminal) = self.terminal.take() {
            self.recent.extend(terminal.text().as_bytes());
        }
        self.recent = self.recent.split_off(self.recent.len().saturating_sub(MAX_ENDED_BYTES));
    }

    /// Call this after [`Output::close`], when the model may never ask for the rest.
    pub fn shorten(&mut self) {
        self.replace_unread(MAX_ENDED_BYTES);
    }

    fn replace_unread(&mut self, limit: usize) {
        let text = self.unread();
        self.unread = HeadTail::new(limit);
        self.unread.push(truncate::middle(&text, limit).as_bytes());
    }
}
