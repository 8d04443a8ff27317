//! Sorting a model's text, as it streams, into reasoning, answer and calls.
//!
//! Text is passed on as soon as it cannot be the start of a marker. From the first call on it is
//! held back, and read when the reply is complete. The result never depends on how it was split.

use super::calls::{self, MISTRAL, STARTS};
use super::json;
use crate::protocol::{ToolCall, ToolSpec};
use crate::provider::{Delta, Sink};

const THINK: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];
pub const RESPONSE: &str = "[RESPONSE]";
pub const RESPONSE_END: &str = "[/RESPONSE]";
pub const END_OF_TURN: &str = "[EOT]";
/// A model that writes this is inventing what only we can tell it.
pub const RESULT: &str = "<tool_result";
const PROTOCOL_MARKERS: [&str; 4] = [RESPONSE, RESPONSE_END, END_OF_TURN, RESULT];
/// How much may follow the end of the turn before it is worth hanging up.
const MAX_TRAILING_BYTES: usize = 200;

/// How the tools were offered.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Calling {
    /// A call in the text is an accident, and is taken only if there is no doubt about it.
    Native,
    /// The text protocol.
    Text,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    /// Nothing but space has come yet.
    Start,
    Thinking {
        until: &'static str,
    },
    /// The scanner is outside `[RESPONSE]`, or anywhere in a native reply.
    Open,
    Response,
    /// From here on it may be calls.
    Held,
    Ended,
}

#[derive(Debug, Default, PartialEq)]
pub struct Sorted {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    /// The whole reply, if calls or an answer had to be picked out of it.
    pub raw: String,
}

/// Separates streamed text into the answer, reasoning and calls.
pub struct Scanner<'a> {
    calling: Calling,
    tools: &'a [ToolSpec],
    state: State,
    all: String,
    /// How much of `all` has been dealt with.
    at: usize,
    line_start: usize,
    in_fence: bool,
    in_code: bool,
    /// The text that stood outside every wrapper of the text protocol.
    aside: String,
    /// In the text protocol, whether much has followed the calls that is no call.
    is_past_calls: bool,
    sorted: Sorted,
}

impl<'a> Scanner<'a> {
    pub fn new(calling: Calling, tools: &'a [ToolSpec]) -> Self {
        Self {
            calling,
            tools,
            state: State::Start,
            all: String::new(),
            at: 0,
            line_start: 0,
            in_fence: false,
            in_code: false,
            aside: String::new(),
            is_past_calls: false,
            sorted: Sorted::default(),
        }
    }

    pub fn push(&mut self, text: &str, sink: &mut Sink) {
        self.all.push_str(text);
        self.scan(false, sink);
        if self.state == State::Held && self.rest().starts_with(['<', '[']) {
            sink(Delta::Call { tool: "a tool".into(), bytes: text.len() });
            self.is_past_calls = self.calling == Calling::Text && self.has_left_calls(text.len());
        }
    }

    /// Whether the turn is over and the model talks on regardless.
    pub fn is_rambling(&self) -> bool {
        self.is_past_calls || (self.state == State::Ended && self.rest().len() > MAX_TRAILING_BYTES)
    }

    /// `has_calls` says that the reply has native calls, so that any in its text are only words.
    pub fn finish(mut self, has_calls: bool, sink: &mut Sink) -> Sorted {
        self.scan(true, sink);
        while self.state == State::Held {
            self.state = State::Open;
            if has_calls || !self.take_calls() {
                // This is not a call after all, so the search goes on from the next character.
                let first = self.rest().chars().next().map_or(0, char::len_utf8);
                self.pass(first, sink);
            }
            self.scan(true, sink);
        }
        if self.calling == Calling::Text {
            self.settle(sink);
        }
        let mut sorted = self.sorted;
        // Some templates write the opening tag themselves.
        if let Some((thought, answer)) = sorted.text.split_once("\n</think>\n")
            && sorted.reasoning.is_empty()
            && !thought.contains("<think>")
        {
            sorted.reasoning = thought.into();
            sorted.text = answer.trim_start().into();
        }
        if !sorted.calls.is_empty()
            || (self.calling == Calling::Text && sorted.text != self.all.trim())
        {
            sorted.raw = self.all;
        }
        sorted
    }

    fn rest(&self) -> &str {
        self.all.get(self.at..).unwrap_or_default()
    }

    /// The held text is read only once for each closing tag, when enough has followed that.
    fn has_left_calls(&self, new_bytes: usize) -> bool {
        let held = self.rest();
        let Some(end) = held.len().checked_sub(MAX_TRAILING_BYTES) else { return false };
        let passing = &held.as_bytes()[end.saturating_sub(new_bytes + calls::CLOSE.len())..end];
        memchr::memmem::find(passing, calls::CLOSE.as_bytes()).is_some() && {
            let (found, rest) = calls::take(held);
            rest.len() > MAX_TRAILING_BYTES / 2 && found.iter().all(|call| call.malformed.is_none())
        }
    }

    fn scan(&mut self, is_last: bool, sink: &mut Sink) {
        loop {
            let moved = match self.state {
                State::Start => self.start(is_last),
                State::Thinking { until } => self.think(until, is_last, sink),
                State::Open | State::Response => self.speak(is_last, sink),
                State::Held | State::Ended => false,
            };
            if !moved {
                return;
            }
        }
    }

    fn start(&mut self, is_last: bool) -> bool {
        let rest = self.rest().trim_start();
        let space = self.rest().len() - rest.len();
        let bare_starts: &[&str] = match self.calling {
            _ if self.tools.is_empty() => &[],
            Calling::Native => &["{", "[{"],
            Calling::Text => &["{", "[{", "```json"],
        };
        let mut starts = THINK.iter().map(|(open, _)| open).chain(bare_starts);
        if !is_last && starts.any(|start| start.starts_with(rest) && *start != rest) {
            return false;
        }
        if let Some((open, until)) = THINK.iter().find(|(open, _)| rest.starts_with(open)) {
            self.at += space + open.len();
            self.state = State::Thinking { until };
            return true;
        }
        self.state = if bare_starts.iter().any(|start| rest.starts_with(start)) {
            State::Held
        } else {
            State::Open
        };
        if self.state == State::Held || self.at > 0 {
            self.at += space;
            self.line_start = self.at;
        }
        true
    }

    fn think(&mut self, until: &str, is_last: bool, sink: &mut Sink) -> bool {
        let rest = self.rest();
        let end = rest.find(until);
        let partial =
            rest.rfind('<').filter(|at| !is_last && until.starts_with(rest.split_at(*at).1));
        let thought = rest.split_at(end.or(partial).unwrap_or(rest.len())).0.to_owned();
        self.at += thought.len();
        if !thought.is_empty() {
            self.sorted.reasoning.push_str(&thought);
            sink(Delta::Reasoning(thought));
        }
        if end.is_some() {
            self.at += until.len();
            self.state = State::Start;
        }
        end.is_some()
    }

    /// Passes text on up to the next marker, and acts on that.
    fn speak(&mut self, is_last: bool, sink: &mut Sink) -> bool {
        let rest = self.rest();
        let own: &[&str] = if self.calling == Calling::Text { &PROTOCOL_MARKERS } else { &[] };
        let starts: &[&str] = if self.tools.is_empty() { &[] } else { &STARTS };
        let next = rest.match_indices(['<', '[']).find_map(|(at, _)| {
            let here = rest.split_at(at).1;
            let fits = |marker: &&&str| {
                let shared = here.len().min(marker.len());
                // Small models lose the capitals of the protocol's own markers.
                let [ours, theirs] = [**marker, here].map(|text| &text.as_bytes()[..shared]);
                let is_alike =
                    ours == theirs || (own.contains(marker) && ours.eq_ignore_ascii_case(theirs));
                is_alike && (shared == marker.len() || !is_last)
            };
            own.iter().chain(starts).find(fits).map(|marker| (at, *marker))
        });
        self.pass(next.map_or(rest.len(), |(at, _)| at), sink);
        let Some((_, marker)) = next.filter(|(_, marker)| self.rest().len() >= marker.len()) else {
            return false;
        };
        if self.is_quoted(marker) {
            self.pass(marker.len(), sink);
            return true;
        }
        self.state = match marker {
            // An answer that comes before the results of its calls is made up.
            RESPONSE if !self.sorted.calls.is_empty() => State::Ended,
            RESPONSE => State::Response,
            RESPONSE_END => State::Open,
            END_OF_TURN | RESULT => State::Ended,
            _ => State::Held,
        };
        if self.state != State::Held {
            self.at += marker.len();
            self.line_start = self.at;
            self.in_fence = false;
            self.in_code = false;
        }
        true
    }

    /// Whether the marker that comes next is being talked about rather than used.
    fn is_quoted(&self, marker: &str) -> bool {
        let line = self.all.get(self.line_start..self.at).unwrap_or_default();
        let in_quotes = self.in_code || line.ends_with(['"', '\'']);
        if marker == RESPONSE_END {
            return self.in_code;
        }
        // The prompt's examples follow an arrow, and a small model may recite them.
        let is_example = line.trim_end().ends_with("->");
        if self.in_fence || in_quotes || is_example || line.trim_start().starts_with("> ") {
            return true;
        }
        let is_call = STARTS.contains(&marker);
        let stands_apart = line.trim().is_empty() || line.trim_end().ends_with(['.', '!']);
        match self.calling {
            Calling::Native => line.starts_with("    ") || !(stands_apart || marker == MISTRAL),
            Calling::Text => is_call && self.state == State::Response && !stands_apart,
        }
    }

    /// Hands the next `length` bytes on, keeping track of code spans and fences.
    fn pass(&mut self, length: usize, sink: &mut Sink) {
        let text = self.rest().split_at(length).0.to_owned();
        for (offset, mark) in text.match_indices(['\n', '`']) {
            let at = self.at + offset;
            let line = self.all.get(self.line_start..at).unwrap_or_default().trim_start();
            if mark == "\n" {
                self.in_fence ^= line.starts_with("```") || line.starts_with("~~~");
                self.line_start = at + 1;
                self.in_code = false;
            } else if !(line.ends_with('`') || (line.is_empty() && self.in_fence)) {
                self.in_code = !self.in_code;
            }
        }
        self.at += length;
        if self.calling == Calling::Text && self.state == State::Open {
            self.aside.push_str(&text);
            if !self.aside.trim_start().is_empty() && !text.is_empty() {
                sink(Delta::Reasoning(text));
            }
            return;
        }
        let is_first = self.calling == Calling::Text && self.sorted.text.is_empty();
        let text = if is_first { text.trim_start() } else { &text };
        if !text.is_empty() {
            self.sorted.text.push_str(text);
            sink(Delta::Text(text.into()));
        }
    }

    /// Reads the held text as calls. Returns whether it was.
    fn take_calls(&mut self) -> bool {
        let held = self.rest();
        let tools = self.tools;
        let is_tagged = calls::is_tagged(held);
        let (found, rest) = match self.calling {
            Calling::Text if !is_tagged => {
                calls::take(json::unfence(held.trim_end().trim_end_matches(END_OF_TURN)))
            }
            _ => calls::take(held),
        };
        let is_meant = match self.calling {
            // Prose after a call makes it an example.
            Calling::Native => {
                rest.is_empty() && found.iter().all(|call| calls::is_valid(call, tools))
            }
            // A faulty call is passed on too, so that the model is told what is wrong with it.
            Calling::Text => {
                let is_offered = |call| calls::spec_of(call, tools).is_some();
                is_tagged || (rest.is_empty() && found.iter().all(is_offered))
            }
        };
        if found.is_empty() || !is_meant {
            return false;
        }
        self.at = self.all.len() - rest.len();
        self.line_start = self.at;
        self.sorted.calls.extend(found);
        true
    }

    /// Ends a reply in the text protocol.
    fn settle(&mut self, sink: &mut Sink) {
        let sorted = &mut self.sorted;
        sorted.calls.dedup();
        if sorted.text.is_empty() && sorted.calls.is_empty() {
            // The model forgot the wrappers.
            sorted.text = self.aside.trim().into();
            sink(Delta::Text(sorted.text.clone()));
        }
        sorted.text.truncate(sorted.text.trim_end().len());
    }
}
