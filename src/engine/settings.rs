//! Changing the settings of an engine that is running.

use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use crate::config::Settings;
use crate::config::trust::Review;
use crate::protocol::{Answer, Event, Level, Question, QuestionKind, Reply};

impl Engine {
    /// For changes that last until the program ends.
    pub fn settings_mut(&mut self) -> &mut Settings {
        &mut Arc::make_mut(&mut self.config).settings
    }

    /// Takes in the rules, the hooks and the tools' settings. What a command may have changed
    /// since the start stays, and so does everything if a file no longer loads.
    pub async fn reload_settings(&mut self) -> Result<()> {
        if self.is_bare() {
            return Ok(());
        }
        let mut fresh = self.config.reread();
        if fresh.as_ref().is_ok_and(|fresh| fresh.awaits_trust) && self.ask_for_trust().await? {
            fresh = self.config.reread();
        }
        let fresh = match fresh {
            Ok(fresh) => fresh,
            Err(error) => {
                self.frontend.notify(Level::Warning, format!("{error:#}"));
                return Ok(());
            }
        };
        let (config, new) = (Arc::make_mut(&mut self.config), fresh.settings);
        config.allowlist = fresh.allowlist;
        let settings = &mut config.settings;
        (settings.tools.allow, settings.tools.deny) = (new.tools.allow, new.tools.deny);
        (settings.bash, settings.sandbox_writable) = (new.bash, new.sandbox_writable);
        (settings.fetch, settings.web_search) = (new.fetch, new.web_search);
        (settings.hooks, settings.user_tools) = (new.hooks, new.user_tools);
        self.warn_once(fresh.warnings);
        Ok(())
    }

    async fn ask_for_trust(&mut self) -> Result<bool> {
        if !self.frontend.is_attended() {
            return Ok(false);
        }
        let review = Review::of(&self.config.folders)?;
        self.frontend.emit(Event::Reply { reply: Reply::text(review.describe()) });
        let text =
            "These files of the project can run code or redirect your key. Trust them?".into();
        let options = vec!["No".into(), "Yes".into()];
        let answer = self.ask(vec![Question { text, options, kind: QuestionKind::One }]).await?;
        let agrees = matches!(answer, Some(Answer::Choices(chosen)) if chosen == [["Yes"]]);
        if agrees {
            review.record(&self.config.folders)?;
        }
        Ok(agrees)
    }
}
