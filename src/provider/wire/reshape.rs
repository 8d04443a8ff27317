//! Changes to a conversation that some models need, whatever the protocol.

use std::sync::Arc;

use crate::protocol::{AssistantMessage, Message, Source, ToolResult, UserMessage};
use crate::provider::Request;

const UNSEEN: &str = "\n[an image was left out, as this model cannot see images]";
const TOO_LARGE: &str = "\n[an image was left out, as the request was too large for the server]";

pub fn drop_images(request: &mut Request) {
    let with_images = request.messages.iter_mut().filter(|message| !message.images().is_empty());
    for message in with_images {
        let count = message.images().len();
        replace_images(message, count, UNSEEN);
    }
}

/// Keeps the newest images that fit into `room` bytes, and no more than `slots` of them.
pub fn limit_images(request: &mut Request, mut room: usize, mut slots: usize) {
    for message in request.messages.iter_mut().rev() {
        let mut excess = message.images().len();
        for image in message.images().iter().rev() {
            if slots == 0 || image.data.len() > room {
                break;
            }
            room -= image.data.len();
            slots -= 1;
            excess -= 1;
        }
        if excess > 0 {
            replace_images(message, excess, TOO_LARGE);
        }
    }
}

/// Puts `note` in the place of the first `count` images.
fn replace_images(message: &mut Arc<Message>, count: usize, note: &str) {
    if let Message::User(UserMessage { text, images, .. })
    | Message::Tool(ToolResult { text, images, .. }) = Arc::make_mut(message)
    {
        images.drain(..count);
        text.push_str(note);
    }
}

/// A reply that was cut off while thinking has neither text nor calls, and servers refuse it.
pub fn drop_empty_replies(request: &mut Request) {
    request.messages.retain(|message| match &**message {
        Message::Assistant(reply) => !reply.calls.is_empty() || !reply.text.trim().is_empty(),
        _ => true,
    });
}

/// Moves the images of each result that `may_hold` none to a message after the step's results.
pub fn lift_images(request: &mut Request, may_hold: impl Fn(&ToolResult) -> bool) {
    let mut images = Vec::new();
    let mut messages = std::mem::take(&mut request.messages).into_iter().peekable();
    while let Some(mut message) = messages.next() {
        if !message.images().is_empty()
            && matches!(&*message, Message::Tool(result) if !may_hold(result))
            && let Message::Tool(result) = Arc::make_mut(&mut message)
        {
            images.append(&mut result.images);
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
                last.environment = None;
                last.briefing = None;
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

#[test]
fn the_image_of_a_failed_call_follows_all_results_of_its_step() {
    use crate::protocol::{Image, Outcome};

    let image = Image { media_type: "image/png".into(), data: "AA".into() };
    let result =
        |outcome| ToolResult { outcome, images: vec![image.clone()], ..Default::default() };
    let messages = [Outcome::Failed, Outcome::Ok].map(|it| Arc::new(Message::Tool(result(it))));
    let mut request = Request { messages: messages.into(), ..Request::default() };
    lift_images(&mut request, |result| result.outcome == Outcome::Ok);
    let counts: Vec<_> = request.messages.iter().map(|message| message.images().len()).collect();
    assert_eq!(counts, [0, 1, 1]);
}

#[test]
fn joined_messages_tell_each_mode_once_and_in_order() {
    let told = |mode: &str| UserMessage {
        environment: Some(mode.into()),
        ..UserMessage::new(Source::Prompt, "Go")
    };
    let messages = ["plan", "auto"].map(|mode| Arc::new(Message::User(told(mode)))).into();
    let mut request = Request { messages, ..Request::default() };
    alternate(&mut request);
    let Message::User(joined) = &*request.messages[0] else { panic!("no user message") };
    assert_eq!(
        joined.full_text(),
        [told("plan").full_text(), told("auto").full_text()].join("\n\n")
    );
}
