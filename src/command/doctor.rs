//! The checks behind `agent doctor` and `/doctor`.

use std::io::IsTerminal;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use strum::Display;

use crate::config::{Adapter, Config, ModelFacts, Profiles, variable};
use crate::engine::{Engine, Response};
use crate::host::{file, sandbox};
use crate::protocol::Event;
use crate::provider::{ProviderError, Remote, Route, Source, catalog};
use crate::text::{did_you_mean, human};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Verdict {
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    status: Verdict,
    /// What was found and, unless all is well, what to do.
    detail: String,
}

#[derive(Debug, Serialize)]
pub struct Report {
    /// Whether no check failed.
    pub ok: bool,
    checks: Vec<Check>,
}

pub(super) async fn command(engine: &mut Engine) -> Result<Response> {
    let (config, remote) = (engine.config.clone(), super::model::remote(engine)?);
    engine.frontend.emit(Event::Working { what: "Checking".into() });
    let (report, examined) = engine.attend(Report::make(&config, Ok((*remote).clone()))).await?;
    if let Some(remote) = examined {
        engine.switch_model(remote);
    }
    Response::text(report.to_string())
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let row = |check: &Check| {
            [check.status.to_string(), check.name.into(), check.detail.replace('\n', " ")]
        };
        f.write_str(&human::columns(self.checks.iter().map(row)))
    }
}

impl Report {
    fn new() -> Self {
        Self { ok: true, checks: Vec::new() }
    }

    /// Settings that do not load leave nothing else to check.
    pub fn without_settings(error: &anyhow::Error) -> Self {
        let mut report = Self::new();
        report.add("settings", Verdict::Fail, format!("{error:#}"));
        report
    }

    /// Also returns the model with all that was found out about it.
    pub async fn make(config: &Config, remote: Result<Remote>) -> (Self, Option<Remote>) {
        let mut report = Self::new();
        report.check_settings(config);
        report.check_catalog(config);
        let examined = match remote {
            Ok(remote) => report.check_model(config, remote).await,
            Err(error) => {
                report.add("model", Verdict::Fail, format!("{error:#}"));
                None
            }
        };
        report.check_key_files(config, examined.as_ref());
        report.check_computer(config);
        (report, examined)
    }

    fn add(&mut self, name: &'static str, status: Verdict, detail: impl Into<String>) {
        self.ok &= status != Verdict::Fail;
        self.checks.push(Check { name, status, detail: detail.into() });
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
            Err(error) => self.add("settings", Verdict::Fail, format!("{error:#}")),
            Ok(_) if found.is_empty() => {
                self.add("settings", Verdict::Ok, "no files; `agent config` starts one")
            }
            Ok(_) => self.add("settings", Verdict::Ok, found.join(", ")),
        }
        config.warnings.iter().for_each(|warning| self.add("settings", Verdict::Warn, warning));
    }

    fn check_catalog(&mut self, config: &Config) {
        let providers = catalog::all(&config.settings);
        let models: usize = providers
            .iter()
            .map(|entry| entry.packaged_models().len() + entry.settings.models.len())
            .sum();
        let (source, date) = (catalog::PRICE_LIST.source, catalog::PRICE_LIST.date);
        let source = source.split(',').next().unwrap_or(source);
        let detail =
            format!("{} providers, {models} models; prices from {source}, {date}", providers.len());
        self.add("catalog", Verdict::Ok, detail);
        for entry in providers.iter().filter(|entry| entry.settings.base_url.is_none()) {
            let packaged =
                providers.iter().filter(|entry| entry.packaged).map(|entry| entry.name.as_str());
            let hint = did_you_mean(&entry.name, packaged);
            self.add(
                "catalog",
                Verdict::Fail,
                format!("the provider `{}` needs a base_url.{hint}", entry.name),
            );
        }
    }

    async fn check_model(&mut self, config: &Config, remote: Remote) -> Option<Remote> {
        let remote = remote.afresh();
        let (route, id) = (&remote.route, &remote.facts.id);
        let profile =
            route.choice.name.as_ref().map(|name| format!(", profile {name}")).unwrap_or_default();
        self.add("model", Verdict::Ok, format!("{id} from {}{profile}", route.provider_name()));
        if self.add_found("key", key(route)) == Verdict::Fail {
            return None;
        }
        let listing = remote.list().await;
        let is_absent = listing.is_err();
        if self.add_found("endpoint", endpoint(config, &remote, listing)) == Verdict::Fail
            && is_absent
        {
            return Some(remote);
        }
        let examined = remote.clone().examine(config).await;
        match examined.and_then(|remote| remote.check().map(|()| remote)) {
            Ok(remote) => {
                self.add("route", Verdict::Ok, remote.describe_route());
                self.add("capabilities", Verdict::Ok, capabilities(&remote));
                Some(remote)
            }
            Err(error) => {
                self.add("route", Verdict::Fail, format!("{error:#}"));
                Some(remote)
            }
        }
    }

    fn add_found(&mut self, name: &'static str, (verdict, detail): (Verdict, String)) -> Verdict {
        self.add(name, verdict, detail);
        verdict
    }

    fn check_key_files(&mut self, config: &Config, remote: Option<&Remote>) {
        let stored =
            std::fs::read_dir(config.folders.settings.join("keys")).into_iter().flatten().flatten();
        let mut paths: Vec<_> = stored.map(|entry| entry.path()).collect();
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
            .filter(|path| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0))
        {
            let path = path.display();
            self.add("key", Verdict::Fail, format!("others can read a key. Run: chmod 600 {path}"));
        }
    }

    fn check_computer(&mut self, config: &Config) {
        let data = config.folders.project_data();
        let shown = config.folders.show_from_home(&data);
        match try_writing(&data) {
            Ok(()) => self.add("sessions", Verdict::Ok, shown),
            Err(error) => {
                let advice = "Set AGENT_HOME to a folder that can be written.";
                let detail = format!("cannot write in {shown}: {error}. {advice}");
                self.add("sessions", Verdict::Fail, detail);
            }
        }
        match sandbox::describe() {
            Some(description) => self.add("sandbox", Verdict::Ok, description),
            None => self.add(
                "sandbox",
                Verdict::Warn,
                "none, so auto mode asks before commands. It needs Linux with Landlock, or macOS.",
            ),
        }
        match variable("TERM").filter(|name| name != "dumb") {
            _ if !std::io::stdin().is_terminal() => {
                self.add("terminal", Verdict::Ok, "none, so line mode is used")
            }
            Some(name) => self.add("terminal", Verdict::Ok, name),
            None => self.add(
                "terminal",
                Verdict::Warn,
                "TERM is unset or dumb. Set it, to xterm-256color say, for the full interface.",
            ),
        }
    }
}

fn key(Route { credential, address, .. }: &Route) -> (Verdict, String) {
    let is_exposed = credential.found.is_some() && !address.is_encrypted() && !address.is_nearby();
    match credential.check() {
        Err(error) => (Verdict::Fail, error.to_string()),
        Ok(()) if is_exposed => {
            (Verdict::Warn, format!("{credential}, sent unencrypted. Use https://."))
        }
        Ok(()) => (Verdict::Ok, credential.to_string()),
    }
}

fn endpoint(
    config: &Config,
    remote: &Remote,
    listing: Result<Vec<ModelFacts>, ProviderError>,
) -> (Verdict, String) {
    let (address, id) = (&remote.route.address, &remote.facts.id);
    let fails_if = |is_fatal| if is_fatal { Verdict::Fail } else { Verdict::Warn };
    match listing {
        Ok(models) if models.iter().any(|model| model.is_called(id)) => {
            (Verdict::Ok, format!("{address} lists {}", human::plural(models.len(), "model")))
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
