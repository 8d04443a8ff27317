//! An [`App`] with a pretend terminal and a pretend clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::Terminal;
use ratatui::backend::TestBackend;
use serde_json::{Value, json};

use crate::protocol::{Op, Record};
use crate::tui::app::{App, Effect, News};
use crate::tui::keymap::Keymap;
use crate::tui::render::Look;
use crate::tui::terminal::Decoder;

pub struct Rig {
    pub app: App,
    pub effects: Vec<Effect>,
    terminal: Terminal<TestBackend>,
    now: Instant,
}

pub fn record(mut entry: Value) -> Value {
    let rest =
        [("id", json!(1)), ("time", json!("2026-01-01T00:00:00Z")), ("type", json!("message"))];
    for (name, value) in rest {
        entry.as_object_mut().unwrap().entry(name).or_insert(value);
    }
    entry
}

/// Prompts, answers and calls in turn.
pub fn conversation(messages: usize) -> Vec<Arc<Record>> {
    let message = |n: usize| match n % 3 {
        0 => json!({"role": "user", "text": format!("Question {n}")}),
        1 => json!({"role": "tool", "tool": "bash", "text": "output\n".repeat(30)}),
        _ => {
            json!({"role": "assistant", "text": format!("Answer {n}\n\n- **a**\n- b\n\n```json\n[1]\n```")})
        }
    };
    (0..messages).map(|n| serde_json::from_value(record(message(n))).unwrap()).collect()
}

impl Rig {
    pub fn new(width: u16, height: u16) -> Self {
        let now = Instant::now();
        let app = App::new(Look::for_test(), Keymap::default(), vec![], "~/code/stats".into(), now);
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let mut rig = Self { app, effects: Vec::new(), terminal, now };
        rig.news(News::Branch(Some("main".into())));
        rig.status(json!({}));
        rig
    }

    pub fn news(&mut self, news: News) {
        self.effects.extend(self.app.update(news, self.now));
    }

    pub fn event(&mut self, event: Value) {
        self.news(News::Engine(serde_json::from_value(event).unwrap()));
    }

    pub fn entry(&mut self, entry: Value) {
        self.event(json!({"type": "entry", "record": record(entry)}));
    }

    pub fn status(&mut self, extra: Value) {
        let mut status = json!({
            "type": "status", "model": "coder-30b", "session_id": "1f2e3d4c",
            "context_tokens": 8000, "context_window": 64000, "usage": {"input": 9000, "cost": 0.12},
        });
        status.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        self.event(status);
    }

    /// The bytes arrive together.
    pub fn press(&mut self, bytes: &str) {
        let mut decoder = Decoder::default();
        decoder.feed(bytes.as_bytes());
        decoder.pause();
        for input in decoder.ready {
            self.news(News::Input(input));
        }
    }

    pub fn wait(&mut self, ms: u64) {
        self.now += Duration::from_millis(ms);
    }

    pub fn resize(&mut self, width: u16, height: u16) {
        self.terminal.backend_mut().resize(width, height);
    }

    /// What was sent to the engine since the last call, apart from what only asks it.
    pub fn sent(&mut self) -> Vec<Op> {
        let ops = self.effects.drain(..).filter_map(|effect| match effect {
            Effect::Send(Op::Complete { .. } | Op::Describe) => None,
            Effect::Send(op) => Some(op),
            _ => None,
        });
        ops.collect()
    }

    pub fn draw(&mut self) {
        self.terminal.draw(|frame| self.app.view(frame, self.now)).unwrap();
    }

    pub fn screen(&mut self) -> String {
        self.draw();
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(buffer.area.width.max(1).into());
        let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        let text: String = rows.map(|row| format!("{}\n", row.trim_end())).collect();
        text.replace(env!("CARGO_PKG_VERSION"), "X.Y.Z")
    }

    /// The column and the row at which `text` is drawn.
    pub fn locate(&mut self, text: &str) -> (usize, usize) {
        let screen = self.screen();
        let at = |(y, row): (usize, &str)| Some((row.split_once(text)?.0.chars().count(), y));
        screen.lines().enumerate().find_map(at).unwrap_or_else(|| panic!("{screen}"))
    }

    /// Reports the mouse as a terminal does, and returns what that has copied.
    pub fn mouse(&mut self, button: u8, (x, y): (usize, usize), ending: char) -> Option<String> {
        self.press(&format!("\x1b[<{button};{};{}{ending}", x + 1, y + 1));
        self.draw();
        self.effects.drain(..).find_map(|effect| match effect {
            Effect::CopySelection(text) => Some(text),
            _ => None,
        })
    }

    pub fn click(&mut self, at: (usize, usize)) -> Option<String> {
        self.mouse(0, at, 'M');
        self.mouse(0, at, 'm')
    }

    pub fn drag(&mut self, from: (usize, usize), to: (usize, usize)) -> Option<String> {
        self.mouse(0, from, 'M');
        self.mouse(32, to, 'M');
        self.mouse(0, to, 'm')
    }

    pub fn top_row(&mut self) -> String {
        self.screen().lines().next().unwrap().trim().into()
    }
}
