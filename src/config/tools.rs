//! The settings of single tools.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Seconds;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Fetch {
    pub timeout: Seconds,
}

impl Default for Fetch {
    fn default() -> Self {
        Self { timeout: Seconds(Duration::from_secs(30)) }
    }
}

/// A provider whose URL is empty is left out.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct WebSearch {
    pub searxng_url: String,
    pub tavily_url: String,
    pub brave_url: String,
    pub duckduckgo_url: String,
    pub timeout: Seconds,
}

impl Default for WebSearch {
    fn default() -> Self {
        Self {
            searxng_url: String::new(),
            tavily_url: "https://api.tavily.com/search".into(),
            brave_url: "https://api.search.brave.com/res/v1/web/search".into(),
            duckduckgo_url: "https://html.duckduckgo.com/html/".into(),
            timeout: Seconds(Duration::from_secs(15)),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct UserTools {
    pub enabled: bool,
    /// What runs a Python script, as `RUNNER run SCRIPT`.
    pub runner: String,
    pub timeout: Seconds,
    pub describe_timeout: Seconds,
}

impl Default for UserTools {
    fn default() -> Self {
        Self {
            enabled: true,
            runner: "uv".into(),
            timeout: Seconds(Duration::from_secs(60)),
            describe_timeout: Seconds(Duration::from_secs(10)),
        }
    }
}
