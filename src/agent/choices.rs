//! Saves the model and the mode that the user chooses, and restores them when they resume.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};

use super::Agent;
use crate::config::Mode;
use crate::host::{OrLog, lock};
use crate::protocol::Level;
use crate::provider::{Choice, Model, Remote};
use crate::session::choices::{Choices, ChosenModel};
use crate::session::store;

/// What the command line has chosen, and so wins over a session's own choices.
#[derive(Debug, Clone, Copy)]
pub struct Flagged {
    pub model: bool,
    pub mode: bool,
}

/// It does nothing until it is enabled, as a script must get what its flags and settings say.
#[derive(Default)]
pub struct ChoiceKeeper {
    /// The flags, and what was in force at the start.
    start: OnceLock<(Flagged, Choices)>,
    saved: Mutex<Option<(PathBuf, Choices)>>,
}

impl ChoiceKeeper {
    pub fn enable(&self, flagged: Flagged, agent: &Agent) {
        self.start.get_or_init(|| (flagged, in_force(agent)));
    }

    /// Writes the choices beside the log, if they or the log have changed.
    pub fn save(&self, agent: &Agent) {
        let Some((flagged, usual)) = self.start.get() else { return };
        let Some(log) = agent.conversation.session().path().map(PathBuf::from) else { return };
        let Choices { mode, model } = in_force(agent);
        let choices = Choices {
            mode: mode.filter(|_| flagged.mode || mode != usual.mode),
            model: model.filter(|model| flagged.model || Some(model) != usual.model.as_ref()),
        };
        let mut saved = lock(&self.saved);
        if saved.as_ref().is_none_or(|(path, old)| *path != log || *old != choices) {
            choices.write(&log).or_log("save the model and the mode");
            *saved = Some((log, choices));
        }
    }

    /// Takes up the choices of the session that was just opened, and says so.
    pub fn restore(&self, agent: &Agent) {
        let Some((flagged, _)) = self.start.get() else { return };
        let Some(Choices { mode, model }) = stored(agent) else { return };
        let now = in_force(agent);
        let mut restored = Vec::new();
        if let Some(model) = model.filter(|it| !flagged.model && Some(it) != now.model.as_ref()) {
            match switch_model(agent, &model) {
                Ok(()) => restored.push(format!("the model {}", model.id)),
                Err(error) => agent.frontend.warn(format!(
                    "This session used {} at {}, but goes on with {}: {error:#}.",
                    model.id,
                    model.endpoint,
                    agent.model().id
                )),
            }
        }
        match mode.filter(|_| !flagged.mode && mode != now.mode) {
            Some(Mode::Full) => agent.frontend.notify(
                Level::Info,
                "This session was in full mode, which is never restored. `/mode full` sets it.",
            ),
            Some(mode) => {
                agent.gate.set_mode(mode);
                restored.push(format!("{mode} mode"));
            }
            None => {}
        }
        if !restored.is_empty() {
            let text = format!("Restored {}, as you had chosen.", restored.join(" and "));
            agent.frontend.notify(Level::Info, text);
        }
    }
}

fn in_force(agent: &Agent) -> Choices {
    Choices { mode: Some(agent.config().settings.mode), model: describe(&agent.model()) }
}

fn describe(model: &Model) -> Option<ChosenModel> {
    let route = &model.remote.as_ref()?.route;
    Some(ChosenModel {
        id: route.model().into(),
        provider: route.provider_name().into(),
        profile: route.choice.name.clone(),
        endpoint: model.endpoint.clone(),
    })
}

/// A fork starts with the choices of its parent.
fn stored(agent: &Agent) -> Option<Choices> {
    let session = agent.conversation.session();
    let parent = session.parent().map(|id| store::path_of(&agent.config().folders, id));
    let mut logs = session.path().into_iter().chain(parent.as_deref());
    logs.find_map(|log| {
        Choices::read(log).inspect_err(|error| agent.frontend.warn(format!("{error:#}"))).ok()?
    })
}

fn switch_model(agent: &Agent, chosen: &ChosenModel) -> Result<()> {
    let config = agent.config();
    let current = agent.model();
    let mut choice = match &chosen.profile {
        Some(name) => Choice::named(&config, name)?,
        None if current.endpoint == chosen.endpoint => {
            current.remote.context("its model cannot be changed")?.route.choice.clone()
        }
        None => {
            let mut choice = Choice::default();
            choice.profile.provider = Some(chosen.provider.clone());
            choice
        }
    };
    choice.profile.model = Some(chosen.id.clone());
    let model = Model::from(Remote::new(&config, choice)?);
    ensure!(model.endpoint == chosen.endpoint, "only --base-url can choose that server again");
    agent.switch_model(model);
    agent.model.start_inspection();
    Ok(())
}
