//! `!command`: the user runs something, and the model gets to see its output.

use std::time::Duration;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::protocol::{Attachment, Event, Intent, Message, ShellCommand, Source, UserMessage};
use crate::tool;

/// The user is watching and can cancel, so this is only a backstop.
const TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub async fn run_for_user(agent: &Agent, script: &str, cancel: &CancellationToken) -> Result<()> {
    let script = script.trim();
    ensure!(!script.is_empty(), "Put a command after the `!`, as in `!ls`.");
    let context = agent.tool_context("shell", 1, cancel);
    let intent = Box::new(Intent { tool: "bash".into(), ..Intent::about(script) });
    agent.frontend.emit(Event::ToolStart { call_id: context.call_id.clone(), intent });
    let command = ShellCommand::new(script, context.cwd());
    let output = tool::run_script(command, TIMEOUT, context).await?;
    let mut message = UserMessage::new(Source::Shell, format!("!{script}"));
    let text = agent.mask_keys(output.text);
    message.attachments.push(Attachment { name: "output".into(), text });
    agent.conversation.append(Message::User(message));
    Ok(())
}
