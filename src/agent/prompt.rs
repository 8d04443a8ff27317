//! Turns what the user typed into what the model gets, by expanding `/templates`, `/skills` and
//! `@attachments` and running hooks. It happens here so that every front end has them.

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::hooks::{Hooks, PromptCheck};
use super::limits::Halt;
use crate::context::Scope;
use crate::context::attach::{self, Content, Mention};
use crate::host::{self, OrCancel};
use crate::protocol::{Intent, Message, UserMessage};

const MAX_ATTACHMENTS: usize = 50;
const MAX_MISSING_NAMED: usize = 5;

/// Appends `message`, or hands it back as a draft if a hook blocks it or the user cancels first.
pub async fn accept_prompt(
    agent: &Agent,
    mut message: UserMessage,
    cancel: &CancellationToken,
) -> Result<(), Halt> {
    let typed = message.text.clone();
    let expanding = async {
        if !agent.instructions.is_bare() {
            let is_typed = expand_command(agent, &mut message);
            attach_mentions(agent, &mut message, is_typed).or_cancel(cancel).await?;
        }
        Hooks::new(agent, cancel).on_prompt(&mut message).await
    };
    let halt = match expanding.await {
        Ok(PromptCheck::Passed) => {
            agent.conversation.append(Message::User(message));
            return Ok(());
        }
        Ok(PromptCheck::Blocked { reason }) => Halt::error(reason),
        Err(cancelled) => cancelled.into(),
    };
    agent.frontend.draft(typed);
    Err(halt)
}

/// Returns whether the words are surely the user's, and not a repository's or a pipe's.
fn expand_command(agent: &Agent, message: &mut UserMessage) -> bool {
    let library = agent.instructions.library();
    let is_attended = agent.frontend.is_attended();
    let Some(line) = message.text.trim().strip_prefix('/') else { return is_attended };
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(template) = library.template(name) {
        if template.is_read_only {
            agent.set_read_only(true);
        }
        message.text = template.expand(arguments.trim());
        return is_attended && template.scope != Scope::Project;
    }
    let skill = library.skills.iter().find(|skill| skill.name == name);
    message.attachments.extend(skill.map(|skill| skill.attachment(&agent.config().folders)));
    is_attended
}

async fn attach_mentions(agent: &Agent, message: &mut UserMessage, is_typed: bool) {
    let config = agent.config();
    let model = agent.model();
    let warn = |name: &str, what: &str| agent.frontend.warn(format!("@{name} {what}"));
    let (mut mentions, missing) = attach::mentions(&message.text, &config.folders);
    for name in missing.iter().take(MAX_MISSING_NAMED) {
        warn(name, "is not attached: it does not exist.");
    }
    if let Some(extra) = mentions.get(MAX_ATTACHMENTS) {
        warn(&extra.name, &format!("and the rest are left out: {MAX_ATTACHMENTS} is the most."));
    }
    mentions.truncate(MAX_ATTACHMENTS);
    let limit = attach::limit(&config.settings, model.context_window, mentions.len());
    for mention in mentions {
        let name = mention.name.clone();
        match load_mention(agent, mention, limit, is_typed).await {
            Ok(Content::Text(mut attachment, cut)) => {
                attachment.text = agent.mask_keys(attachment.text);
                cut.into_iter().for_each(|cut| warn(&name, &format!("was {cut}.")));
                message.attachments.push(attachment);
            }
            Ok(Content::Picture(image)) => match model.require_vision() {
                Ok(()) => message.images.push(image),
                Err(why) => warn(&name, &format!("is not attached: {why}")),
            },
            Err(error) => {
                let why = format!("{error:#}");
                warn(&name, &format!("is not attached: {}.", why.trim_end_matches('.')));
            }
        }
    }
}

async fn load_mention(
    agent: &Agent,
    mention: Mention,
    limit: usize,
    is_typed: bool,
) -> Result<Content> {
    let intent = Intent::to_read(&mention.name, &mention.given);
    let is_typed = is_typed && !agent.untyped.holds(&mention);
    agent.gate.authorize_attachment(&intent, is_typed).await.map_err(|why| anyhow!(why))?;
    agent.instructions.note_touched(intent.paths);
    let config = agent.config();
    host::blocking(move || mention.load(&config.folders, limit)).await
}
