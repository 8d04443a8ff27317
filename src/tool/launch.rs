//! What user tools and MCP servers are started with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::channel::Frontend;
use crate::config::Config;

/// What a user's script or an MCP server is started with.
#[derive(Clone)]
pub struct Launch {
    pub config: Arc<Config>,
    /// Variables that they must not see.
    pub hidden: Vec<String>,
    pub frontend: Frontend,
    /// This is set when the tools need registering again.
    pub stale: Arc<AtomicBool>,
}

impl Launch {
    pub fn tools_changed(&self) {
        self.stale.store(true, Ordering::Relaxed);
        self.frontend.status_changed();
    }
}
