//! The model in use: switching it, learning about it, and what it may be sent.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Engine;
use super::inbox::Cancelled;
use super::run::{Halt, Run};
use crate::config::Dollars;
use crate::protocol::{Event, Level, Reply, Termination, UserMessage};
use crate::provider::{Model, Remote};
use crate::text::human;

const GLANCE: Duration = Duration::from_millis(500);

/// The server's account of the model, on its way.
type Account = Shared<BoxFuture<'static, Remote>>;

pub(super) struct Inspection {
    account: Account,
    /// Ends the asking with the engine, or a slow server would keep the program from ending.
    _asking: DropGuard,
}

impl Engine {
    /// For the rest of this session.
    pub fn switch_model(&mut self, model: impl Into<Model>) {
        let old = std::mem::replace(&mut self.model, model.into());
        // The last model's key is no less secret now.
        let variables = &mut self.model.key_variables;
        variables.extend(old.key_variables);
        variables.sort();
        variables.dedup();
        self.inspection = None;
        self.gauge.forget();
        self.refresh();
    }

    /// Asks the server about the model in the background, unless enough is known.
    pub(super) fn start_inspection(&mut self) {
        let Some(remote) = self.model.remote.as_deref().filter(|remote| !remote.inspected) else {
            return;
        };
        let account = remote.clone().inspect().boxed().shared();
        let (frontend, stop) = (self.frontend.clone(), CancellationToken::new());
        let asking = account.clone().map(move |_| frontend.status_changed());
        tokio::spawn(stop.clone().run_until_cancelled_owned(asking));
        self.inspection = Some(Inspection { account, _asking: stop.drop_guard() });
    }

    /// Takes in the server's account, if it has come.
    pub(super) fn adopt_inspection(&mut self) {
        if let Some(remote) = self.inspection.as_ref().and_then(|asked| asked.account.peek()) {
            self.switch_model(remote.clone());
        }
    }

    fn awaited_inspection(&self) -> Option<Account> {
        let is_unlisted = self.model.remote.as_ref().is_some_and(|remote| remote.is_unlisted);
        self.inspection.as_ref().filter(|_| !is_unlisted).map(|asked| asked.account.clone())
    }

    /// Gives the server a moment, so that a command at the very start tells the truth.
    pub(super) async fn glance_at_model(&mut self) {
        if let Some(inspection) = self.awaited_inspection() {
            _ = tokio::time::timeout(GLANCE, inspection).await;
            self.adopt_inspection();
        }
    }

    /// Waits for the server's account. One that could not be reached before is asked again.
    pub async fn know_model(&mut self) -> Result<(), Cancelled> {
        if self.inspection.is_none() {
            self.start_inspection();
        }
        if let Some(inspection) = self.awaited_inspection() {
            self.attend(inspection).await?;
        }
        self.adopt_inspection();
        Ok(())
    }

    /// Readies the model for a run, and gives `prompt` the images that wait for it.
    pub(super) async fn prepare_for(&mut self, prompt: &mut UserMessage) -> Result<(), Halt> {
        if let Err(cancelled) = self.know_model().await {
            self.frontend.emit(Event::Reply { reply: Reply::Draft { text: prompt.text.clone() } });
            return Err(cancelled.into());
        }
        prompt.images.append(&mut self.options.images);
        if !prompt.images.is_empty() {
            self.model
                .require_vision()
                .map_err(|why| Halt::new(Termination::Error, why.to_string()))?;
        }
        let is_unpriced =
            self.model.remote.as_ref().is_some_and(|remote| remote.facts.price.is_none());
        if self.config.settings.max_cost.is_some() && is_unpriced {
            let id = &self.model.id;
            let text = format!(
                "--max-cost cannot apply: the price of {id} is unknown. State it under [providers]."
            );
            self.frontend.notify(Level::Warning, text);
        }
        Ok(())
    }

    pub(super) fn check_cost(&self, run: &Run) -> Result<(), Halt> {
        match run.summary.usage.cost.zip(self.config.settings.max_cost) {
            Some((spent, Dollars(limit))) if spent >= limit => {
                let [spent, limit] = [spent, limit].map(|sum| human::cost(Some(sum)));
                let error = format!(
                    "Stopped at {spent}, with a limit of {limit}. Raise it with --max-cost."
                );
                Err(Halt::new(Termination::MaxCost, error))
            }
            _ => Ok(()),
        }
    }
}
