//! Writes the text that stands in for old messages. The model writes only the narrative. The user's
//! words, the todo list and the changed files come from the log, so no summary can lose them.

use std::path::PathBuf;

use super::budget::Budget;
use crate::agent::Agent;
use crate::host::Folders;
use crate::protocol::{Compaction, Event, Message, Source, TodoItem, Usage, UserMessage};
use crate::provider::Request;
use crate::provider::http::retry;
use crate::session::{History, Item, transcript};
use crate::text::truncate;
use crate::tool::checklist;

const SYSTEM: &str = "You summarise conversations between a user and a coding agent.";
const INTRODUCTION: &str = "Earlier messages were summarised to make room. Go on from here.";

/// The text to be summarised may take this share of the window.
const INPUT_SHARE: f64 = 0.6;
// These are shares of the room for messages.
const SUMMARY_SHARE: f64 = 0.15;
const EARLIER_REQUESTS_SHARE: f64 = 0.08;
const FILES_SHARE: f64 = 0.05;
/// A longer summary only makes the user wait.
const MAX_WORDS: usize = 1500;
const MAX_RETRIES: u32 = 2;

/// An account of the start of a conversation.
#[derive(Default)]
pub struct Summary {
    pub text: String,
    /// This is empty if no model wrote the text.
    pub model: String,
    pub usage: Usage,
}

/// What the model reads in place of messages that it no longer has.
pub struct Briefing<'a> {
    pub introduction: &'a str,
    pub earlier_requests: &'a str,
    pub task: &'a str,
    pub summary: &'a str,
    pub todo: &'a [TodoItem],
    pub changed_files: &'a [PathBuf],
}

/// Asks the model about the history up to `end`, in a request that fits however full that is. The
/// error is a clause that says why there is no summary.
pub async fn ask_model(agent: &Agent, end: usize, instructions: &str) -> Result<Summary, String> {
    let budget = agent.budget();
    let room = budget.room_bytes(SUMMARY_SHARE);
    let input = History::bytes_in(budget.window_share(INPUT_SHARE));
    let input = input.saturating_sub(instructions.len());
    let text = format!(
        "<conversation>\n{}\n</conversation>\n\n{}\nUse at most {} words.",
        as_text(&agent.conversation.session().history().items()[..end], input),
        instructions.trim(),
        (room / 8).min(MAX_WORDS)
    );
    let message = Message::User(UserMessage::new(Source::Prompt, text));
    let request =
        Request { system: SYSTEM.into(), messages: vec![message.into()], ..Request::default() };
    agent.frontend.working("Summarising the conversation");
    let model = agent.model();
    let retries = retry::Retries::new(agent.config().settings.retries).at_most(MAX_RETRIES);
    let show_wait = |event| {
        if matches!(event, Event::Retry { .. }) {
            agent.frontend.emit(event);
        }
    };
    match retry::reply(&*model.provider, &request, retries, show_wait).await {
        Err(error) => Err(error.message.trim_end_matches('.').into()),
        Ok(reply) if reply.text.trim().is_empty() || !reply.calls.is_empty() => {
            Err("the model did not write one".into())
        }
        Ok(reply) => {
            let text = truncate::middle(reply.text.trim(), room).into();
            Ok(Summary { text, model: model.id, usage: reply.usage })
        }
    }
}

/// Makes a summary without a model, from the last summary and a line for each step since.
pub fn digest(history: &History, end: usize, budget: &Budget) -> Summary {
    let line = |item: &Item| match &*item.message {
        Message::Assistant(reply) if !reply.text.trim().is_empty() => Some(reply.text.clone()),
        Message::Tool(result) => Some(transcript::call_line(result)),
        _ => None,
    };
    let lines = history.items()[..end].iter().filter_map(line);
    let steps: Vec<_> = lines.map(|line| truncate::one_line(&line, 160)).collect();
    let room = budget.room_bytes(SUMMARY_SHARE);
    let earlier = truncate::middle(history.summary().unwrap_or_default(), room / 2);
    let steps = steps.join("\n");
    let latest = truncate::tail(&steps, room.saturating_sub(earlier.len()));
    Summary { text: format!("{earlier}\n{latest}").trim().into(), ..Summary::default() }
}

/// Makes the entry that puts `summary` in place of the messages with an id below `before`.
pub fn compaction(agent: &Agent, before: u64, summary: Summary) -> Compaction {
    let budget = agent.budget();
    let session = agent.conversation.session();
    let (earlier, task) = session.history().requests();
    let words = |item: &Item| Some(item.user().filter(|_| item.id < before)?.text.clone());
    let task: Vec<_> = task.iter().filter_map(words).collect();
    let briefing = Briefing {
        introduction: INTRODUCTION,
        earlier_requests: &earlier_requests(earlier, before, &budget),
        task: &task.join("\n\n"),
        summary: &summary.text,
        todo: &agent.conversation.todo(),
        changed_files: &Vec::from_iter(session.history().changed_files().iter().cloned()),
    };
    let text = briefing.render(&agent.config().folders, &budget);
    let Summary { text: summary, model, usage } = summary;
    Compaction { before, summary, text, model, usage, ..Compaction::default() }
}

/// Lists the first request, which often sets the goal, and as many of the latest as fit.
fn earlier_requests(requests: &[Item], before: u64, budget: &Budget) -> String {
    let room = budget.room_bytes(EARLIER_REQUESTS_SHARE);
    let line = |item: &Item| {
        let text = &item.user().filter(|_| item.id < before)?.text;
        Some(format!("- {}", truncate::middle(text, room / 2)))
    };
    let Some((first, rest)) = requests.split_first() else { return String::new() };
    let first = line(first).unwrap_or_default();
    let mut used = 0;
    let fits = |line: &String| {
        used += line.len();
        first.len() + used <= room
    };
    let mut lines: Vec<_> = rest.iter().rev().filter_map(line).take_while(fits).collect();
    lines.push(first);
    lines.reverse();
    lines.join("\n")
}

impl Briefing<'_> {
    pub fn render(&self, folders: &Folders, budget: &Budget) -> String {
        let todo = if self.todo.is_empty() { String::new() } else { checklist(self.todo) };
        let files: Vec<_> = self.changed_files.iter().map(|path| folders.show(path)).collect();
        let files = files.join("\n");
        let sections = [
            ("Earlier requests", self.earlier_requests),
            ("Summary", self.summary),
            ("Checklist", &todo),
            ("Files changed", &truncate::middle(&files, budget.room_bytes(FILES_SHARE))),
            ("The current task, in the user's words", self.task),
        ];
        let sections = sections.iter().filter(|(_, text)| !text.is_empty());
        let sections = sections.map(|(title, text)| format!("\n\n## {title}\n{text}"));
        self.introduction.trim().to_owned() + &sections.collect::<String>()
    }
}

/// Writes `items` out within `bytes`. Long messages are cut first, and only then the middle.
fn as_text(items: &[Item], bytes: usize) -> String {
    const MIN_MESSAGE_BYTES: usize = 160;
    /// Words get this many times the room that tool output gets.
    const WORDS_WEIGHT: usize = 8;
    let piece = |item: &Item| match &*item.message {
        Message::User(user) => (format!("User: {}", user.full_text()), WORDS_WEIGHT),
        Message::Tool(result) => (format!("Result: {}", result.text), 1),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| {
                let arguments = serde_json::to_string(&call.arguments).unwrap_or_default();
                format!("\n[{}] {}", call.name, truncate::middle(&arguments, 4 * MIN_MESSAGE_BYTES))
            });
            (format!("Agent: {}{}", reply.text, calls.collect::<String>()), WORDS_WEIGHT)
        }
    };
    let pieces: Vec<_> = items.iter().map(piece).collect();
    let size =
        |limit: usize| pieces.iter().map(|(text, n)| text.len().min(limit * n) + 1).sum::<usize>();
    let mut limit = bytes;
    while limit > MIN_MESSAGE_BYTES && size(limit) > bytes {
        limit = limit * 3 / 4;
    }
    let cut: Vec<_> = pieces.iter().map(|(text, n)| truncate::middle(text, limit * n)).collect();
    truncate::middle(&cut.join("\n"), bytes).into()
}
