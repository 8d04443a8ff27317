//! Starting afresh after an attempt has failed its check. It rests on undo, and so needs no git.

use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::Agent;
use super::activity::Activity;
use super::check::Failure;
use super::limits::Halt;
use crate::protocol::{Coverage, Entry, Termination};
use crate::workspace::Reach;

/// Fails unless what commands do to the project can be taken back.
pub async fn require_undo(agent: &Agent, cancel: &CancellationToken) -> Result<(), Halt> {
    let change = agent.workspace.begin_change(&[], Reach::Anything, cancel).await?;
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
    agent: &Agent,
    since: u64,
    number: u32,
    failure: &Failure,
) -> Result<(), Halt> {
    let give_up = |why: &str| {
        let error = format!("The check {}\nThere is no further attempt, as {why}.", failure.line());
        Err(Halt::new(Termination::CheckFailed, error))
    };
    let activity = Activity::since(agent, since);
    if activity.has_unwatched() {
        return give_up("a command ran unwatched, as a background job does, and cannot be undone");
    }
    let changes: Vec<_> = activity.changes().cloned().collect();
    let plan = agent.workspace.preview_undo(&changes).await;
    // A new folder stays if a command has put build output in it, such as a cache.
    let is_file = |(path, _): &&(PathBuf, _)| !path.is_dir();
    let skipped = if plan.skipped.iter().any(|it| is_file(&it)) {
        plan.skipped
    } else {
        let entry = |changes| Entry::Changes { changes, coverage: Coverage::Named };
        agent.restore(plan, entry).await.skipped
    };
    if let Some((path, obstacle)) = skipped.iter().find(is_file) {
        let name = agent.config().folders.show(path);
        return give_up(&format!("{name} cannot be put back ({obstacle})"));
    }
    agent.conversation.append(Entry::Attempt { number, since });
    agent.conversation.tell_model(format!(
        "An earlier attempt at this task was undone, because the check {}\nDo the task again.",
        failure.line()
    ));
    Ok(())
}
