//! Imports go down the layers only, and some crates are known to one folder alone.

use std::fs;
use std::path::Path;

/// From the top down.
const LAYERS: [&str; 17] = [
    "cli",
    "tui",
    "api",
    "headless",
    "command",
    "engine",
    "tool",
    "provider",
    "session",
    "checkpoint",
    "policy",
    "context",
    "hook",
    "protocol",
    "config",
    "host",
    "text",
];

const CONFINED: [(&str, &str); 5] = [
    ("ratatui::", "tui/"),
    ("crossterm::", "tui/"),
    ("clap::", "cli/"),
    ("rmcp::", "tool/mcp"),
    ("Command::new(", "host/"),
];

#[test]
fn imports_go_down_the_layers() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut faults = Vec::new();
    for file in ignore::Walk::new(&src).map(|entry| entry.unwrap().into_path()) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap();
        let Some((folder, _)) = name.split_once('/').filter(|_| name.ends_with(".rs")) else {
            continue;
        };
        let rank = LAYERS.iter().position(|layer| *layer == folder);
        let rank = rank.unwrap_or_else(|| panic!("src/{folder} is not a layer"));
        let code = fs::read_to_string(&file).unwrap();
        // A group would hide its members from the search.
        let above = LAYERS[..rank].iter().map(|layer| format!("crate::{layer}"));
        let above = above.chain(["crate::{".into()]);
        // `command/` has a `Command` of its own.
        let elsewhere = CONFINED.iter().filter(|(word, home)| {
            !name.starts_with(home) && (folder, *word) != ("command", "Command::new(")
        });
        let forbidden = above.chain(elsewhere.map(|(word, _)| word.to_string()));
        let is_used = |word: &String| {
            code.match_indices(word).any(|(at, _)| !code[..at].ends_with(char::is_alphanumeric))
        };
        faults.extend(forbidden.filter(is_used).map(|w| format!("{name} uses {w}")));
    }
    assert_eq!(faults, [""; 0]);
}
