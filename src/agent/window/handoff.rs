//! Carries work from one conversation to a fresh one, through a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::summary::{self, Recap};
use crate::agent::Agent;
use crate::context::fill;
use crate::host::{OrCancel, file};
use crate::protocol::{
    AssistantMessage, Compaction, Entry, Message, Source, TodoItem, UserMessage,
};
use crate::session::store;
use crate::text::{encoding, json};
use crate::tool::checklist;

/// The names of the file that replaces the instructions, ours first.
pub const HANDOFF_FILES: [&str; 2] = ["handoff_instructions.txt", "hand-off_instructions.txt"];
pub const HANDOFF_INSTRUCTIONS: &str = include_str!("handoff.txt");
pub const RELAY_INSTRUCTIONS: &str = include_str!("relay.txt");
const MAX_SNAPSHOT_BYTES: u64 = 64_000_000;

/// The content of a handoff file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Snapshot {
    version: u32,
    session: String,
    task: String,
    summary: String,
    todo: Vec<TodoItem>,
    #[serde(with = "crate::protocol::path")]
    changed_files: Vec<PathBuf>,
    /// A plain chat has these in place of the rest.
    #[serde(skip_serializing)]
    messages: Vec<Value>,
}

/// Writes a snapshot of the conversation, which goes on as it was. Returns the file's path.
pub async fn hand_off(agent: &mut Agent, cancel: &CancellationToken) -> Result<PathBuf> {
    let config = agent.config();
    let folders = &config.folders;
    let end = agent.conversation.session().history().items().len();
    ensure!(end > 0, "There is nothing to hand off yet.");
    agent.inspect_model().or_cancel(cancel).await?;
    let instructions = project_text(agent, &HANDOFF_FILES, HANDOFF_INSTRUCTIONS);
    let summary = summary::ask_model(&mut agent.context(cancel), end, &instructions).await?;
    let budget = agent.budget();
    let session = agent.conversation.session();
    let history = session.history();
    let summary = summary.unwrap_or_else(|why| {
        agent.frontend().warn(format!("The summary failed: {why}. A list of the steps stands in."));
        summary::digest(history, end, &budget)
    });
    let task: Vec<_> =
        history.requests().1.iter().filter_map(|item| Some(&*item.user()?.text)).collect();
    let relative = |path: &PathBuf| path.strip_prefix(&folders.project).unwrap_or(path).into();
    let snapshot = Snapshot {
        version: 1,
        session: session.id().into(),
        task: task.join("\n\n"),
        summary: summary.text,
        todo: agent.conversation.log().todo(),
        changed_files: history.changed_files().iter().map(relative).collect(),
        messages: Vec::new(),
    };
    let log = session.path().map_or_else(|| store::path_of(folders, session.id()), Into::into);
    let path = log.with_extension("handoff.json");
    file::replace_private(&path, (serde_json::to_string_pretty(&snapshot)? + "\n").as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Starts a new session from a snapshot or a plain chat. A bad file changes nothing.
pub fn take_over(agent: &mut Agent, path: &Path) -> Result<()> {
    let config = agent.config();
    let name = config.folders.show(path);
    let bytes =
        file::read(path, MAX_SNAPSHOT_BYTES).with_context(|| format!("cannot read {name}"))?;
    let expected = || {
        format!(r#"{name} must be a snapshot from /handoff, or a chat as {{"messages": [...]}}"#)
    };
    let snapshot: Snapshot = json::parse(&encoding::decode(&bytes)).with_context(expected)?;
    let chat: Vec<_> = snapshot.messages.iter().filter_map(foreign_message).collect();
    ensure!(!chat.is_empty() || !snapshot.summary.trim().is_empty(), expected());
    let relay = project_text(agent, &["relay_instructions.txt"], RELAY_INSTRUCTIONS);
    agent.new_session()?;
    if !chat.is_empty() {
        for message in chat {
            agent.append(message);
        }
        return Ok(());
    }
    let Snapshot { task, summary, todo, changed_files, .. } = snapshot;
    let project = &config.folders.project;
    let changed_files: Vec<_> = changed_files.iter().map(|path| project.join(path)).collect();
    // As a prompt, the task names the session and outlasts later summaries.
    if !task.is_empty() {
        agent.append(Message::User(UserMessage::new(Source::Prompt, &task)));
    }
    let running_jobs = agent.jobs().list_running();
    let mut recap = Recap {
        introduction: "",
        earlier_requests: "",
        task: &task,
        summary: &summary,
        todo: &todo,
        changed_files: &changed_files,
        running_jobs: &running_jobs,
    };
    // What the template has a place for is not repeated below it.
    let relay = fill(&relay, |name| match name {
        "instructions" => Some(agent.step().preamble.parts.first()?.text.clone()),
        "summary" => {
            recap.summary = "";
            Some(summary.clone())
        }
        "todo" => {
            recap.todo = &[];
            Some(checklist(&todo))
        }
        _ => None,
    });
    recap.introduction = &relay;
    let text = recap.render(&config.folders, &agent.budget());
    let before = agent.session().next_id();
    let todo = Some(todo);
    let compaction =
        Compaction { before, summary, text, todo, changed_files, ..Compaction::default() };
    agent.append(Entry::Compact(Box::new(compaction)));
    Ok(())
}

fn project_text(agent: &Agent, names: &[&str], default: &str) -> String {
    let text = names.iter().find_map(|name| agent.instructions.project_text(&agent.config(), name));
    text.unwrap_or_else(|| default.into())
}

/// Converts another program's message. Only words carry over, since its tools are not ours.
fn foreign_message(value: &Value) -> Option<Message> {
    let text = match value.get("content").or_else(|| value.get("text"))? {
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.as_str()?.into(),
    };
    if text.trim().is_empty() {
        return None;
    }
    Some(match value["role"].as_str()? {
        "user" | "human" => Message::User(UserMessage::new(Source::Prompt, text)),
        "assistant" | "model" => {
            Message::Assistant(AssistantMessage { text, ..AssistantMessage::default() })
        }
        role => Message::User(UserMessage::new(Source::Agent, format!("[{role}] {text}"))),
    })
}
