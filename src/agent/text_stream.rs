//! Passes a reply on to the front end as it arrives. What a small model writes from the start of a
//! call onwards is held back, since line mode cannot take back what it has printed.

use crate::channel::Frontend;
use crate::protocol::Event;
use crate::provider::text_protocol::rescue;

pub struct TextStream<'a> {
    frontend: &'a Frontend,
    holds_calls: bool,
    shown: String,
    held: String,
}

impl<'a> TextStream<'a> {
    pub fn new(frontend: &'a Frontend, holds_calls: bool) -> Self {
        Self { frontend, holds_calls, shown: String::new(), held: String::new() }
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
