//! Starting afresh after an attempt has failed its check. It rests on undo, and so needs no git.

use std::path::PathBuf;

use super::check::Failure;
use crate::agent::activity::Activity;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::protocol::{Coverage, Entry, Note, Termination};
use crate::workspace::Reach;

/// Fails unless what commands do to the project can be taken back.
pub async fn require_undo(work: &StepContext<'_>) -> Result<(), Halt> {
    let change = work.services.workspace.begin_change(&[], Reach::Anything, work.cancel).await?;
    if change.finish().await.coverage == Coverage::Unwatched {
        return Err(Halt::error(
            "Not started: undo does not cover this project, so a failed attempt could not be put \
             back. Work in a project folder that it covers, or use --attempts 1.",
        ));
    }
    Ok(())
}

/// Puts back the files that were changed from the record `since` on, and has attempt `number`
/// start without those records. If a file cannot be put back, none is.
pub async fn start_afresh(
    work: &mut StepContext<'_>,
    since: u64,
    number: u32,
    failure: &Failure,
) -> Result<(), Halt> {
    let give_up = |why: &str| {
        let error = format!("The check {}\nThere is no further attempt, as {why}.", failure.line());
        Err(Halt::new(Termination::CheckFailed, error))
    };
    let activity = Activity::since(work.conversation, since);
    if activity.has_unwatched() {
        return give_up("a command ran unwatched, as a background job does, and cannot be undone");
    }
    let changes: Vec<_> = activity.changes().cloned().collect();
    let plan = work.services.workspace.preview_undo(&changes).await;
    // A new folder stays if a command has put build output in it, such as a cache.
    let is_file = |(path, _): &&(PathBuf, _)| !path.is_dir();
    let skipped = if plan.skipped.iter().any(|it| is_file(&it)) {
        plan.skipped
    } else {
        let entry = |changes| Entry::Changes { changes, coverage: Coverage::Named };
        work.restore(plan, entry).await.skipped
    };
    if let Some((path, obstacle)) = skipped.iter().find(is_file) {
        let name = work.step.config.folders.show(path);
        return give_up(&format!("{name} cannot be put back ({obstacle})"));
    }
    work.conversation.append(Entry::Attempt { number, since });
    work.conversation.tell_model(vec![Note::AttemptUndone { failure: failure.line() }]);
    Ok(())
}
