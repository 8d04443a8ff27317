//! Reads the user's files again while the program runs.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;

use super::Agent;
use super::services::Services;
use crate::channel::Chosen;
use crate::config::trust::Review;
use crate::protocol::{Event, QuestionKind, Reply};

#[derive(Clone, Copy, PartialEq, strum::Display)]
enum Trust {
    No,
    Yes,
}

impl Agent {
    /// Names each thing that comes from files, so that a reload can tell what it changed.
    pub fn inventory(&mut self) -> BTreeSet<String> {
        let config = self.config();
        let settings = &config.settings;
        let mut names = BTreeSet::from_iter(self.instructions.library().inventory(&config));
        names.extend(self.toolbox.installed().inventory());
        names.extend(settings.hooks.iter().map(ToString::to_string));
        names.extend(settings.tools.allow.iter().map(|rule| format!("allow rule {rule}")));
        names.extend(settings.tools.deny.iter().map(|rule| format!("deny rule {rule}")));
        names
    }

    pub async fn reload(&mut self) -> Result<()> {
        self.reload_instructions();
        if !self.instructions.is_bare() {
            reload_settings(self.services()).await?;
        }
        self.reload_scripts(true).await;
        self.toolbox.stop_servers().await;
        self.toolbox.start_servers(self.view.config(), self.model.get(), Duration::ZERO);
        self.toolbox.installed().wait_for_servers().await;
        self.refresh_step();
        self.check_rules(&self.config())
    }

    pub fn reload_instructions(&mut self) {
        self.frontend().forget_warnings();
        self.load_instructions();
    }

    /// With `ignore_cache`, even unchanged scripts describe themselves again.
    pub async fn reload_scripts(&mut self, ignore_cache: bool) {
        self.toolbox.find_scripts(self.view.config(), self.model.get(), ignore_cache);
        self.toolbox.installed().wait_for_scripts().await;
        self.refresh_step();
    }
}

/// If a file no longer loads, the settings stay as they are.
async fn reload_settings(services: &Services) -> Result<()> {
    let mut fresh = services.config().reread();
    if fresh.as_ref().is_ok_and(|fresh| fresh.awaits_trust) && ask_for_trust(services).await? {
        fresh = services.config().reread();
    }
    // A deny rule that no longer reads must not take the place of one that held.
    match fresh.and_then(|fresh| services.gate.check_rules(&fresh, None).map(|()| fresh)) {
        Ok(fresh) => {
            services.frontend.warn_once(fresh.warnings.clone());
            services.controls.update(|config| config.take_reloadable(fresh));
        }
        Err(error) => services.frontend.warn(format!("{error:#}")),
    }
    Ok(())
}

async fn ask_for_trust(services: &Services) -> Result<bool> {
    let frontend = &services.frontend;
    if !frontend.is_attended() {
        return Ok(false);
    }
    let folders = &services.config().folders;
    let review = Review::of(folders)?;
    frontend.emit(Event::Reply { reply: Reply::text(review.describe()) });
    let question = "These files of the project can run code or redirect your key. Trust them?";
    let answer = frontend.choose(question, &[Trust::No, Trust::Yes], QuestionKind::One).await;
    let agrees = answer == Chosen::Option(Trust::Yes);
    if agrees {
        review.record(folders)?;
    }
    Ok(agrees)
}
