//! Putting a summary in place of old messages. The model writes only the narrative: the user's
//! words, the checklist and the changed files come from the log, so no summary can lose them.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};

use super::Engine;
use super::inbox::Cancelled;
use crate::protocol::{Compaction, Entry, Event, Message, Source, Usage, UserMessage};
use crate::provider::{Request, retry};
use crate::session::{History, Item, transcript};
use crate::text::truncate;
use crate::tool::checklist;

const INSTRUCTIONS: &str = include_str!("summary.txt");
const SYSTEM: &str = "You summarise conversations between a user and a coding agent.";
const INTRODUCTION: &str = "Earlier messages were summarised to make room. Go on from here.";

/// The share of the window that the text to be summarised may take.
const INPUT: f64 = 0.6;
// Shares of the room for the conversation.
const SUMMARY: f64 = 0.15;
const EARLIER_REQUESTS: f64 = 0.08;
const FILES: f64 = 0.05;
/// More than this only makes the user wait.
const MOST_WORDS: usize = 1500;

pub(super) enum Purpose<'a> {
    /// With what to pay most attention to.
    Compaction(&'a str),
    /// With the instructions.
    Handoff(&'a str),
}

#[derive(Default)]
pub(super) struct Summary {
    pub text: String,
    /// Empty if no model wrote it.
    pub model: String,
    pub usage: Usage,
}

impl Engine {
    fn room_bytes(&self, share: f64) -> usize {
        History::bytes_in(self.room_share(share))
    }

    /// `/compact`. Returns the summary and the tokens saved. If it fails, nothing has changed.
    pub async fn compact(&mut self, focus: &str) -> Result<Option<(String, u64)>> {
        self.know_model().await?;
        let items = self.session.history().items();
        // Asked for, it keeps less than it would on its own.
        let last_step = items.iter().rposition(|item| !item.is_result()).unwrap_or(0);
        let end = last_step.max(self.recent_start());
        ensure!(
            end > usize::from(self.session.history().summary().is_some()),
            "There is nothing to compact yet."
        );
        let Some(more) = self.before_compact(false).await? else { return Ok(None) };
        let summary = self.summarise(end, Purpose::Compaction(&format!("{focus}\n{more}"))).await?;
        let summary =
            summary.map_err(|why| anyhow!("The summary failed: {why}. Nothing changed."))?;
        let (text, before) = (summary.text.clone(), self.context_tokens());
        self.append(self.compaction(end, summary));
        Ok(Some((text, before.saturating_sub(self.context_tokens()))))
    }

    /// Asks the model about the history up to `end`. The request fits however full that is.
    pub(super) async fn summarise(
        &mut self,
        end: usize,
        purpose: Purpose<'_>,
    ) -> Result<Result<Summary, String>, Cancelled> {
        let instructions = match purpose {
            Purpose::Compaction(focus) if focus.trim().is_empty() => INSTRUCTIONS.into(),
            Purpose::Compaction(focus) => {
                format!("{INSTRUCTIONS}Above all, keep: {}", focus.trim())
            }
            Purpose::Handoff(instructions) => instructions.to_owned(),
        };
        let room = self.room_bytes(SUMMARY);
        let input = History::bytes_in(self.window_share(INPUT)).saturating_sub(instructions.len());
        let text = format!(
            "<conversation>\n{}\n</conversation>\n\n{}\nUse at most {} words.",
            retell(&self.session.history().items()[..end], input),
            instructions.trim(),
            (room / 8).min(MOST_WORDS)
        );
        let message = Message::User(UserMessage::new(Source::Prompt, text));
        let request =
            Request { system: SYSTEM.into(), messages: vec![message.into()], ..Request::default() };
        self.frontend.emit(Event::Working { what: "Summarising the conversation".into() });
        let (model, retries) = (self.model.clone(), self.config.settings.retries.min(2));
        Ok(match self.attend(retry::reply(&*model.provider, &request, retries, drop)).await? {
            Err(error) => Err(error.message.trim_end_matches('.').into()),
            Ok(reply) if reply.text.trim().is_empty() || !reply.calls.is_empty() => {
                Err("the model did not write one".into())
            }
            Ok(reply) => {
                let text = truncate::middle(reply.text.trim(), room).into();
                Ok(Summary { text, model: model.id, usage: reply.usage })
            }
        })
    }

    /// A summary that needs no model: the last one, and a line for each step since.
    pub(super) fn digest(&self, end: usize) -> Summary {
        let history = self.session.history();
        let line = |item: &Item| match &*item.message {
            Message::Assistant(reply) if !reply.text.trim().is_empty() => Some(reply.text.clone()),
            Message::Tool(result) => Some(transcript::call_line(result)),
            _ => None,
        };
        let lines = history.items()[..end].iter().filter_map(line);
        let steps: Vec<_> = lines.map(|line| truncate::one_line(&line, 160)).collect();
        let room = self.room_bytes(SUMMARY);
        let earlier = truncate::middle(history.summary().unwrap_or_default(), room / 2);
        let steps = steps.join("\n");
        let latest = truncate::tail(&steps, room.saturating_sub(earlier.len()));
        Summary { text: format!("{earlier}\n{latest}").trim().into(), ..Summary::default() }
    }

    /// The entry that puts `summary` in place of the history up to `end`.
    pub(super) fn compaction(&self, end: usize, summary: Summary) -> Entry {
        let (history, before) = (self.session.history(), self.id_at(end));
        let (earlier, task) = history.requests();
        let words = |item: &Item| Some(item.user().filter(|_| item.id < before)?.text.clone());
        let task: Vec<_> = task.iter().filter_map(words).collect();
        let files: Vec<_> = history.changed_files().iter().cloned().collect();
        let text = self.briefing(
            INTRODUCTION,
            &self.earlier_requests(earlier, before),
            &task.join("\n\n"),
            &summary.text,
            &files,
        );
        let Summary { text: summary, model, usage } = summary;
        Entry::Compact(Box::new(Compaction {
            before,
            summary,
            text,
            model,
            usage,
            ..Compaction::default()
        }))
    }

    /// The first request, which often sets the goal, and as many of the latest as fit.
    fn earlier_requests(&self, requests: &[Item], before: u64) -> String {
        let room = self.room_bytes(EARLIER_REQUESTS);
        let line = |item: &Item| {
            let text = &item.user().filter(|_| item.id < before)?.text;
            Some(format!("- {}", truncate::middle(text, room / 2)))
        };
        let Some((first, rest)) = requests.split_first() else { return String::new() };
        let (first, mut used) = (line(first).unwrap_or_default(), 0);
        let fits = |line: &String| {
            used += line.len();
            first.len() + used <= room
        };
        let mut lines: Vec<_> = rest.iter().rev().filter_map(line).take_while(fits).collect();
        lines.push(first);
        lines.reverse();
        lines.join("\n")
    }

    /// What the model reads in place of messages that it no longer has.
    pub(super) fn briefing(
        &self,
        introduction: &str,
        earlier: &str,
        task: &str,
        summary: &str,
        files: &[PathBuf],
    ) -> String {
        let todo = if self.todo.is_empty() { String::new() } else { checklist(&self.todo) };
        let files: Vec<_> = files.iter().map(|path| self.config.folders.show(path)).collect();
        let files = files.join("\n");
        let sections = [
            ("Earlier requests", earlier),
            ("Summary", summary),
            ("Checklist", &todo),
            ("Files changed", &truncate::middle(&files, self.room_bytes(FILES))),
            ("The current task, in the user's words", task),
        ];
        let sections = sections.iter().filter(|(_, text)| !text.is_empty());
        let sections = sections.map(|(title, text)| format!("\n\n## {title}\n{text}"));
        introduction.trim().to_owned() + &sections.collect::<String>()
    }
}

/// `items` as text within `bytes`. Long messages are cut first, and the middle goes only after that.
fn retell(items: &[Item], bytes: usize) -> String {
    const SHORTEST: usize = 160;
    /// How many times more room words get than output.
    const WORDS: usize = 8;
    let piece = |item: &Item| match &*item.message {
        Message::User(user) => (format!("User: {}", user.full_text()), WORDS),
        Message::Tool(result) => (format!("Result: {}", result.text), 1),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| {
                let arguments = serde_json::to_string(&call.arguments).unwrap_or_default();
                format!("\n[{}] {}", call.name, truncate::middle(&arguments, 4 * SHORTEST))
            });
            (format!("Agent: {}{}", reply.text, calls.collect::<String>()), WORDS)
        }
    };
    let pieces: Vec<_> = items.iter().map(piece).collect();
    let size =
        |most: usize| pieces.iter().map(|(text, n)| text.len().min(most * n) + 1).sum::<usize>();
    let mut most = bytes;
    while most > SHORTEST && size(most) > bytes {
        most = most * 3 / 4;
    }
    let cut: Vec<_> = pieces.iter().map(|(text, n)| truncate::middle(text, most * n)).collect();
    truncate::middle(&cut.join("\n"), bytes).into()
}
