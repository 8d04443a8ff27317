//! Commands that show what was changed, and take it back.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;

use super::Command;
use crate::checkpoint;
use crate::checkpoint::restore::{self, Obstacle, Sorted};
use crate::engine::Handler::{Idle, Now};
use crate::engine::{Engine, Response};
use crate::protocol::{Answer, Coverage, Entry, Event, FileChange, FileState};
use crate::protocol::{Question, QuestionKind, Reply};
use crate::session::Turn;
use crate::text::diff::Diff;
use crate::text::{human, truncate};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/undo [files|conversation]",
        "Take back the last turn, with what its commands changed",
        Idle(|engine, part| Box::pin(undo(engine, part))),
    )
    .choices(|_| vec!["files".into(), "conversation".into()]),
    Command::new("/redo", "Reverse the last /undo", Idle(|engine, _| Box::pin(redo(engine)))),
    Command::new(
        "/diff",
        "Show all that this session changed",
        Idle(|engine, _| Box::pin(diff(engine))),
    ),
    Command::new("/skip", "Run a waiting command without saving files for undo", Now(skip)),
];

const MOST_NAMED: usize = 20;
const MOST_DIFFS: usize = 500;

fn skip(engine: &mut Engine, _: &str) -> Result<Response> {
    ensure!(engine.skip_baseline(), "No command is waiting.");
    Ok(Response::Nothing)
}

async fn undo(engine: &mut Engine, part: &str) -> Result<Response> {
    let (conversation, files) = match part {
        "" => (true, true),
        "files" => (false, true),
        "conversation" => (true, false),
        _ => bail!("Use /undo, /undo files or /undo conversation."),
    };
    let parts = |turn: &Turn| (conversation && turn.in_conversation, files && turn.in_files);
    let mut turns = engine.session.timeline().turns().iter().rev();
    let turn =
        turns.find(|turn| parts(turn) != (false, false)).context("There is nothing to undo.")?;
    let (turn, (conversation, files)) = (turn.clone(), parts(turn));

    let mut done = Sorted::default();
    if files {
        let (changes, store) = (checkpoint::inverse(turn.changes()), engine.watcher().store);
        let plan = engine.attend(spawn_blocking(move || restore::plan(&store, changes))).await??;
        let Some(chosen) = preview(engine, &turn, &plan).await? else {
            return Response::text("Nothing was undone.");
        };
        done = apply(engine, chosen).await?;
        done.left.extend(plan.left);
    }
    let mut text = report(engine, &done);
    text.extend(gap(&turn).filter(|_| files));
    text.insert(
        0,
        format!("Undid \"{}\". /redo brings it back.", truncate::one_line(turn.prompt(), 60)),
    );
    let summary = engine.session.history().summary().map(String::from);
    engine.append(Entry::Undo { turn: turn.id(), conversation, files, changes: done.changes });
    if summary.as_deref() != engine.session.history().summary() {
        text.push("The summary covered that turn, so the messages are back in its place.".into());
    }
    engine.replay_session();
    if conversation {
        engine.frontend.emit(Event::Reply { reply: Reply::Draft { text: turn.prompt().into() } });
    }
    Response::text(text.join("\n"))
}

/// The changes that the user leaves ticked. `None` if they decline.
async fn preview(
    engine: &mut Engine,
    turn: &Turn,
    plan: &Sorted,
) -> Result<Option<Vec<FileChange>>> {
    let options: Vec<_> = listed(&plan.changes).map(|change| label(engine, change)).collect();
    if options.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let title = format!("Undo \"{}\"?", truncate::one_line(turn.prompt(), 60));
    let lines = [title].into_iter().chain(left_alone(engine, &plan.left)).chain(gap(turn));
    let text = lines.collect::<Vec<_>>().join("\n");
    let question = Question { text, options: options.clone(), kind: QuestionKind::Checklist };
    let ticked: HashSet<_> = match engine.ask(vec![question]).await? {
        None | Some(Answer::Yes) => return Ok(Some(plan.changes.clone())),
        Some(Answer::Choices(choices)) => choices.into_iter().flatten().collect(),
        Some(_) => return Ok(None),
    };
    let spared =
        listed(&plan.changes).zip(&options).filter(|(_, option)| !ticked.contains(*option));
    // A folder stays as it is for the sake of anything in it that does.
    let spared: HashSet<_> = spared.flat_map(|(c, _)| c.path.ancestors()).collect();
    Ok(Some(plan.changes.iter().filter(|c| !spared.contains(c.path.as_path())).cloned().collect()))
}

/// Of `changes`, which are in the order of their paths, those that people care about: a folder
/// goes without saying if something in it is named.
fn listed(changes: &[FileChange]) -> impl Iterator<Item = &FileChange> {
    let next = changes.iter().skip(1).map(Some).chain([None]);
    let is_implied = |change: &FileChange, next: Option<&FileChange>| {
        change.is_of_folder() && next.is_some_and(|next| next.path.starts_with(&change.path))
    };
    changes
        .iter()
        .zip(next)
        .filter(move |(c, next)| !is_implied(c, *next))
        .map(|(change, _)| change)
}

fn label(engine: &Engine, change: &FileChange) -> String {
    let verb = if change.after == FileState::Absent { "delete" } else { "restore" };
    let slash = if change.is_of_folder() { "/" } else { "" };
    format!("{verb} {}{slash}", engine.config.folders.show(&change.path))
}

/// What undo cannot know about `turn`.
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

/// Never abandoned half way, so that what was done is always logged.
async fn apply(engine: &mut Engine, changes: Vec<FileChange>) -> Result<Sorted> {
    let (store, root) = (engine.watcher().store, engine.config.folders.project.clone());
    Ok(spawn_blocking(move || restore::apply(&store, &root, changes)).await?)
}

fn report(engine: &Engine, done: &Sorted) -> Vec<String> {
    let count = listed(&done.changes).count();
    let put_back = (count > 0).then(|| format!("Put back {}.", human::plural(count, "file")));
    put_back.into_iter().chain(left_alone(engine, &done.left)).collect()
}

fn left_alone(engine: &Engine, left: &[(PathBuf, Obstacle)]) -> Vec<String> {
    let named = left.iter().take(MOST_NAMED);
    let named = named
        .map(|(path, why)| format!("Left alone: {} ({why})", engine.config.folders.show(path)));
    let more = (left.len() > MOST_NAMED).then(|| format!("And {} more.", left.len() - MOST_NAMED));
    named.chain(more).collect()
}

async fn redo(engine: &mut Engine) -> Result<Response> {
    let undo = engine.session.timeline().last_undo().context("There is nothing to redo.")?;
    let done = apply(engine, checkpoint::inverse(undo.entry.changes())).await?;
    let text = [vec!["Redone.".into()], report(engine, &done)].concat();
    engine.append(Entry::Redo { changes: done.changes });
    engine.replay_session();
    Response::text(text.join("\n"))
}

async fn diff(engine: &mut Engine) -> Result<Response> {
    let records = engine.session.all_records().iter();
    let mut changes = checkpoint::net(records.flat_map(|record| record.entry.changes()));
    changes.retain(|change| !change.is_of_folder());
    if changes.is_empty() {
        return Response::text("This session has changed no files.");
    }
    let (store, folders) = (engine.watcher().store, engine.config.folders.clone());
    let work = spawn_blocking(move || {
        let diff = |(change, number): (&FileChange, usize)| match folders.show(&change.path) {
            name if number < MOST_DIFFS => checkpoint::diff(&store, change, name),
            name => Diff::new(format!("{name} (not shown)"), "", ""),
        };
        changes.iter().zip(0..).map(diff).collect()
    });
    Ok(Response::Reply(Reply::Diffs { diffs: engine.attend(work).await?? }))
}
