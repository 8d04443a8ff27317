//! Commands about sessions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::definition::{Command, split, typed_path};
use crate::agent::{Agent, View};
use crate::channel::Chosen;
use crate::engine::Handler::{Idle, Look, Now};
use crate::engine::Response;
use crate::host::{self, file};
use crate::protocol::{Entry, Menu, MenuAction, MenuItem, QuestionKind, Reply};
use crate::secrets::Secrets;
use crate::session::export::Format;
use crate::session::store::{self, Scope, Stored};
use crate::session::usage::Ledger;
use crate::session::{self, Session, Start};
use crate::text::human;

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/clear",
        "Start a new conversation; the old one stays on disk",
        Idle(|agent, _| Box::pin(async { agent.clear().map(|()| Response::Nothing) })),
    )
    .aliases(&["/new"]),
    Command::new(
        "/sessions [all|ID]",
        "Resume, fork, rename, export or delete a session",
        Idle(|agent, line| Box::pin(sessions(agent, line))),
    )
    .aliases(&["/resume"])
    .choices(|view| {
        let latest = store::list(&view.config().folders, Scope::Project).into_iter().take(20);
        ["all".into()].into_iter().chain(latest.map(|stored| stored.id())).collect()
    }),
    Command::new(
        "/rename NAME",
        "Name this session",
        Idle(|agent, name| Box::pin(async { rename(agent, name) })),
    ),
    Command::new(
        "/fork",
        "Go on in a copy of this session",
        Idle(|agent, _| Box::pin(async { fork(agent, None) })),
    ),
    Command::new(
        "/export [md|html|json|PATH]",
        "Write the conversation to a file",
        Now(|view, to| export(view, &view.session(), to)),
    )
    .choices(|_| ["md", "html", "json"].map(String::from).into()),
    Command::new(
        "/usage [all]",
        "Total the tokens, cache hits and cost",
        Look(|view, scope| Box::pin(usage(view, scope))),
    )
    .aliases(&["/cost"])
    .choices(|_| vec!["all".into()]),
];

const MAX_SHOWN: usize = 200;

async fn sessions(agent: &mut Agent, line: &str) -> Result<Response> {
    let folders = agent.config().folders.clone();
    let find = |target| store::find(&folders, target, Scope::Project);
    match split(line) {
        ("", _) => menu(agent, Scope::Project),
        ("all", "") => menu(agent, Scope::Everywhere),
        ("new", "") => agent.clear().map(|()| Response::Nothing),
        ("fork", target) if !target.is_empty() => fork(agent, Some(find(target)?)),
        ("export", rest) if !rest.is_empty() => {
            let (target, to) = split(rest);
            export(agent, &Session::read(&find(target)?)?, to)
        }
        ("rename", rest) if !rest.is_empty() => {
            let (target, name) = split(rest);
            rename_stored(agent, find(target)?, name)
        }
        ("delete", target) if !target.is_empty() => {
            let path = find(target)?;
            if agent.session().path() == Some(&path) {
                agent.new_session()?;
            }
            let trashed = store::delete(&folders, &path)?;
            Response::text(format!("Moved to {}", folders.show(&trashed)))
        }
        _ => resume(agent, find(line)?).await,
    }
}

fn menu(view: &View, scope: Scope) -> Result<Response> {
    let folders = &view.config().folders;
    let (found, headless): (Vec<_>, Vec<_>) = store::list(folders, scope)
        .into_iter()
        .partition(|stored| scope == Scope::Everywhere || !stored.is_headless());
    let runs = human::plural(headless.len(), "headless run");
    if found.is_empty() {
        let text = match headless.len() {
            0 => "There are no sessions here yet. /sessions all looks everywhere.".into(),
            _ => format!("This project has only {runs}. /sessions all lists those too."),
        };
        return Response::text(text);
    }
    let item = |stored: &Stored| MenuItem {
        value: stored.id(),
        detail: stored.describe(scope, folders),
        current: view.session().path() == Some(&stored.path),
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
    let mut title = match found.len() {
        0..=MAX_SHOWN => "Sessions".into(),
        count => format!("Sessions: the latest {MAX_SHOWN} of {count}"),
    };
    if !headless.is_empty() {
        title += &format!(" · /sessions all adds {runs}");
    }
    Ok(Response::Reply(Reply::Menu(Menu {
        title,
        items: found.iter().take(MAX_SHOWN).map(item).collect(),
        command: "/sessions {}".into(),
        actions: actions.map(action).into(),
    })))
}

/// What to do about a session that another agent has open.
#[derive(Clone, Copy, strum::Display)]
enum InUse {
    #[strum(to_string = "Go on in a copy")]
    Fork,
    Cancel,
}

async fn resume(agent: &mut Agent, path: PathBuf) -> Result<Response> {
    if agent.session().path() == Some(&path) {
        return Response::text("That is this session.");
    }
    if session::is_in_use(&path) && agent.frontend().is_attended() {
        let text = "That session is open in another agent.";
        return match agent
            .frontend()
            .choose(text, &[InUse::Fork, InUse::Cancel], QuestionKind::One)
            .await
        {
            Chosen::Option(InUse::Fork) => fork(agent, Some(path)),
            _ => Ok(Response::Nothing),
        };
    }
    let folders = agent.config().folders.clone();
    let is_saved = agent.session().is_saved();
    let session = if is_saved {
        Session::start(&Start::Resume(path), &folders)?
    } else {
        Session::read(&path)?
    };
    agent.resume(session)?;
    Ok(Response::Nothing)
}

fn fork(agent: &mut Agent, stored: Option<PathBuf>) -> Result<Response> {
    let stored = stored.map(|path| Session::read(&path)).transpose()?;
    let (from, fork) = {
        let current = agent.session();
        let source = stored.as_ref().unwrap_or(&current);
        (source.id().to_owned(), source.fork(&agent.config().folders, current.is_saved()))
    };
    if stored.is_some() {
        agent.resume(fork)?;
    } else {
        agent.switch_session(fork);
    }
    Response::text(format!("This is now {}, a copy of {from}.", agent.session().id()))
}

fn rename(agent: &mut Agent, name: &str) -> Result<Response> {
    ensure!(!name.is_empty(), "Give the new name, as in /rename Fix the parser.");
    agent.append(Entry::Name { name: name.into() });
    Response::text(format!("This session is now \"{}\".", agent.session().name()))
}

fn rename_stored(agent: &mut Agent, path: PathBuf, name: &str) -> Result<Response> {
    if name.is_empty() || agent.session().path() == Some(&path) {
        return rename(agent, name);
    }
    let mut session = Session::start(&Start::Resume(path), &agent.config().folders)?;
    session.append(Entry::Name { name: name.into() });
    for warning in session.take_warnings() {
        agent.frontend().warn(warning);
    }
    Response::text(format!("{} is now \"{}\".", session.id(), session.name()))
}

/// `to` is a format, a path, both in that order, or nothing.
fn export(view: &View, session: &Session, to: &str) -> Result<Response> {
    ensure!(!session.records().is_empty(), "There is nothing to export yet.");
    let (first, rest) = split(to);
    let (format, to) = first.parse::<Format>().map_or((None, to), |format| (Some(format), rest));
    let format = format
        .or_else(|| Format::of(Path::new(to.trim_end_matches(['"', '\'']))))
        .unwrap_or_default();
    let mut path = typed_path(view, to);
    if path.is_dir() {
        path.push(format!("session-{}.{format}", session.id().replace('/', "_")));
    } else {
        ensure!(to.contains(['.', '/']), "`{to}` is no format; use md, html, json or a file name.");
        ensure!(!path.exists(), "{to} exists already; name another file.");
    }
    let shown = view.config().folders.show(&path);
    let text = Secrets::of(&view.config()).mask(format.render(session));
    file::replace(&path, text.as_bytes()).with_context(|| format!("cannot write {shown}"))?;
    Response::text(format!("Wrote {shown}"))
}

async fn usage(view: &View, scope: &str) -> Result<Response> {
    ensure!(matches!(scope, "" | "all"), "Use /usage for this session, or /usage all.");
    if scope.is_empty() {
        return Response::text(Ledger::of(&view.session()).table());
    }
    let folders = view.config().folders.clone();
    Response::text(host::blocking(move || Ledger::of_all(&folders, None)).await.table())
}
