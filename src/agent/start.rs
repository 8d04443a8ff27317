//! Builds the main agent.

use std::sync::Arc;

use anyhow::Result;

use super::Agent;
use super::conversation::Conversation;
use super::spec::{AgentSpec, Options, Role};
use super::subagent::Task;
use super::toolbox::{Sources, Toolbox};
use crate::config::{Config, Controls};
use crate::context::Discovery;
use crate::frontend::{Attendance, Events, Frontend};
use crate::gate::Gate;
use crate::provider::Model;
use crate::provider::select::catalog;
use crate::session::Session;
use crate::tool::{Origin, Registry, mcp};
use crate::workspace::{Retention, Workspace};

/// Waits for nothing: scripts, servers and the model's description load in the background. An error
/// means that the configuration is wrong.
pub fn start(mut config: Config, options: Options, model: Model) -> Result<(Arc<Agent>, Events)> {
    let is_bare = matches!(options.discovery, Discovery::Bare(_));
    if is_bare {
        config.settings.hooks.clear();
    }
    let task = Arc::new(Task::default());
    let tools = fixed_tools(&config, &options, task.clone(), &model)?;
    let sources = Sources {
        scripts: !is_bare,
        mcp_files: matches!(options.discovery, Discovery::Files { mcp: true, .. }),
        mcp_servers: options.mcp_servers,
    };
    let folders = config.folders.clone();
    let mut session = Session::start(&options.session, &folders)?;
    if options.attendance == Attendance::Unattended {
        session.mark_headless();
    }
    let retention = if session.is_saved() { Retention::Kept } else { Retention::Temporary };
    let controls = Controls::new(config);
    let (frontend, events) = Frontend::new(options.attendance);
    let agent = Arc::new(Agent::new(AgentSpec {
        role: Role::Main,
        gate: Gate::new(controls.clone(), frontend.clone()),
        workspace: Arc::new(Workspace::new(controls.clone(), frontend.clone(), retention)),
        conversation: Conversation::new(session, folders, frontend.clone()),
        toolbox: Toolbox::new(tools, options.tools, sources, frontend.clone()),
        discovery: options.discovery,
        controls,
        frontend,
        model,
    }));
    task.set_parent(&agent);
    options.images.into_iter().for_each(|image| agent.attach_image(image));
    if options.attendance == Attendance::AtKeyboard {
        agent.warm_up.enable();
    }
    if let Some(flagged) = options.keeps_choices {
        agent.choices.enable(flagged, &agent);
    }
    agent.workspace.finish_interrupted();
    agent.open_session();
    agent.config().warnings.iter().for_each(|warning| agent.frontend.warn(warning));
    agent.frontend.warn_once(catalog::warnings(&agent.config().settings));
    start_tools(&agent)?;
    agent.gate.warn_of_mode();
    agent.model.start_inspection();
    agent.publish_status();
    Ok((agent, events))
}

fn fixed_tools(
    config: &Config,
    options: &Options,
    task: Arc<Task>,
    model: &Model,
) -> Result<Registry> {
    let mut tools = Registry::built_in(&config.settings);
    tools.add(task, Origin::BuiltIn);
    if let Some(wanted) = &options.built_in_tools {
        tools.check(wanted)?;
        tools = tools.select(wanted, model.context_window);
    }
    for tool in &options.extra_tools {
        tools.add(tool.clone(), Origin::Program);
    }
    Ok(tools)
}

fn start_tools(agent: &Agent) -> Result<()> {
    let toolbox = &agent.toolbox;
    toolbox.find_scripts(agent.config(), &agent.model(), false);
    toolbox.start_servers(agent.config(), &agent.model(), mcp::START_DELAY);
    agent.rebuild_preamble();
    // A script that has never been asked may turn out to have any name.
    if !toolbox.is_describing_scripts() {
        toolbox.check_selection()?;
        agent.gate.warn_of_rules(&toolbox.all().names());
    }
    Ok(())
}
