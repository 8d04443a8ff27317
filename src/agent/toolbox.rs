//! The tools that exist: built-in ones, the user's scripts and those of MCP servers.

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::OptionFuture;

use crate::config::{Config, Settings};
use crate::frontend::Frontend;
use crate::gate::Gate;
use crate::host::{OrLog, lock};
use crate::provider::Model;
use crate::tool::mcp::search::{self, Room};
use crate::tool::script::{Script, Scripts};
use crate::tool::{Launch, Origin, Registry, Selection, hidden_variables, mcp};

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
    loaded: Mutex<Loaded>,
}

/// Where further tools come from.
#[derive(Default)]
pub struct Sources {
    pub scripts: bool,
    pub mcp_files: bool,
    pub mcp_servers: Vec<mcp::Server>,
}

#[derive(Default)]
struct Loaded {
    all: Registry,
    scripts: Scripts,
    servers: mcp::Servers,
}

impl Toolbox {
    pub fn new(
        fixed: Registry,
        selection: Selection,
        sources: Sources,
        frontend: Frontend,
    ) -> Self {
        let stale = Arc::new(AtomicBool::new(true));
        Self { frontend, fixed, selection, sources, stale, loaded: Mutex::default() }
    }

    /// Every tool, whether or not it is offered.
    pub fn all(&self) -> Registry {
        let mut loaded = lock(&self.loaded);
        if self.stale.swap(false, Ordering::Relaxed) {
            let mut all = self.fixed.clone();
            // Its parameters depend on whether any subagent is defined.
            all.describe_again("task");
            loaded.scripts.register(&mut all);
            loaded.servers.register(&mut all);
            loaded.all = all;
        }
        loaded.all.clone()
    }

    /// Has the tools described again before they are next offered.
    pub fn note_changed(&self) {
        self.stale.store(true, Ordering::Relaxed);
    }

    /// The tools that a model with this window may call.
    pub fn offered(&self, settings: &Settings, context_window: u64, is_guided: bool) -> Registry {
        if !settings.tools.enabled {
            return Registry::default();
        }
        let mut selected = self.all().select(&self.selection, context_window);
        if is_guided && self.selection.is_within_core() {
            selected = selected.simplified();
        }
        selected.filter(|tool| settings.bash.enabled || tool.spec.name != "bash")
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
    pub fn check_selection(&self) -> anyhow::Result<()> {
        self.all().check(&self.selection)
    }

    /// Whether some script has yet to say what it is called.
    pub fn is_describing_scripts(&self) -> bool {
        lock(&self.loaded).scripts.pending().is_some()
    }

    fn launch(&self, config: Arc<Config>, model: &Model) -> Launch {
        // Whatever is launched takes the place of what was there.
        self.note_changed();
        Launch {
            hidden: hidden_variables(model, &config),
            config,
            frontend: self.frontend.clone(),
            stale: self.stale.clone(),
        }
    }

    /// Starts looking for scripts. With `ignore_cache`, even unchanged ones describe themselves.
    pub fn find_scripts(&self, config: Arc<Config>, model: &Model, ignore_cache: bool) {
        if self.sources.scripts && config.settings.user_tools.enabled {
            let reserved = self.fixed.names().into_iter().map(String::from).collect();
            let scripts = Scripts::find(self.launch(config, model), reserved, ignore_cache);
            lock(&self.loaded).scripts = scripts;
        }
    }

    /// Starts connecting to the MCP servers after `delay`.
    pub fn start_servers(&self, config: Arc<Config>, model: &Model, delay: Duration) {
        let Sources { mcp_files, mcp_servers, .. } = &self.sources;
        let launch = self.launch(config, model);
        lock(&self.loaded).servers = mcp::Servers::start(mcp_servers, *mcp_files, &launch, delay);
    }

    pub async fn stop_servers(&self) {
        let servers = std::mem::take(&mut lock(&self.loaded).servers);
        servers.end().await;
    }

    pub fn servers(&self) -> mcp::Servers {
        lock(&self.loaded).servers.clone()
    }

    /// Waits for the tools that a server has announced, as it may during a call.
    pub async fn wait_for_announced(&self) {
        let servers = self.servers();
        tokio::time::timeout(LOADING_TIMEOUT, servers.caught_up()).await.or_log("list new tools");
    }

    /// Waits for the tools that could be offered and are not known yet.
    pub async fn wait_until_known(&self, settings: &Settings) {
        let scripts = lock(&self.loaded).scripts.pending();
        let servers = lock(&self.loaded).servers.unknown();
        let are_wanted = settings.tools.enabled && !self.fixed.covers(&self.selection);
        if !are_wanted || (scripts.is_none() && servers.is_none()) {
            return;
        }
        let what =
            if servers.is_some() { "Connecting to MCP servers" } else { "Loading user tools" };
        self.frontend.working(what);
        let both = async { tokio::join!(OptionFuture::from(scripts), OptionFuture::from(servers)) };
        let limit = if self.frontend.is_attended() { LOADING_TIMEOUT } else { Duration::MAX };
        tokio::time::timeout(limit, both).await.or_log("load every tool before the first step");
    }

    pub async fn wait_for_scripts(&self) {
        let pending = lock(&self.loaded).scripts.pending();
        OptionFuture::from(pending).await;
    }

    pub async fn wait_for_servers(&self) {
        let settled = lock(&self.loaded).servers.settled();
        tokio::time::timeout(LOADING_TIMEOUT, settled).await.or_log("reach every MCP server");
    }

    pub fn scripts(&self) -> Vec<Script> {
        lock(&self.loaded).scripts.all()
    }

    pub fn server_names(&self) -> Vec<String> {
        lock(&self.loaded).servers.names().map(String::from).collect()
    }

    /// Names each script and server, so that a reload can tell what it changed.
    pub fn inventory(&self) -> Vec<String> {
        let all = self.all();
        let scripts = all.iter().filter(|tool| matches!(tool.origin, Origin::Script(_)));
        let scripts = scripts.map(|tool| format!("tool {}", tool.spec.name));
        let loaded = lock(&self.loaded);
        scripts.chain(loaded.servers.names().map(|name| format!("MCP server {name}"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frontend::Attendance;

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
        let toolbox = toolbox("bash,read");
        let mut settings = Settings::default();
        assert_eq!(toolbox.offered(&settings, 100_000, false).names(), ["bash", "read"]);
        settings.bash.enabled = false;
        assert_eq!(toolbox.offered(&settings, 100_000, false).names(), ["read"]);
        settings.tools.enabled = false;
        assert!(toolbox.offered(&settings, 100_000, false).names().is_empty());
        assert!(toolbox.all().find("bash").is_ok());
    }

    #[test]
    fn a_selection_must_name_tools_that_exist() {
        assert!(toolbox("core").check_selection().is_ok());
        let error = toolbox("raed").check_selection().unwrap_err();
        assert!(error.to_string().contains("no tool `raed`"));
    }
}
