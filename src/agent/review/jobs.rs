//! Keeps a run that nothing follows from ending without word of its jobs.

use crate::agent::step::StepContext;
use crate::protocol::{Note, ToolKind};

#[derive(Default)]
pub struct JobReview {
    has_objected: bool,
}

impl JobReview {
    /// What to tell the model, if it must go on. Elsewhere the end of a job reaches it later.
    pub fn objection(&mut self, work: &StepContext) -> Option<Vec<Note>> {
        if work.services.frontend.is_attended() {
            return None;
        }
        let mut notes = work.services.jobs.take_news();
        if !notes.iter().any(|note| matches!(note, Note::JobFinished { .. })) {
            notes.clear();
        }
        let jobs = work.services.jobs.list_running();
        if !jobs.is_empty() && !self.has_objected && work.step.preamble.tools.has(ToolKind::Job) {
            self.has_objected = true;
            notes.push(Note::JobsLeftRunning { jobs });
        }
        if notes.is_empty() { None } else { Some(notes) }
    }
}
