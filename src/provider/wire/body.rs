//! A request as JSON. Each one repeats the whole conversation, so the text of all but its last
//! steps is kept from one to the next, and a step costs no more in a long run than in a short one.

use std::sync::Arc;

use serde_json::Value;

use super::{Wire, WireRequest, items};
use crate::protocol::Message;
use crate::provider::quirks::Quirks;
use crate::text::json::merge;

/// Enough steps to hold all that [`Wire::mark_end`] may change.
const OPEN_STEPS: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Body {
    /// All but the conversation.
    pub fields: Value,
    pub json: String,
}

/// Encodes requests, and keeps the JSON of earlier messages so that a step costs little.
#[derive(Debug, Default)]
pub struct Encoder {
    /// What, besides the messages, decided how they were written.
    author: String,
    quirks: Quirks,
    messages: Vec<Arc<Message>>,
    /// Their turns, each followed by a comma.
    json: String,
}

impl Encoder {
    pub fn encode(&mut self, wire: &dyn Wire, ask: &WireRequest) -> Body {
        let messages = &ask.request.messages;
        let mut starts = (1..messages.len()).rev().filter(|at| is_seam(&messages[at - 1..=*at]));
        let (old, new) = messages.split_at(starts.nth(OPEN_STEPS - 1).unwrap_or(0));
        let mut turns = wire.turns(ask, new);
        wire.mark_end(ask, &mut turns);
        let mut fields = wire.fields(ask);
        ask.quirks.trim(&mut fields);
        merge(&mut fields, ask.sampling.extra_body.clone().into());

        let mut json = format!("{{\"{}\":[", wire.list());
        write_each(&mut json, items(&fields[wire.list()]));
        // A short request on the side, as for a summary, leaves what is kept alone.
        if !old.is_empty() {
            json += self.settle(wire, ask, old);
        }
        write_each(&mut json, &turns);
        json.truncate(json.trim_end_matches(',').len());
        json.push(']');
        for (name, value) in fields.as_object().into_iter().flatten() {
            if name != wire.list() {
                json += &format!(",{}:{value}", Value::from(name.as_str()));
            }
        }
        json.push('}');
        Body { fields, json }
    }

    /// The turns of `messages`, of which only those that are new are written.
    fn settle(&mut self, wire: &dyn Wire, ask: &WireRequest, messages: &[Arc<Message>]) -> &str {
        let kept = self.messages.len();
        let is_same = |(a, b): (&Arc<Message>, &Arc<Message>)| Arc::ptr_eq(a, b) || a == b;
        let goes_on = (self.author.as_str(), &self.quirks) == (ask.author, ask.quirks)
            && (kept == messages.len()
                || messages.get(kept.max(1) - 1..=kept).is_some_and(is_seam))
            && self.messages.iter().zip(messages).all(is_same);
        if !goes_on {
            let author = ask.author.into();
            let quirks = ask.quirks.clone();
            *self = Self { author, quirks, ..Self::default() };
        }
        let new = &messages[self.messages.len()..];
        write_each(&mut self.json, &wire.turns(ask, new));
        self.messages.extend_from_slice(new);
        &self.json
    }
}

/// Whether every protocol starts a new turn between these two. Some join neighbours of one role,
/// and leave out a message with nothing in it.
fn is_seam(pair: &[Arc<Message>]) -> bool {
    let [before, after] = pair else { return false };
    let is_asked = match &**before {
        Message::User(user) => !user.text.trim().is_empty(),
        Message::Tool(_) => true,
        Message::Assistant(_) => false,
    };
    let Message::Assistant(reply) = &**after else { return false };
    is_asked && !(reply.calls.is_empty() && reply.text.trim().is_empty())
}

fn write_each<'a>(json: &mut String, values: impl IntoIterator<Item = &'a Value>) {
    json.extend(values.into_iter().map(|value| format!("{value},")));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::Adapter::{Anthropic, Chat, Gemini, Ollama, Responses};
    use crate::protocol::{AssistantMessage, Source, ToolCall, ToolResult, UserMessage};
    use crate::provider::Request;
    use crate::provider::quirks::Quirk;

    fn step(kind: u8, text: String, call_id: String) -> Vec<Message> {
        let reply = AssistantMessage { text: text.clone(), ..AssistantMessage::default() };
        match kind {
            0 => vec![Message::User(UserMessage::new(Source::Prompt, text))],
            1 => vec![Message::Assistant(reply)],
            _ => {
                let calls = vec![ToolCall { id: call_id.clone(), ..ToolCall::default() }];
                let result = ToolResult { call_id, text, ..ToolResult::default() };
                vec![Message::Assistant(AssistantMessage { calls, ..reply }), Message::Tool(result)]
            }
        }
    }

    fn in_one_piece(wire: &dyn Wire, ask: &WireRequest) -> Value {
        let mut body = wire.fields(ask);
        let mut turns = wire.turns(ask, &ask.request.messages);
        wire.mark_end(ask, &mut turns);
        body[wire.list()] = items(&body[wire.list()]).cloned().chain(turns).collect();
        body
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn what_is_kept_never_changes_a_request(
            steps in prop::collection::vec((0..4u8, "[a ,]{0,2}", 0..40usize), 1..20),
        ) {
            for wire in [Chat, Responses, Anthropic, Gemini, Ollama].map(crate::provider::wire::of) {
                let mut encoder = Encoder::default();
                let mut quirks = Quirks::default();
                let mut request = Request { system: "Be brief.".into(), ..Request::default() };
                for (number, (kind, text, upset)) in steps.iter().cloned().enumerate() {
                    // As by an undo, a summary, and a lesson from the server.
                    match upset {
                        0..4 => request.messages.truncate(upset * 3),
                        4 if !request.messages.is_empty() => drop(request.messages.remove(0)),
                        5 => quirks = quirks.with(Quirk::ShortIds),
                        _ => {}
                    }
                    let new = step(kind, text, format!("id{number}"));
                    request.messages.extend(new.into_iter().map(Arc::new));
                    let ask = WireRequest {
                        request: &request,
                        model: "m",
                        author: "m",
                        quirks: &quirks,
                        dialect: None,
                        reasons: false,
                        thinks_unasked: false,
                        context_window: 8192,
                        max_tokens: None,
                        parallel_calls: None,
                        reports_progress: false,
                        sampling: &Default::default(),
                        schema: None,
                    };
                    let sent: Value = serde_json::from_str(&encoder.encode(wire, &ask).json)?;
                    prop_assert_eq!(sent, in_one_piece(wire, &ask));
                }
            }
        }
    }
}
