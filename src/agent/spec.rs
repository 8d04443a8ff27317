//! What an [`Agent`](super::Agent) is built from.

use std::sync::Arc;

use super::choices::Flagged;
use super::conversation::Conversation;
use super::limits::Allowance;
use super::toolbox::Toolbox;
use crate::config::Controls;
use crate::context::Discovery;
use crate::frontend::{Attendance, Frontend};
use crate::gate::Gate;
use crate::protocol::Image;
use crate::provider::Model;
use crate::session::Choice;
use crate::tool::{Selection, Tool, mcp};
use crate::workspace::Workspace;

/// The choices for one start of the program that no settings file holds.
#[derive(Clone, Default)]
pub struct Options {
    pub session: Choice,
    pub attendance: Attendance,
    pub tools: Selection,
    /// The built-in tools that exist at all, if not every one does.
    pub built_in_tools: Option<Selection>,
    /// Tools from the embedding program. One with the name of a built-in takes its place.
    pub extra_tools: Vec<Arc<dyn Tool>>,
    /// Servers from the caller. One with the name of a server in `mcp.json` takes its place.
    pub mcp_servers: Vec<mcp::Server>,
    pub discovery: Discovery,
    /// Pictures that go with the first prompt.
    pub images: Vec<Image>,
    /// If set, the model and the mode are kept with the session, except where these flags win.
    pub keeps_choices: Option<Flagged>,
}

/// The parts of an agent. A subagent's spec shares the controls, the gate and the workspace of its
/// parent, and has the rest to itself.
pub struct AgentSpec {
    pub role: Role,
    pub controls: Controls,
    pub frontend: Frontend,
    pub gate: Gate,
    pub workspace: Arc<Workspace>,
    pub conversation: Conversation,
    pub toolbox: Toolbox,
    pub model: Model,
    pub discovery: Discovery,
}

/// Who an agent works for.
pub enum Role {
    /// It works for the user.
    Main,
    /// It works for the `task` call with this id, and spends from its parent's allowance. Unless it
    /// `may_run` anything, its commands must be read-only.
    Subagent { call_id: String, allowance: Allowance, may_run: bool },
}

impl Role {
    pub fn may_run(&self) -> bool {
        !matches!(self, Self::Subagent { may_run: false, .. })
    }

    pub fn is_main(&self) -> bool {
        matches!(self, Self::Main)
    }
}
