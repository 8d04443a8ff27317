//! Carrying work from one conversation to a fresh one, through a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Engine;
use super::summary::Purpose;
use crate::host::file;
use crate::protocol::{AssistantMessage, Compaction, Entry, Level, Message, Source};
use crate::protocol::{TodoItem, UserMessage};
use crate::session::store;
use crate::text::{encoding, json};

pub const HANDOFF_INSTRUCTIONS: &str = include_str!("handoff.txt");
pub const RELAY_INSTRUCTIONS: &str = include_str!("relay.txt");
const LARGEST: u64 = 64_000_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Snapshot {
    version: u32,
    session: String,
    task: String,
    summary: String,
    todo: Vec<TodoItem>,
    changed_files: Vec<PathBuf>,
    /// A plain chat has these in place of the rest.
    #[serde(skip_serializing)]
    messages: Vec<Value>,
}

impl Engine {
    /// Writes a snapshot of the conversation, which goes on as it was.
    pub async fn hand_off(&mut self) -> Result<PathBuf> {
        let end = self.session.history().items().len();
        ensure!(end > 0, "There is nothing to hand off yet.");
        self.know_model().await?;
        let instructions = self.project_text("handoff_instructions.txt", HANDOFF_INSTRUCTIONS)?;
        let summary = self.summarise(end, Purpose::Handoff(&instructions)).await?;
        let summary = summary.unwrap_or_else(|why| {
            let warning = format!("The summary failed: {why}. A list of the steps stands in.");
            self.frontend.notify(Level::Warning, warning);
            self.digest(end)
        });
        let (history, folders) = (self.session.history(), &self.config.folders);
        let task: Vec<_> =
            history.requests().1.iter().filter_map(|item| Some(&*item.user()?.text)).collect();
        let files = history.changed_files().iter();
        let snapshot = Snapshot {
            version: 1,
            session: self.session.id().into(),
            task: task.join("\n\n"),
            summary: summary.text,
            todo: self.todo.clone(),
            changed_files: files
                .map(|f| f.strip_prefix(&folders.project).unwrap_or(f).into())
                .collect(),
            messages: Vec::new(),
        };
        let log = self
            .session
            .path()
            .map_or_else(|| store::path_of(folders, self.session.id()), Into::into);
        let path = log.with_extension("handoff.json");
        file::replace_private(&path, (serde_json::to_string_pretty(&snapshot)? + "\n").as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Starts a new session from a snapshot or a plain chat. A bad file changes nothing.
    pub fn take_over(&mut self, path: &Path) -> Result<()> {
        let name = self.config.folders.show(path);
        let bytes = file::read(path, LARGEST).with_context(|| format!("cannot read {name}"))?;
        let expected = || {
            format!(
                r#"{name} must be a snapshot from /handoff, or a chat as {{"messages": [...]}}"#
            )
        };
        let snapshot: Snapshot = json::parse(&encoding::decode(&bytes)).with_context(expected)?;
        let chat: Vec<_> = snapshot.messages.iter().filter_map(message).collect();
        ensure!(!chat.is_empty() || !snapshot.summary.trim().is_empty(), expected());
        let relay = self.project_text("relay_instructions.txt", RELAY_INSTRUCTIONS)?;
        self.new_session()?;
        if !chat.is_empty() {
            chat.into_iter().for_each(|message| self.append(message));
            return Ok(());
        }
        let Snapshot { task, summary, todo, changed_files, .. } = snapshot;
        let project = &self.config.folders.project;
        let changed_files: Vec<_> = changed_files.iter().map(|path| project.join(path)).collect();
        // As a prompt, the task names the session and outlasts later summaries.
        if !task.is_empty() {
            self.append(Message::User(UserMessage::new(Source::Prompt, &task)));
        }
        self.todo.clone_from(&todo);
        let text = self.briefing(&relay, "", &task, &summary, &changed_files);
        let (before, todo) = (self.session.next_id(), Some(todo));
        let compaction =
            Compaction { before, summary, text, todo, changed_files, ..Compaction::default() };
        self.append(Entry::Compact(Box::new(compaction)));
        Ok(())
    }

    fn project_text(&self, name: &str, default: &str) -> Result<String> {
        let path = self.config.folders.project_settings().join(name);
        let text = if self.config.may_load(&path) { file::read_text(&path)? } else { None };
        Ok(text.filter(|text| !text.trim().is_empty()).unwrap_or(default.into()))
    }
}

/// Another program's message. Only words carry over, since its tools are not ours.
fn message(value: &Value) -> Option<Message> {
    let text = match value.get("content").or_else(|| value.get("text"))? {
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.as_str()?.into(),
    };
    Some(match value["role"].as_str().filter(|_| !text.trim().is_empty())? {
        "user" | "human" => Message::User(UserMessage::new(Source::Prompt, text)),
        "assistant" | "model" => {
            Message::Assistant(AssistantMessage { text, ..AssistantMessage::default() })
        }
        role => Message::User(UserMessage::new(Source::Agent, format!("[{role}] {text}"))),
    })
}
