//! Goes on with the next of `fallback_models`, for the rest of one run.

use anyhow::{Context, Result};

use super::Agent;
use crate::config::Config;
use crate::protocol::Level;
use crate::provider::select::catalog;
use crate::provider::{Choice, Model, Remote};

/// How far a run has gone down the list.
pub struct Fallback {
    /// The model that the user chose, which the next run starts with again.
    first: Model,
    tried: usize,
}

impl Agent {
    /// Switches to the next model that can be used. Returns whether there was one.
    pub(super) async fn fall_back(&mut self) -> bool {
        loop {
            let first = self.model.get().clone();
            let fallback = self.fallback.get_or_insert(Fallback { first, tried: 0 });
            let config = self.view.config();
            let Some(name) = config.settings.fallback_models.get(fallback.tried) else {
                return false;
            };
            fallback.tried += 1;
            match resolve(&config, &fallback.first, name) {
                Ok(remote) => {
                    self.frontend().notify(Level::Info, format!("Going on with {name}."));
                    self.switch_model(remote);
                    self.inspect_model().await;
                    return true;
                }
                Err(error) => self.frontend().warn(format!("Cannot go on with {name}: {error:#}")),
            }
        }
    }

    /// Goes back to the model that the user chose.
    pub(super) fn leave_fallback(&mut self) {
        if let Some(Fallback { first, tried: 1.. }) = self.fallback.take() {
            self.switch_model(first);
        }
    }
}

/// `name` is `PROVIDER/ID`, or else an id at the server of the `first` model.
fn resolve(config: &Config, first: &Model, name: &str) -> Result<Remote> {
    let route = &first.remote.as_ref().context("the program supplies the model")?.route;
    let mut choice = route.choice.clone();
    choice.profile.model = Some(name.into());
    if let Some((provider, id)) = name.split_once('/')
        && let Ok(entry) = catalog::find(&config.settings, provider)
    {
        if entry.name != route.provider_name() {
            choice = Choice::default();
        }
        choice.profile.provider = Some(entry.name);
        choice.profile.model = Some(id.into());
    }
    let remote = Remote::new(config, choice)?;
    remote.route.credential.check()?;
    remote.require_price(&config.settings)?;
    Ok(remote)
}
