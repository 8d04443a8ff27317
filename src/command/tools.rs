//! Commands about tools, and the work that they start.

use anyhow::{Context, Result, bail};

use super::{Command, split};
use crate::engine::Handler::Now;
use crate::engine::{Engine, Response};
use crate::host::file;
use crate::protocol::{WorkItem, WorkKind};
use crate::text::human;
use crate::tool;

pub const COMMANDS: &[Command] = &[
    Command::new("/tools [on|off]", "List the tools, or switch them off", Now(tools))
        .choices(|_| vec!["on".into(), "off".into()]),
    Command::new("/todo", "Show the model's checklist", Now(todo)),
    Command::new("/jobs [kill ID|open ID]", "List background jobs and subagents", Now(jobs))
        .choices(job_choices),
];

fn tools(engine: &mut Engine, argument: &str) -> Result<Response> {
    match argument {
        "" => Response::text(listing(engine)),
        "on" | "off" => {
            engine.settings_mut().tools.enabled = argument == "on";
            engine.rebuild_prompt();
            Response::text(format!("Tools are {argument}."))
        }
        _ => bail!("Use /tools, /tools on or /tools off."),
    }
}

fn listing(engine: &Engine) -> String {
    let offered = engine.offered_tools();
    let rows = engine.tools.iter().map(|registered| {
        let name = &registered.spec.name;
        let note = if offered.names().contains(&name.as_str()) { "" } else { "not offered" };
        [
            name.clone(),
            registered.origin.to_string(),
            registered.tool.tier().to_string(),
            note.into(),
        ]
    });
    let mut text = human::columns(rows);
    if !engine.config.settings.tools.enabled {
        text += "\nTools are off. /tools on switches them on.";
    } else if offered.names().len() < engine.tools.names().len() {
        text += "\nStart with --tools all to offer every tool.";
    }
    text
}

fn todo(engine: &mut Engine, _: &str) -> Result<Response> {
    Response::text(tool::checklist(&engine.todo))
}

fn jobs(engine: &mut Engine, arguments: &str) -> Result<Response> {
    let work = engine.status().work;
    match split(arguments) {
        ("", _) if work.is_empty() => Response::text("There are no jobs or subagents."),
        ("", _) => Response::text(human::columns(work.into_iter().map(|item| {
            let kind = if item.kind == WorkKind::Job { "job" } else { "task" };
            [kind.into(), item.id, item.ended.unwrap_or("running".into()), item.title]
        }))),
        ("kill", id) => {
            let id = id.parse().ok().context("Give a job's number, as in /jobs kill 1.")?;
            let job = engine.shared.jobs.find(Some(id))?;
            let news = if job.is_running() { "Killed" } else { "It had already ended:" };
            job.kill();
            Response::text(format!("{news} job {id}."))
        }
        ("open", id) => {
            let path = work.into_iter().find(|item| item.id == id).and_then(|item| item.transcript);
            let path = path.with_context(|| format!("There is no subagent `{id}`. See /jobs."))?;
            Response::text(file::read_text(&path)?.context("Its transcript is no longer on disk.")?)
        }
        _ => bail!("Use /jobs, /jobs kill ID or /jobs open ID."),
    }
}

fn job_choices(engine: &Engine) -> Vec<String> {
    let choice = |item: WorkItem| match item.kind {
        WorkKind::Job => item.ended.is_none().then(|| format!("kill {}", item.id)),
        WorkKind::Task => Some(format!("open {}", item.id)),
    };
    engine.status().work.into_iter().filter_map(choice).collect()
}
