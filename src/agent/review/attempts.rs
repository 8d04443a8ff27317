//! Starting afresh after an attempt has failed its check. It rests on undo.

use std::path::PathBuf;

use crate::agent::activity::Activity;
use crate::agent::limits::Halt;
use crate::agent::step::StepContext;
use crate::protocol::{Coverage, Entry, Level, Note, Termination};
use crate::text::human;
use crate::workspace::Reach;
use crate::workspace::checkpoint::plan::Restoration;

const MAX_NAMED: usize = 20;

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
    failure: &str,
) -> Result<(), Halt> {
    let give_up = |why: &str| {
        let error = format!("The check {failure}\nThere is no further attempt, as {why}.");
        Err(Halt::new(Termination::CheckFailed, error))
    };
    work.services.jobs.end_those_of_run().await;
    work.conversation.append_changes(work.services.workspace.take_job_changes().await);
    let activity = Activity::since(work.conversation, since);
    if activity.has_unwatched() {
        return give_up("a command ran unwatched, and cannot be undone");
    }
    let changes: Vec<_> = activity.changes().cloned().collect();
    let plan = work.services.workspace.preview_undo(changes).await;
    // A new folder stays if a command has put build output in it, such as a cache.
    let is_file = |(path, _): &&(PathBuf, _)| !path.is_dir();
    let done = if plan.skipped.iter().any(|it| is_file(&it)) {
        Restoration { changes: Vec::new(), ..plan }
    } else {
        work.restore(plan, |changes| Entry::Changes { changes, coverage: Coverage::Named }).await
    };
    if let Some((path, obstacle)) = done.skipped.iter().find(is_file) {
        let name = work.step.config.folders.show(path);
        return give_up(&format!("{name} cannot be put back ({obstacle})"));
    }
    work.conversation.append(Entry::Attempt { number, since });
    let workspace = &work.services.workspace;
    let names = workspace.file_names(done.changes.iter().filter(|it| it.before.hash().is_some()));
    let mut lines = Vec::new();
    if !names.is_empty() {
        let names = human::some_of(names, MAX_NAMED);
        lines.push(format!("Taken back: {names}. /recover PATH brings one back."));
    }
    lines.extend(restore_git(work, since).await);
    if !lines.is_empty() {
        work.services.frontend.notify(Level::Info, lines.join("\n"));
    }
    work.conversation.tell_model(vec![Note::AttemptUndone { failure: failure.into() }]);
    Ok(())
}

/// Brings back what was discarded in git from the record `since` on. Returns lines that name that,
/// and the commits and branches that stay.
async fn restore_git(work: &mut StepContext<'_>, since: u64) -> Vec<String> {
    let mut changes = Vec::new();
    let mut head = None;
    for record in work.conversation.session().all_records().iter().filter(|it| it.id >= since) {
        changes.extend_from_slice(record.entry.git_changes());
        if let Entry::HeadMoved { from } = &record.entry {
            head.get_or_insert_with(|| from.clone());
        }
    }
    let workspace = &work.services.workspace;
    let done = workspace.restore_git(workspace.preview_git_undo(&changes).await).await;
    if !done.changes.is_empty() {
        work.conversation.append(Entry::GitChanged { changes: done.changes.clone() });
    }
    workspace.describe_git(&done, &changes, head).await
}
