//! Ends child processes when a program has dropped its last agent.

use std::sync::Mutex;

use crate::host::{lock, process};

static AGENTS: Mutex<usize> = Mutex::new(0);

/// Counts one agent as alive. An engine stops its own jobs and MCP servers, but only if the runtime
/// is polled again, and a model server may be shared between agents. So the last lease to be
/// dropped kills whatever is left, without a runtime.
#[derive(Debug)]
pub struct Lease(());

impl Lease {
    pub fn new() -> Self {
        *lock(&AGENTS) += 1;
        Self(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut agents = lock(&AGENTS);
        *agents -= 1;
        if *agents == 0 {
            process::end_all();
        }
    }
}
