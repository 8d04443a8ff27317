//! Commands that go back to before a turn, and forward again.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::definition::{Command, split};
use super::review;
use crate::agent::{Agent, View};
use crate::engine::Handler::{Careful, Now};
use crate::engine::Response;
use crate::host::OrCancel;
use crate::protocol::{
    Answer, Coverage, Entry, FileChange, FileState, GitChange, Menu, MenuAction, MenuItem,
    Question, QuestionKind, Reply,
};
use crate::session::Turn;
use crate::text::{human, truncate};
use crate::workspace::checkpoint;
use crate::workspace::checkpoint::plan::{Obstacle, Restoration};
use crate::workspace::undo::{self, Parts};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/undo [N] [files|conversation] [fork [NAME]]",
        "Take back one turn or more, with what their commands changed",
        Careful(|agent, line, cancel| Box::pin(undo(agent, line, cancel))),
    )
    .choices(|_| ["files", "conversation", "list"].map(String::from).into()),
    Command::new(
        "/rewind",
        "Choose an earlier prompt to go back to",
        Careful(|agent, line, cancel| {
            Box::pin(undo(agent, if line.is_empty() { "list" } else { line }, cancel))
        }),
    ),
    Command::new("/redo", "Reverse the last /undo", Careful(|agent, _, _| Box::pin(redo(agent)))),
    Command::new("/skip", "Run a waiting command without saving files for undo", Now(skip)),
];

const MAX_NAMED: usize = 20;
const BOTH: Parts = Parts { conversation: true, files: true };

fn skip(view: &View, _: &str) -> Result<Response> {
    ensure!(view.workspace().skip_baseline(), "No command is waiting.");
    Ok(Response::Nothing)
}

/// How far to go back, with what, and where.
struct Request<'a> {
    count: Option<usize>,
    parts: Parts,
    /// The fork's name, which may be empty, if the session is to stay as it is.
    fork: Option<&'a str>,
}

impl<'a> Request<'a> {
    fn parse(mut line: &'a str) -> Result<Self> {
        let mut request = Self { count: None, parts: BOTH, fork: None };
        while !line.is_empty() {
            let (word, rest) = split(line);
            match (word, word.parse()) {
                ("fork", _) => return Ok(Self { fork: Some(rest), ..request }),
                ("files", _) => request.parts = Parts { conversation: false, files: true },
                ("conversation", _) => request.parts = Parts { conversation: true, files: false },
                ("both", _) => request.parts = BOTH,
                (_, Ok(count @ 1..)) => request.count = Some(count),
                _ => bail!("Use /undo, /undo 3, /undo files or /undo conversation, or /rewind."),
            }
            line = rest;
        }
        Ok(request)
    }
}

/// The screen's keys use `list`, `change` and `revert`, because no template can take `/undo`.
async fn undo(agent: &mut Agent, line: &str, cancel: &CancellationToken) -> Result<Response> {
    match split(line) {
        ("list", "") => list(agent),
        ("change", id) => review::revert(agent, id).await,
        ("revert", "") => {
            let latest = standing(agent, BOTH).into_iter().next().filter(Turn::is_revert);
            let revert = latest.context("There is no revert to undo.")?;
            let changes: Vec<_> = revert.changes().cloned().collect();
            let plan = agent.workspace().preview_undo(changes).await;
            take_back(
                agent,
                &[revert],
                Parts { conversation: false, files: true },
                plan,
                Vec::new(),
            )
            .await
        }
        _ => go_back(agent, Request::parse(line)?, cancel).await,
    }
}

fn standing(view: &View, parts: Parts) -> Vec<Turn> {
    undo::standing(view.session().timeline().turns(), parts).cloned().collect()
}

fn list(view: &View) -> Result<Response> {
    let turns = standing(view, BOTH);
    ensure!(!turns.is_empty(), "There is nothing to go back to.");
    let item = |(turn, count): (&Turn, usize)| {
        let changes = if turn.in_files { checkpoint::net(turn.changes()) } else { Vec::new() };
        let files = match view.workspace().file_names(&changes) {
            names if names.is_empty() => "no files".into(),
            names => human::some_of(names, 3),
        };
        let detail = format!("{} · {files}", truncate::one_line(turn.prompt(), 50));
        MenuItem { value: count.to_string(), detail, current: false }
    };
    let action = |(key, label, rest): (char, &str, &str)| MenuAction {
        key,
        label: label.into(),
        command: format!("/undo {{}} {rest}"),
    };
    let actions = [
        ('f', "files only", "files"),
        ('c', "conversation only", "conversation"),
        ('k', "in a fork", "fork "),
    ];
    Ok(Response::Reply(Reply::Menu(Menu {
        title: "Go back to before".into(),
        items: turns.iter().zip(1..).map(item).collect(),
        command: "/undo {}".into(),
        actions: actions.map(action).into(),
    })))
}

async fn go_back(
    agent: &mut Agent,
    request: Request<'_>,
    cancel: &CancellationToken,
) -> Result<Response> {
    let Request { count, parts, fork } = request;
    // A number counts as the list does. Without one, the latest turn that has the part is meant.
    let mut turns = standing(agent, if count.is_some() { BOTH } else { parts });
    let count = count.unwrap_or(1);
    ensure!(!turns.is_empty(), "There is nothing to undo.");
    ensure!(count <= turns.len(), "Only {} can be undone.", human::plural(turns.len(), "turn"));
    turns.truncate(count);
    turns.reverse();
    let parts = Parts {
        conversation: parts.conversation && turns.iter().any(|turn| turn.in_conversation),
        files: parts.files && turns.iter().any(|turn| turn.in_files),
    };
    ensure!(parts.conversation || parts.files, "There is nothing of that to undo.");

    let mut plan = Restoration::default();
    let mut git = Vec::new();
    if parts.files {
        let changed = turns.iter().filter(|turn| turn.in_files);
        let changes: Vec<_> =
            changed.flat_map(Turn::changes).filter(|it| !it.is_uncertain).cloned().collect();
        plan = agent.workspace().preview_undo(changes).or_cancel(cancel).await?;
        git = agent.workspace().preview_git_undo(&git_changes(&turns)).or_cancel(cancel).await?;
        if !confirm(agent, &turns, &mut plan, &mut git).or_cancel(cancel).await? {
            return Response::text("Nothing was undone.");
        }
    }
    if let Some(name) = fork {
        go_on_in_fork(agent, name);
    }
    take_back(agent, &turns, parts, plan, git).await
}

fn git_changes(turns: &[Turn]) -> Vec<GitChange> {
    turns.iter().filter(|turn| turn.in_files).flat_map(Turn::git_changes).cloned().collect()
}

fn go_on_in_fork(agent: &mut Agent, name: &str) {
    let fork = {
        let session = agent.session();
        session.fork(&agent.config().folders, session.is_saved())
    };
    let unnamed = || format!("Fork {} of {}", fork.id(), fork.name());
    let name = if name.is_empty() { unnamed() } else { name.into() };
    agent.switch_session(fork);
    agent.append(Entry::Name { name });
}

/// `turns` are in order and not empty.
async fn take_back(
    agent: &mut Agent,
    turns: &[Turn],
    parts: Parts,
    plan: Restoration,
    git: Vec<GitChange>,
) -> Result<Response> {
    let Parts { conversation, files } = parts;
    let summary = |view: &View| view.session().history().summary().map(String::from);
    let summary_before = summary(agent);
    let turn = turns[0].id();
    // Git's part comes first, since only the files are finished after a kill.
    let git = agent.workspace().restore_git(git).await;
    let done =
        agent.restore(plan, |changes| Entry::Undo { turn, conversation, files, changes }).await;
    if !git.changes.is_empty() {
        agent.append(Entry::GitRestored { changes: git.changes.clone() });
    }
    let mut lines = vec![if done.can_be_retried() {
        format!("Undid only part of {}. Once the cause is gone, /undo does the rest.", title(turns))
    } else {
        format!("Undid {}. /redo brings it back.", title(turns))
    }];
    lines.extend(describe(agent, &done));
    if files {
        let head = turns.iter().filter(|turn| turn.in_files).find_map(|turn| turn.head.clone());
        lines.extend(agent.workspace().describe_git(&git, &git_changes(turns), head).await);
        lines.extend(uncertain(agent, turns));
        lines.extend(gaps(turns));
    }
    if summary(agent) != summary_before {
        lines.push("The summary covered that turn, so the messages are back in its place.".into());
    }
    agent.jobs().stop_waking();
    agent.replay();
    if let Some(first) = turns.iter().find(|turn| conversation && turn.in_conversation) {
        agent.frontend().draft(first.prompt());
    }
    Response::text(lines.join("\n"))
}

fn title(turns: &[Turn]) -> String {
    let prompt = truncate::one_line(turns[0].prompt(), 60);
    match turns.len() - 1 {
        0 => format!("\"{prompt}\""),
        later => format!("\"{prompt}\" and {}", human::plural(later, "later turn")),
    }
}

/// Drops the changes that the user unticks. Returns `false` if they decline.
async fn confirm(
    view: &View,
    turns: &[Turn],
    plan: &mut Restoration,
    git: &mut Vec<GitChange>,
) -> bool {
    let git_label = |change: &GitChange| format!("restore {}", view.workspace().git_name(change));
    let mut options: Vec<_> =
        undo::worth_naming(&plan.changes).map(|change| label(view, change)).collect();
    options.extend(git.iter().map(git_label));
    if options.is_empty() {
        return true;
    }
    let text = [vec![format!("Undo {}?", title(turns))], obstacles(view, plan)].concat().join("\n");
    let question = Question { text, options, kind: QuestionKind::Checklist };
    let ticked: HashSet<_> = match view.frontend().ask_questions(vec![question]).await {
        None | Some(Answer::Yes) => return true,
        Some(Answer::Choices(choices)) => choices.into_iter().flatten().collect(),
        Some(_) => return false,
    };
    let spared = undo::worth_naming(&plan.changes).filter(|it| !ticked.contains(&label(view, it)));
    plan.changes = undo::sparing(&plan.changes, spared);
    git.retain(|change| ticked.contains(&git_label(change)));
    true
}

fn label(view: &View, change: &FileChange) -> String {
    let verb = if change.after == FileState::Absent { "delete" } else { "restore" };
    let slash = if change.is_of_folder() { "/" } else { "" };
    format!("{verb} {}{slash}", view.config().folders.show(&change.path))
}

/// Names the files that may have been changed by a job or by the user.
fn uncertain(view: &View, turns: &[Turn]) -> Option<String> {
    let changes = turns.iter().filter(|turn| turn.in_files).flat_map(Turn::changes);
    let names = view.workspace().file_names(&checkpoint::net(changes.filter(|it| it.is_uncertain)));
    if names.is_empty() {
        return None;
    }
    let names = human::some_of(names, MAX_NAMED);
    Some(format!("Changed by a job or by you, and left so: {names}. /diff can revert each."))
}

/// Says what restoring the files of `turns` does not take back.
fn gaps(turns: &[Turn]) -> Option<String> {
    let coverage = turns.iter().filter(|turn| turn.in_files).map(Turn::coverage).max();
    // Any other loss was told when it happened.
    if coverage != Some(Coverage::Unwatched) {
        return None;
    }
    Some("Not covered: what commands did unwatched, as at a crash.".into())
}

fn describe(view: &View, done: &Restoration) -> Vec<String> {
    let hindered: HashSet<_> = done.skipped.iter().map(|(path, _)| path).collect();
    let whole = undo::worth_naming(&done.changes).filter(|it| !hindered.contains(&it.path)).count();
    let put_back =
        if whole > 0 { Some(format!("Put back {}.", human::plural(whole, "file"))) } else { None };
    put_back.into_iter().chain(obstacles(view, done)).collect()
}

fn obstacles(view: &View, plan: &Restoration) -> Vec<String> {
    let line = |(path, why): &(PathBuf, Obstacle)| {
        let is_changed = plan.changes.iter().any(|change| change.path == *path);
        let fate = if is_changed { "Only partly restored" } else { "Left alone" };
        format!("{fate}: {} ({why})", view.config().folders.show(path))
    };
    let rest = plan.skipped.len().saturating_sub(MAX_NAMED);
    let more = if rest > 0 { Some(format!("And {rest} more.")) } else { None };
    plan.skipped.iter().take(MAX_NAMED).map(line).chain(more).collect()
}

async fn redo(agent: &mut Agent) -> Result<Response> {
    let (undone, git) = {
        let session = agent.session();
        let undo = session.timeline().last_undo();
        let (undo, git) =
            undo.context("There is nothing to redo. /recover lists what undo removed.")?;
        (undo.entry.changes().to_vec(), git.iter().map(GitChange::reversed).collect())
    };
    let plan = agent.workspace().preview_undo(undone).await;
    let git = agent.workspace().restore_git(git).await;
    let done = agent.restore(plan, |changes| Entry::Redo { changes }).await;
    agent.replay();
    let git = agent.workspace().describe_git(&git, &[], None).await;
    Response::text([vec!["Redone.".into()], describe(agent, &done), git].concat().join("\n"))
}
