//! Cutting text to size without splitting a character.

use std::borrow::Cow;

/// The longest start of `text` within `bytes`.
pub fn head(text: &str, bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(bytes)).0
}

/// The longest end of `text` within `bytes`.
pub fn tail(text: &str, bytes: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(bytes))).1
}

/// The first line within `bytes`, with an ellipsis if anything was left out.
pub fn one_line(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let line = head(text.lines().next().unwrap_or_default(), bytes);
    if line.len() < text.len() { format!("{line}…") } else { line.to_owned() }
}

const NOTICE_ROOM: usize = 48;

/// Keeps both ends of `text` within `bytes`, with a notice where the middle was.
pub fn middle(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    join_ends(text, text, text.len() as u64, bytes).into()
}

fn join_ends(start: &str, end: &str, total: u64, bytes: usize) -> String {
    let half = bytes.saturating_sub(NOTICE_ROOM) / 2;
    let start = head(start, half);
    let end = tail(end, half);
    // Cut between lines, unless that would give up most of the room.
    let roomy = |part: &&str| part.len() > half / 2;
    let start = start.rsplit_once('\n').map(|(lines, _)| lines).filter(roomy).unwrap_or(start);
    let end = end.split_once('\n').map(|(_, lines)| lines).filter(roomy).unwrap_or(end);
    let omitted = total.saturating_sub((start.len() + end.len()) as u64);
    format!("{start}\n[... {omitted} bytes omitted ...]\n{end}")
}

/// Collects a stream of any length in bounded memory, keeping its start and its end.
#[derive(Debug)]
pub struct HeadTail {
    limit: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
}

impl HeadTail {
    pub fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let room = self.limit - self.head.len();
        self.head.extend_from_slice(&bytes[..room.min(bytes.len())]);
        self.tail.extend_from_slice(bytes);
        if self.tail.len() > 2 * self.limit {
            self.tail.drain(..self.tail.len() - self.limit);
        }
    }

    /// The stream as text, within the limit.
    pub fn text(&self) -> String {
        let head = String::from_utf8_lossy(&self.head);
        if self.total <= self.limit as u64 {
            return middle(&head, self.limit).into_owned();
        }
        join_ends(&head, &String::from_utf8_lossy(&self.tail), self.total, self.limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_stream_keeps_whole_lines_from_both_ends() {
        let mut kept = HeadTail::new(100);
        for n in 0..1000 {
            kept.push(format!("é{n}\n").as_bytes());
        }
        let text = kept.text();
        assert!(text.len() <= 100 && text.starts_with("é0\né1\n") && text.ends_with("\né999\n"));
        assert!(text.contains("é5\n[... 5843 bytes omitted ...]\né996"), "{text}");
    }
}
