//! Commands that show what was changed, and take back or recover single files.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::definition::{Command, menu, typed_path};
use crate::agent::{Agent, View};
use crate::engine::Handler::{Careful, Look};
use crate::engine::Response;
use crate::protocol::{Entry, FileChange, MenuItem, Record, Reply};
use crate::text::truncate;
use crate::workspace::checkpoint::plan::Restoration;
use crate::workspace::ownership;
use crate::workspace::review::Reversal;
use crate::workspace::worktree::Worktree;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/diff [turn]",
        "Review all that this session changed, or its last turn",
        Look(|view, scope| Box::pin(diff(view, scope))),
    )
    .choices(|_| vec!["turn".into(), "session".into()]),
    Command::new(
        "/recover [PATH]",
        "Bring back a file that an undo or a fresh attempt took away",
        Careful(|agent, which, _| Box::pin(recover(agent, which))),
    ),
];

const MAX_LISTED: usize = 200;
const MAX_QUOTED_BYTES: usize = 2000;

fn session_changes(view: &View) -> Vec<FileChange> {
    let changes =
        ownership::since_commits(view.session().all_records(), &view.config().folders.project);
    without_merges(view, changes)
}

/// In a worktree, what `/merge` did to the project only repeats the work.
fn without_merges(view: &View, mut changes: Vec<FileChange>) -> Vec<FileChange> {
    if let Some(worktree) = Worktree::current(&view.config().folders) {
        changes.retain(|change| !change.not_ours || change.path.starts_with(&worktree.path));
    }
    changes
}

/// The changes of the last turn that made any, and of the reverts since.
fn turn_changes(view: &View) -> Vec<FileChange> {
    let session = view.session();
    let turns: Vec<_> = session.timeline().turns().iter().filter(|turn| turn.in_files).collect();
    let last = turns.iter().rposition(|turn| !turn.is_revert() && turn.changes().next().is_some());
    let turns = &turns[last.unwrap_or(turns.len())..];
    without_merges(view, turns.iter().flat_map(|turn| turn.changes()).cloned().collect())
}

async fn diff(view: &View, scope: &str) -> Result<Response> {
    let (changes, subject) = match scope {
        "turn" => (turn_changes(view), "The last turn"),
        _ => (session_changes(view), "This session"),
    };
    let diffs = view.workspace().diffs(&changes).await;
    if diffs.is_empty() {
        let is_commit = |record: &Arc<Record>| matches!(record.entry, Entry::Commit { .. });
        let has_committed = scope != "turn" && view.session().all_records().iter().any(is_commit);
        let since = if has_committed { " since /commit" } else { "" };
        return Response::text(format!("{subject} has changed no files{since}."));
    }
    Ok(Response::Reply(Reply::Diffs { diffs }))
}

/// Reverts the hunk or file of a review that has `id`.
pub(super) async fn revert(agent: &mut Agent, id: &str) -> Result<Response> {
    let mut found = agent.workspace().preview_revert(&turn_changes(agent), id).await?;
    if found.is_none() {
        found = agent.workspace().preview_revert(&session_changes(agent), id).await?;
    }
    let Reversal { diff, is_whole_file, plan } =
        found.context("That change is no longer there. /diff shows what is.")?;
    let path = &require_possible(agent, &plan)?.path;
    let name = agent.config().folders.show(path);
    let text = match diff.first_line() {
        Some(line) if !is_whole_file => {
            let is_secret = agent.gate().policy().hides(path);
            let hunk = agent.services().secrets.mask(if is_secret {
                String::new()
            } else {
                diff.hunks.to_string()
            });
            let hunk = truncate::middle(&hunk, MAX_QUOTED_BYTES);
            format!("The change at line {line} of {name} was rejected and reverted\n{hunk}")
        }
        _ => format!("The changes to {name} were rejected and reverted"),
    };
    carry_out(agent, plan, text).await
}

fn require_possible<'a>(view: &View, plan: &'a Restoration) -> Result<&'a FileChange> {
    if let Some((path, why)) = plan.skipped.first() {
        bail!("Left alone: {} ({why})", view.config().folders.show(path));
    }
    plan.changes.first().context("The file is that way already.")
}

async fn carry_out(agent: &mut Agent, plan: Restoration, text: String) -> Result<Response> {
    let done = agent.restore(plan, |changes| Entry::Revert { text, changes }).await;
    require_possible(agent, &done)?;
    Response::text("/undo takes that back.")
}

/// Whether the first of `records` put files back. Before a fresh attempt, that is logged as a plain
/// change.
fn takes_back(records: &[Arc<Record>]) -> bool {
    let entry = |at: usize| records.get(at).map(|record| &record.entry);
    matches!(
        (entry(0), entry(1)),
        (Some(Entry::Undo { .. } | Entry::Redo { .. } | Entry::Revert { .. }), _)
            | (Some(Entry::Changes { .. }), Some(Entry::Attempt { .. } | Entry::Unrestored { .. }))
    )
}

async fn recover(agent: &mut Agent, which: &str) -> Result<Response> {
    let folders = &agent.config().folders;
    let removed: Vec<_> = {
        let session = agent.session();
        let records = session.all_records();
        let steps = (0..records.len())
            .rev()
            .filter(|at| takes_back(&records[*at..]))
            .map(|at| &records[at]);
        let removed = steps.flat_map(|step| step.entry.changes().iter().map(|it| (step.id, it)));
        removed
            .filter(|(_, it)| it.before.hash().is_some())
            .map(|(id, it)| (id, it.clone()))
            .collect()
    };
    // The record's id tells several versions of one file apart.
    let name = |(id, change): &(u64, FileChange)| format!("{}@{id}", folders.show(&change.path));
    if which.is_empty() {
        ensure!(!removed.is_empty(), "No undo in this session has removed a file.");
        let item = |version| MenuItem { value: name(version), ..MenuItem::default() };
        let items = removed.iter().take(MAX_LISTED).map(item).collect();
        return menu("Removed or replaced by undo, the latest first", "/recover", items);
    }
    let path = typed_path(agent, which);
    let found = removed.iter().find(|version| version.1.path == path || name(version) == which);
    let (_, change) = found
        .with_context(|| format!("No undo has removed {which}. /recover lists what it did."))?;
    let plan = agent.workspace().preview_recovery(change.clone()).await;
    require_possible(agent, &plan)?;
    let text = format!("An undone version of {} was recovered", folders.show(&change.path));
    carry_out(agent, plan, text).await
}
