//! What the model is told before the conversation starts.

use crate::config::Config;

const TEMPLATE: &str = include_str!("system_prompt.txt");

/// The same inputs give the same bytes, so that servers can cache the prompt. Hence no clock.
pub fn system_prompt(config: &Config) -> String {
    TEMPLATE
        .trim_end()
        .replace("{{cwd}}", &config.folders.cwd.to_string_lossy())
        .replace("{{os}}", std::env::consts::OS)
}
