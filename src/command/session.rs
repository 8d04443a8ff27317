//! Commands about sessions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use super::{Command, split, typed_path};
use crate::engine::Handler::{Idle, Now};
use crate::engine::{Engine, Response};
use crate::host::file;
use crate::protocol::{Answer, Entry, Level, Menu, MenuAction, MenuItem};
use crate::protocol::{Question, QuestionKind, Reply};
use crate::session::export::Format;
use crate::session::store::{self, Scope, Stored};
use crate::session::usage::Ledger;
use crate::session::{self, Choice, Session};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/clear",
        "Start a new conversation; the old one stays on disk",
        Idle(|engine, _| Box::pin(async { engine.new_session().map(|()| Response::Nothing) })),
    )
    .aliases(&["/new"]),
    Command::new(
        "/sessions [all|ID]",
        "Resume, fork, rename, export or delete a session",
        Idle(|engine, line| Box::pin(sessions(engine, line))),
    )
    .aliases(&["/resume"])
    .choices(|engine| {
        let latest = store::list(&engine.config.folders, Scope::Project).into_iter().take(20);
        ["all".into()].into_iter().chain(latest.map(|stored| stored.id())).collect()
    }),
    Command::new("/rename NAME", "Name this session", Now(rename)),
    Command::new(
        "/fork",
        "Go on in a copy of this session",
        Idle(|engine, _| Box::pin(async { fork(engine, None) })),
    ),
    Command::new(
        "/export [md|html|json|PATH]",
        "Write the conversation to a file",
        Now(|engine, to| export(engine, &engine.session, to)),
    )
    .choices(|_| ["md", "html", "json"].map(String::from).into()),
    Command::new(
        "/usage [all]",
        "Total the tokens, cache hits and cost",
        Idle(|engine, scope| Box::pin(usage(engine, scope))),
    )
    .choices(|_| vec!["all".into()]),
];

const MOST_SHOWN: usize = 200;

async fn sessions(engine: &mut Engine, line: &str) -> Result<Response> {
    let folders = engine.config.folders.clone();
    let find = |target| store::find(&folders, target, Scope::Project);
    match split(line) {
        ("", _) => menu(engine, Scope::Project),
        ("all", "") => menu(engine, Scope::Everywhere),
        ("new", "") => engine.new_session().map(|()| Response::Nothing),
        ("fork", target) if !target.is_empty() => fork(engine, Some(find(target)?)),
        ("export", rest) if !rest.is_empty() => {
            let (target, to) = split(rest);
            export(engine, &Session::read(&find(target)?)?, to)
        }
        ("rename", rest) if !rest.is_empty() => {
            let (target, name) = split(rest);
            rename_stored(engine, find(target)?, name)
        }
        ("delete", target) if !target.is_empty() => {
            let path = find(target)?;
            if engine.session.path() == Some(&path) {
                engine.new_session()?;
            }
            let trashed = store::delete(&folders, &path)?;
            Response::text(format!("Moved to {}", folders.show(&trashed)))
        }
        _ => resume(engine, find(line)?).await,
    }
}

fn menu(engine: &Engine, scope: Scope) -> Result<Response> {
    let folders = &engine.config.folders;
    let found = store::list(folders, scope);
    if found.is_empty() {
        return Response::text("There are no sessions here yet. /sessions all looks everywhere.");
    }
    let item = |stored: &Stored| MenuItem {
        value: stored.id(),
        detail: stored.describe(scope, folders),
        current: engine.session.path() == Some(&stored.path),
    };
    let actions = [
        ('n', "new", ""),
        ('f', "fork", " {}"),
        ('r', "rename", " {} "),
        ('e', "export", " {} "),
        ('d', "delete", " {}"),
    ];
    let action = |(key, label, rest): (char, &str, &str)| MenuAction {
        key,
        label: label.into(),
        command: format!("/sessions {label}{rest}"),
    };
    let title = match found.len() {
        0..=MOST_SHOWN => "Sessions".into(),
        count => format!("Sessions: the latest {MOST_SHOWN} of {count}"),
    };
    Ok(Response::Reply(Reply::Menu(Menu {
        title,
        items: found.iter().take(MOST_SHOWN).map(item).collect(),
        command: "/sessions {}".into(),
        actions: actions.map(action).into(),
    })))
}

async fn resume(engine: &mut Engine, path: PathBuf) -> Result<Response> {
    if engine.session.path() == Some(&path) {
        return Response::text("That is this session.");
    }
    if session::is_in_use(&path) && engine.frontend.is_attended() {
        const FORK: &str = "Go on in a copy";
        let text = "That session is open in another agent.".into();
        let question =
            Question { text, options: vec![FORK.into(), "Cancel".into()], kind: QuestionKind::One };
        return match engine.ask(vec![question]).await? {
            Some(Answer::Choices(chosen)) if chosen == [[FORK]] => fork(engine, Some(path)),
            _ => Ok(Response::Nothing),
        };
    }
    let folders = engine.config.folders.clone();
    let session = match engine.session.is_saved() {
        true => Session::start(&Choice::Resume(path), &folders)?,
        false => Session::read(&path)?,
    };
    engine.switch_session(session);
    Ok(Response::Nothing)
}

fn fork(engine: &mut Engine, stored: Option<PathBuf>) -> Result<Response> {
    let stored = stored.map(|path| Session::read(&path)).transpose()?;
    let source = stored.as_ref().unwrap_or(&engine.session);
    let (from, fork) =
        (source.id().to_owned(), source.fork(&engine.config.folders, engine.session.is_saved()));
    engine.switch_session(fork);
    Response::text(format!("This is now {}, a copy of {from}.", engine.session.id()))
}

fn rename(engine: &mut Engine, name: &str) -> Result<Response> {
    ensure!(!name.is_empty(), "Give the new name, as in /rename Fix the parser.");
    engine.append(Entry::Name { name: name.into() });
    Response::text(format!("This session is now \"{}\".", engine.session.name()))
}

fn rename_stored(engine: &mut Engine, path: PathBuf, name: &str) -> Result<Response> {
    if name.is_empty() || engine.session.path() == Some(&path) {
        return rename(engine, name);
    }
    let mut session = Session::start(&Choice::Resume(path), &engine.config.folders)?;
    session.append(Entry::Name { name: name.into() });
    session
        .take_warnings()
        .into_iter()
        .for_each(|text| engine.frontend.notify(Level::Warning, text));
    Response::text(format!("{} is now \"{}\".", session.id(), session.name()))
}

/// `to` is a format, a path, both in that order, or nothing.
fn export(engine: &Engine, session: &Session, to: &str) -> Result<Response> {
    ensure!(!session.records().is_empty(), "There is nothing to export yet.");
    let (first, rest) = split(to);
    let (format, to) = first.parse::<Format>().map_or((None, to), |format| (Some(format), rest));
    let format = format
        .or_else(|| Format::of(Path::new(to.trim_end_matches(['"', '\'']))))
        .unwrap_or_default();
    let mut path = typed_path(engine, to);
    if path.is_dir() {
        path.push(format!("session-{}.{format}", session.id().replace('/', "_")));
    } else {
        ensure!(to.contains(['.', '/']), "`{to}` is no format; use md, html, json or a file name.");
        ensure!(!path.exists(), "{to} exists already; name another file.");
    }
    let shown = engine.config.folders.show(&path);
    file::replace(&path, format.render(session).as_bytes())
        .with_context(|| format!("cannot write {shown}"))?;
    Response::text(format!("Wrote {shown}"))
}

async fn usage(engine: &mut Engine, scope: &str) -> Result<Response> {
    ensure!(matches!(scope, "" | "all"), "Use /usage for this session, or /usage all.");
    if scope.is_empty() {
        return Response::text(Ledger::of(&engine.session).table());
    }
    let folders = engine.config.folders.clone();
    Response::text(
        engine.attend(spawn_blocking(move || Ledger::of_all(&folders, None))).await??.table(),
    )
}
