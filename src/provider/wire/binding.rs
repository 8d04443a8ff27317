//! Some models tie a thinking block to the system prompt, the tools and every message before it,
//! and refuse the block once any of those has changed. So each reply keeps a digest of the request
//! that it answered, which tells the stale blocks from those that are still good.

use std::sync::Arc;

use blake3::{Hash, Hasher};
use serde_json::json;

use crate::protocol::Message;
use crate::provider::Request;

/// The digests of a conversation, kept from one request to the next so that a step costs little.
#[derive(Debug, Default)]
pub struct Bindings {
    preamble: Option<Hash>,
    links: Vec<Link>,
}

#[derive(Debug)]
struct Link {
    message: Arc<Message>,
    /// The message without its thinking, if that is stale.
    unsealed: Option<Arc<Message>>,
    /// This covers everything up to and including the message.
    digest: Hash,
}

impl Bindings {
    /// Takes `request` in, and returns the digest that its reply is to keep.
    pub fn follow(&mut self, request: &Request) -> String {
        let preamble = blake3::hash(json!([request.system, request.tools]).to_string().as_bytes());
        if self.preamble.replace(preamble) != Some(preamble) {
            self.links.clear();
        }
        let is_same = |(link, message): &(&Link, &Arc<Message>)| {
            Arc::ptr_eq(&link.message, message) || link.message == **message
        };
        let kept = self.links.iter().zip(&request.messages).take_while(is_same).count();
        self.links.truncate(kept);
        let mut digest = self.links.last().map_or(preamble, |link| link.digest);
        for message in request.messages.iter().skip(kept) {
            let unsealed = unsealed_if_stale(message, &short(digest));
            digest = extend(digest, message);
            self.links.push(Link { message: message.clone(), unsealed, digest });
        }
        short(digest)
    }

    /// Leaves the stale thinking out of the request that was last followed.
    pub fn drop_stale(&self, request: &mut Request) {
        for (message, link) in request.messages.iter_mut().zip(&self.links) {
            if let Some(unsealed) = &link.unsealed {
                *message = unsealed.clone();
            }
        }
    }
}

/// A reply that was stored without a digest may still be good, so the server is left to judge it.
fn unsealed_if_stale(message: &Message, digest: &str) -> Option<Arc<Message>> {
    let Message::Assistant(reply) = message else { return None };
    reply.sealed.as_ref().filter(|sealed| !sealed.after.is_empty() && sealed.after != digest)?;
    let mut reply = reply.clone();
    reply.sealed = None;
    Some(Arc::new(Message::Assistant(reply)))
}

/// Only what the server is sent of a message counts, apart from its thinking.
fn extend(digest: Hash, message: &Message) -> Hash {
    let sent = match message {
        Message::User(user) => json!([user.full_text(), user.images]),
        Message::Tool(result) => json!([result.call_id, result.text, result.images]),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| json!([call.id, call.name, call.arguments]));
            json!([reply.text, calls.collect::<Vec<_>>()])
        }
    };
    Hasher::new().update(digest.as_bytes()).update(sent.to_string().as_bytes()).finalize()
}

fn short(digest: Hash) -> String {
    format!("{:.16}", digest.to_hex().as_str())
}
