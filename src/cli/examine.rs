//! Checks what a newly set up model can do.

use crate::config::Config;
use crate::present::console;
use crate::provider::{Inspector, Remote};

/// A failure here is no reason to stop: the first request finds out the same things.
pub async fn examined(config: &Config, remote: Remote) -> Remote {
    console::err(&format!("Checking what {} can do...", remote.facts.id));
    Inspector::new(&remote).examine(config).await.unwrap_or_else(|error| {
        console::err(&format!("warning: {error:#}"));
        remote
    })
}
