//! Passes a reply on to the front end as it arrives. What a small model writes from the start of a
//! call onwards is held back, since line mode cannot take back what it has printed.

use std::time::{Duration, Instant};

use crate::channel::Frontend;
use crate::protocol::Event;
use crate::provider::text_protocol::rescue;
use crate::text::truncate;

/// A listing or a loop that has taken this long is one that would take minutes.
const SLOW: Duration = Duration::from_secs(8);
/// A reply is in a loop if its latest passage of this length occurs over `MAX_REPEATS` times.
const PASSAGE_BYTES: usize = 300;
const MAX_REPEATS: usize = 4;

pub struct TextStream<'a> {
    frontend: &'a Frontend,
    holds_calls: bool,
    shown: String,
    held: String,
    began: Instant,
    /// When the block of code began that the reply is in.
    listing_since: Option<Instant>,
}

impl<'a> TextStream<'a> {
    pub fn new(frontend: &'a Frontend, holds_calls: bool) -> Self {
        Self {
            frontend,
            holds_calls,
            shown: String::new(),
            held: String::new(),
            began: Instant::now(),
            listing_since: None,
        }
    }

    pub fn relay(&mut self, event: Event) {
        match event {
            Event::Text { text } => {
                self.held += &text;
                let call = if self.holds_calls { rescue::possible_start(&self.held) } else { None };
                let words = self.held.drain(..call.unwrap_or(self.held.len())).collect();
                self.show(words);
            }
            Event::Retry { .. } => {
                *self = Self::new(self.frontend, self.holds_calls);
                self.frontend.emit(event);
            }
            _ => self.frontend.emit(event),
        }
    }

    /// Shows what was held back and has turned out to be part of the reply's `text`.
    pub fn finish(&mut self, text: &str) {
        let rest = text.trim_start().strip_prefix(self.shown.trim_start());
        if !self.held.is_empty()
            && let Some(rest) = rest
        {
            self.show(rest.into());
        }
    }

    /// Whether the model has been writing out one block of code for long, as words and not as a call.
    pub fn is_in_slow_listing(&mut self, now: Instant) -> bool {
        let is_in_listing = self.shown.matches("```").count() % 2 == 1 && self.held.is_empty();
        if !is_in_listing {
            self.listing_since = None;
            return false;
        }
        now - *self.listing_since.get_or_insert(now) >= SLOW
    }

    /// Whether a long reply goes round in circles. A local server would let it go on for ever.
    pub fn is_in_slow_loop(&self, now: Instant) -> bool {
        let text = if self.held.is_empty() { &self.shown } else { &self.held };
        let latest = truncate::tail(text, PASSAGE_BYTES);
        now - self.began >= SLOW && !text.is_empty() && text.matches(latest).count() > MAX_REPEATS
    }

    pub fn into_shown(self) -> String {
        self.shown
    }

    fn show(&mut self, text: String) {
        if !text.is_empty() {
            self.shown += &text;
            self.frontend.emit(Event::Text { text });
        }
    }
}

#[test]
fn only_an_open_listing_that_takes_long_is_slow() {
    let (frontend, _events) = Frontend::new(Default::default());
    let mut stream = TextStream::new(&frontend, true);
    let start = Instant::now();
    let mut is_slow_after = |text: &str, periods: u32| {
        stream.relay(Event::Text { text: text.into() });
        stream.is_in_slow_listing(start + SLOW * periods)
    };
    assert!(!is_slow_after("Here:\n", 0) && !is_slow_after("```py\n", 1));
    assert!(is_slow_after("x = 1\n", 2));
    assert!(!is_slow_after("```\nDone.", 3));
}

#[test]
fn only_a_long_passage_that_keeps_coming_back_is_a_loop() {
    let is_loop = |text: String, periods: u32| {
        let (frontend, _events) = Frontend::new(Default::default());
        let mut stream = TextStream::new(&frontend, true);
        stream.relay(Event::Text { text });
        stream.is_in_slow_loop(stream.began + SLOW * periods)
    };
    let attempt = "No, the call is:\n{\"name\": \"write\"}\n";
    assert!(is_loop(attempt.repeat(100), 1) && is_loop("Again. ".repeat(300), 1));
    assert!(!is_loop(attempt.repeat(100), 0) && !is_loop(attempt.repeat(10), 1));
    let table = (0..500).map(|n| format!("assert parse(setup(), {n}) is not None\n"));
    assert!(!is_loop(table.collect(), 1) && !is_loop(String::new(), 1));
}
