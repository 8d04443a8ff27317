//! Cutting a response body into JSON events, whichever framing the server chose: server-sent
//! events, a JSON value on each line, or one document in place of a stream.

use serde_json::{Value, json};

use crate::provider::ProviderError;
use crate::provider::text_protocol::json as loose;
use crate::text::truncate;

/// Some servers send a whole reply as one event.
pub const MAX_EVENT_BYTES: usize = 16_000_000;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Event(Value),
    /// `[DONE]`.
    End,
}

/// Cuts a response body into events as its bytes arrive.
#[derive(Default)]
pub struct Frames {
    /// The line that is still arriving.
    line: Vec<u8>,
    /// The lines of a value that is not complete yet.
    pending: String,
    is_sse: bool,
    /// The first half of a surrogate pair with which an earlier event ended.
    high_surrogate: Option<u16>,
}

impl Frames {
    pub fn push(&mut self, mut bytes: &[u8], out: &mut Vec<Frame>) -> Result<(), ProviderError> {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.line.extend_from_slice(&bytes[..end]);
            bytes = &bytes[end + 1..];
            self.take_line(out)?;
        }
        self.line.extend_from_slice(bytes);
        self.check_size()
    }

    pub fn finish(&mut self, out: &mut Vec<Frame>) -> Result<(), ProviderError> {
        self.take_line(out)?;
        self.take_pending(out)
    }

    fn check_size(&self) -> Result<(), ProviderError> {
        if self.line.len() + self.pending.len() <= MAX_EVENT_BYTES {
            return Ok(());
        }
        let limit = MAX_EVENT_BYTES / 1_000_000;
        Err(ProviderError::fatal(format!("the server sent an event of more than {limit} MB")))
    }

    fn take_line(&mut self, out: &mut Vec<Frame>) -> Result<(), ProviderError> {
        self.check_size()?;
        let bytes = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_start_matches('\u{feff}').trim();
        let payload = match line.split_once(':') {
            Some(("data", data)) => data.trim_start(),
            Some(("error", data)) => {
                let error = serde_json::from_str(data).unwrap_or_else(|_| json!(data));
                out.push(Frame::Event(json!({"error": error})));
                return Ok(());
            }
            Some(("" | "event" | "id" | "retry", _)) => return Ok(()),
            _ if line.is_empty() && self.is_sse => return self.take_pending(out),
            _ => line,
        };
        self.is_sse |= line.starts_with("data:");
        if payload == "[DONE]" {
            self.take_pending(out)?;
            out.push(Frame::End);
            return Ok(());
        }
        if self.pending.is_empty() {
            // Such as `data: ping`.
            if payload.is_empty() || (self.is_sse && !payload.starts_with(['{', '['])) {
                return Ok(());
            }
            let parsed = serde_json::from_str(payload);
            if let Ok(value) = parsed.or_else(|_| self.parse_with_split_pair(payload)) {
                emit(value, out);
                return Ok(());
            }
        }
        self.pending.push_str(payload);
        self.pending.push('\n');
        Ok(())
    }

    /// The two escapes of an emoji may come in two events. One that ends a string is held back,
    /// and put before the one that starts a later string.
    fn parse_with_split_pair(&mut self, payload: &str) -> serde_json::Result<Value> {
        let mut whole = String::with_capacity(payload.len());
        let mut held = None;
        let mut rest = payload;
        while let Some((before, escape)) = rest.split_once('\\') {
            whole.push_str(before);
            let length = if escape.starts_with('u') { "u0000".len() } else { 1 };
            let Some((escape, after)) = escape.split_at_checked(length) else {
                return serde_json::from_str(payload);
            };
            let unit = escape.strip_prefix('u').and_then(|hex| u16::from_str_radix(hex, 16).ok());
            match (unit, self.high_surrogate) {
                (Some(0xD800..0xDC00), _) if after.starts_with('"') => held = unit,
                (Some(0xDC00..0xE000), Some(high)) if before.ends_with('"') => {
                    whole += &format!("\\u{high:x}\\{escape}");
                }
                _ => whole += &format!("\\{escape}"),
            }
            rest = after;
        }
        let value = serde_json::from_str(&(whole + rest))?;
        self.high_surrogate = held;
        Ok(value)
    }

    /// Skipping what cannot be read would pass a reply with a hole in it as whole.
    fn take_pending(&mut self, out: &mut Vec<Frame>) -> Result<(), ProviderError> {
        let text = std::mem::take(&mut self.pending);
        if text.is_empty() {
            return Ok(());
        }
        let start = truncate::one_line(&text, 200);
        match loose::parse(&text) {
            Ok(value) => emit(value, out),
            Err(_) if text.starts_with('<') => {
                let message = format!("the server sent a web page ({start}). Check the base URL.");
                return Err(ProviderError::fatal(message));
            }
            Err(error) => {
                let message = format!("the server sent broken JSON ({error}): {start}");
                return Err(ProviderError::transient(message));
            }
        }
        Ok(())
    }
}

fn emit(value: Value, out: &mut Vec<Frame>) {
    match value {
        Value::Array(events) => out.extend(events.into_iter().map(Frame::Event)),
        event => out.push(Frame::Event(event)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frames(body: &[u8], size: usize) -> Result<Vec<Frame>, ProviderError> {
        let mut frames = Frames::default();
        let mut out = Vec::new();
        body.chunks(size).try_for_each(|chunk| frames.push(chunk, &mut out))?;
        frames.finish(&mut out).map(|()| out)
    }

    #[test]
    fn every_framing_gives_the_same_event() {
        for body in [
            "\u{feff}: hello\r\nevent: x\r\ndata:{\"a\":\"é\"}\r\n\r\ndata: ping\n\n",
            "data: {\"a\":\ndata: \"é\"}\n\n",
            "data: {\"a\":\"é\"}",
            "{\"a\":\"é\"}\n",
            "[{\n  \"a\": \"é\"\n\n}]",
        ] {
            assert_eq!(frames(body.as_bytes(), 1), Ok(vec![Frame::Event(json!({"a": "é"}))]));
        }
    }

    #[test]
    fn an_emoji_that_is_split_between_events_arrives_whole() {
        let events = [r#""a\\\ud83d""#, "1", r#""\ude00\ud83e""#, r#""\udd80b""#];
        let body: String = events.map(|event| format!("data: {{\"t\":{event}}}\n\n")).concat();
        let expected = [json!("a\\"), json!(1), json!("😀"), json!("🦀b")];
        let expected = expected.map(|text| Frame::Event(json!({"t": text})));
        assert_eq!(frames(body.as_bytes(), 3).unwrap(), expected);
    }

    #[test]
    fn damage_depth_and_size_are_errors() {
        assert!(frames(b"data: {\"a\":\n\ndata: {}\n\n", 9).is_err());
        assert!(frames(&[vec![b'['; 999], vec![b']'; 999]].concat(), 99).is_err());
        let error = frames(&vec![b'x'; MAX_EVENT_BYTES + 1], 1 << 20).unwrap_err();
        assert!(error.message.contains("16 MB"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn splitting_changes_nothing(
            body in r#"(data: |error:|\n|\r\n|\{\}|\{"é":|1\}|\[DONE\]|:|<){0,12}"#,
            size in 1..9usize,
        ) {
            prop_assert_eq!(frames(body.as_bytes(), size), frames(body.as_bytes(), 999));
        }
    }
}
