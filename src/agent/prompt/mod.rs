//! Turns what the user typed into what the model gets, by expanding `/templates`, `/skills` and
//! `@attachments` and running hooks. It happens here so that every front end has them.

pub mod briefing;
pub mod changed_files;
pub mod environment;
pub mod named_files;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::hooks::Hooks;
use super::limits::Halt;
use super::step::{Step, StepContext};
use crate::config::HookEvent;
use crate::context::Scope;
use crate::context::attach::{self, Content, Mention};
use crate::host::{self, OrCancel};
use crate::mcp;
use crate::protocol::{Attachment, Intent, Message, Tier, UserMessage};
use crate::tool::Visits;

const MAX_ATTACHMENTS: usize = 50;
const MAX_MISSING_NAMED: usize = 5;

/// What an accepted prompt means for its run.
#[derive(Default)]
pub struct Accepted {
    /// Whether it is a template that may change nothing.
    pub is_read_only: bool,
    /// The files and folders that it attaches.
    pub paths: Vec<PathBuf>,
}

/// Appends `message`, or hands it back as a draft if a hook blocks it or the user cancels first.
pub async fn accept(
    work: &mut StepContext<'_>,
    mut message: UserMessage,
) -> Result<Accepted, Halt> {
    let typed = message.text.clone();
    let expanded = expand(work, &mut message).await;
    if expanded.is_ok() {
        work.conversation.is_greeted = true;
        work.conversation.append(Message::User(message));
    } else {
        work.services.frontend.draft(typed);
    }
    expanded
}

async fn expand(work: &StepContext<'_>, message: &mut UserMessage) -> Result<Accepted, Halt> {
    let mut accepted = Accepted::default();
    let given_links = Visits::links_in(&message.text);
    let mut typed_links = given_links.clone();
    for paste in work.services.untyped.addresses() {
        typed_links = &typed_links - &Visits::links_in(&paste);
    }
    if !work.step.is_bare {
        let expanding = expand_command(&work.step, message).or_cancel(work.cancel).await?;
        let expansion = expanding.map_err(|error| Halt::error(format!("{error:#}")))?;
        accepted.is_read_only = expansion.is_read_only;
        if !expansion.is_foreign {
            typed_links.extend(&Visits::links_in(&message.text) - &given_links);
        }
        let is_typed = work.services.frontend.is_attended() && !expansion.is_foreign;
        accepted.paths = attach_mentions(work, message, is_typed).or_cancel(work.cancel).await??;
        attach_resources(work, message).or_cancel(work.cancel).await?;
    }
    message.untyped_links.extend(&Visits::links_in(&message.text) - &typed_links);
    let mut events = vec![HookEvent::Prompt];
    if !work.conversation.is_greeted {
        events.insert(0, HookEvent::SessionStart);
    }
    let hooks = Hooks::new(work);
    for event in events {
        if let Some(reason) = hooks.on_prompt(event, message, !work.conversation.is_empty()).await?
        {
            return Err(Halt::error(reason));
        }
    }
    Ok(accepted)
}

#[derive(Default)]
struct Expansion {
    /// Whether the words are now a repository's or a server's, and not the user's.
    is_foreign: bool,
    is_read_only: bool,
}

async fn expand_command(step: &Step, message: &mut UserMessage) -> Result<Expansion> {
    let mut expansion = Expansion::default();
    let Some(line) = message.text.trim().strip_prefix('/') else { return Ok(expansion) };
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(template) = step.library.template(name) {
        expansion.is_foreign = template.scope == Scope::Project;
        expansion.is_read_only = template.is_read_only;
        message.text = template.expand(arguments.trim());
    } else if let Some(skill) = step.library.skill(name) {
        message.attachments.push(skill.attachment(&step.config.folders, arguments.trim()));
    } else if name.starts_with(mcp::PROMPT_PREFIX) {
        let fetched = step.installed.servers.prompt(name, arguments.trim(), step.model.vision);
        let content = fetched.await.with_context(|| format!("/{name} was not sent"))?;
        expansion.is_foreign = true;
        message.text = content.text;
        message.images.extend(content.images);
    }
    Ok(expansion)
}

/// Attaches each `@SERVER:URI`. Rules know this as a call of `mcp__SERVER__resource`.
async fn attach_resources(work: &StepContext<'_>, message: &mut UserMessage) {
    let servers = &work.step.installed.servers;
    let model = &work.step.model;
    let words =
        attach::own_words(&message.text).map(|word| attach::without_punctuation(&word).to_owned());
    let names: BTreeSet<_> =
        words.filter(|word| servers.is_resource(word)).take(MAX_ATTACHMENTS).collect();
    let count = names.len() + message.attachments.len();
    let limit = attach::limit(&work.step.config.settings, model.context_window, count);
    for name in names {
        let (server, uri) = name.split_once(':').unwrap_or_default();
        let tool = format!("mcp__{server}__resource");
        let intent = Intent { tool, tier: Tier::Read, ..Intent::about(uri) };
        let reading = async {
            work.services
                .gate
                .authorize_attachment(&intent, false)
                .await
                .map_err(|why| anyhow!(why))?;
            servers.resource(&name, model.vision).await
        };
        match reading.await {
            Ok(mcp::Content { text, images }) => {
                // Cutting could split a key, which could then not be masked.
                let mut text = work.services.secrets.mask(text);
                let total = text.lines().count();
                if let Some(cut) = attach::cut(&mut text, limit, 1, total) {
                    work.services.frontend.warn(format!("@{name} was {cut}."));
                }
                message.attachments.push(Attachment { name, text });
                message.images.extend(images);
            }
            Err(error) => {
                work.services.frontend.warn(format!("@{name} is not attached: {error:#}."))
            }
        }
    }
}

/// Returns the paths that were allowed to be read. With nobody there to see a warning, the task does
/// not start without a file that it names.
async fn attach_mentions(
    work: &StepContext<'_>,
    message: &mut UserMessage,
    is_typed: bool,
) -> Result<Vec<PathBuf>, Halt> {
    let config = &work.step.config;
    let model = &work.step.model;
    let warn = |name: &str, what: &str| work.services.frontend.warn(format!("@{name} {what}"));
    let report = |name: &str, why: &str| {
        let text = format!("@{name} is not attached: {}.", why.trim_end_matches('.'));
        if work.services.frontend.is_attended() || work.services.untyped.holds(name) {
            work.services.frontend.warn(text);
            return Ok(());
        }
        Err(Halt::error(format!(
            "{text} If the name is not meant as a file to attach, put it in backticks."
        )))
    };
    let (mut mentions, missing) = attach::mentions(&message.text, &config.folders);
    for name in missing.iter().take(MAX_MISSING_NAMED) {
        report(name, "it does not exist")?;
    }
    if let Some(extra) = mentions.get(MAX_ATTACHMENTS) {
        warn(&extra.name, &format!("and the rest are left out: {MAX_ATTACHMENTS} is the most."));
    }
    mentions.truncate(MAX_ATTACHMENTS);
    let limit = attach::limit(&config.settings, model.context_window, mentions.len());
    let mut paths = Vec::new();
    for mention in mentions {
        let name = mention.name.clone();
        match load_mention(work, mention, limit, is_typed, &mut paths).await {
            Ok(Content::Text(attachment, cut)) => {
                if let Some(cut) = cut {
                    warn(&name, &format!("was {cut}."));
                }
                message.attachments.push(attachment);
            }
            Ok(Content::Picture(image)) => match model.require_vision() {
                Ok(()) => message.images.push(image),
                Err(why) => report(&name, &why.to_string())?,
            },
            Err(error) => report(&name, &format!("{error:#}"))?,
        }
    }
    Ok(paths)
}

async fn load_mention(
    work: &StepContext<'_>,
    mention: Mention,
    limit: usize,
    is_typed: bool,
    allowed: &mut Vec<PathBuf>,
) -> Result<Content> {
    let intent = Intent::to_read(&mention.name, &mention.given);
    let is_typed = is_typed && !work.services.untyped.holds(&mention.name);
    work.services.gate.authorize_attachment(&intent, is_typed).await.map_err(|why| anyhow!(why))?;
    allowed.extend(intent.paths);
    let config = work.step.config.clone();
    host::blocking(move || mention.load(&config.folders, limit)).await
}
