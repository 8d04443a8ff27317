//! What the model is told before the conversation starts.

use crate::config::Config;

const TEMPLATE: &str = include_str!("system_prompt.txt");
const TEXT_ONLY: &str = include_str!("text_only.txt");

/// The same inputs give the same bytes, so that servers can cache the prompt. Hence no clock.
pub fn system_prompt(config: &Config, has_tools: bool) -> String {
    (if has_tools { TEMPLATE } else { TEXT_ONLY })
        .trim_end()
        .replace("{{cwd}}", &config.folders.cwd.to_string_lossy())
        .replace("{{os}}", std::env::consts::OS)
}
