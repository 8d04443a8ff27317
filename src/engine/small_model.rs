//! Help that only a model without native tool calls gets. Such a model is usually small, and
//! makes up the names of files and folders.

use std::path::Path;

use super::Engine;
use crate::host::walk;
use crate::protocol::{AssistantMessage, Message, Source, UserMessage};

impl Engine {
    /// Opens a conversation with the real names. In the system prompt they would go stale.
    pub(super) fn show_folder(&mut self) {
        let is_first = self.session.history().items().is_empty();
        let can_look = !self.is_bare() && self.offered_tools().find("read").is_ok();
        if is_first && can_look && self.model.uses_text_protocol() {
            let names = walk::overview(&self.config.folders.cwd);
            let text = format!("The working folder holds: {names}");
            self.append(Message::User(UserMessage::new(Source::Agent, text)));
        }
    }

    /// It repeats an invented folder whatever the error says, so the call itself is corrected. That
    /// is safe for tools that need the file to exist. The reply's `raw` keeps what was written.
    pub(super) fn mend_paths(&self, reply: &mut AssistantMessage) {
        if !self.model.uses_text_protocol() {
            return;
        }
        let folders = &self.config.folders;
        let calls = reply.calls.iter_mut().filter(|call| matches!(&*call.name, "read" | "edit"));
        for path in calls.filter_map(|call| call.arguments.get_mut("path")) {
            let given = Path::new(path.as_str().unwrap_or_default());
            let is_invented = given.is_absolute() && !given.starts_with(&folders.project);
            // If only the file is made up, the error then tells what its folder holds.
            let by_folder =
                || Some(folders.without_invented_prefix(given.parent()?)?.join(given.file_name()?));
            let meant = folders.without_invented_prefix(given).or_else(by_folder);
            if let Some(meant) = meant.filter(|_| is_invented) {
                *path = folders.show(&meant).into();
            }
        }
    }
}
