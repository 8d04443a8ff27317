//! Moves an agent from one session to another.

use anyhow::{Context, Result, ensure};

use super::{Agent, choices};
use crate::config::Mode;
use crate::protocol::{Level, Status};
use crate::provider::{Choice, Model, Remote};
use crate::session::choices::{Choices, ChosenModel};
use crate::session::{Session, Start, store};

impl Agent {
    /// Makes `session` the conversation, with the instructions as they are now.
    pub fn switch_session(&mut self, session: Session) {
        self.conversation.switch_to(session);
        self.gate().forget_grants();
        self.jobs().stop_waking();
        self.model.forget_guesses();
        self.open_session();
    }

    /// Goes on in a stored session, with the endpoint that it used.
    pub fn resume(&mut self, session: Session) -> Result<()> {
        if let Some(model) = choices::model_to_resume(&self.config(), &session, self.model.get())? {
            self.tell_of_endpoint(&model);
            self.switch_model(model);
            self.model.start_inspection();
        }
        self.switch_session(session);
        Ok(())
    }

    pub(super) fn tell_of_endpoint(&self, model: &Model) {
        let text =
            format!("Going on with {} at {}, as this session did.", model.id, model.endpoint);
        self.frontend().notify(Level::Info, text);
    }

    /// Starts an empty conversation. The old one stays on disk.
    pub fn new_session(&mut self) -> Result<()> {
        let start = if self.session().is_saved() { Start::New } else { Start::Unsaved };
        self.switch_session(Session::start(&start, &self.config().folders)?);
        Ok(())
    }

    /// Starts an empty conversation, and tells the user the way back.
    pub fn clear(&mut self) -> Result<()> {
        let Status { session_id, session_path, .. } = self.status();
        self.new_session()?;
        if session_path.is_some() {
            let way_back = format!("Cleared. `/resume {session_id}` brings the conversation back.");
            self.frontend().notify(Level::Info, way_back);
        }
        Ok(())
    }

    /// Brings everything in line with the log, after an entry that takes others back.
    pub fn replay(&mut self) {
        self.conversation.replay();
    }

    pub(super) fn open_session(&mut self) {
        self.load_instructions();
        let moved = self.session().move_into(&self.config().folders);
        if let Some(entry) = moved {
            self.append(entry);
        }
        self.replay();
        self.restore_choices();
        self.publish_status();
        let began_in = self.session().cwd().to_owned();
        // The log has the folder's name as text.
        if began_in.to_string_lossy() != self.config().folders.cwd.to_string_lossy()
            && began_in.is_absolute()
        {
            let began_in = began_in.display();
            self.frontend().warn(format!("This session began in {began_in}, and goes on here."));
        }
    }

    pub(super) fn load_instructions(&mut self) {
        self.instructions.load(&self.view.config());
        let mut readable = self.instructions.linked_skills();
        readable.push(self.conversation.spill().folder());
        self.gate().set_readable(readable);
        self.refresh_step();
    }

    /// Takes up the choices of the session that was just opened, and says so.
    fn restore_choices(&mut self) {
        let Some(flagged) = self.view.choices.flagged() else { return };
        let Some(Choices { mode, model, check, .. }) = self.stored_choices() else { return };
        let mut restored = Vec::new();
        if let Some(model) = model
            && !flagged.model
            && choices::describe(self.model.get()).as_ref() != Some(&model)
        {
            match self.switch_to_chosen(&model) {
                Ok(()) => restored.push(format!("the model {}", model.id)),
                Err(error) => self.frontend().warn(format!(
                    "This session used {} at {}, but goes on with {}: {error:#}.",
                    model.id,
                    model.endpoint,
                    self.model.get().id
                )),
            }
        }
        match mode {
            Some(mode) if flagged.mode || mode == self.config().settings.mode => {}
            Some(Mode::Full) => self.frontend().notify(
                Level::Info,
                "This session was in full mode, which is never restored. `/mode full` sets it.",
            ),
            Some(mode) => {
                self.gate().set_mode(mode);
                restored.push(format!("{mode} mode"));
            }
            None => {}
        }
        // A check is a command, so one that came with somebody else's session is not taken up.
        let data = &self.config().folders.data;
        let is_ours = self.session().path().is_none_or(|log| log.starts_with(data));
        if let Some(check) = check
            && is_ours
            && !flagged.check
            && self.config().settings.check.as_deref().unwrap_or_default() != check
        {
            restored.push(if check.is_empty() {
                "no check".into()
            } else {
                format!("the check `{check}`")
            });
            self.controls().update(|config| config.settings.check = Some(check));
        }
        if !restored.is_empty() {
            let text = format!("Restored {}, as you had chosen.", restored.join(" and "));
            self.frontend().notify(Level::Info, text);
        }
    }

    /// A fork starts with the choices of its parent.
    fn stored_choices(&self) -> Option<Choices> {
        let session = self.session();
        let parent = session.parent().map(|id| store::path_of(&self.config().folders, id));
        for log in session.path().into_iter().chain(parent.as_deref()) {
            match Choices::read(log) {
                Ok(None) => {}
                Ok(choices) => return choices,
                Err(error) => self.frontend().warn(format!("{error:#}")),
            }
        }
        None
    }

    fn switch_to_chosen(&mut self, chosen: &ChosenModel) -> Result<()> {
        let config = self.config();
        let current = self.model.get();
        let mut choice = match &chosen.profile {
            Some(name) => Choice::named(&config, name)?,
            None if current.endpoint == chosen.endpoint => {
                current.remote.as_ref().context("its model cannot be changed")?.route.choice.clone()
            }
            None => {
                let mut choice = Choice::default();
                choice.profile.provider = Some(chosen.provider.clone());
                choice
            }
        };
        choice.profile.model = Some(chosen.id.clone());
        let model = Model::from(Remote::new(&config, choice)?);
        ensure!(model.endpoint == chosen.endpoint, "only --base-url can choose that server again");
        self.switch_model(model);
        self.model.start_inspection();
        Ok(())
    }
}
