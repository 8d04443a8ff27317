//! Commands about tools, and the work that they start.

use anyhow::{Context, Result, bail, ensure};

use super::context::changes;
use super::{Command, split};
use crate::engine::Handler::{Idle, Now};
use crate::engine::{Engine, Response};
use crate::host::file;
use crate::protocol::{WorkItem, WorkKind};
use crate::text::human;
use crate::tool::script::{Script, State, manage};
use crate::tool::{self, Registered};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/tools [ACTION]",
        "List the tools; or on, off, reload; or new, enable, disable, open NAME",
        Idle(|engine, arguments| Box::pin(tools(engine, arguments))),
    )
    .choices(tool_choices),
    Command::new(
        "/reload_tools",
        "Find the user tools again",
        Idle(|engine, _| Box::pin(tools(engine, "reload"))),
    ),
    Command::new(
        "/mcp [retry]",
        "List the MCP servers, or try the failed ones again",
        Idle(|engine, argument| Box::pin(mcp(engine, argument))),
    )
    .choices(|_| vec!["retry".into()]),
    Command::new("/todo", "Show the model's checklist", Now(todo)),
    Command::new("/jobs [kill|open ID]", "List background jobs and subagents", Now(jobs))
        .choices(job_choices),
];

async fn tools(engine: &mut Engine, arguments: &str) -> Result<Response> {
    engine.await_scripts().await?;
    let before = engine.inventory();
    let script = |name| Script::named(engine.custom.scripts.all(), name);
    let mut done = String::new();
    match split(arguments) {
        ("", _) => return Response::text(listing(engine)),
        (switch @ ("on" | "off"), "") => {
            engine.settings_mut().tools.enabled = switch == "on";
            engine.refresh();
            return Response::text(format!("Tools are {switch}."));
        }
        ("open", name) => return Response::text(script(name)?.path.display().to_string()),
        ("reload", "") => {}
        (switch @ ("enable" | "disable"), name) => script(name)?.set_enabled(switch == "enable")?,
        ("new", name) => {
            ensure!(
                engine.tools.find(name).is_err(),
                "A tool is called {name}. Choose another name."
            );
            done = format!("Created {}\n", manage::create(name, &engine.config)?.display());
        }
        _ => bail!(
            "Use /tools alone; with on, off or reload; or with new, enable, disable or open and a name."
        ),
    }
    engine.reload_scripts(arguments == "reload").await?;
    if !engine.config.is_trusted() {
        done += "The project's own tools stay off until you run `agent trust`.\n";
    }
    Response::text(done + &changes(&before, engine))
}

fn listing(engine: &Engine) -> String {
    let (offered, scripts) = (engine.offered_tools(), engine.custom.scripts.all());
    let version = |name: &str| {
        scripts.iter().find_map(|script| match &script.state {
            State::Ready(manifest) if manifest.spec.name == name => manifest.version(),
            _ => None,
        })
    };
    let usable = engine.tools.iter().map(|Registered { origin, spec, tool, .. }| {
        let note = match offered.names().contains(&spec.name.as_str()) {
            true => version(&spec.name).unwrap_or_default(),
            false => "not offered".into(),
        };
        [spec.name.clone(), origin.to_string(), tool.tier().to_string(), note]
    });
    let unusable = scripts.iter().filter_map(|script| {
        let note = match &script.state {
            State::Broken(why) => format!("broken: {why}"),
            State::Disabled => "disabled".into(),
            State::Ready(_) | State::Describing => return None,
        };
        Some([script.name(), script.origin().to_string(), "-".into(), note])
    });
    let mut text = human::columns(usable.chain(unusable));
    if !engine.config.settings.tools.enabled {
        text += "\nTools are off. /tools on switches them on.";
    } else if offered.names().len() < engine.tools.names().len() {
        text += "\nStart with --tools all to offer every tool.";
    }
    text
}

fn tool_choices(engine: &Engine) -> Vec<String> {
    let for_script = |script: Script| {
        let switch = if matches!(script.state, State::Disabled) { "enable" } else { "disable" };
        [switch, "open"].map(|action| format!("{action} {}", script.name()))
    };
    let named = engine.custom.scripts.all().into_iter().flat_map(for_script);
    ["on", "off", "reload", "new"].map(String::from).into_iter().chain(named).collect()
}

async fn mcp(engine: &mut Engine, argument: &str) -> Result<Response> {
    match argument {
        "" => {}
        "retry" => engine.custom.servers.retry(),
        _ => bail!("Use /mcp, or /mcp retry."),
    }
    engine.await_servers().await?;
    let (mut report, folders) = (engine.custom.servers.report(), &engine.config.folders);
    if report.is_empty() {
        let path = folders.show(&folders.settings.join("mcp.json"));
        report = format!("There are no MCP servers. List them in {path}, then /reload.");
    }
    Response::text(report)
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
