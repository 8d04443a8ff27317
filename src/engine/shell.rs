//! `!command`: the user runs something, and the model gets to see it.

use std::time::Duration;

use super::Engine;
use crate::protocol::{Attachment, Event, Intent, Level, Message};
use crate::protocol::{ShellCommand, Source, UserMessage};
use crate::tool;

/// The user is watching and can cancel, so this is only a backstop.
const TIMEOUT: Duration = Duration::from_secs(24 * 3600);

impl Engine {
    pub(super) async fn run_for_user(&mut self, script: &str) {
        let script = script.trim();
        if script.is_empty() {
            return self.frontend.notify(Level::Error, "Put a command after the `!`, as in `!ls`.");
        }
        let context = self.tool_context("shell", 1);
        let intent = Intent { tool: "bash".into(), subject: script.into(), ..Intent::default() };
        let call_id = context.call_id.clone();
        self.frontend.emit(Event::ToolStart { call_id, intent: Box::new(intent) });
        let command = ShellCommand { script: script.into(), cwd: self.config.folders.cwd.clone() };
        match self.attend_to_end(tool::run_script(command, TIMEOUT, context.clone())).await {
            Ok(output) => {
                let mut message = UserMessage::new(Source::Shell, format!("!{script}"));
                let text = context.mask_keys(output.text);
                message.attachments.push(Attachment { name: "output".into(), text });
                self.append(Message::User(message));
            }
            Err(error) => self.frontend.notify(Level::Error, format!("{error:#}")),
        }
    }
}
