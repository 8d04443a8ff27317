//! Goes on with the next of `fallback_models`, for the rest of one run, or waits for a quota.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::Agent;
use crate::channel::{Attendance, Chosen};
use crate::config::Config;
use crate::host::clock;
use crate::protocol::{Level, QuestionKind};
use crate::provider::{ErrorKind, Model, ProviderError, Remote};

/// A timer stands still while the computer sleeps, so a long wait looks at the clock this often.
const CLOCK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum AtLimit {
    #[strum(to_string = "Wait, and then go on")]
    Wait,
    Stop,
}

/// How far a run has gone down the list.
pub struct Fallback {
    /// The model that the user chose, which the next run starts with again.
    first: Model,
    tried: usize,
}

impl Agent {
    /// Finds a way past a spent quota, or a service that has outlasted the retries. Returns whether
    /// to ask again.
    pub(super) async fn get_past(&mut self, error: &ProviderError) -> bool {
        if !matches!(error.kind, ErrorKind::Quota | ErrorKind::Retryable { .. }) {
            return false;
        }
        let tried = self.fallback.as_ref().map_or(0, |fallback| fallback.tried);
        let failure = self.services().secrets.mask(format!("{}: {error}", self.model.get().id));
        if tried < self.config().settings.fallback_models.len() {
            self.frontend().warn(&failure);
            if self.fall_back().await {
                return true;
            }
        }
        match error.resets_at {
            Some(reset) => self.offer_to_wait(&failure, reset).await,
            None => false,
        }
    }

    /// Returns whether the user had the run wait until `reset`.
    async fn offer_to_wait(&mut self, failure: &str, reset: Timestamp) -> bool {
        let frontend = self.frontend().clone();
        if frontend.attendance() != Attendance::AtKeyboard || !self.conversation.is_the_users() {
            return false;
        }
        let time = clock::local(reset);
        let is_today = time.date() == clock::local(Timestamp::now()).date();
        let time = time.strftime(if is_today { "%H:%M" } else { "%H:%M on %Y-%m-%d" }).to_string();
        let question = format!("{failure}\nThe limit resets at {time}.");
        let options = [AtLimit::Wait, AtLimit::Stop];
        if frontend.choose(question, &options, QuestionKind::One).await
            != Chosen::Option(AtLimit::Wait)
        {
            return false;
        }
        frontend.working(format!("Waiting until {time}"));
        while let Ok(left) = Duration::try_from(reset.duration_since(Timestamp::now())) {
            tokio::time::sleep(left.min(CLOCK_INTERVAL)).await;
        }
        true
    }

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
    let remote = Remote::new(config, route.choice_of_any(config, name))?;
    remote.route.credential.check()?;
    remote.require_price(&config.settings)?;
    Ok(remote)
}
