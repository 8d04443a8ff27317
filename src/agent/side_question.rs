//! `/btw`: a question that is answered from the conversation, and never becomes part of it.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use tokio_util::sync::CancellationToken;

use super::conversation::Mail;
use super::step::Purpose;
use super::view::View;
use crate::protocol::{Message, Source, UserMessage};
use crate::provider::http::retry::Retries;
use crate::provider::{Request, ToolChoice};

const INTRODUCTION: &str = "The user asks this on the side. Answer briefly from what you know \
                            already, call no tool, and do not go on with the task.";

impl View {
    /// The request starts as the next one would, tools included, so that the server's cache holds.
    pub async fn ask_on_the_side(&self, question: &str) -> Result<String> {
        let step = self.step();
        let mut request = Request { tool_choice: ToolChoice::None, ..self.request() };
        drop_open_calls(&mut request.messages);
        let text = self.services().secrets.mask(format!("{INTRODUCTION}\n\n{question}"));
        request.messages.push(Message::User(UserMessage::new(Source::Agent, text)).into());
        let retries = Retries::new(step.config.settings.retries).at_most(1);
        let never = CancellationToken::new();
        let (asked, charge) = step.ask(&request, Purpose::Aside, retries, &never, drop).await;
        if let Some(charge) = charge {
            _ = self.mailbox.send(Mail::Entry(charge));
            self.frontend().status_changed();
        }
        let answer = asked?.map_err(|error| anyhow!(error.message))?.text;
        ensure!(!answer.trim().is_empty(), "The model gave no answer. Ask it in a prompt instead.");
        Ok(answer)
    }
}

/// Servers refuse a conversation that goes on while a call has no result.
fn drop_open_calls(messages: &mut Vec<Arc<Message>>) {
    let Some(at) = messages.iter().rposition(|it| !matches!(**it, Message::Tool(_))) else {
        return;
    };
    if matches!(&*messages[at], Message::Assistant(reply) if reply.calls.len() >= messages.len() - at)
    {
        messages.truncate(at);
    }
}
