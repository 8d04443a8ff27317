//! Commands about tools, and the work that they start.

use anyhow::{Context, Result, bail, ensure};

use super::context::changes;
use super::definition::{Command, split};
use super::login::InSession;
use crate::agent::{Agent, ToolSet, View};
use crate::context::Definition;
use crate::engine::Handler::{Idle, Now};
use crate::engine::Response;
use crate::host::file;
use crate::mcp::Account;
use crate::protocol::{JobScreen, Reply, ToolKind, WorkKind};
use crate::text::{human, truncate};
use crate::tool::script::{Script, State, manage};
use crate::tool::{self, Registered};

pub const COMMANDS: &[Command] = &[
    Command::new(
        "/tools [ACTION]",
        "List the tools; or on, off, reload; or new, enable, disable, open NAME",
        Idle(|agent, arguments| Box::pin(tools(agent, arguments))),
    )
    .choices(tool_choices),
    Command::new(
        "/reload_tools",
        "Find the user tools again",
        Idle(|agent, _| Box::pin(tools(agent, "reload"))),
    ),
    Command::new(
        "/mcp [ACTION]",
        "List the MCP servers; or retry, resources; or login, logout NAME",
        Idle(|agent, arguments| Box::pin(mcp(agent, arguments))),
    )
    .choices(mcp_choices),
    Command::new("/agents", "List the subagents that are defined", Now(agents)),
    Command::new("/todo", "Show the model's checklist", Now(todo)),
    Command::new(
        "/jobs [kill|open ID]",
        "List background jobs and subagents; end or watch one",
        Now(jobs),
    )
    .choices(job_choices),
];

async fn tools(agent: &mut Agent, arguments: &str) -> Result<Response> {
    agent.step().installed.wait_for_scripts().await;
    agent.refresh_step();
    let before = agent.inventory();
    let scripts = agent.step().installed.scripts.clone();
    let script = |name| Script::named(scripts.all(), name);
    let mut done = String::new();
    match split(arguments) {
        ("", _) => return Response::text(listing(agent)),
        (switch @ ("on" | "off"), "") => {
            agent.controls().update(|config| config.settings.tools.enabled = switch == "on");
            return Response::text(format!("Tools are {switch}."));
        }
        ("open", name) => return Response::text(script(name)?.path.display().to_string()),
        ("reload", "") => {}
        (switch @ ("enable" | "disable"), name) => script(name)?.set_enabled(switch == "enable")?,
        ("new", name) => {
            ensure!(
                agent.step().installed.tools.find(name).is_err(),
                "A tool is called {name}. Choose another name."
            );
            done = format!("Created {}\n", manage::create(name, &agent.config())?.display());
        }
        _ => bail!(
            "Use /tools alone; with on, off or reload; or with new, enable, disable or open and a name."
        ),
    }
    agent.reload_scripts(arguments == "reload").await;
    if !agent.config().is_trusted() {
        done += "The project's own tools stay off until you run `agent trust`.\n";
    }
    Response::text(done + &changes(&before, agent))
}

fn listing(view: &View) -> String {
    let offered = view.step().preamble.tools.clone();
    let scripts = view.step().installed.scripts.all();
    let version = |name: &str| {
        scripts.iter().find_map(|script| match &script.state {
            State::Ready(manifest) if manifest.spec.name == name => manifest.version(),
            _ => None,
        })
    };
    let all = view.step().installed.tools.clone();
    let usable = all.iter().map(|Registered { origin, spec, tool, .. }| {
        let note = if offered.names().contains(&spec.name.as_str()) {
            version(&spec.name).unwrap_or_default()
        } else if offered.find(&spec.name).is_ok_and(|found| found.spec.name == spec.name) {
            "on demand".into()
        } else {
            "not offered".into()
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
    if !view.config().settings.tools.enabled {
        text += "\nTools are off. /tools on switches them on.";
    } else if all.names().iter().any(|name| offered.find(name).is_err()) {
        text += "\nStart with --tools all to offer every tool.";
    }
    text
}

fn tool_choices(view: &View) -> Vec<String> {
    let for_script = |script: Script| {
        let switch = if matches!(script.state, State::Disabled) { "enable" } else { "disable" };
        [switch, "open"].map(|action| format!("{action} {}", script.name()))
    };
    let named = view.step().installed.scripts.all().into_iter().flat_map(for_script);
    ["on", "off", "reload", "new"].map(String::from).into_iter().chain(named).collect()
}

fn mcp_choices(view: &View) -> Vec<String> {
    let servers = view.step().installed.servers.clone();
    let named =
        servers.names().flat_map(|name| [format!("login {name}"), format!("logout {name}")]);
    ["retry", "resources"].map(String::from).into_iter().chain(named).collect()
}

async fn mcp(view: &View, arguments: &str) -> Result<Response> {
    let servers = view.step().installed.servers.clone();
    let account = |name| Account::of(servers.server(name)?, &view.config().folders);
    match split(arguments) {
        ("", _) => {}
        ("retry", "") => servers.retry(),
        ("resources", "") => return Response::text(servers.describe_resources().await),
        ("login", name) => {
            ensure!(
                view.frontend().is_attended(),
                "Nobody is here to sign in. Run `agent mcp login`."
            );
            account(name)?.sign_in(&InSession::new(view.frontend())).await?;
            servers.retry();
        }
        ("logout", name) => return Response::text(account(name)?.sign_out().await?),
        _ => bail!("Use /mcp alone; with retry or resources; or with login or logout and a name."),
    }
    view.step().installed.wait_for_servers().await;
    let mut report = servers.report();
    let folders = &view.config().folders;
    if report.is_empty() {
        let path = folders.show(&folders.settings.join("mcp.json"));
        report = format!("There are no MCP servers. List them in {path}, then /reload.");
    }
    Response::text(report)
}

fn agents(view: &View, _: &str) -> Result<Response> {
    let folders = &view.config().folders;
    let library = view.step().library.clone();
    if library.subagents.is_empty() {
        let path = folders.show(&folders.project_settings().join("agents/NAME.md"));
        return Response::text(format!(
            "No subagent is defined. Write one as {path}, then /reload."
        ));
    }
    let tools = view.step().installed.tools.clone();
    let describe = |definition: &Definition| {
        let tool_set = ToolSet::of(Some(definition), &tools);
        let access = if tool_set.may_write { "may write" } else { "read-only" };
        let mut lines = vec![
            format!("{} ({}, {access})", definition.name, folders.show(&definition.path)),
            truncate::one_line(&definition.description, 160),
        ];
        lines.extend(definition.model.iter().map(|model| format!("model: {model}")));
        if !definition.tools.is_empty() {
            lines.push(format!("tools: {}", tool_set.tools.names().join(", ")));
        }
        if !tool_set.unknown.is_empty() {
            lines.push(format!("not available: {}", tool_set.unknown.join(", ")));
        }
        lines.join("\n  ")
    };
    let mut lines: Vec<_> = library.subagents.iter().map(describe).collect();
    if !view.step().preamble.tools.has(ToolKind::Subagent) {
        lines.push("This model is not offered `task`, so it cannot use them. See /tools.".into());
    }
    Response::text(lines.join("\n"))
}

fn todo(view: &View, _: &str) -> Result<Response> {
    Response::text(tool::checklist(&view.status().todo))
}

fn jobs(view: &View, arguments: &str) -> Result<Response> {
    let work = view.status().work;
    match split(arguments) {
        ("", _) if work.is_empty() => Response::text("There are no jobs or subagents."),
        ("", _) => Response::text(human::columns(work.into_iter().map(|item| {
            let kind = if item.kind == WorkKind::Job { "job" } else { "task" };
            let url = item.urls.first().map(|url| format!(" at {url}")).unwrap_or_default();
            [kind.into(), item.id, item.ended.unwrap_or(format!("running{url}")), item.title]
        }))),
        ("kill", id) => {
            let id = id.parse().ok().context("Give a job's number, as in /jobs kill 1.")?;
            let job = view.jobs().find(Some(id))?;
            let outcome = if job.is_running() { "Killed" } else { "It had already ended:" };
            job.kill();
            Response::text(format!("{outcome} job {id}."))
        }
        ("open", id) => {
            let item = work.into_iter().find(|item| item.id == id);
            let item =
                item.with_context(|| format!("There is no job or subagent `{id}`. See /jobs."))?;
            if item.kind == WorkKind::Job {
                let JobScreen { job, text, .. } = view.jobs().find(id.parse().ok())?.screen();
                let text = if text.is_empty() { "It has printed nothing.".into() } else { text };
                return Ok(Response::Reply(Reply::Job { job, text, is_foreground: false }));
            }
            let path = item.transcript.context("Its transcript was not saved.")?;
            Response::text(file::read_text(&path)?.context("Its transcript is no longer on disk.")?)
        }
        _ => bail!("Use /jobs, /jobs kill ID or /jobs open ID."),
    }
}

fn job_choices(view: &View) -> Vec<String> {
    let mut choices = Vec::new();
    for item in view.status().work {
        choices.push(format!("open {}", item.id));
        if item.kind == WorkKind::Job && item.ended.is_none() {
            choices.push(format!("kill {}", item.id));
        }
    }
    choices
}
