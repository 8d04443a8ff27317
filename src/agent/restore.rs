//! Puts files back in such a way that the log is never behind the disk.

use std::collections::HashSet;

use tokio_util::sync::CancellationToken;

use super::Agent;
use super::step::StepContext;
use crate::protocol::{Entry, FileChange};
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
        let mut promise = None;
        let mut done = Restoration::default();
        if !changes.is_empty() {
            let session = self.conversation.session();
            let workspace = &self.services.workspace;
            promise =
                session.path().and_then(|log| workspace.promise_restore(log, session.next_id()));
        }
        // There may be hundreds of thousands, so the log's copy is the one that is kept.
        self.conversation.append(entry(changes));
        let record = self.conversation.session().all_records().last().cloned();
        let changes = record.as_ref().map_or(&[][..], |record| record.entry.changes());
        if !changes.is_empty() {
            done = self.services.workspace.restore(changes.to_vec()).await;
        }
        let failed: HashSet<_> = done.skipped.iter().map(|(path, _)| path).collect();
        let failed = changes.iter().filter(|change| failed.contains(&change.path));
        let changes: Vec<_> = failed.map(FileChange::reversed).collect();
        done.skipped.extend(skipped);
        let can_retry = done.can_be_retried();
        if can_retry || !changes.is_empty() {
            self.conversation.append(Entry::Unrestored { changes, can_retry });
        }
        drop(promise);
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
}
