//! The checks behind `agent doctor` and `/doctor`.

mod files;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use strum::Display;

use super::definition::Command;
use crate::agent::Agent;
use crate::config::{Adapter, Config, ModelFacts, Profiles, keys, variable};
use crate::engine::Handler::Idle;
use crate::engine::Response;
use crate::host::unix::Stat;
use crate::host::{file, guarantees, sandbox};
use crate::provider::select::catalog;
use crate::provider::{Inspector, ProviderError, Remote, Route, Source};
use crate::text::{did_you_mean, human};

pub const COMMANDS: &[Command] =
    &[Command::new("/doctor", "Check the set-up", Idle(|agent, _| Box::pin(command(agent))))];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Severity {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
struct Finding {
    name: &'static str,
    status: Severity,
    /// What was found and, unless all is well, what to do.
    detail: String,
}

/// The outcome of all of doctor's checks.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// Whether no check failed.
    pub ok: bool,
    checks: Vec<Finding>,
}

async fn command(agent: &mut Agent) -> Result<Response> {
    let config = agent.config();
    let remote = super::model::remote(agent)?;
    agent.frontend().working("Checking");
    let (mut diagnosis, examined) = Diagnosis::make(&config, Ok((*remote).clone())).await;
    // In a session, /skills marks what a built-in command hides.
    diagnosis.check_files(&config, |_| false);
    if let Some(remote) = examined {
        agent.switch_model(remote);
    }
    Response::text(diagnosis.to_string())
}

impl std::fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let row = |check: &Finding| {
            [check.status.to_string(), check.name.into(), check.detail.replace('\n', " ")]
        };
        f.write_str(&human::columns(self.checks.iter().map(row)))
    }
}

impl Diagnosis {
    fn new() -> Self {
        Self { ok: true, checks: Vec::new() }
    }

    /// Settings that do not load leave nothing else to check.
    pub fn without_settings(error: &anyhow::Error) -> Self {
        let mut diagnosis = Self::new();
        diagnosis.add("settings", Severity::Fail, format!("{error:#}"));
        diagnosis
    }

    /// Also returns the model with all that was found out about it.
    pub async fn make(config: &Config, remote: Result<Remote>) -> (Self, Option<Remote>) {
        let mut diagnosis = Self::new();
        diagnosis.check_settings(config);
        diagnosis.check_catalog(config);
        let examined = match remote {
            Ok(remote) => diagnosis.check_model(config, remote).await,
            Err(error) => {
                diagnosis.add("model", Severity::Fail, format!("{error:#}"));
                None
            }
        };
        diagnosis.check_key_files(config, examined.as_ref());
        diagnosis.check_computer(config);
        diagnosis.check_sandbox(config).await;
        (diagnosis, examined)
    }

    /// See [`files::notes`].
    pub fn check_files(&mut self, config: &Config, is_taken: fn(&str) -> bool) {
        for note in files::notes(config, is_taken) {
            self.add("files", Severity::Warn, note);
        }
    }

    fn add(&mut self, name: &'static str, status: Severity, detail: impl Into<String>) {
        self.ok &= status != Severity::Fail;
        self.checks.push(Finding { name, status, detail: detail.into() });
    }

    fn check_settings(&mut self, config: &Config) {
        let folders = &config.folders;
        let files = [
            folders.settings.join("config.toml"),
            folders.project_settings().join("config.toml"),
            Profiles::path(config),
        ];
        let found: Vec<_> =
            files.iter().filter(|path| path.exists()).map(|path| folders.show(path)).collect();
        match Profiles::load(config) {
            Err(error) => self.add("settings", Severity::Fail, format!("{error:#}")),
            Ok(_) if found.is_empty() => {
                self.add("settings", Severity::Ok, "no files; `agent config` starts one")
            }
            Ok(_) => self.add("settings", Severity::Ok, found.join(", ")),
        }
        for warning in config.warnings.iter() {
            self.add("settings", Severity::Warn, warning);
        }
    }

    fn check_catalog(&mut self, config: &Config) {
        let providers = catalog::all(&config.settings);
        let models: usize = providers
            .iter()
            .map(|entry| entry.packaged_models().len() + entry.settings.models.len())
            .sum();
        let source = catalog::PRICE_LIST.source;
        let date = catalog::PRICE_LIST.date;
        let source = source.split(',').next().unwrap_or(source);
        let detail =
            format!("{} providers, {models} models; prices from {source}, {date}", providers.len());
        self.add("catalog", Severity::Ok, detail);
        let own = providers.iter().filter(|entry| !entry.packaged);
        for entry in own.filter(|entry| entry.settings.base_url.is_none()) {
            let packaged =
                providers.iter().filter(|entry| entry.packaged).map(|entry| entry.name.as_str());
            let hint = did_you_mean(&entry.name, packaged);
            self.add(
                "catalog",
                Severity::Fail,
                format!("the provider `{}` needs a base_url.{hint}", entry.name),
            );
        }
    }

    async fn check_model(&mut self, config: &Config, remote: Remote) -> Option<Remote> {
        let remote = remote.afresh();
        let route = &remote.route;
        let id = &remote.facts.id;
        let profile =
            route.choice.name.as_ref().map(|name| format!(", profile {name}")).unwrap_or_default();
        self.add("model", Severity::Ok, format!("{id} from {}{profile}", route.provider_name()));
        if self.add_found("key", key(route)) == Severity::Fail {
            return None;
        }
        let listing = Inspector::new(&remote).list().await;
        let is_absent = listing.is_err();
        if self.add_found("endpoint", endpoint(config, &remote, listing)) == Severity::Fail
            && is_absent
        {
            return Some(remote);
        }
        let examined = Inspector::new(&remote).examine(config).await;
        match examined.and_then(|remote| remote.check().map(|()| remote)) {
            Ok(remote) => {
                self.add("route", Severity::Ok, remote.describe_route());
                self.add("capabilities", Severity::Ok, capabilities(&remote));
                Some(remote)
            }
            Err(error) => {
                self.add("route", Severity::Fail, format!("{error:#}"));
                Some(remote)
            }
        }
    }

    fn add_found(&mut self, name: &'static str, (status, detail): (Severity, String)) -> Severity {
        self.add(name, status, detail);
        status
    }

    fn check_key_files(&mut self, config: &Config, remote: Option<&Remote>) {
        let mut paths: Vec<_> = keys::stored_files(&config.folders).collect();
        if let Some((_, Source::File(path))) =
            remote.and_then(|remote| remote.route.credential.found.as_ref())
        {
            paths.push(path.clone());
        }
        if Profiles::load(config)
            .is_ok_and(|profiles| profiles.all.values().any(|profile| profile.api_key.is_some()))
        {
            paths.push(Profiles::path(config));
        }
        paths.sort();
        paths.dedup();
        for path in paths
            .iter()
            .filter(|path| path.metadata().is_ok_and(|file| Stat::from(&file).mode & 0o077 != 0))
        {
            let path = path.display();
            self.add(
                "key",
                Severity::Fail,
                format!("others can read a key. Run: chmod 600 {path}"),
            );
        }
    }

    async fn check_sandbox(&mut self, config: &Config) {
        let Some(name) = sandbox::name() else {
            let detail =
                "none, so auto mode asks before commands. It needs Linux with Landlock, or macOS.";
            return self.add("sandbox", Severity::Warn, detail);
        };
        let guarantees = match guarantees::try_all(&config.folders.project_data()).await {
            Ok(guarantees) => guarantees,
            Err(error) => {
                return self.add(
                    "sandbox",
                    Severity::Warn,
                    format!("{name} cannot be tried: {error:#}"),
                );
            }
        };
        let those = |hold: bool| {
            let those = guarantees.iter().filter(|(_, holds)| *holds == hold);
            those.map(|(guarantee, _)| *guarantee).collect::<Vec<_>>().join("; ")
        };
        self.add("sandbox", Severity::Ok, format!("{name}, tried: {}", those(true)));
        if !those(false).is_empty() {
            let is_whole =
                sandbox::HAS_PRIVATE_NETWORK && sandbox::Enclosure::default().has_network();
            let remedy = if is_whole { String::new() } else { sandbox::remedy() };
            self.add(
                "sandbox",
                Severity::Warn,
                format!("not true here: {}. {remedy}", those(false)).trim_end(),
            );
        }
    }

    fn check_computer(&mut self, config: &Config) {
        let data = config.folders.project_data();
        let shown = config.folders.show_from_home(&data);
        match try_writing(&data) {
            Ok(()) => self.add("sessions", Severity::Ok, shown),
            Err(error) => {
                let advice = "Set AGENT_HOME to a folder that can be written.";
                let detail = format!("cannot write in {shown}: {error}. {advice}");
                self.add("sessions", Severity::Fail, detail);
            }
        }
        match variable("TERM").filter(|name| name != "dumb") {
            _ if !std::io::stdin().is_terminal() => {
                self.add("terminal", Severity::Ok, "none, so line mode is used")
            }
            Some(name) => self.add("terminal", Severity::Ok, name),
            None => self.add(
                "terminal",
                Severity::Warn,
                "TERM is unset or dumb. Set it, to xterm-256color say, for the full interface.",
            ),
        }
    }
}

fn key(Route { credential, address, .. }: &Route) -> (Severity, String) {
    let is_exposed = credential.has_key() && !address.is_encrypted() && !address.is_nearby();
    match credential.check() {
        Err(error) => (Severity::Fail, error.to_string()),
        Ok(()) if is_exposed => {
            (Severity::Warn, format!("{credential}, sent unencrypted. Use https://."))
        }
        Ok(()) => (Severity::Ok, credential.to_string()),
    }
}

fn endpoint(
    config: &Config,
    remote: &Remote,
    listing: Result<Vec<ModelFacts>, ProviderError>,
) -> (Severity, String) {
    let address = &remote.route.address;
    let id = &remote.facts.id;
    let fails_if = |is_fatal| if is_fatal { Severity::Fail } else { Severity::Warn };
    match listing {
        Ok(models) if models.iter().any(|model| model.is_called(id)) => {
            (Severity::Ok, format!("{address} lists {}", human::plural(models.len(), "model")))
        }
        Ok(models) => {
            let hint = did_you_mean(id, models.iter().map(|model| model.id.as_str()));
            let detail = format!("{address} does not list {id}.{hint} See `agent models`.");
            // Other servers take names that they do not list.
            (fails_if(remote.adapter() == Adapter::Ollama), detail)
        }
        Err(error) => {
            let will_probe = config.settings.capability_probe && remote.facts.tools.is_none();
            (fails_if(!(error.is_not_found() && will_probe)), format!("{address}: {error}"))
        }
    }
}

fn try_writing(folder: &Path) -> std::io::Result<()> {
    file::create_private_dir(folder)?;
    std::io::Write::write_all(&mut tempfile::tempfile_in(folder)?, b"ok")
}

fn capabilities(remote: &Remote) -> String {
    let say = |known: Option<bool>| known.map_or("unknown", |has| if has { "yes" } else { "no" });
    let facts = &remote.facts;
    format!(
        "window {}{}, native tools {}, images {}, reasoning {}, price {}",
        remote.context_window(),
        if facts.context_window.is_some() { "" } else { " (assumed; set context_window)" },
        say(remote.native_tools()),
        say(facts.vision),
        say(facts.reasoning),
        if facts.price.is_some() { "known" } else { "unknown" },
    )
}
