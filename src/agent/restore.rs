//! Puts files back in such a way that the log is never behind the disk.

use std::collections::HashSet;

use tokio_util::sync::CancellationToken;

use super::Agent;
use super::step::StepContext;
use crate::protocol::{Entry, FileChange, GitHead};
use crate::workspace::checkpoint::plan::Restoration;

impl StepContext<'_> {
    /// Logs the `entry` for a plan, and then carries the plan out. If the process is killed in
    /// between, the next start does the rest. The future must not be dropped.
    pub async fn restore(
        &mut self,
        plan: Restoration,
        entry: impl FnOnce(Vec<FileChange>) -> Entry,
    ) -> Restoration {
        let Restoration { changes, skipped } = plan;
        if changes.is_empty() {
            self.conversation.append(entry(Vec::new()));
            return Restoration { changes, skipped };
        }
        let _promise = {
            let session = self.conversation.session();
            session
                .path()
                .and_then(|log| self.services.workspace.promise_restore(log, session.next_id()))
        };
        self.conversation.append(entry(changes.clone()));
        let mut done = self.services.workspace.restore(changes.clone()).await;
        if !done.skipped.is_empty() {
            let failed: HashSet<_> = done.skipped.iter().map(|(path, _)| path).collect();
            let failed = changes.iter().filter(|change| failed.contains(&change.path));
            let changes = failed.map(FileChange::reversed).collect();
            self.conversation.append(Entry::Unrestored { changes });
        }
        done.skipped.extend(skipped);
        done
    }
}

impl Agent {
    /// Restores files for a command. Nothing cancels that half way.
    pub async fn restore(
        &mut self,
        plan: Restoration,
        entry: impl FnOnce(Vec<FileChange>) -> Entry,
    ) -> Restoration {
        self.context(&CancellationToken::new()).restore(plan, entry).await
    }

    /// Logs it if `HEAD` is no longer where it was, so that an undo can say so.
    pub fn note_head_move(&mut self, before: Option<GitHead>) {
        if let Some(from) = before.filter(|before| Some(before) != self.git_head().as_ref()) {
            self.conversation.append(Entry::HeadMoved { from });
        }
    }
}
