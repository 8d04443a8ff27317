//! `!command`: the user runs something, and the model gets to see its output.

use anyhow::{Result, ensure};

use super::guarded;
use super::step::StepContext;
use crate::protocol::{Attachment, Event, Intent, Message, Source, UserMessage};
use crate::tool::{self, Access};

pub async fn run_for_user(work: StepContext<'_>, script: &str) -> Result<()> {
    let script = script.trim();
    ensure!(!script.is_empty(), "Put a command after the `!`, as in `!ls`.");
    let context = work.tool_context("shell", 1, Access::Full);
    let intent = Box::new(Intent { tool: "bash".into(), ..Intent::about(script) });
    context.frontend.emit(Event::ToolStart { call_id: context.call_id.clone(), intent });
    guarded::before_command(work.services, None).await;
    let command = context.command(script, context.cwd());
    let output = tool::run_for_user(command, context).await?;
    let mut message = UserMessage::new(Source::Shell, format!("!{script}"));
    message.attachments.push(Attachment { name: "output".into(), text: output.full_text() });
    work.conversation.append(Message::User(message));
    Ok(())
}
