//! What the engine is waiting for, and for how long.

use std::time::{Duration, Instant};

use crate::protocol::{Entry, Event};
use crate::text::{human, truncate};

/// How often the line is redrawn.
pub const TICK: Duration = Duration::from_millis(200);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SLOW_COMMAND: Duration = Duration::from_secs(5);
const BYTES_PER_TOKEN: f64 = 4.0;

#[derive(Debug)]
pub struct Activity {
    pub began: Instant,
    /// Whether the activity is a run, as opposed to a command.
    pub is_run: bool,
    doing: Doing,
    /// Whether that is a command of the model's.
    is_command: bool,
    since: Instant,
    /// When this reply's first byte came, and how many have since.
    received: Option<(Instant, usize)>,
}

#[derive(Debug, PartialEq)]
enum Doing {
    Unknown,
    Described(String),
    Retrying { until: Instant, attempt: String, reason: String },
}

impl Activity {
    pub fn new(now: Instant) -> Self {
        Self {
            began: now,
            is_run: false,
            doing: Doing::Unknown,
            is_command: false,
            since: now,
            received: None,
        }
    }

    pub fn observe(&mut self, event: &Event, now: Instant) {
        let (what, bytes) = match event {
            Event::RunStart => return *self = Self { is_run: true, ..Self::new(now) },
            Event::Retry { attempt, retries, delay_ms, reason } => {
                let until = now + Duration::from_millis(*delay_ms);
                let attempt = format!("{attempt} of {retries}");
                let reason = reason.clone();
                self.received = None;
                return self.switch(Doing::Retrying { until, attempt, reason }, now);
            }
            Event::Entry { record } if !matches!(record.entry, Entry::RunEnd(_)) => {
                return self.received = None;
            }
            Event::Request { .. } => ("waiting for the model".into(), 0),
            Event::Text { text } => ("writing".into(), text.len()),
            Event::Reasoning { text } => ("thinking".into(), text.len()),
            Event::Calling { tool, bytes } => (format!("writing a call to {tool}"), *bytes),
            Event::ToolStart { intent, .. } => (format!("running {}", intent.tool), 0),
            Event::Working { what } => (what.clone(), 0),
            _ => return,
        };
        self.is_command =
            matches!(event, Event::ToolStart { intent, .. } if intent.command.is_some());
        if bytes > 0 {
            self.received.get_or_insert((now, 0)).1 += bytes;
        }
        self.switch(Doing::Described(what), now);
    }

    fn switch(&mut self, doing: Doing, now: Instant) {
        if doing != self.doing || matches!(doing, Doing::Described(_) if self.received.is_none()) {
            self.doing = doing;
            self.since = now;
        }
    }

    pub fn is_in_slow_command(&self, now: Instant) -> bool {
        self.is_command && now - self.since >= SLOW_COMMAND
    }

    /// The spinner and the words. `None` while it is too early to be worth a mention.
    pub fn line(&self, now: Instant) -> Option<(char, String)> {
        let waited = now - self.since;
        let what = match &self.doing {
            Doing::Unknown if waited < TICK => return None,
            Doing::Unknown => format!("working{}", elapsed(waited)),
            Doing::Described(what) => format!("{what}{}", elapsed(waited)),
            Doing::Retrying { until, attempt, reason } if now < *until => {
                let left = (*until - now).as_secs_f64().ceil();
                format!("retry {attempt} in {left}s · {}", truncate::one_line(reason, 200))
            }
            Doing::Retrying { until, attempt, .. } => {
                format!("waiting for the model, retry {attempt}{}", elapsed(now - *until))
            }
        };
        let rate = self.received.filter(|(first, _)| now - *first > TICK).map(|(first, bytes)| {
            format!(" · {:.0} tok/s", bytes as f64 / BYTES_PER_TOKEN / (now - first).as_secs_f64())
        });
        let frame = ((now - self.began).as_millis() / TICK.as_millis()) as usize;
        Some((SPINNER[frame % SPINNER.len()], what + &rate.unwrap_or_default()))
    }
}

/// The time as the end of a line, once it is worth a mention.
fn elapsed(time: Duration) -> String {
    match time.as_secs() {
        0 => String::new(),
        seconds @ 1..60 => format!(" · {seconds}s"),
        seconds => format!(" · {}", human::duration(seconds * 1000)),
    }
}
