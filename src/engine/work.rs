//! What goes on beside the conversation: the checklist, jobs, subagents and pages seen.

use super::Engine;
use crate::protocol::{Message, Outcome, Source, UserMessage, WorkItem};
use crate::tool::budget::Spill;

impl Engine {
    /// For a change of session. Jobs go on, as the user may still want their server.
    pub(super) fn forget_work(&mut self) {
        self.todo.clear();
        self.tasks.forget();
        self.shared.visits.forget();
        let saved_as = self.session.is_saved().then(|| self.session.id());
        self.shared.spill = Spill::new(&self.config.folders, saved_as);
    }

    pub(super) fn learn_work(&mut self, message: &Message) {
        match message {
            // A subagent's prompt was written by a model.
            Message::User(UserMessage {
                source: Source::Prompt | Source::Steering, text, ..
            }) if !self.is_subagent => {
                self.shared.visits.vouch_for(text);
            }
            Message::Tool(result) => {
                if result.tool == "web_search" && result.outcome == Outcome::Ok {
                    self.shared.visits.vouch_for(&result.text);
                }
                if let Some(todo) = &result.detail.todo {
                    self.todo.clone_from(todo);
                }
                if let Some(task) = &result.detail.task {
                    self.tasks.note(task);
                }
            }
            _ => {}
        }
    }

    pub(super) fn work(&self) -> Vec<WorkItem> {
        [self.shared.jobs.items(), self.tasks.items()].concat()
    }

    pub(super) fn tell_of_jobs(&mut self) {
        let news = self.shared.jobs.take_news();
        if !news.is_empty() {
            let text = self.mask_keys(news.join("\n"));
            self.append(Message::User(UserMessage::new(Source::Agent, text)));
        }
    }
}
