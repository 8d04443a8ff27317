//! What an agent shares with its subagents, and with the commands that answer during a run.

use std::sync::Arc;

use super::steering::Steering;
use crate::channel::Frontend;
use crate::config::{Config, Controls};
use crate::context::attach::Untyped;
use crate::gate::Gate;
use crate::jobs::Jobs;
use crate::secrets::Secrets;
use crate::workspace::{Retention, Workspace};

/// Each of these guards its own state, and a clone shares it.
#[derive(Clone)]
pub struct Services {
    pub controls: Controls,
    pub frontend: Frontend,
    pub gate: Gate,
    pub workspace: Arc<Workspace>,
    pub jobs: Jobs,
    pub secrets: Secrets,
    pub steering: Steering,
    pub untyped: Untyped,
}

impl Services {
    pub(super) fn new(config: Config, frontend: Frontend, retention: Retention) -> Self {
        let controls = Controls::new(config);
        let jobs = Jobs::new(frontend.clone());
        let workspace = Workspace::new(controls.clone(), frontend.clone(), jobs.clone(), retention);
        let secrets = Secrets::new(controls.clone());
        Self {
            gate: Gate::new(controls.clone(), frontend.clone(), secrets.clone()),
            workspace: Arc::new(workspace),
            secrets,
            steering: Steering::new(frontend.clone()),
            untyped: Untyped::default(),
            jobs,
            controls,
            frontend,
        }
    }

    /// A subagent's events go to `frontend`, and the user's steering is not meant for it.
    pub(super) fn for_subagent(&self, frontend: Frontend) -> Self {
        Self { steering: Steering::new(frontend.clone()), frontend, ..self.clone() }
    }

    /// The settings as they are now.
    pub fn config(&self) -> Arc<Config> {
        self.controls.config()
    }
}
