//! Changes to a conversation that some models need, whatever the protocol.

use std::sync::Arc;

use crate::protocol::{AssistantMessage, Message, Source, ToolResult, UserMessage};
use crate::provider::Request;

const UNSEEN: &str = "\n[an image was left out, as this model cannot see images]";

pub fn drop_images(request: &mut Request) {
    for message in &mut request.messages {
        let has_images = match &**message {
            Message::User(user) => !user.images.is_empty(),
            Message::Tool(result) => !result.images.is_empty(),
            Message::Assistant(_) => false,
        };
        if has_images
            && let Message::User(UserMessage { text, images, .. })
            | Message::Tool(ToolResult { text, images, .. }) = Arc::make_mut(message)
        {
            images.clear();
            text.push_str(UNSEEN);
        }
    }
}

/// For protocols in which only the user can show an image: those of a step's results follow them.
pub fn lift_images(request: &mut Request) {
    let mut images = Vec::new();
    let mut messages = std::mem::take(&mut request.messages).into_iter().peekable();
    while let Some(message) = messages.next() {
        if let Message::Tool(result) = &*message {
            images.extend(result.images.iter().cloned());
        }
        request.messages.push(message);
        if !images.is_empty()
            && !matches!(messages.peek().map(|next| &**next), Some(Message::Tool(_)))
        {
            let caption = UserMessage::new(Source::Agent, "The images from the results above:");
            let images = std::mem::take(&mut images);
            request.messages.push(Arc::new(Message::User(UserMessage { images, ..caption })));
        }
    }
}

/// For chat templates in which the user and the model must take turns.
pub fn alternate(request: &mut Request) {
    for message in std::mem::take(&mut request.messages) {
        let Message::User(user) = &*message else {
            request.messages.push(message);
            continue;
        };
        match request.messages.last_mut().map(Arc::make_mut) {
            Some(Message::User(last)) => {
                last.text = format!("{}\n\n{}", last.full_text(), user.full_text());
                last.attachments.clear();
                last.images.extend(user.images.iter().cloned());
            }
            Some(Message::Tool(_)) => {
                let pause =
                    AssistantMessage { text: "(paused)".into(), ..AssistantMessage::default() };
                request.messages.extend([Arc::new(Message::Assistant(pause)), message]);
            }
            _ => request.messages.push(message),
        }
    }
}

/// Turns the system prompt into a user message, for chat templates without a system role. That
/// leaves two user messages in a row.
pub fn fold_system(request: &mut Request) {
    let system = UserMessage::new(Source::Agent, std::mem::take(&mut request.system));
    request.messages.insert(0, Arc::new(Message::User(system)));
}
