//! Turning what the user typed into what the model gets: `/templates`, `/skills`, `@attachments`
//! and hooks. It happens here so that every front end has them.

use anyhow::{Result, bail};

use super::Engine;
use super::inbox::Cancelled;
use super::run::Halt;
use crate::context::Scope;
use crate::context::attach::{self, Content, Mention};
use crate::policy::Verdict;
use crate::protocol::{Event, Intent, Level, Message, Reply, Termination, Tier, UserMessage};

const MOST_ATTACHMENTS: usize = 50;

impl Engine {
    /// Appends `message`, or hands it back if a hook blocks it or the user cancels first.
    pub(super) async fn admit(&mut self, mut message: UserMessage) -> Result<(), Halt> {
        let typed = message.text.clone();
        let admitting = async {
            if !self.is_bare() {
                let is_users_own = self.expand_command(&mut message);
                self.attach_mentions(&mut message, is_users_own).await?;
            }
            self.on_prompt(&mut message).await
        };
        let halt = match admitting.await {
            Ok(None) => {
                self.append(Message::User(message));
                return Ok(());
            }
            Ok(Some(reason)) => Halt::new(Termination::Error, reason),
            Err(Cancelled) => Cancelled.into(),
        };
        self.frontend.emit(Event::Reply { reply: Reply::Draft { text: typed } });
        Err(halt)
    }

    /// Returns whether the words are surely the user's, and not a repository's or a pipe's.
    fn expand_command(&self, message: &mut UserMessage) -> bool {
        let (library, attended) = (&self.custom.library, self.frontend.is_attended());
        let Some(line) = message.text.trim().strip_prefix('/') else { return attended };
        let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if let Some(template) = library.templates.iter().find(|template| template.name == name) {
            message.text = template.expand(arguments.trim());
            return attended && template.scope == Scope::User;
        }
        let skill = library.skills.iter().find(|skill| skill.name == name);
        message.attachments.extend(skill.map(|skill| skill.attachment(&self.config.folders)));
        attended
    }

    async fn attach_mentions(
        &mut self,
        message: &mut UserMessage,
        is_users_own: bool,
    ) -> Result<(), Cancelled> {
        let (mut mentions, missing) = attach::mentions(&message.text, &self.config.folders);
        let frontend = self.frontend.clone();
        let warn =
            |name: &str, what: &str| frontend.notify(Level::Warning, format!("@{name} {what}"));
        missing.iter().take(5).for_each(|name| warn(name, "is not attached: it does not exist."));
        if let Some(extra) = mentions.get(MOST_ATTACHMENTS) {
            warn(
                &extra.name,
                &format!("and the rest are left out: {MOST_ATTACHMENTS} is the most."),
            );
        }
        mentions.truncate(MOST_ATTACHMENTS);
        // Together they get about a third of the window.
        let share = self.model.context_window as usize * 4 / 3 / mentions.len().max(1);
        let limit = self.config.settings.max_attachment_bytes.min(share);
        for mention in mentions {
            let name = mention.name.clone();
            let loaded = self.load_mention(mention, limit, is_users_own).await;
            match loaded {
                Ok(Content::Text(mut attachment, cut)) => {
                    attachment.text = self.mask_keys(attachment.text);
                    cut.into_iter().for_each(|cut| warn(&name, &format!("was {cut}.")));
                    message.attachments.push(attachment);
                }
                Ok(Content::Picture(image)) => match self.model.require_vision() {
                    Ok(()) => message.images.push(image),
                    Err(why) => warn(&name, &format!("is not attached: {why}")),
                },
                Err(error) if error.is::<Cancelled>() => return Err(Cancelled),
                Err(error) => warn(
                    &name,
                    &format!("is not attached: {}.", format!("{error:#}").trim_end_matches('.')),
                ),
            }
        }
        Ok(())
    }

    /// It is judged as a `read`, except that naming a file is approval enough if it is no secret.
    async fn load_mention(
        &mut self,
        mention: Mention,
        limit: usize,
        is_users_own: bool,
    ) -> Result<Content> {
        let paths = vec![mention.path.clone()];
        let intent =
            Intent { tool: "read".into(), tier: Tier::Read, paths, ..Intent::about(&mention.name) };
        let decision = self.policy().decide(&intent);
        match &decision.verdict {
            Verdict::Allow => {}
            Verdict::Ask(_) if is_users_own && !self.policy().hides(&mention.path) => {}
            Verdict::Ask(rules) => {
                let context = self.tool_context("attachment", 1);
                if self.attend(context.approve(intent, &decision.reason, rules)).await?.is_err() {
                    bail!("{}", decision.reason);
                }
            }
            Verdict::Deny => bail!("{}", decision.reason),
        }
        self.custom.touched.push(mention.path.clone());
        self.attend(tokio::task::spawn_blocking(move || mention.load(limit))).await??
    }
}
