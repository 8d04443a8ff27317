//! `agent init`, `agent config` and `agent instructions`, which create the files that a user edits.

use std::path::Path;

use anyhow::{Context, Result};

use super::args::Args;
use crate::agent::window::handoff::{HANDOFF_FILES, HANDOFF_INSTRUCTIONS, RELAY_INSTRUCTIONS};
use crate::config::{self, Config};
use crate::context::prompt;
use crate::host::{Folders, file, terminal};
use crate::present::console;

const SETTINGS: &str = "\
# Settings for this project. Most take effect only after `agent trust`.
#
# [tools]
# allow = [\"bash(cargo test*)\"]
# deny = [\"write(*.lock)\"]
#
# [[hooks]]
# event = \"after_tool\"
# tool = \"edit|write\"
# command = \"cargo fmt\"
";
const ALLOWLIST: &str =
    "# A command that contains one of these lines is exempt from bash.blocked_substrings.\n";

/// Adds what is missing, and changes nothing that is there.
pub fn init(config: &Config) -> Result<u8> {
    let folder = config.folders.project_settings();
    let handoff = HANDOFF_FILES.into_iter().find(|name| folder.join(name).exists());
    // A system prompt is not among them, since a copy would stop following the model and the tools.
    let files = [
        ("config.toml", SETTINGS),
        (handoff.unwrap_or(HANDOFF_FILES[0]), HANDOFF_INSTRUCTIONS),
        ("relay_instructions.txt", RELAY_INSTRUCTIONS),
        ("sandbox_allowlist.txt", ALLOWLIST),
        ("secrets/.gitignore", "*\n!.gitignore\n"),
    ];
    for name in ["skills", "commands", "agents", "tools", "secrets"] {
        let path = folder.join(name);
        file::create_private_dir(&path)
            .with_context(|| format!("cannot create {}", path.display()))?;
    }
    for (name, text) in files {
        let path = folder.join(name);
        let verb = if create(&path, text)? { "created" } else { "kept" };
        console::out(&format!("{verb} {}", config.folders.show(&path)))?;
    }
    Ok(0)
}

/// The settings are loaded only afterwards, as mending them may be why the user came.
pub fn edit_settings(args: &Args) -> Result<u8> {
    terminal::edit(&config::starter_file(&Folders::find(args.input.cwd.as_deref())?)?)?;
    for warning in Config::load(args.overrides())?.warnings {
        console::err(&format!("warning: {warning}"));
    }
    Ok(0)
}

/// Opens the template that is in force here.
pub fn instructions(config: &Config) -> Result<u8> {
    let path = Some(prompt::project_path(config)).filter(|path| path.exists());
    let path = path.unwrap_or_else(|| prompt::user_path(config));
    create(&path, prompt::DEFAULT)?;
    console::out(&path.display().to_string())?;
    terminal::edit(&path)?;
    Ok(0)
}

/// Returns whether it was missing. A link counts as there, even one that leads nowhere.
fn create(path: &Path, text: &str) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    file::replace(path, text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(true)
}
