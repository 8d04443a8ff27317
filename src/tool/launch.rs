//! What user tools and MCP servers are started with.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Frontend;
use crate::config::Config;

#[derive(Clone)]
pub struct Launch {
    pub config: Arc<Config>,
    /// Variables that they must not see.
    pub hidden: Vec<String>,
    pub frontend: Frontend,
    /// Set when the tools need registering anew.
    pub stale: Arc<AtomicBool>,
}

impl Launch {
    pub fn tools_changed(&self) {
        self.stale.store(true, Ordering::Relaxed);
        self.frontend.status_changed();
    }
}
