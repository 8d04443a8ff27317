//! User tools: a script each, which says what it is with `describe` and works with `invoke`.

pub mod manage;
mod run;

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::run::{Manifest, ScriptTool};
use super::cache::Cached;
use super::{Launch, Origin, Registry};
use crate::config::Config;
use crate::context::Scope;
use crate::host::{file, unix};
use crate::protocol::Level;

const MAX_PER_FOLDER: usize = 200;
const DESCRIBED_AT_ONCE: usize = 4;

#[derive(Debug, Clone)]
pub struct Script {
    pub path: PathBuf,
    scope: Scope,
    pub state: State,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum State {
    Describing,
    Ready(Manifest),
    Broken(String),
    Disabled,
}

/// The scripts that were found. Those not in the cache are described in the background.
#[derive(Clone, Default)]
pub struct Scripts {
    all: watch::Sender<Vec<Script>>,
    _describing: Option<Arc<DropGuard>>,
}

impl Scripts {
    /// `reserved` are the names of other tools. `afresh` ignores the cache.
    pub fn find(launch: Launch, reserved: Vec<String>, afresh: bool) -> Self {
        let config = &launch.config;
        let mut scripts = list(config);
        let runner = LazyCell::new(|| run::runner(config));
        for script in scripts.iter_mut().filter(|script| script.is_describing()) {
            let known = if !afresh { script.cache(config).get::<(Stamp, State)>() } else { None };
            let known = known.filter(|(stamp, _)| Some(stamp) == script.stamp(config).as_ref());
            let unfit = if run::is_python(&script.path) {
                runner.as_ref().err().map(ToString::to_string)
            } else {
                if !unix::is_executable(&script.path) {
                    Some("it is not executable; run chmod +x on it".into())
                } else {
                    None
                }
            };
            if let Some(state) = unfit.map(State::Broken).or(known.map(|(_, state)| state)) {
                script.state = state;
            }
        }
        if !scripts.iter().any(Script::is_describing) {
            finish(&mut scripts, reserved, &launch);
            return Self { all: watch::Sender::new(scripts), _describing: None };
        }
        let all = watch::Sender::new(scripts.clone());
        let stop = CancellationToken::new();
        let publish = all.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let described = stream::iter(scripts).map(|script| script.describe(&launch));
            let mut scripts: Vec<_> = described.buffered(DESCRIBED_AT_ONCE).collect().await;
            finish(&mut scripts, reserved, &launch);
            publish.send_replace(scripts);
            launch.tools_changed();
        }));
        Self { all, _describing: Some(Arc::new(stop.drop_guard())) }
    }

    pub fn all(&self) -> Vec<Script> {
        self.all.borrow().clone()
    }

    /// If any is still being described, something to wait on until none is.
    pub fn pending(&self) -> Option<impl Future<Output = ()> + use<>> {
        let settled = |scripts: &Vec<Script>| !scripts.iter().any(Script::is_describing);
        let mut all = self.all.subscribe();
        if settled(&self.all.borrow()) {
            return None;
        }
        Some(async move { drop(all.wait_for(settled).await) })
    }

    pub fn register(&self, registry: &mut Registry) {
        for Script { path, scope, state } in self.all.borrow().iter() {
            // A clash is reported once all are described. Until then it must do no harm.
            if let State::Ready(manifest) = state
                && !registry.names().contains(&manifest.spec.name.as_str())
            {
                let tool =
                    ScriptTool { path: path.clone(), scope: *scope, manifest: manifest.clone() };
                registry.add(Arc::new(tool), Origin::Script(*scope));
            }
        }
    }
}

/// The runner, and the script's size and time of change.
type Stamp = (String, u64, SystemTime);

impl Script {
    pub fn origin(&self) -> Origin {
        Origin::Script(self.scope)
    }

    fn is_describing(&self) -> bool {
        matches!(self.state, State::Describing)
    }

    fn cache(&self, config: &Config) -> Cached {
        Cached::new(&config.folders, &self.path.to_string_lossy())
    }

    fn stamp(&self, config: &Config) -> Option<Stamp> {
        let file = self.path.metadata().ok()?;
        let runner = &config.settings.user_tools.runner;
        Some((runner.clone(), file.len(), file.modified().ok()?))
    }

    /// A failure is cached too, or a broken script would slow every start.
    async fn describe(mut self, launch: &Launch) -> Self {
        if self.is_describing() {
            let stamp = self.stamp(&launch.config);
            self.state = match run::describe(&self.path, launch).await {
                Ok(manifest) => State::Ready(manifest),
                Err(error) => State::Broken(format!("{error:#}")),
            };
            self.cache(&launch.config).set(&(stamp, &self.state));
        }
        self
    }
}

/// The project's come first, so that they win a clash with the user's.
fn list(config: &Config) -> Vec<Script> {
    let project = config.folders.project_settings().join("tools");
    let project = if project.is_dir() && config.is_trusted() {
        Some((Scope::Project, project))
    } else {
        None
    };
    let mut scripts = Vec::new();
    for (scope, folder) in project.into_iter().chain([(Scope::User, manage::folder(config))]) {
        for (folder, state) in
            [(folder.clone(), State::Describing), (folder.join("disabled"), State::Disabled)]
        {
            let mut paths: Vec<_> = file::entries(&folder).filter(|path| is_script(path)).collect();
            paths.sort();
            scripts.extend(paths.into_iter().zip(1..).map(|(path, number)| {
                let too_many = || State::Broken(format!("a folder may hold {MAX_PER_FOLDER}"));
                Script {
                    path,
                    scope,
                    state: if number > MAX_PER_FOLDER { too_many() } else { state.clone() },
                }
            }));
        }
    }
    scripts
}

/// Notes, data, backups and modules that start with `_` may lie beside the scripts.
fn is_script(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let looks_so = name.ends_with(".py") || name.ends_with(".sh") || unix::is_executable(path);
    looks_so && path.is_file() && !name.starts_with(['.', '_']) && !name.ends_with('~')
}

/// Settles clashes of name, and warns of what cannot be used.
fn finish(scripts: &mut [Script], mut taken: Vec<String>, launch: &Launch) {
    let mut problems: Vec<(String, Vec<String>)> = Vec::new();
    for script in scripts {
        if let State::Ready(Manifest { spec, .. }) = &script.state {
            let name = spec.name.clone();
            if taken.contains(&name) {
                script.state = State::Broken(format!("another tool is called `{name}`; rename it"));
            }
            taken.push(name);
        }
        let State::Broken(why) = &script.state else { continue };
        let shown = launch.config.folders.show(&script.path);
        match problems.iter_mut().find(|(known, _)| known == why) {
            Some((_, paths)) => paths.push(shown),
            None => problems.push((why.clone(), vec![shown])),
        }
    }
    for (why, paths) in problems {
        let warning = format!("Skipped {}: {why}. /tools reload tries again.", paths.join(", "));
        launch.frontend.notify(Level::Warning, warning);
    }
}
