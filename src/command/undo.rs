//! Commands that show what was changed, and take it back.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::definition::Command;
use crate::agent::Agent;
use crate::engine::Handler::{Careful, Look, Now};
use crate::engine::Response;
use crate::host::OrCancel;
use crate::protocol::{
    Answer, Coverage, Entry, FileChange, FileState, Question, QuestionKind, Reply,
};
use crate::session::Turn;
use crate::text::{human, truncate};
use crate::workspace::checkpoint::restore::{Obstacle, Restoration};
use crate::workspace::undo::{self, Parts};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/undo [files|conversation]",
        "Take back the last turn, with what its commands changed",
        Careful(|agent, part, cancel| Box::pin(undo(agent, part, cancel))),
    )
    .choices(|_| vec!["files".into(), "conversation".into()]),
    Command::new("/redo", "Reverse the last /undo", Careful(|agent, _, _| Box::pin(redo(agent)))),
    Command::new(
        "/diff",
        "Show all that this session changed",
        Look(|agent, _| Box::pin(diff(agent))),
    ),
    Command::new("/skip", "Run a waiting command without saving files for undo", Now(skip)),
];

const MAX_NAMED: usize = 20;

fn skip(agent: &Agent, _: &str) -> Result<Response> {
    ensure!(agent.workspace.skip_baseline(), "No command is waiting.");
    Ok(Response::Nothing)
}

async fn undo(agent: &Agent, part: &str, cancel: &CancellationToken) -> Result<Response> {
    let wanted = match part {
        "" => Parts { conversation: true, files: true },
        "files" => Parts { conversation: false, files: true },
        "conversation" => Parts { conversation: true, files: false },
        _ => bail!("Use /undo, /undo files or /undo conversation."),
    };
    let (turn, Parts { conversation, files }) =
        undo::latest_turn(agent.conversation.session().timeline().turns(), wanted)
            .map(|(turn, parts)| (turn.clone(), parts))
            .context("There is nothing to undo.")?;

    let mut done = Restoration::default();
    if files {
        let changes: Vec<_> = turn.changes().cloned().collect();
        let plan = agent.workspace.preview_undo(&changes).or_cancel(cancel).await?;
        let Some(chosen) = confirm(agent, &turn, &plan).or_cancel(cancel).await? else {
            return Response::text("Nothing was undone.");
        };
        let chosen: Vec<_> = chosen.iter().map(FileChange::reversed).collect();
        done = agent.workspace.undo(&chosen).await;
        done.skipped.extend(plan.skipped);
    }
    let prompt = truncate::one_line(turn.prompt(), 60);
    let mut lines = vec![format!("Undid \"{prompt}\". /redo brings it back.")];
    lines.extend(describe(agent, &done));
    lines.extend(gap(&turn).filter(|_| files));

    let summary = || agent.conversation.session().history().summary().map(String::from);
    let summary_before = summary();
    let changes = done.changes;
    agent.conversation.append(Entry::Undo { turn: turn.id(), conversation, files, changes });
    if summary() != summary_before {
        lines.push("The summary covered that turn, so the messages are back in its place.".into());
    }
    agent.conversation.replay();
    if conversation {
        agent.frontend.draft(turn.prompt());
    }
    Response::text(lines.join("\n"))
}

/// Returns the changes that the user leaves ticked, or `None` if they decline.
async fn confirm(agent: &Agent, turn: &Turn, plan: &Restoration) -> Option<Vec<FileChange>> {
    let named = || undo::worth_naming(&plan.changes);
    let options: Vec<_> = named().map(|change| label(agent, change)).collect();
    if options.is_empty() {
        return Some(Vec::new());
    }
    let title = format!("Undo \"{}\"?", truncate::one_line(turn.prompt(), 60));
    let lines = [title].into_iter().chain(left_alone(agent, &plan.skipped)).chain(gap(turn));
    let text = lines.collect::<Vec<_>>().join("\n");
    let question = Question { text, options: options.clone(), kind: QuestionKind::Checklist };
    let ticked: HashSet<_> = match agent.frontend.ask_questions(vec![question]).await {
        None | Some(Answer::Yes) => return Some(plan.changes.clone()),
        Some(Answer::Choices(choices)) => choices.into_iter().flatten().collect(),
        Some(_) => return None,
    };
    let spared = named().zip(&options).filter(|(_, option)| !ticked.contains(*option));
    Some(undo::sparing(&plan.changes, spared.map(|(change, _)| change)))
}

fn label(agent: &Agent, change: &FileChange) -> String {
    let verb = if change.after == FileState::Absent { "delete" } else { "restore" };
    let slash = if change.is_of_folder() { "/" } else { "" };
    format!("{verb} {}{slash}", agent.config().folders.show(&change.path))
}

/// Says what undo cannot know about `turn`.
fn gap(turn: &Turn) -> Option<String> {
    match turn.coverage() {
        Coverage::Named => None,
        Coverage::Scanned => Some(
            "Not covered: what commands did to ignored files, files over 10 MB, git's state, or \
             outside the project."
                .into(),
        ),
        Coverage::Unwatched => Some(
            "Not covered: what commands did unwatched, as in a background job or at a crash."
                .into(),
        ),
    }
}

fn describe(agent: &Agent, done: &Restoration) -> Vec<String> {
    let count = undo::worth_naming(&done.changes).count();
    let put_back = (count > 0).then(|| format!("Put back {}.", human::plural(count, "file")));
    put_back.into_iter().chain(left_alone(agent, &done.skipped)).collect()
}

fn left_alone(agent: &Agent, left: &[(PathBuf, Obstacle)]) -> Vec<String> {
    let named = left.iter().take(MAX_NAMED);
    let named = named
        .map(|(path, why)| format!("Left alone: {} ({why})", agent.config().folders.show(path)));
    let more = (left.len() > MAX_NAMED).then(|| format!("And {} more.", left.len() - MAX_NAMED));
    named.chain(more).collect()
}

async fn redo(agent: &Agent) -> Result<Response> {
    let undone = agent
        .conversation
        .session()
        .timeline()
        .last_undo()
        .map(|undo| undo.entry.changes().to_vec());
    let done = agent.workspace.undo(&undone.context("There is nothing to redo.")?).await;
    let lines = [vec!["Redone.".into()], describe(agent, &done)].concat();
    agent.conversation.append(Entry::Redo { changes: done.changes });
    agent.conversation.replay();
    Response::text(lines.join("\n"))
}

async fn diff(agent: &Agent) -> Result<Response> {
    let changes: Vec<_> = {
        let session = agent.conversation.session();
        session.all_records().iter().flat_map(|record| record.entry.changes()).cloned().collect()
    };
    let diffs = agent.workspace.diffs(&changes).await;
    if diffs.is_empty() {
        return Response::text("This session has changed no files.");
    }
    Ok(Response::Reply(Reply::Diffs { diffs }))
}
