//! Writes the text that stands in for old messages. The model writes only the narrative. The user's
//! words, the todo list and the changed files come from the log, so no summary can lose them.

use std::path::PathBuf;

use crate::agent::budget::Budget;
use crate::agent::step::StepContext;
use crate::host::{Cancelled, Folders};
use crate::protocol::{Compaction, Entry, Message, Source, Termination, TodoItem, UserMessage};
use crate::provider::{ErrorKind, Request, ToolChoice};
use crate::session::{History, Item, Session, transcript};
use crate::text::truncate;
use crate::tool::checklist;

const SYSTEM: &str = "You summarise conversations between a user and a coding agent.";
const INTRODUCTION: &str = "Earlier messages were summarised to make room. Go on from here.";

/// The text to be summarised may take this share of the window.
const INPUT_SHARE: f64 = 0.6;
// These are shares of the room for messages.
const SUMMARY_SHARE: f64 = 0.15;
const EARLIER_REQUESTS_SHARE: f64 = 0.08;
const INSTRUCTIONS_SHARE: f64 = 0.15;
const FILES_SHARE: f64 = 0.05;
/// A longer summary only makes the user wait.
const MAX_WORDS: usize = 1500;
/// A prompt that has been answered is kept only as a reminder, since it may be a long paste.
const MAX_ANSWERED_TASK_BYTES: usize = 2000;
const MAX_RETRIES: u32 = 2;

/// An account of the start of a conversation.
#[derive(Default)]
pub struct Summary {
    pub text: String,
    /// This is empty if no model wrote the text.
    pub model: String,
}

/// What the model reads in place of messages that it no longer has.
pub struct Recap<'a> {
    pub introduction: &'a str,
    pub earlier_requests: &'a str,
    pub task: &'a str,
    pub summary: &'a str,
    pub todo: &'a [TodoItem],
    pub changed_files: &'a [PathBuf],
    pub running_jobs: &'a str,
}

/// Asks the model about the history up to `end`, in a request that fits however full that is. The
/// error is a clause that says why there is no summary.
pub async fn ask_model(
    work: &mut StepContext<'_>,
    end: usize,
    instructions: &str,
) -> Result<Result<Summary, String>, Cancelled> {
    let budget = work.budget();
    let room = budget.room_bytes(SUMMARY_SHARE);
    let words = (room / 8).min(MAX_WORDS);
    let instructions = work.services.secrets.mask(instructions.trim().into());
    let instructions = format!("{instructions}\nUse at most {words} words.");
    work.services.frontend.working("Summarising the conversation");
    let retries = work.retries().at_most(MAX_RETRIES);
    let mut why = String::new();
    let mut requests = Vec::from_iter(extending(work, &budget, &instructions));
    requests.push(standalone(work, end, &budget, &instructions));
    for request in requests {
        match work.ask_aside(&request, retries).await? {
            Ok(reply) if !reply.text.trim().is_empty() && reply.calls.is_empty() => {
                let text = truncate::middle(reply.text.trim(), room).into();
                return Ok(Ok(Summary { text, model: work.step.model.id.clone() }));
            }
            Ok(_) => why = "the model did not write one".into(),
            Err(error) => {
                why = error.message.trim_end_matches('.').into();
                if !matches!(error.kind, ErrorKind::Overflow { .. } | ErrorKind::Fatal) {
                    break;
                }
            }
        }
    }
    Ok(Err(why))
}

/// The conversation as it is, with the instructions added, so that the server reads only those.
/// Returns `None` if that would leave no room for the summary.
fn extending(work: &StepContext, budget: &Budget, instructions: &str) -> Option<Request> {
    let summary = budget.room_share(SUMMARY_SHARE).min(History::tokens_in(MAX_WORDS * 8));
    let needed = budget.rough_total() + History::tokens_in(instructions.len()) + summary;
    let has_too_many = budget.has_too_many_messages(work.conversation.session().history());
    if needed > budget.window_share(1.0) || has_too_many {
        return None;
    }
    let mut request = Request { tool_choice: ToolChoice::None, ..work.request() };
    let text = format!("Call no tool. {instructions}");
    request.messages.push(Message::User(UserMessage::new(Source::Agent, text)).into());
    Some(request)
}

/// A request with the history up to `end` as text, cut so that it fits.
fn standalone(work: &StepContext, end: usize, budget: &Budget, instructions: &str) -> Request {
    let room =
        History::bytes_in(budget.window_share(INPUT_SHARE)).saturating_sub(instructions.len());
    let conversation = as_text(&work.conversation.session().history().items()[..end], room);
    let text = format!("<conversation>\n{conversation}\n</conversation>\n\n{instructions}");
    let message = Message::User(UserMessage::new(Source::Prompt, text));
    Request { system: SYSTEM.into(), messages: vec![message.into()], ..Request::default() }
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
pub fn compaction(work: &StepContext, before: u64, summary: Summary) -> Compaction {
    let budget = work.budget();
    let session = work.conversation.session();
    let (earlier, task) = session.history().requests();
    let room = budget.room_bytes(INSTRUCTIONS_SHARE);
    let words = |item: &Item| {
        let message = item.user()?;
        let mut words = message.text.clone();
        // A skill starts with its path, so a model that gets only a part can read the rest.
        for attachment in message.attachments.iter().filter(|it| it.is_instructions()) {
            words += &format!("\n\n{}", truncate::middle(&attachment.text, room));
        }
        Some(words)
    };
    let task = task
        .iter()
        .filter(|item| item.id < before)
        .filter_map(words)
        .collect::<Vec<_>>()
        .join("\n\n");
    let task_room = if is_answered(&session) { MAX_ANSWERED_TASK_BYTES } else { usize::MAX };
    let recap = Recap {
        introduction: INTRODUCTION,
        earlier_requests: &earlier_requests(earlier, before, &budget),
        task: &truncate::middle(&task, task_room),
        summary: &summary.text,
        todo: &work.conversation.log().todo(),
        changed_files: &Vec::from_iter(session.history().changed_files().iter().cloned()),
        running_jobs: &work.services.jobs.list_running(),
    };
    let text = recap.render(&work.step.config.folders, &budget);
    let Summary { text: summary, model } = summary;
    Compaction { before, summary, text, model, ..Compaction::default() }
}

/// Whether the run on the latest prompt has come to a good end.
fn is_answered(session: &Session) -> bool {
    let latest =
        session.records().iter().rev().find_map(|record| match (&record.entry, record.message()) {
            (Entry::RunEnd(run), _) => Some(run.termination == Termination::Stop),
            (_, Some(Message::User(user))) if user.source == Source::Prompt => Some(false),
            _ => None,
        });
    latest.unwrap_or(false)
}

/// Lists the first request, which often sets the goal, and as many of the latest as fit.
fn earlier_requests(requests: &[Item], before: u64, budget: &Budget) -> String {
    let room = budget.room_bytes(EARLIER_REQUESTS_SHARE);
    let line = |item: &Item| {
        let text = &item.user()?.text;
        Some(format!("- {}", truncate::middle(text, room / 2)))
    };
    let replaced = &requests[..requests.partition_point(|item| item.id < before)];
    let Some((first, rest)) = replaced.split_first() else { return String::new() };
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

impl Recap<'_> {
    pub fn render(&self, folders: &Folders, budget: &Budget) -> String {
        let todo = if self.todo.is_empty() { String::new() } else { checklist(self.todo) };
        let files: Vec<_> = self.changed_files.iter().map(|path| folders.show(path)).collect();
        let files = files.join("\n");
        let sections = [
            ("Earlier requests", self.earlier_requests),
            ("Summary", self.summary),
            ("Checklist", &todo),
            ("Files changed", &truncate::middle(&files, budget.room_bytes(FILES_SHARE))),
            ("Jobs that are running", self.running_jobs),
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
