//! The settings as they are right now, for everything that runs while the user can change them.

use std::sync::Arc;

use tokio::sync::watch;

use super::Config;

/// Shares one [`Config`] between the commands, the run and its subagents, so that a change of
/// mode, thinking or limits binds them all from their next decision.
#[derive(Debug, Clone)]
pub struct Controls(watch::Sender<Arc<Config>>);

impl Controls {
    pub fn new(config: Config) -> Self {
        Self(watch::Sender::new(Arc::new(config)))
    }

    /// Every change makes a new `Arc`, so comparing pointers tells whether there was one.
    pub fn config(&self) -> Arc<Config> {
        self.0.borrow().clone()
    }

    /// The change lasts until the program ends.
    pub fn update(&self, change: impl FnOnce(&mut Config)) {
        let mut config = Config::clone(&self.config());
        change(&mut config);
        self.0.send_replace(Arc::new(config));
    }
}
