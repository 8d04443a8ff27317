//! Builds the main agent.

use std::sync::Arc;

use anyhow::Result;

use super::Agent;
use super::choices::{self, ChoiceKeeper, Flagged};
use super::conversation::Conversation;
use super::instructions::Instructions;
use super::services::Services;
use super::subagent::Task;
use super::toolbox::{Sources, Toolbox};
use crate::channel::{Attendance, Events, Frontend};
use crate::config::Config;
use crate::context::Discovery;
use crate::mcp;
use crate::protocol::Image;
use crate::provider::Model;
use crate::provider::select::catalog;
use crate::session::{Session, Start};
use crate::tool::{Origin, Registry, Selection, Tool};
use crate::workspace::Retention;

/// The choices for one start of the program that no settings file holds.
#[derive(Clone, Default)]
pub struct Options {
    pub session: Start,
    pub attendance: Attendance,
    pub tools: Selection,
    /// The built-in tools that exist at all, if not every one does.
    pub built_in_tools: Option<Selection>,
    /// Tools from the embedding program. One with the name of a built-in takes its place.
    pub extra_tools: Vec<Arc<dyn Tool>>,
    /// Servers from the caller. One with the name of a server in `mcp.json` takes its place.
    pub mcp_servers: Vec<mcp::Server>,
    pub discovery: Discovery,
    /// Pictures that go with the first prompt.
    pub images: Vec<Image>,
    /// If set, the model and the mode are kept with the session, except where these flags win.
    pub keeps_choices: Option<Flagged>,
}

impl Agent {
    /// Waits for nothing: scripts, servers and the model's description load in the background. An
    /// error means that the configuration is wrong.
    pub fn start(mut config: Config, options: Options, model: Model) -> Result<(Self, Events)> {
        let is_bare = matches!(options.discovery, Discovery::Bare(_));
        if is_bare {
            config.settings.hooks.clear();
        }
        let tools = fixed_tools(&config, &options, &model)?;
        let sources = Sources {
            scripts: !is_bare,
            mcp_files: matches!(options.discovery, Discovery::Files { mcp: true, .. }),
            mcp_servers: options.mcp_servers,
        };
        let mut session = Session::start(&options.session, &config.folders)?;
        let resumed = choices::model_to_resume(&config, &session, &model)?;
        if options.attendance == Attendance::Unattended {
            session.mark_headless();
        }
        let retention = if session.is_saved() { Retention::Kept } else { Retention::Temporary };
        let (frontend, events) = Frontend::new(options.attendance);
        let services = Services::new(config, frontend.clone(), retention);
        let config = services.config();
        let conversation = Conversation::new(session, &services);
        let toolbox = Toolbox::new(tools, options.tools, sources, frontend.clone());
        let instructions =
            Instructions::new(options.discovery, frontend.clone(), services.gate.clone());
        let mut agent = Self::new(services, conversation, model, toolbox, instructions);
        if let Some(model) = resumed {
            agent.tell_of_endpoint(&model);
            agent.switch_model(model);
        }
        agent.next_images = options.images;
        if options.attendance == Attendance::AtKeyboard {
            agent.warm_up.enable();
        }
        if let Some(flagged) = options.keeps_choices {
            agent.view.choices =
                ChoiceKeeper::enabled(flagged, &config.settings, agent.model.get());
        }
        agent.workspace().finish_interrupted();
        agent.open_session();
        for warning in &config.warnings {
            frontend.warn(warning);
        }
        frontend.warn_once(catalog::warnings(&config.settings));
        agent.start_tools()?;
        agent.gate().warn_of_mode();
        agent.model.start_inspection();
        agent.briefing.prepare(&agent.view);
        agent.publish_status();
        Ok((agent, events))
    }

    fn start_tools(&mut self) -> Result<()> {
        self.toolbox.find_scripts(self.view.config(), self.model.get(), false);
        self.toolbox.start_servers(self.view.config(), self.model.get(), mcp::START_DELAY);
        self.refresh_step();
        // A script that has never been asked may turn out to have any name.
        if !self.toolbox.is_describing_scripts() {
            self.toolbox.check_selection()?;
        }
        self.check_rules(&self.config())
    }

    /// A rule may name a built-in tool that this agent was made without.
    pub(super) fn check_rules(&self, config: &Config) -> Result<()> {
        let step = self.step();
        let built_in = Registry::built_in(&config.settings);
        let tools = [step.installed.tools.names(), built_in.names(), vec!["task"]].concat();
        let are_known = !self.toolbox.is_describing_scripts();
        self.gate().check_rules(config, if are_known { Some(&tools) } else { None })
    }
}

fn fixed_tools(config: &Config, options: &Options, model: &Model) -> Result<Registry> {
    let mut tools = Registry::built_in(&config.settings);
    tools.add(Arc::new(Task::default()), Origin::BuiltIn);
    if let Some(wanted) = &options.built_in_tools {
        tools.check(wanted)?;
        tools = tools.select(wanted, model.context_window);
    }
    for tool in &options.extra_tools {
        tools.add(tool.clone(), Origin::Program);
    }
    Ok(tools)
}
