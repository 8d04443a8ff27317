//! The `[[hooks]]` setting.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Seconds;
use crate::text::truncate;

/// A command of the user's that runs at an event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub event: HookEvent,
    pub command: String,
    /// Globs on a tool's name, with `|` between them. Without it, every tool.
    pub tool: Option<String>,
    #[serde(default = "a_minute")]
    pub timeout: Seconds,
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} hook `{}`", self.event, truncate::one_line(&self.command, 80))
    }
}

fn a_minute() -> Seconds {
    Seconds(Duration::from_secs(60))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HookEvent {
    SessionStart,
    Prompt,
    BeforeTool,
    AfterTool,
    BeforeCompact,
    Stop,
}
