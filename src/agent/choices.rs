//! Saves the model, the mode and the check that the user chooses, so that resuming can restore them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};

use crate::config::{Config, Settings};
use crate::host::{OrLog, lock};
use crate::protocol::Message;
use crate::provider::select::catalog::GENERIC;
use crate::provider::{Choice, Model, Remote};
use crate::session::choices::{Choices, ChosenModel};
use crate::session::{Session, Start, store};

/// What the command line has chosen, and so wins over a session's own choices.
#[derive(Debug, Clone, Copy)]
pub struct Flagged {
    pub model: bool,
    pub mode: bool,
    pub check: bool,
}

/// It keeps only the endpoint unless it is enabled, as a script must get what its flags and settings
/// say.
#[derive(Clone, Default)]
pub struct ChoiceKeeper {
    /// The flags, and what was in force at the start.
    start: Option<(Flagged, Choices)>,
    saved: Arc<Mutex<Option<(PathBuf, Choices)>>>,
}

impl ChoiceKeeper {
    pub fn enabled(flagged: Flagged, settings: &Settings, model: &Model) -> Self {
        let usual = Choices {
            mode: Some(settings.mode),
            model: describe(model),
            check: settings.check.clone(),
            ..Choices::default()
        };
        Self { start: Some((flagged, usual)), saved: Arc::default() }
    }

    /// Returns `None` unless it is enabled.
    pub fn flagged(&self) -> Option<Flagged> {
        Some(self.start.as_ref()?.0)
    }

    /// Writes the choices beside the log, if they or the log have changed.
    pub fn save(&self, log: &Path, settings: &Settings, model: &Model) {
        let mut saved = lock(&self.saved);
        let mut choices = Choices { used: describe(model), ..Choices::default() };
        if let Some((flagged, usual)) = &self.start {
            if flagged.mode || Some(settings.mode) != usual.mode {
                choices.mode = Some(settings.mode);
            }
            if flagged.check || settings.check != usual.check {
                // A blank check is one that was switched off.
                choices.check = Some(settings.check.clone().unwrap_or_default());
            }
            if flagged.model || describe(model) != usual.model {
                choices.model = describe(model);
            }
        } else {
            // What was chosen at the keyboard outlasts a script's turn.
            let scripted = Choices { is_scripted: true, ..Choices::default() };
            let earlier = match &*saved {
                Some((path, earlier)) if path == log => earlier.clone(),
                _ => Choices::read(log).ok().flatten().unwrap_or(scripted),
            };
            choices = Choices { used: choices.used, ..earlier };
        }
        if saved.as_ref().is_none_or(|(path, old)| path != log || *old != choices) {
            choices.write(log).or_log("save the model and the mode");
            *saved = Some((log.into(), choices));
        }
    }
}

pub fn describe(model: &Model) -> Option<ChosenModel> {
    let route = &model.remote.as_ref()?.route;
    Some(ChosenModel {
        id: route.model().into(),
        provider: route.provider_name().into(),
        profile: route.choice.name.clone(),
        endpoint: model.endpoint.clone(),
    })
}

/// The model with which `session` must go on, if it is not the `current` one. A conversation stays
/// with its endpoint unless the user has named another, and it fails if that cannot be.
pub fn model_to_resume(
    config: &Config,
    session: &Session,
    current: &Model,
) -> Result<Option<Model>> {
    let Some(remote) = current.remote.as_ref().filter(|remote| remote.route.choice.is_guess) else {
        return Ok(None);
    };
    let advice = format!(
        "Name its server with --base-url or --profile, or send it to {} with `--model {}/{}`.",
        current.endpoint,
        remote.route.provider_name(),
        current.id
    );
    let Some(used) = last_used(config, session) else {
        // A session from before endpoints were kept tells only its model.
        let last = session.records().iter().rev().find_map(|record| match record.message()? {
            Message::Assistant(reply) => Some(&reply.model),
            _ => None,
        });
        let offered = remote.route.provider.iter().flat_map(|entry| entry.packaged_models());
        let offered: Vec<_> = offered.map(|model| model.id).chain([current.id.clone()]).collect();
        if let Some(id) = last.filter(|id| !offered.contains(id))
            && !remote.route.address.is_loopback()
        {
            bail!("this session used {id}, at a server that is not on record. {advice}");
        }
        return Ok(None);
    };
    if used.endpoint == current.endpoint {
        return Ok(None);
    }
    let cannot =
        |error| anyhow::anyhow!("this session used {}, but {error:#} {advice}", used.endpoint);
    reconnect(config, &used).map(|remote| Some(remote.into())).map_err(cannot)
}

/// The endpoint of the session to resume, where neither the settings nor a key offer any other.
pub fn only_endpoint(config: &Config, start: &Start) -> Result<Option<Remote>> {
    let (Start::Resume(log) | Start::Fork(log)) = start else { return Ok(None) };
    if Choice::from_settings(config)?.is_some() || !log.starts_with(&config.folders.data) {
        return Ok(None);
    }
    let used = Choices::read(log).ok().flatten().and_then(|choices| choices.used.or(choices.model));
    Ok(used.and_then(|used| reconnect(config, &used).ok()))
}

/// Only our own data folder is believed. A fork starts with the endpoint of its parent.
fn last_used(config: &Config, session: &Session) -> Option<ChosenModel> {
    let data = &config.folders.data;
    let own = session.path().filter(|log| log.starts_with(data)).map(Path::to_owned);
    let by_id = [Some(session.id()), session.parent()].into_iter().flatten();
    let mut logs = own.into_iter().chain(by_id.map(|id| store::path_of(&config.folders, id)));
    let choices = logs.find_map(|log| Choices::read(&log).ok()?)?;
    choices.used.or(choices.model)
}

fn reconnect(config: &Config, used: &ChosenModel) -> Result<Remote> {
    let mut choice = match &used.profile {
        Some(name) => Choice::named(config, name)?,
        None if used.provider == GENERIC => Choice::at(&used.endpoint),
        None => Choice::default(),
    };
    choice.is_guess = true;
    choice.profile.model = config.settings.model.clone().or(Some(used.id.clone()));
    choice.profile.context_window =
        config.settings.context_window.or(choice.profile.context_window);
    if used.profile.is_none() {
        choice.profile.provider = Some(used.provider.clone());
        let is_there = |remote: Remote| remote.route.address.to_string() == used.endpoint;
        if !Remote::new(config, choice.clone()).is_ok_and(is_there) {
            choice.profile.base_url = Some(used.endpoint.clone());
        }
    }
    let remote = Remote::new(config, choice)?;
    ensure!(remote.route.address.to_string() == used.endpoint, "its profile now leads elsewhere.");
    remote.route.credential.check()?;
    Ok(remote)
}
