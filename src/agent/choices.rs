//! Saves the model and the mode that the user chooses, so that resuming can restore them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::config::Mode;
use crate::host::{OrLog, lock};
use crate::provider::Model;
use crate::session::choices::{Choices, ChosenModel};

/// What the command line has chosen, and so wins over a session's own choices.
#[derive(Debug, Clone, Copy)]
pub struct Flagged {
    pub model: bool,
    pub mode: bool,
}

/// It does nothing unless it is enabled, as a script must get what its flags and settings say.
#[derive(Clone, Default)]
pub struct ChoiceKeeper {
    /// The flags, and what was in force at the start.
    start: Option<(Flagged, Choices)>,
    saved: Arc<Mutex<Option<(PathBuf, Choices)>>>,
}

impl ChoiceKeeper {
    pub fn enabled(flagged: Flagged, mode: Mode, model: &Model) -> Self {
        let usual = Choices { mode: Some(mode), model: describe(model) };
        Self { start: Some((flagged, usual)), saved: Arc::default() }
    }

    /// Returns `None` unless it is enabled.
    pub fn flagged(&self) -> Option<Flagged> {
        Some(self.start.as_ref()?.0)
    }

    /// Writes the choices beside the log, if they or the log have changed.
    pub fn save(&self, log: &Path, mode: Mode, model: &Model) {
        let Some((flagged, usual)) = &self.start else { return };
        let mut choices = Choices::default();
        if flagged.mode || Some(mode) != usual.mode {
            choices.mode = Some(mode);
        }
        if flagged.model || describe(model) != usual.model {
            choices.model = describe(model);
        }
        let mut saved = lock(&self.saved);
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
