//! Turns what the user typed into what the model gets, by expanding `/templates`, `/skills` and
//! `@attachments` and running hooks. It happens here so that every front end has them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;

use super::Agent;
use super::hooks::{Hooks, PromptCheck};
use super::limits::Halt;
use crate::context::Scope;
use crate::context::attach::{self, Content, Mention};
use crate::host::{self, OrCancel};
use crate::protocol::{Attachment, Intent, Message, Tier, UserMessage};
use crate::tool::mcp;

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
            let expanding = expand_command(agent, &mut message).or_cancel(cancel).await?;
            let is_typed = match expanding {
                Ok(is_typed) => is_typed,
                Err(error) => return Ok(PromptCheck::Blocked { reason: format!("{error:#}") }),
            };
            attach_mentions(agent, &mut message, is_typed).or_cancel(cancel).await?;
            attach_resources(agent, &mut message).or_cancel(cancel).await?;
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

/// Returns whether the words are surely the user's, and not a repository's, a server's or a pipe's.
async fn expand_command(agent: &Agent, message: &mut UserMessage) -> Result<bool> {
    let library = agent.instructions.library();
    let is_attended = agent.frontend.is_attended();
    let Some(line) = message.text.trim().strip_prefix('/') else { return Ok(is_attended) };
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(template) = library.template(name) {
        if template.is_read_only {
            agent.set_read_only(true);
        }
        message.text = template.expand(arguments.trim());
        return Ok(is_attended && template.scope != Scope::Project);
    }
    if let Some(skill) = library.skills.iter().find(|skill| skill.name == name) {
        message.attachments.push(skill.attachment(&agent.config().folders, arguments.trim()));
    } else if name.starts_with(mcp::PROMPT_PREFIX) {
        let servers = agent.toolbox.servers();
        let fetched = servers.prompt(name, arguments.trim(), agent.model().vision).await;
        let content = fetched.with_context(|| format!("/{name} was not sent"))?;
        message.text = agent.mask_keys(content.text);
        message.images.extend(content.images);
        return Ok(false);
    }
    Ok(is_attended)
}

/// Attaches each `@SERVER:URI`. Rules know this as a call of `mcp__SERVER__resource`.
async fn attach_resources(agent: &Agent, message: &mut UserMessage) {
    let servers = agent.toolbox.servers();
    let model = agent.model();
    let words =
        attach::own_words(&message.text).map(|word| attach::without_punctuation(&word).to_owned());
    let names: BTreeSet<_> =
        words.filter(|word| servers.is_resource(word)).take(MAX_ATTACHMENTS).collect();
    let count = names.len() + message.attachments.len();
    let limit = attach::limit(&agent.config().settings, model.context_window, count);
    for name in names {
        let (server, uri) = name.split_once(':').unwrap_or_default();
        let tool = format!("mcp__{server}__resource");
        let intent = Intent { tool, tier: Tier::Read, ..Intent::about(uri) };
        let reading = async {
            agent.gate.authorize_attachment(&intent, false).await.map_err(|why| anyhow!(why))?;
            servers.resource(&name, model.vision).await
        };
        match reading.await {
            Ok(mcp::Content { text, images }) => {
                let mut text = agent.mask_keys(text);
                let total = text.lines().count();
                if let Some(cut) = attach::cut(&mut text, limit, 1, total) {
                    agent.frontend.warn(format!("@{name} was {cut}."));
                }
                message.attachments.push(Attachment { name, text });
                message.images.extend(images);
            }
            Err(error) => agent.frontend.warn(format!("@{name} is not attached: {error:#}.")),
        }
    }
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
