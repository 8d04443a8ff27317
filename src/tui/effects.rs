//! Doing what the [`App`](super::App) asks for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::app::{Effect, News};
use super::theme::{Palette, Theme};
use super::transcript::LatestSession;
use super::{Tui, files, pictures};
use crate::context::project;
use crate::host;
use crate::present::clipboard;
use crate::protocol::Level;
use crate::session::store::{self, Scope};
use crate::text::encoding;

impl Tui {
    pub(super) async fn carry_out(&mut self, effect: Effect) {
        let news = self.attempt(effect).await;
        let failure = |error| Some(News::Notice(Level::Error, format!("{error:#}")));
        if let Some(news) = news.unwrap_or_else(failure) {
            Box::pin(self.take(news)).await;
        }
    }

    async fn attempt(&mut self, effect: Effect) -> Result<Option<News>> {
        let folders = &self.config.folders;
        let info = |text| Ok(Some(News::Notice(Level::Info, text)));
        match effect {
            Effect::Send(op) => self.engine.send(op),
            Effect::Remember(prompt) => self.prompts.remember(&prompt),
            Effect::FindPaths(query) => self.find_paths(query),
            Effect::ReadBranch => return Ok(Some(News::Branch(project::branch(&folders.project)))),
            Effect::LoadTheme(name) => {
                let theme = Theme::load(&name, folders, Palette::detect())?;
                return Ok(Some(News::Theme(Box::new(theme))));
            }
            Effect::EditDraft(draft) => {
                return Ok(Some(News::Edited(self.edit_draft(&draft).await?)));
            }
            Effect::Edit(path) => self.hand_over(host::terminal::edit, path).await?,
            Effect::Page(path) => {
                let shown = folders.show_from_home(&path);
                self.hand_over(host::terminal::page, path).await?;
                return info(format!("The transcript is at {shown}"));
            }
            Effect::Copy(text) => return info(clipboard::copy(text).await?),
            Effect::CopySelection(text) => {
                return Ok(Some(News::Flash(clipboard::copy(text).await?)));
            }
            Effect::PastePicture => {
                let file = pictures::from_clipboard().await?;
                let path = file.to_path_buf();
                self.pasted_pictures.push(file);
                return Ok(Some(News::Picture(path)));
            }
            Effect::FindLatestSession => self.find_latest_session(),
            Effect::CaptureMouse(on) => self.terminal.capture_mouse(on)?,
            Effect::Notify(text) => self.terminal.notify(text)?,
            Effect::Suspend => {
                self.terminal.leave();
                host::terminal::suspend();
                self.terminal.enter()?;
            }
            Effect::Quit => self.exit_status = Some(0),
        }
        Ok(None)
    }

    fn find_latest_session(&self) {
        let folders = self.config.folders.clone();
        let inbox = self.inbox.clone();
        tokio::task::spawn_blocking(move || {
            let sessions = store::list(&folders, Scope::Project);
            let latest = sessions.iter().find(|stored| !stored.is_headless());
            let latest = latest.map(|stored| LatestSession {
                id: stored.id(),
                description: stored.describe(Scope::Project, &folders),
            });
            _ = inbox.send(News::LatestSession(latest));
        });
    }

    fn find_paths(&mut self, query: String) {
        let queries = self.path_queries.get_or_insert_with(|| {
            let inbox = self.inbox.clone();
            let report = move |query, paths| _ = inbox.send(News::Paths { query, paths });
            files::serve(self.config.folders.clone(), report)
        });
        _ = queries.send(query);
    }

    async fn edit_draft(&mut self, draft: &str) -> Result<String> {
        let file = tempfile::Builder::new().prefix("agent-draft-").suffix(".md").tempfile();
        let path =
            file.context("cannot make a file for the editor; check TMPDIR")?.into_temp_path();
        std::fs::write(&path, draft)?;
        self.hand_over(host::terminal::edit, path.to_path_buf()).await?;
        Ok(encoding::decode(&std::fs::read(&path)?).replace("\r\n", "\n").trim_end().into())
    }

    /// Lends the terminal to another program. The engine goes on meanwhile.
    async fn hand_over(&mut self, open: fn(&Path) -> Result<()>, path: PathBuf) -> Result<()> {
        self.terminal.leave();
        let outcome = self.signals.ignoring_interrupts(host::blocking(move || open(&path))).await;
        self.terminal.enter()?;
        outcome
    }
}
