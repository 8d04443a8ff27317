//! Asks before quitting kills background jobs.

use crate::protocol::Status;
use crate::text::human;

/// Remembers whether the user has been asked. Quitting again is their yes.
#[derive(Debug, Default)]
pub struct QuitGuard {
    has_asked: bool,
}

impl QuitGuard {
    /// What to ask instead of quitting, if anything.
    pub fn question(&mut self, status: &Status) -> Option<String> {
        let count = status.running_jobs();
        let asks = count > 0 && !std::mem::replace(&mut self.has_asked, true);
        let jobs = human::plural(count, "running job");
        if !asks {
            return None;
        }
        Some(format!("Quit and kill {jobs}? To confirm, quit again."))
    }
}
