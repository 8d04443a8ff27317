//! Showing the user what a project would switch on, and taking their word on it.

use anyhow::Result;

use super::args::Args;
use super::dialog::{self, DefaultAnswer};
use crate::config::Config;
use crate::config::trust::{self, Review};
use crate::host::{Folders, terminal};
use crate::present::console;

/// `agent trust`. Running it is the user's word, so it asks only where someone can read first.
pub fn run(args: &Args, revoke: bool) -> Result<u8> {
    let folders = Folders::find(args.input.cwd.as_deref())?;
    let project = folders.show_from_home(&folders.project);
    if revoke {
        trust::revoke(&folders)?;
        console::out(&format!("{project} is no longer trusted."))?;
        return Ok(0);
    }
    let review = Review::in_full(&folders)?;
    if review.is_empty() {
        console::out(&format!("Nothing in {project} needs trust."))?;
        return Ok(0);
    }
    console::out(&introduce(&review, &folders))?;
    if dialog::is_possible() && !review.is_recorded(&folders) && !agrees()? {
        return Ok(1);
    }
    review.record(&folders)?;
    console::out("Trusted, until any of it changes.")?;
    Ok(0)
}

/// Loads the settings for a conversation, asking first about a project that is not trusted yet.
pub fn load_asking(args: &Args) -> Result<Config> {
    let config = Config::load(args.overrides())?;
    if !config.awaits_trust || !dialog::is_possible() {
        return Ok(config);
    }
    let review = Review::of(&config.folders)?;
    console::err(&introduce(&review, &config.folders));
    if !agrees()? {
        return Ok(config);
    }
    let mut overrides = args.overrides();
    if let Err(error) = review.record(&config.folders) {
        console::err(&format!("warning: {error:#}"));
        overrides.trust = true;
    }
    Config::load(overrides)
}

fn introduce(review: &Review, folders: &Folders) -> String {
    let project = folders.show_from_home(&folders.project);
    format!(
        "{project} has files that can run code or redirect your key:\n\n{}\n",
        review.describe()
    )
}

fn agrees() -> Result<bool> {
    terminal::discard_input();
    Ok(dialog::agrees("Trust them? Without that they are ignored.", DefaultAnswer::No)?)
}
