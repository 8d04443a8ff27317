//! The tools that exist: built-in ones, the user's scripts and those of MCP servers.

use std::cell::LazyCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::OptionFuture;

use crate::channel::Frontend;
use crate::config::{Config, Settings};
use crate::gate::Gate;
use crate::host::OrLog;
use crate::host::clock;
use crate::mcp;
use crate::mcp::search::{self, Room};
use crate::protocol::ToolKind;
use crate::provider::Model;
use crate::secrets::hidden_variables;
use crate::tool::script::Scripts;
use crate::tool::{Launch, Origin, Registry, Selection};

/// Someone at the keyboard waits this long for tools. Slower ones join at a later step.
const LOADING_TIMEOUT: Duration = Duration::from_secs(5);

/// Owns the registry, and the scripts and servers that add to it in the background.
pub struct Toolbox {
    frontend: Frontend,
    /// The tools that come from neither scripts nor servers.
    fixed: Registry,
    selection: Selection,
    sources: Sources,
    /// A script or a server sets this when its tools have changed.
    stale: Arc<AtomicBool>,
    installed: Installed,
}

/// Where further tools come from.
#[derive(Default)]
pub struct Sources {
    pub scripts: bool,
    pub mcp_files: bool,
    pub mcp_servers: Vec<mcp::Server>,
}

/// The tools that there are, and the scripts and servers behind them.
#[derive(Clone, Default)]
pub struct Installed {
    pub tools: Registry,
    pub scripts: Scripts,
    pub servers: mcp::Servers,
}

impl Installed {
    /// Names each script and server, so that a reload can tell what it changed.
    pub fn inventory(&self) -> Vec<String> {
        let scripts = self.tools.iter().filter(|tool| matches!(tool.origin, Origin::Script(_)));
        let scripts = scripts.map(|tool| format!("tool {}", tool.spec.name));
        scripts.chain(self.servers.names().map(|name| format!("MCP server {name}"))).collect()
    }

    pub async fn wait_for_scripts(&self) {
        OptionFuture::from(self.scripts.pending()).await;
    }

    pub async fn wait_for_servers(&self) {
        let settled = self.servers.settled();
        clock::timeout(LOADING_TIMEOUT, settled).await.or_log("reach every MCP server");
    }
}

impl Toolbox {
    pub fn new(
        fixed: Registry,
        selection: Selection,
        sources: Sources,
        frontend: Frontend,
    ) -> Self {
        let stale = Arc::new(AtomicBool::new(true));
        Self { frontend, fixed, selection, sources, stale, installed: Installed::default() }
    }

    /// What there is now, with whatever has loaded since the last call.
    pub fn installed(&mut self) -> &Installed {
        if self.stale.swap(false, Ordering::Relaxed) {
            let Installed { tools, scripts, servers } = &mut self.installed;
            *tools = self.fixed.clone();
            scripts.register(tools);
            servers.register(tools);
        }
        &self.installed
    }

    /// The tools that a model with this window may call.
    pub fn offered(
        &mut self,
        settings: &Settings,
        context_window: u64,
        is_guided: bool,
    ) -> Registry {
        if !settings.tools.enabled {
            return Registry::default();
        }
        let mut selected = self.installed().tools.clone().select(&self.selection, context_window);
        if is_guided && self.selection.is_within_core() {
            selected = selected.simplified();
        }
        selected.filter(|tool| settings.bash.enabled || tool.kind() != ToolKind::Shell)
    }

    /// Leaves out the MCP tools that are denied, and defers the rest if there is no room for them.
    /// Tools that the user has named are always described.
    pub fn fit(&self, tools: Registry, gate: &Gate, room: Room, wanted: &[String]) -> Registry {
        let policy = LazyCell::new(|| gate.policy());
        let tools =
            tools.filter(|tool| !search::is_remote(tool) || !policy.denies_tool(&tool.spec.name));
        match self.selection {
            Selection::Named(_) => tools,
            _ => search::fit(tools, room, wanted),
        }
    }

    /// Fails if the user selected a tool that does not exist.
    pub fn check_selection(&mut self) -> anyhow::Result<()> {
        self.installed().tools.clone().check(&self.selection)
    }

    /// Whether some script has yet to say what it is called.
    pub fn is_describing_scripts(&self) -> bool {
        self.installed.scripts.pending().is_some()
    }

    fn launch(&self, config: Arc<Config>, model: &Model) -> Launch {
        // Whatever is launched takes the place of what was there.
        self.stale.store(true, Ordering::Relaxed);
        Launch {
            hidden: hidden_variables(model, &config),
            config,
            frontend: self.frontend.clone(),
            stale: self.stale.clone(),
        }
    }

    /// Starts looking for scripts. With `ignore_cache`, even unchanged ones describe themselves.
    pub fn find_scripts(&mut self, config: Arc<Config>, model: &Model, ignore_cache: bool) {
        if self.sources.scripts && config.settings.user_tools.enabled {
            let reserved = self.fixed.names().into_iter().map(String::from).collect();
            let scripts = Scripts::find(self.launch(config, model), reserved, ignore_cache);
            self.installed.scripts = scripts;
        }
    }

    /// Starts connecting to the MCP servers after `delay`.
    pub fn start_servers(&mut self, config: Arc<Config>, model: &Model, delay: Duration) {
        let Sources { mcp_files, mcp_servers, .. } = &self.sources;
        let launch = self.launch(config, model);
        self.installed.servers = mcp::Servers::start(mcp_servers, *mcp_files, &launch, delay);
    }

    pub async fn stop_servers(&mut self) {
        let servers = std::mem::take(&mut self.installed.servers);
        servers.end().await;
    }

    /// Waits for the tools that a server has announced, as it may during a call.
    pub async fn wait_for_announced(&self) {
        let servers = &self.installed.servers;
        clock::timeout(LOADING_TIMEOUT, servers.caught_up()).await.or_log("list new tools");
    }

    /// Waits for the tools that could be offered and are not known yet.
    pub async fn wait_until_known(&self, settings: &Settings) {
        let scripts = self.installed.scripts.pending();
        let servers = self.installed.servers.unknown();
        let are_wanted = settings.tools.enabled && !self.fixed.covers(&self.selection);
        if !are_wanted || (scripts.is_none() && servers.is_none()) {
            return;
        }
        let what =
            if servers.is_some() { "Connecting to MCP servers" } else { "Loading user tools" };
        self.frontend.working(what);
        let both = async { tokio::join!(OptionFuture::from(scripts), OptionFuture::from(servers)) };
        let limit = if self.frontend.is_attended() { LOADING_TIMEOUT } else { Duration::MAX };
        clock::timeout(limit, both).await.or_log("load every tool before the first step");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::channel::Attendance;

    fn toolbox(selection: &str) -> Toolbox {
        let (frontend, _) = Frontend::new(Attendance::Unattended);
        let Ok(selection) = selection.parse();
        Toolbox::new(
            Registry::built_in(&Settings::default()),
            selection,
            Sources::default(),
            frontend,
        )
    }

    #[test]
    fn settings_narrow_the_selection() {
        let mut toolbox = toolbox("bash,read");
        let mut settings = Settings::default();
        assert_eq!(toolbox.offered(&settings, 100_000, false).names(), ["bash", "read"]);
        settings.bash.enabled = false;
        assert_eq!(toolbox.offered(&settings, 100_000, false).names(), ["read"]);
        settings.tools.enabled = false;
        assert!(toolbox.offered(&settings, 100_000, false).names().is_empty());
        assert!(toolbox.installed().tools.find("bash").is_ok());
    }

    #[test]
    fn a_selection_must_name_tools_that_exist() {
        assert!(toolbox("core").check_selection().is_ok());
        let error = toolbox("raed").check_selection().unwrap_err();
        assert!(error.to_string().contains("no tool `raed`"));
    }
}
