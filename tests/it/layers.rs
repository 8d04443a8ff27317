//! Imports go down the layers only, and some crates are known to one folder alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the top down.
const LAYERS: [&str; 27] = [
    "cli",
    "tui",
    "api",
    "headless",
    "command",
    "engine",
    "agent",
    "mcp",
    "tool",
    "gate",
    "workspace",
    "jobs",
    "secrets",
    "present",
    "channel",
    "provider",
    "session",
    "policy",
    "context",
    "guidance",
    "hook",
    "oauth",
    "protocol",
    "shell",
    "config",
    "host",
    "text",
];

const UNIX_HOMES: &[&str] = &["host/", "tui/terminal/"];

/// Each word may occur only in files whose names start in one of these ways.
const CONFINED: [(&str, &[&str]); 10] = [
    ("Verdict::", &["policy/", "gate/"]),
    ("ratatui::", &["tui/"]),
    ("crossterm::", &["tui/"]),
    ("clap::", &["cli/"]),
    ("rmcp::", &["mcp/"]),
    // `command/` has a `Command` of its own.
    ("Command::new(", &["host/", "command/"]),
    ("os::unix", UNIX_HOMES),
    ("signal::unix", UNIX_HOMES),
    ("rustix::", UNIX_HOMES),
    ("libc::", UNIX_HOMES),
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
        let mut code = fs::read_to_string(&file).unwrap();
        // A group would hide its members from the search.
        for group in code.clone().split("use crate::{").skip(1) {
            let members = group.split(';').next().unwrap().split(',');
            code.extend(members.map(|member| format!(" crate::{}", member.trim())));
        }
        let above = LAYERS[..rank].iter().map(|layer| format!("crate::{layer}"));
        // Tests make their own links and modes.
        let elsewhere = CONFINED.iter().filter(|(word, homes)| {
            let is_fixture = *word == "os::unix" && name.contains("tests");
            !is_fixture && !homes.iter().any(|home| name.starts_with(home))
        });
        let forbidden = above.chain(elsewhere.map(|(word, _)| word.to_string()));
        let is_used = |word: &String| {
            code.match_indices(word).any(|(at, _)| !code[..at].ends_with(char::is_alphanumeric))
        };
        faults.extend(forbidden.filter(is_used).map(|w| format!("{name} uses {w}")));
    }
    assert_eq!(faults, [""; 0]);
}

/// The part from which the folder's `index` exports the type `name`, or else `name` itself.
fn exporter<'a>(index: &'a str, name: &'a str) -> &'a str {
    let exports = index.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next());
    let is_type = name.starts_with(char::is_uppercase);
    for export in exports.filter_map(|export| export.trim_start_matches("self::").split_once("::"))
    {
        if is_type && export.1.split(|c: char| !c.is_alphanumeric()).any(|word| word == name) {
            return export.0;
        }
    }
    name
}

/// Finds the parts of `folder`, which are its files and subfolders, that each part imports.
fn imports_between_parts(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
    let index = fs::read_to_string(root.join("mod.rs")).unwrap();
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for file in ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path()) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(module) = name.strip_suffix(".rs").filter(|name| !name.contains("tests")) else {
            continue;
        };
        let module = module.trim_end_matches("/mod");
        let part = module.split('/').next().unwrap();
        let absolute = format!("crate::{folder}::");
        let mut code = fs::read_to_string(&file).unwrap();
        code.truncate(code.find("#[cfg(test)]\nmod tests {").unwrap_or(code.len()));
        if module == part {
            code = code.replace("super::", &absolute);
        }
        for rest in code.split(&absolute).skip(1) {
            let is_name = |c: char| c.is_alphanumeric() || c == '_';
            let end =
                if rest.starts_with('{') { rest.find('}') } else { rest.find(|c| !is_name(c)) };
            let names = rest[..end.unwrap()].split(|c| !is_name(c));
            let used = names.map(|name| exporter(&index, name)).filter(|used| *used != part);
            imports.entry(part.into()).or_default().extend(used.map(String::from));
        }
    }
    imports
}

#[test]
fn parts_of_a_folder_do_not_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for folder in LAYERS {
        let mut imports = imports_between_parts(folder);
        // A part is in no circle if it uses none of those that are left, or none of them uses it.
        while let Some(end) = imports.keys().find(|part| {
            !imports[*part].iter().any(|used| imports.contains_key(used))
                || !imports.values().any(|used| used.contains(*part))
        }) {
            imports.remove(&end.clone());
        }
        let parts: BTreeSet<_> = imports.keys().cloned().collect();
        for (part, used) in imports {
            circles.push(format!(
                "{folder}/{part} uses {:?}",
                Vec::from_iter(used.intersection(&parts))
            ));
        }
    }
    assert!(circles.is_empty(), "{circles:#?}");
}
