//! What the engine says, in the editor's terms.

use std::path::Path;

use agent_client_protocol::v1::schema::{self as acp, SessionUpdate};

use crate::protocol::{
    Intent, Message, Outcome, Source, Suggestion, Tier, TodoItem, TodoStatus, ToolCall, ToolKind,
    ToolResult,
};
use crate::text::diff::Diff;
use crate::text::truncate;

/// Commands that mean nothing in an editor.
const SCREEN_COMMANDS: [&str; 7] = ["quit", "history", "find", "copy", "theme", "mouse", "debug"];

pub fn chunk(text: impl Into<String>) -> acp::ContentChunk {
    acp::ContentChunk::new(text.into().into())
}

/// Makes a message that is set off from the model's words before and after it.
pub fn remark(text: &str) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(chunk(format!("\n\n{text}\n\n")))
}

/// Editors render Markdown, which would run plain lines together.
pub fn fenced(text: &str) -> String {
    format!("````\n{}\n````", text.trim_end())
}

/// The parts of a message that are streamed when it is new.
pub fn spoken(message: &Message) -> Vec<SessionUpdate> {
    let some = |text: &str| if text.is_empty() { None } else { Some(chunk(text)) };
    let parts = match message {
        Message::User(user) if user.source != Source::Agent => {
            [some(&user.text).map(SessionUpdate::UserMessageChunk), None]
        }
        Message::Assistant(reply) => [
            some(&reply.reasoning).map(SessionUpdate::AgentThoughtChunk),
            some(&reply.text).map(SessionUpdate::AgentMessageChunk),
        ],
        _ => [None, None],
    };
    parts.into_iter().flatten().collect()
}

/// The calls that a message opens or closes.
pub fn calls(message: &Message, cwd: &Path) -> Vec<SessionUpdate> {
    match message {
        Message::Assistant(reply) => reply.calls.iter().map(announced).collect(),
        Message::Tool(result) => vec![SessionUpdate::ToolCallUpdate(finished(result, cwd))],
        Message::User(_) => Vec::new(),
    }
}

fn announced(call: &ToolCall) -> SessionUpdate {
    let kind = match call.kind {
        ToolKind::Read => acp::ToolKind::Read,
        ToolKind::Write | ToolKind::Edit => acp::ToolKind::Edit,
        ToolKind::Search | ToolKind::List => acp::ToolKind::Search,
        ToolKind::Shell | ToolKind::Job => acp::ToolKind::Execute,
        ToolKind::Fetch | ToolKind::WebSearch => acp::ToolKind::Fetch,
        ToolKind::Todo | ToolKind::Subagent => acp::ToolKind::Think,
        ToolKind::Ask | ToolKind::ToolSearch | ToolKind::Other => acp::ToolKind::Other,
    };
    let input = serde_json::Value::Object(call.arguments.clone());
    SessionUpdate::ToolCall(
        acp::ToolCall::new(call.id.clone(), &call.name).kind(kind).raw_input(input),
    )
}

/// Everything that the call would do.
pub fn described(call_id: &str, intent: &Intent, cwd: &Path) -> acp::ToolCallUpdate {
    let line =
        intent.diff.as_ref().and_then(|diff| Some(diff.hunks.list.first()?.new_start as u32 + 1));
    let paths = if intent.tier == Tier::Exec { [].iter() } else { intent.paths.iter() };
    let locations =
        paths.map(|path| acp::ToolCallLocation::new(path.display().to_string()).line(line));
    let script = intent.command.iter().map(|command| fenced(&command.script).into());
    let changes = intent.diffs().into_iter().flat_map(|diff| hunks(diff, cwd));
    let fields = acp::ToolCallUpdateFields::new()
        .title(title(&intent.tool, &intent.subject))
        .locations(locations.collect::<Vec<_>>())
        .content(script.chain(changes).collect::<Vec<_>>());
    acp::ToolCallUpdate::new(call_id.to_owned(), fields)
}

pub fn output(call_id: &str, text: &str) -> acp::ToolCallUpdate {
    let fields = acp::ToolCallUpdateFields::new().content(vec![fenced(text).into()]);
    acp::ToolCallUpdate::new(call_id.to_owned(), fields)
}

fn finished(result: &ToolResult, cwd: &Path) -> acp::ToolCallUpdate {
    let mut update = output(&result.call_id, &result.text);
    if result.detail.diff.is_some() {
        update.fields.content =
            Some(result.detail.diffs().iter().flat_map(|it| hunks(it, cwd)).collect());
    }
    update.fields.title = Some(title(&result.tool, &result.detail.title()));
    update.fields.status = Some(match result.outcome {
        Outcome::Ok => acp::ToolCallStatus::Completed,
        _ => acp::ToolCallStatus::Failed,
    });
    update
}

fn title(tool: &str, subject: &str) -> String {
    format!("{tool} {}", truncate::one_line(subject, 200))
}

fn hunks(diff: &Diff, cwd: &Path) -> Vec<acp::ToolCallContent> {
    let path = match (diff.path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(inside), Some(home)) => home.join(inside),
        _ => cwd.join(&diff.path),
    };
    let hunks = diff.hunks.list.iter().map(|hunk| {
        acp::Diff::new(path.display().to_string(), hunk.new_text())
            .old_text(Some(hunk.old_text()).filter(|old| !old.is_empty()))
    });
    hunks.map(Into::into).collect()
}

pub fn plan(todo: &[TodoItem]) -> SessionUpdate {
    let entry = |item: &TodoItem| {
        let status = match item.status {
            TodoStatus::Pending => acp::PlanEntryStatus::Pending,
            TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
            TodoStatus::Done => acp::PlanEntryStatus::Completed,
            TodoStatus::Dropped => return None,
        };
        Some(acp::PlanEntry::new(&item.text, acp::PlanEntryPriority::Medium, status))
    };
    SessionUpdate::Plan(acp::Plan::new(todo.iter().filter_map(entry).collect()))
}

pub fn commands(items: &[Suggestion]) -> SessionUpdate {
    let command = |item: &Suggestion| {
        let name = item.line.strip_prefix('/').filter(|name| !SCREEN_COMMANDS.contains(name))?;
        let input = acp::AvailableCommandInput::Unstructured(acp::UnstructuredCommandInput::new(
            &item.hint,
        ));
        Some(acp::AvailableCommand::new(name, &item.help).input(input))
    };
    let commands = items.iter().filter_map(command).collect();
    SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands))
}
